#include "constraint/regex/pattern.h"
#include "fuzz/constraint_walk.h"

namespace dunnock::fuzz {

std::vector<std::string> seeds() {
  return {R"(\d{3}-\d{4})",
          R"(\d\w\s\S.)",
          R"([^\d-]\x41\u00e9\u{1F600}\ud83d\ude00\cJ\.\0)",
          R"(\p{Lu}\p{Letter}+\P{L})",
          R"((?<year>a{2,3})x{b}|(?:ab|é)*?)",
          R"((?=.*\d)(?!.*aa)\w{3,})",
          R"(^(a$|b)?(?!^c)(?:(?=a).){0,3}\z)",
          R"((a{1000}){1000}|[a-c ]{0,2000}"|(ab){70,})",
          R"((?=.{0,70}$)[a-c]*1.*a.{3})",
          "[一-龥]{3}-[0-9]{2}[😀-😏]"};
}

void run(std::string_view input) {
  const auto sentences = sentences_of(input, false, [&](constraint::Grammar& grammar) {
    constraint::RegexPool& pool = grammar.regexes();
    return pool.utf8(pool.trim(whole_match(pool, input)));
  });
  if (sentences.empty()) return;
  // This way is by characters, with no trimming, spelling or parser.
  constraint::RegexPool pool;
  const constraint::Regex pattern = whole_match(pool, input);
  for (const std::string& text : sentences) require(pool.matches(pattern, text), "a sentence does not match");
}

}  // namespace dunnock::fuzz
