#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "dunnock/tokenizer.h"
#include "text/effort.h"

namespace dunnock::text {

/// What a tokenizer searches for. Copies are cheap, and searching is safe from any thread.
class Pattern {
 public:
  static Pattern literal(std::string text);
  /// Matches each character that passes `test`, on its own.
  static Pattern character(bool (*test)(char32_t));
  /// Takes Oniguruma's syntax, as tokenizer.json has it. Throws if PCRE2 cannot be made to read it the same way.
  static Pattern regex(std::string source);
  /// The same, for one that is known to search in linear time. It is faster, since its steps are not counted.
  static Pattern linear_regex(std::string source);

  const std::string& source() const { return source_; }
  bool is_regex() const { return code_ != nullptr; }

  /// Reports the matches in `text`, which is valid UTF-8, from left to right.
  void find_all(std::string_view text, Effort& effort, const std::function<void(TextRange)>& found) const;

 private:
  explicit Pattern(std::string source);

  static Pattern compile(std::string source, bool counted);
  void find_regex(std::string_view text, Effort& effort, const std::function<void(TextRange)>& found) const;

  std::string source_;
  std::shared_ptr<const void> code_;
  bool (*test_)(char32_t) = nullptr;
  std::size_t steps_per_item_ = 1;
};

}  // namespace dunnock::text
