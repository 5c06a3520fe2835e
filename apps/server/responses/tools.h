#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/json.h"
#include "fields.h"

// A model knows only functions. A tool in a namespace becomes one with a longer name, and a custom tool, which takes
// free text, one with a single string argument.
namespace dunnock::server::responses {

inline constexpr std::string_view custom_argument = "input";

/// A tool as the client knows it.
struct ClientTool {
  std::string name = {};
  std::string space = {};
  bool custom = false;
};

struct Toolset {
  std::map<std::string, ClientTool> by_function = {};
  std::string json = "[]";  ///< Those that the model was told of, as the client gave them.
};

/// The name under which the model knows the tool that a call or a choice names.
std::string function_name(const base::Json& item);

/// Reads `tools` and `tool_choice` into the options.
Toolset read_tools(Fields& fields);

}  // namespace dunnock::server::responses
