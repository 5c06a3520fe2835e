#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::chat::jinja {

enum class LexemeKind : std::uint8_t {
  data,
  print_begin,
  print_end,
  block_begin,
  block_end,
  word,  ///< A name, a keyword or an operator.
  string,
  integer,
  real,
  end,
};

struct Lexeme {
  LexemeKind kind = LexemeKind::end;
  std::string text = {};  ///< Of a string, with its escapes resolved.
  std::size_t line = 1;
};

/// Splits a template, and trims its whitespace as Jinja does with `trim_blocks` and `lstrip_blocks`.
/// The last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_syntax(std::size_t line, std::string_view problem);

}  // namespace dunnock::chat::jinja
