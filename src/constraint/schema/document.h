#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/json.h"
#include "constraint/limits.h"

namespace dunnock::constraint {

template <class Words = std::initializer_list<std::string_view>>
bool is_one_of(std::string_view word, const Words& words) {
  return std::ranges::find(words, word) != std::end(words);
}

/// A schema's JSON, with its draft and the targets of its references.
class SchemaDocument {
 public:
  /// With `tidy`, what the standard would ignore is used or refused, if it looks as if it was meant to restrict values.
  SchemaDocument(std::string_view text, Budget& budget, bool tidy = true);

  const base::Json& root() const { return root_; }
  bool is_tidy() const { return is_tidy_; }
  bool names_draft() const { return names_draft_; }
  /// Up to draft 7, the keywords beside a `$ref` mean nothing.
  bool ignores_beside_ref() const { return ignores_beside_ref_; }

  /// The schema that the value of a `$ref` keyword points to.
  base::Json resolve(const base::Json& reference);

 private:
  void index(const base::Json& schema, std::string base);
  std::optional<base::Json> find(const std::string& uri) const;

  Budget& budget_;
  base::Json root_;
  bool is_tidy_;
  bool names_draft_ = false;
  bool ignores_beside_ref_ = false;
  std::string_view id_keyword_ = "$id";
  std::unordered_map<std::string, base::Json> named_;   ///< By URI, with the fragment for an anchor.
  std::unordered_map<const void*, std::string> bases_;  ///< Of each reference.
};

}  // namespace dunnock::constraint
