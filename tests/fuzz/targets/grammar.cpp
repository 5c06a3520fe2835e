#include "constraint/gbnf.h"
#include "fuzz/constraint_walk.h"

namespace dunnock::fuzz {

std::vector<std::string> seeds() {
  return {
      "\xEF\xBB\xBF# Sums\r\nroot ::= sum \"\\n\"\r\nsum ::= sum (\"+\" | \"\\u2212\") term\r\n | term\r\n"
      "term ::= [0-9a-c-]{ 1, 2 } | \"(\" sum \")\" | \"'\" [^'\\x00-\\x1F]* \"'\"",
      R"g(root ::= root "+" root | "a" | "")g",
      R"g(root ::= [a-z]{1,3} root [0-9]+ "." | "(" [^()]{1,134} ")")g",
      R"g(root ::= ([a-zA-Z]{2} | [0-9]) root | [ab]{0,5} "." root | "é" root | "")g",
      R"g(root ::= .{0,37} "\n" [^a\n]* "a" [a-z ]{70} "\U0001F600\t\"")g",
      "root ::= (x y?){2,5} | y+\nx ::= \"a\" y* \".\" | \"(\" root \"b\"\ny ::= \"1\" x{0,2} \"ab\""};
}

void run(std::string_view input) {
  sentences_of(input, false, [&](constraint::Grammar& grammar) { return add_gbnf(grammar, input); });
}

}  // namespace dunnock::fuzz
