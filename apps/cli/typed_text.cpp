#include "typed_text.h"

#include <algorithm>
#include <string>
#include <system_error>

#include "base/fail.h"
#include "base/os/environment.h"

namespace dunnock::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view spaces = " \t\n";

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(spaces));
  text = trim(text.substr(word.size()));
  return word;
}

fs::path typed_path(std::string_view text) {
  if (text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    text = text.substr(1, text.size() - 2);
  }
  if (text.empty()) fail(ErrorKind::invalid_argument, "the name of a file is missing");
  if (text.starts_with("~/") && !base::home_folder().empty()) return base::home_folder() / text.substr(2);
  return text == "-" ? "./-" : text;
}

fs::path dropped_path(std::string_view text) {
  fs::path typed = typed_path(text);
  if (std::error_code error; fs::exists(typed, error)) return typed;
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) plain += text[text[i] == '\\' && i + 1 < text.size() ? ++i : i];
  return typed_path(plain);
}

}  // namespace dunnock::cli
