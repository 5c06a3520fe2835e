#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "dunnock/chat.h"

namespace dunnock::batch {

/// A prompt in which `{name}` stands for a field of a row. `{{name}}` is the text `{name}`, and braces around anything
/// that is no name, such as JSON, are text too.
class PromptPattern {
 public:
  /// Throws if `pattern` names no field.
  explicit PromptPattern(std::string_view pattern);

  const std::vector<std::string>& fields() const { return fields_; }

  /// The fields' text is plain. Throws if `row` lacks a field, or if all of them are empty.
  ChatPrompt fill(const base::Json& row) const;

 private:
  std::vector<std::string> texts_;  ///< One before each field, and one after the last.
  std::vector<std::string> fields_;
};

/// The member that has this name, or else the only one that has it in another case.
std::optional<base::Json> find_field(const base::Json& row, std::string_view name);

/// `'a', 'b', 'c'`, for a message.
std::string list_names(const std::vector<std::string>& names);

}  // namespace dunnock::batch
