#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::constraint {

struct EnforceableSchema {
  std::string schema = {};                 ///< JSON text. It allows every value that the original does.
  std::vector<std::string> left_out = {};  ///< One line for each part, with its place and the cause.
};

/// Compiles a schema's text, or throws an Error that names a place as `json_schema_constraint` does.
using SchemaCompiler = std::function<void(const std::string& schema)>;

/// `schema` without the parts that `compile` refuses, for callers who would sooner enforce the rest than nothing.
/// A schema that compiles comes back as it is.
///
/// Throws if the text is no JSON, an empty wrapper or of a draft before 4, and if no value satisfies it.
EnforceableSchema enforceable_part(std::string_view schema, const SchemaCompiler& compile);

}  // namespace dunnock::constraint
