#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "base/json.h"
#include "constraint/schema/algebra.h"
#include "constraint/schema/document.h"

namespace dunnock::constraint {

/// Reads the keywords that speak of a value's own type, size and members, as against those that combine schemas.
class KeywordReader {
 public:
  KeywordReader(RegexPool& pool, TermPool& terms, const SchemaDocument& document, ShapeAlgebra& algebra,
                std::function<const Shapes&(Term)> shapes_of)
      : pool_(pool), terms_(terms), document_(document), algebra_(algebra), shapes_of_(std::move(shapes_of)) {}

  Shapes read(const base::Json& schema);
  /// Exactly these values.
  Shapes constants(const std::vector<base::Json>& values);

 private:
  void restrict_strings(Shapes& shapes, const base::Json& schema);
  void restrict_to_format(Shapes& shapes, const base::Json& schema, const base::Json& place);
  ArrayShape array_shape(const base::Json& schema);
  ObjectShape object_shape(const base::Json& schema, bool& inexact);
  Language allowed_names(const base::Json& schema, bool& inexact);
  Language pattern(std::string_view text, const base::Json& place);
  Shape container_constant(const base::Json& value);

  RegexPool& pool_;
  TermPool& terms_;
  const SchemaDocument& document_;
  ShapeAlgebra& algebra_;
  std::function<const Shapes&(Term)> shapes_of_;
  std::unordered_map<std::string_view, Language> patterns_;
  std::unordered_map<std::string_view, std::optional<StringShape>> formats_;
  std::unordered_map<std::string_view, std::optional<StringShape>> customary_formats_;
};

}  // namespace dunnock::constraint
