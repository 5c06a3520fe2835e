#include "batch/prompt_pattern.h"

#include <cstddef>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::batch {
namespace {

/// The name in the braces that start `text`. Empty if there is none.
std::string_view leading_name(std::string_view text) {
  const std::size_t end = text.find_first_of("{}\"':\n", 1);
  if (!text.starts_with('{') || end == std::string_view::npos || text[end] != '}') return {};
  const std::string_view name = text.substr(1, end - 1);
  return name.starts_with(' ') || name.ends_with(' ') ? std::string_view() : name;
}

[[noreturn]] void refuse_missing(const base::Json& row, std::string_view name) {
  if (row.contains(name)) fail(ErrorKind::bad_file, "the field '{}' is null", base::printable(name));
  std::vector<std::string> names;
  for (const auto& member : row.members()) names.emplace_back(member.key);
  fail(ErrorKind::bad_file, "the row has no field '{}'{}", base::printable(name),
       names.empty() ? "" : ": it has " + list_names(names));
}

}  // namespace

PromptPattern::PromptPattern(std::string_view pattern) : texts_(1) {
  if (!base::is_valid_utf8(pattern)) fail(ErrorKind::invalid_argument, "the prompt is not UTF-8 text");
  // Only a doubled brace closes a doubled one, so nested JSON keeps the `}}` at its end.
  std::size_t doubled = 0;
  while (!pattern.empty()) {
    std::size_t taken = 1;
    if (const std::string_view name = leading_name(pattern); !name.empty()) {
      fields_.emplace_back(name);
      texts_.emplace_back();
      taken = name.size() + 2;
    } else {
      texts_.back() += pattern.front();
      if (pattern.starts_with("{{")) {
        ++doubled;
        taken = 2;
      } else if (pattern.starts_with("}}") && doubled > 0) {
        --doubled;
        taken = 2;
      }
    }
    pattern.remove_prefix(taken);
  }
  if (fields_.empty()) {
    fail(ErrorKind::invalid_argument,
         "the prompt names no field, so it would be the same for every row: write one in single braces, as {{text}}");
  }
}

ChatPrompt PromptPattern::fill(const base::Json& row) const {
  ChatPrompt prompt = {.text = texts_.front()};
  bool any_text = false;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const std::optional<base::Json> value = find_field(row, fields_[i]);
    if (!value) refuse_missing(row, fields_[i]);
    const std::string text = value->is_string() ? value->as<std::string>() : value->dump();
    any_text = any_text || text.find_first_not_of(" \t\r\n") != std::string::npos;
    if (!text.empty()) prompt.plain.push_back({prompt.text.size(), prompt.text.size() + text.size()});
    prompt.text += text + texts_[i + 1];
  }
  if (!any_text) fail(ErrorKind::bad_file, "the field '{}' is empty", base::printable(fields_.front()));
  return prompt;
}

std::optional<base::Json> find_field(const base::Json& row, std::string_view name) {
  if (row.contains(name)) return row.get(name);
  const std::string lower = base::lower_case(name);
  std::optional<std::string_view> found;
  for (const auto& member : row.members()) {
    if (base::lower_case(member.key) != lower) continue;
    if (found) return std::nullopt;
    found = member.key;
  }
  return found ? row.get(*found) : std::nullopt;
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  constexpr std::size_t longest = 40;
  std::string list;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i == most) return list + ", ...";
    list += fmt::format("{}'{}'", i == 0 ? "" : ", ", base::printable(names[i], longest));
  }
  return list;
}

}  // namespace dunnock::batch
