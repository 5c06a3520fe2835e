// Masks against answers that are found the slow way: by PCRE2, by listing a grammar's sentences, and byte by byte.

#define PCRE2_CODE_UNIT_WIDTH 8
#include <gtest/gtest.h>
#include <pcre2.h>

#include <array>
#include <random>
#include <set>

#include "constraint/automaton.h"
#include "constraint/gbnf.h"
#include "constraint/regex/pattern.h"
#include "constraint/schema/value_writer.h"
#include "constraint/walker.h"

namespace dunnock::test {
namespace {

using TextSet = std::set<std::string>;

template <class Items>
auto pick(std::mt19937& random, const Items& items) {
  return items[random() % std::size(items)];
}

std::vector<std::string> all_texts(const std::vector<std::string>& alphabet, int longest) {
  std::vector<std::string> texts = {""};
  for (std::size_t next = 0; longest-- > 0;) {
    for (const std::size_t end = texts.size(); next < end; ++next) {
      for (const std::string& letter : alphabet) texts.push_back(texts[next] + letter);
    }
  }
  return texts;
}

bool has_prefix(const TextSet& texts, const std::string& prefix) {
  const auto next = texts.lower_bound(prefix);
  return next != texts.end() && next->starts_with(prefix);
}

TextSet matches_among(const std::vector<std::string>& texts, const std::string& pattern, std::uint32_t options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    options | PCRE2_UTF | PCRE2_NO_AUTO_POSSESS | PCRE2_NO_START_OPTIMIZE, &error, &offset, nullptr);
  EXPECT_NE(code, nullptr) << pattern;
  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  TextSet matches;
  for (const std::string& text : texts) {
    if (pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0, match, nullptr) >= 0) {
      matches.insert(text);
    }
  }
  pcre2_match_data_free(match);
  pcre2_code_free(code);
  return matches;
}

/// Over a, b and é.
std::string random_pattern(std::mt19937& random, int depth, bool assertions) {
  static constexpr std::array atoms = {"a", "b", "é", "[ab]", "[bé]", "[abé]", "ab"};
  static constexpr std::array counts = {"?", "*", "+", "{2}", "{0,2}", "{2,}", "*?"};
  const auto part = [&](bool with_assertions) { return random_pattern(random, depth - 1, with_assertions); };
  const auto joined = [&](const char* between) {
    const std::string first = part(assertions);
    return "(?:" + first + between + part(assertions) + ")";
  };
  switch (depth == 0 ? 0 : random() % (assertions ? 9 : 6)) {
    case 0:
      return pick(random, atoms);
    case 1:
    case 2:
      return joined("");
    case 3:
      return joined("|");
    case 4:
    case 5: {
      const std::string body = part(false);
      return "(" + body + ")" + pick(random, counts);
    }
    case 6:
      return pick(random, std::array{"^", "$"});
    default: {
      const std::string opening = pick(random, std::array{"(?=", "(?!"});
      const std::string condition = part(true);
      return opening + condition + ")" + part(true);
    }
  }
}

/// Compiles what has sentences, and expects the rest to be refused.
template <class Compile>
std::shared_ptr<const Constraint> compile_unless_empty(const Compile& compile, const TextSet& sentences) {
  try {
    return compile();
  } catch (const Error& error) {
    EXPECT_TRUE(sentences.empty() && error.kind() == ErrorKind::invalid_argument) << error.what();
    return nullptr;
  }
}

TEST(BruteForce, AnchorsInLongRepetitions) {
  static constexpr std::array atoms = {"a", "b", "a*", "^", "$", "(^|a)", "(b|$)", "(^a|b$)*"};
  static constexpr std::array counts = {"*", "+", "{2,}", "{0,9}", "{3,12}"};
  std::vector<std::string> texts = all_texts({"a", "b"}, 4);
  for (std::size_t length = 8; length <= 13; ++length)
    texts.insert(texts.end(), {repeated("a", length), repeated("ab", length)});
  std::mt19937 random(5);
  for (int round = 0; round < 150; ++round) {
    std::string pattern;
    for (const char* before : {"", "(", "", "|", ""}) (pattern += before) += pick(random, atoms);
    (pattern += ")") += pick(random, counts);
    if (round % 2 == 0) pattern += pick(random, atoms);
    const TextSet sentences = matches_among(texts, pattern, PCRE2_ANCHORED | PCRE2_ENDANCHORED);
    const auto constraint = compile_unless_empty([&] { return regex_constraint(pattern); }, sentences);
    if (!constraint) continue;
    for (const std::string& text : texts)
      ASSERT_EQ(accepts(constraint, text), sentences.contains(text)) << pattern << " on " << text;
  }
}

TEST(BruteForce, RegexMasks) {
  const std::vector<std::string> texts = all_texts({"a", "b", "é"}, 5);
  // Words that split é, or start inside it, and two that are spelled alike.
  const auto tokenizer = std::make_shared<const WordTokenizer>(
      std::vector<std::string>{"aa", "ab", "ab", "ba", "abab", "é", "éa", "bé", "a\xC3", "\xA9\xC3",
                               "\xA9"
                               "b",
                               "bbb"});
  std::mt19937 random(1);
  int masks = 0;
  for (int round = 0; round < 400; ++round) {
    // The lookahead keeps the language within the listed texts.
    const std::string pattern = "(?=.{0,5}$)" + random_pattern(random, 4, true);
    SCOPED_TRACE(pattern);
    const TextSet matches = matches_among(texts, "(?:" + pattern + ")$", PCRE2_ANCHORED);
    const auto constraint = compile_unless_empty([&] { return regex_constraint(pattern); }, matches);
    for (int walk = 0; constraint && walk < 3; ++walk) {
      Walker walker(constraint, tokenizer);
      for (std::string text;; ++masks) {
        std::vector<Token> expected;
        for (Token token = 0; std::cmp_less(token, tokenizer->size()); ++token) {
          if (has_prefix(matches, text + std::string(tokenizer->bytes(token)))) expected.push_back(token);
        }
        ASSERT_EQ(walker.allowed(), expected) << "after " << text;
        ASSERT_EQ(walker->complete(), matches.contains(text)) << "after " << text;
        if (expected.empty()) break;
        const Token token = pick(random, expected);
        walker->advance(token);
        text += tokenizer->bytes(token);
      }
    }
  }
  EXPECT_GT(masks, 1500);
}

TEST(BruteForce, PatternsOfSchemasMatchAnywhere) {
  const std::vector<std::string> texts = all_texts({"a", "b", "é"}, 4);
  std::mt19937 random(2);
  for (int round = 0; round < 400; ++round) {
    const std::string pattern = random_pattern(random, 4, true);
    const TextSet matches = matches_among(texts, pattern, 0);
    constraint::RegexPool pool;
    const constraint::Regex regex = pool.trim(partial_match(pool, pattern, constraint::Reading::narrow));
    for (const std::string& text : texts) {
      ASSERT_EQ(pool.matches(regex, text), matches.contains(text)) << pattern << " on " << text;
    }
  }
}

/// Three rules over a and b, in GBNF and as lists of their sentences.
class RandomGrammar {
 public:
  static constexpr std::size_t longest = 6;

  explicit RandomGrammar(std::mt19937& random) {
    for (std::size_t rule = 0; rule < names.size(); ++rule) {
      for (std::size_t choice = 0, choices = 1 + random() % 3; choice < choices; ++choice) {
        text += choice == 0 ? "\n" + std::string(names[rule]) + " ::=" : " |";
        auto& parts = choices_.emplace_back(rule, std::vector<Part>(1 + random() % 3)).second;
        for (Part& part : parts) {
          part = {random() % 7, random() % 2 == 0 ? repetitions[0] : pick(random, repetitions)};
          text += part.symbol < 3 ? " " + std::string(names[part.symbol])
                                  : " \"" + std::string(words[part.symbol - 3]) + "\"";
          text += part.repetition.text;
        }
      }
    }
    while (add_sentences()) {
    }
  }

  std::string text;
  std::array<TextSet, 3> sentences;

 private:
  struct Repetition {
    const char* text = "";
    std::size_t min = 1;
    std::size_t max = 1;
  };
  struct Part {
    std::size_t symbol;
    Repetition repetition;
  };

  static constexpr std::array names = {"root", "x", "y"};
  static constexpr std::array words = {"a", "b", "ab", ""};
  static constexpr std::array<Repetition, 6> repetitions = {
      {{"", 1, 1}, {"?", 0, 1}, {"*", 0, longest}, {"+", 1, longest}, {"{2}", 2, 2}, {"{1,3}", 1, 3}}};

  static TextSet product(const TextSet& heads, const TextSet& tails) {
    TextSet all;
    for (const std::string& head : heads) {
      for (const std::string& tail : tails) {
        if (head.size() + tail.size() <= longest) all.insert(head + tail);
      }
    }
    return all;
  }

  bool add_sentences() {
    bool grew = false;
    for (const auto& [rule, parts] : choices_) {
      TextSet whole = {""};
      for (const auto& [symbol, repetition] : parts) {
        const TextSet once = symbol < 3 ? sentences[symbol] : TextSet{words[symbol - 3]};
        TextSet power = std::exchange(whole, {});
        for (std::size_t count = 0; count <= repetition.max; ++count) {
          if (count > 0) power = product(power, once);
          if (count >= repetition.min) whole.insert(power.begin(), power.end());
        }
      }
      for (const std::string& sentence : whole) grew |= sentences[rule].insert(sentence).second;
    }
    return grew;
  }

  std::vector<std::pair<std::size_t, std::vector<Part>>> choices_;
};

TEST(BruteForce, AmbiguousAndRecursiveGrammars) {
  const std::vector<std::string> texts = all_texts({"a", "b"}, RandomGrammar::longest);
  std::mt19937 random(3);
  std::size_t sentences = 0;
  for (int round = 0; round < 120; ++round) {
    const RandomGrammar grammar(random);
    SCOPED_TRACE(grammar.text);
    const auto constraint =
        compile_unless_empty([&] { return grammar_constraint(grammar.text); }, grammar.sentences[0]);
    if (!constraint) continue;
    sentences += grammar.sentences[0].size();
    for (const std::string& text : texts) {
      Walker walker(constraint);
      const bool taken = walker.take(text);
      ASSERT_EQ(taken && walker->complete(), grammar.sentences[0].contains(text)) << text;
      ASSERT_TRUE(walker->complete() || !walker.allowed().empty()) << "a dead end in " << text;
    }
  }
  EXPECT_GT(sentences, 1000U);
}

/// Runs of every kind that slices are made of, some longer than slices measure, and mixtures that cross lexemes.
std::vector<std::string> varied_words(std::mt19937& random) {
  const std::vector<std::vector<std::string>> kinds = {
      {"0", "1", "7"},      {"a", "b", "z"},
      {"a", "B", "Z"},      {"a", "B", " "},
      {"a", "_"},           {"a", "-", "."},
      {"a", "1", ":", "/"}, {"é", "語", "😀", "a"},
      {" ", " ", "\n"},     {"\"", ":", ",", " ", "{", "}", "[", "]", "a", "1", "\\", "\n", "\xC3", "\xA9", "(", ")"}};
  std::vector<std::string> words(1500);
  for (std::string& word : words) {
    const auto& letters = kinds[std::min<std::size_t>(random() % 14, kinds.size() - 1)];
    for (std::size_t left = 2 + random() % (random() % 6 == 0 ? 45 : 4); left > 0; --left)
      word += pick(random, letters);
  }
  return words;
}

/// Expects the mask to hold just the tokens whose bytes lead somewhere, and returns them.
std::vector<Token> checked_mask(constraint::Automaton& automaton, constraint::Automaton::State state,
                                const Tokenizer& tokenizer) {
  std::vector<std::uint32_t> mask(automaton.vocabulary().mask_words());
  automaton.allow(state, mask);
  std::vector<Token> allowed;
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const bool fits =
        !tokenizer.is_control(token) && automaton.after(state, tokenizer.bytes(token)) != constraint::Automaton::dead;
    EXPECT_EQ((mask[token / 32] >> (token % 32) & 1) != 0, fits) << "then " << tokenizer.bytes(token);
    if (fits) allowed.push_back(token);
  }
  EXPECT_TRUE(!allowed.empty() || automaton.accepts(state));
  return allowed;
}

constraint::Grammar schema_or_gbnf(const std::string& source) {
  constraint::Grammar grammar;
  EXPECT_TRUE(grammar.finish(source[0] == '{' ? add_json_schema(grammar, source, {.max_whitespace = 4})
                                              : add_gbnf(grammar, source)));
  return grammar;
}

TEST(BruteForce, MasksAreExactUpToTheEndOfALongCount) {
  using constraint::Automaton;
  // The way to a match is long, so the count starts to matter well before it runs out.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"pattern": "^[aé]*(b[ab]{70})?$", "maxLength": 150})", '"' + repeated("aé", 75) + '"'},
      {R"({"pattern": "^(?!.*bbb)[aé]*(b[ab]{70})?$", "maxLength": 150})", '"' + repeated("a", 150) + '"'},
      {R"({"pattern": "^(?=[aé]*$|a*b[ab]{70}$)[^c]*$", "maxLength": 150})", '"' + repeated("a", 150) + '"'},
      {R"({"minLength": 80, "maxLength": 150})", '"' + repeated("é", 150) + '"'},
      {R"g(root ::= ("a" | "ab" | "é"){80,150} "\"" root?)g", repeated("aé", 75) + '"'}};
  const auto tokenizer = std::make_shared<const WordTokenizer>(
      std::vector<std::string>{"ab", "aab", "aaaab", "éb", "éééé", "a\"", "aaa\"", "\xA9\xC3", "\xA9\"",
                               repeated("a", 69) + "b", repeated("a", 69) + '"'});
  for (const auto& [source, text] : cases) {
    Automaton automaton(schema_or_gbnf(source), constraint::Vocabulary::of(tokenizer));
    Automaton::State state = Automaton::start;
    for (std::size_t i = 0; i < text.size(); state = automaton.after(state, text.substr(i++, 1))) {
      checked_mask(automaton, state, *tokenizer);
      ASSERT_FALSE(HasFailure()) << source << " at byte " << i;
    }
    EXPECT_TRUE(automaton.accepts(state)) << source;
  }
}

TEST(BruteForce, SlicesAndCachesChangeNoMask) {
  using constraint::Automaton;
  const std::vector<std::string> sources = {
      R"({})",
      R"({"items": {"type": "string", "minLength": 3, "maxLength": 40}, "type": "array", "minItems": 2})",
      R"({"type": "object", "properties": {"a": {"type": "integer"}, "ab": {"enum": ["a b", 1]}}})",
      R"({"type": "array", "items": {"type": "string", "pattern": "^[a-z]{2,35}\\d+( [A-Z_]*)?$"}})",
      R"({"type": "array", "items": {"type": "string", "pattern": "a.b", "maxLength": 9}})",
      R"({"type": "array", "items": {"type": "string", "anyOf": [{"format": "uri"}, {"format": "hostname"}]}})",
      R"({"type": "object", "patternProperties": {"^[a-z_]+$": {"maxLength": 2}}, "additionalProperties": false})",
      R"g(root ::= [a-z]{1,3} root [0-9]+ "." | "(" [^()]{1,34} ")")g",
      R"g(root ::= ([a-zA-Z]{2} | [0-9]) root | [ab]{0,5} "." root | "é" root | "")g",
      R"g(root ::= .{0,37} "\n" [^a\n]* "a" [a-z ]{33})g",
  };
  std::mt19937 random(4);
  const auto tokenizer = std::make_shared<const WordTokenizer>(varied_words(random));
  const auto vocabulary = constraint::Vocabulary::of(tokenizer);
  for (const std::string& source : sources) {
    Automaton automaton(schema_or_gbnf(source), vocabulary);
    Automaton::State state = Automaton::start;
    std::string text;
    for (int step = 0; step < 250; ++step) {
      const std::vector<Token> allowed = checked_mask(automaton, state, *tokenizer);
      ASSERT_FALSE(HasFailure()) << source << ": " << text;
      text = allowed.empty() || text.size() > 80 ? "" : text + std::string(tokenizer->bytes(pick(random, allowed)));
      state = automaton.after(Automaton::start, text);
    }
  }
}

}  // namespace
}  // namespace dunnock::test
