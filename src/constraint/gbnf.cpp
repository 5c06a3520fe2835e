#include "constraint/gbnf.h"

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "constraint/scanner.h"

namespace dunnock::constraint {
namespace {

struct Expression {
  enum Kind { text, reference, sequence, choice, repetition };

  Kind kind = text;
  Regex regex = empty_text;
  std::size_t rule = 0;
  std::vector<Expression> parts = {};
  Counts counts = {};
};

struct Rule {
  std::string_view name = {};
  std::size_t first_use = 0;
  std::optional<Expression> body = {};
};

class GbnfParser {
 public:
  GbnfParser(RegexPool& pool, std::string_view text) : pool_(pool), scanner_("grammar", text) {}

  /// The rules, with the root first.
  std::vector<Rule> parse() {
    rule_named("root", 0);
    scanner_.take("\xEF\xBB\xBF");
    for (skip_space(); !scanner_.done();) definition();
    if (!rules_[0].body) fail(ErrorKind::invalid_argument, "grammar: there is no rule named root");
    for (const Rule& rule : rules_) {
      if (!rule.body) scanner_.reject_at(rule.first_use, fmt::format("there is no rule named {:.80}", rule.name));
    }
    return std::move(rules_);
  }

 private:
  void skip_space() {
    do {
      scanner_.take_while([](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    } while (scanner_.peek() == '#' && !scanner_.take_while([](char c) { return c != '\n' && c != '\r'; }).empty());
  }

  bool take(std::string_view token) {
    if (!scanner_.take(token)) return false;
    skip_space();
    return true;
  }

  std::string_view take_name() {
    const auto name = scanner_.take_while([](char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '_'; });
    skip_space();
    return name;
  }

  std::size_t rule_named(std::string_view name, std::size_t position) {
    const auto [entry, is_new] = numbers_.try_emplace(name, rules_.size());
    if (is_new) rules_.push_back({name, position});
    return entry->second;
  }

  void definition() {
    const std::size_t start = scanner_.position();
    const std::string_view name = take_name();
    if (name.empty() || !take("::=")) scanner_.reject_at(start, "expected a rule, as in: name ::= \"text\"");
    const std::size_t rule = rule_named(name, start);
    if (rules_[rule].body) scanner_.reject_at(start, fmt::format("the rule {:.80} is defined twice", name));
    Expression body = alternatives();
    rules_[rule].body = std::move(body);
  }

  /// A rule runs on, over any number of lines, until the next one begins.
  bool sequence_ends() {
    if (scanner_.done() || scanner_.peek() == '|' || scanner_.peek() == ')') return true;
    const std::size_t start = scanner_.position();
    const bool next_rule = !take_name().empty() && scanner_.take("::=");
    scanner_.seek(start);
    return next_rule;
  }

  Expression alternatives() {
    Expression choice = {.kind = Expression::choice};
    do {
      pool_.budget().spend(sizeof(Expression) / 4);
      Expression sequence = {.kind = Expression::sequence};
      while (!sequence_ends()) sequence.parts.push_back(quantified());
      choice.parts.push_back(std::move(sequence));
    } while (take("|"));
    return choice;
  }

  Expression quantified() {
    pool_.budget().spend(sizeof(Expression) / 4);
    Expression body = atom();
    for (int stacked = 0;; ++stacked) {
      skip_space();
      const auto counts = scanner_.take_quantifier(" \t");
      if (!counts) return body;
      if (stacked == 2) scanner_.reject("too many repetitions in a row");
      Expression repeated = {.kind = Expression::repetition, .counts = *counts};
      repeated.parts.push_back(std::move(body));
      body = std::move(repeated);
    }
  }

  Expression atom() {
    const std::size_t start = scanner_.position();
    if (scanner_.take("\"")) return {.regex = string(start)};
    if (scanner_.take("[")) return {.regex = char_class(start)};
    if (scanner_.take(".")) return {.regex = any_char};
    if (take("(")) {
      scanner_.enter_group();
      Expression body = alternatives();
      scanner_.leave_group();
      if (!scanner_.take(")")) scanner_.reject_at(start, "this ( is never closed");
      return body;
    }
    if (scanner_.take("<") || scanner_.take("!<")) {
      scanner_.reject_at(start, "references to tokens are not supported", ErrorKind::unsupported);
    }
    const std::string_view name = take_name();
    if (name.empty()) scanner_.reject("expected a string, a class, a group or the name of a rule");
    return {.kind = Expression::reference, .rule = rule_named(name, start)};
  }

  Regex string(std::size_t start) {
    std::vector<Regex> characters;
    while (!scanner_.take("\"")) {
      if (scanner_.done()) scanner_.reject_at(start, "this string is never closed");
      characters.push_back(pool_.one_of(CharSet::of(character())));
    }
    return pool_.sequence(characters);
  }

  Regex char_class(std::size_t start) {
    const bool negated = scanner_.take("^");
    std::vector<CharRange> ranges;
    while (!scanner_.take("]")) {
      if (scanner_.done()) scanner_.reject_at(start, "this [ is never closed");
      pool_.budget().spend(2);
      const std::uint32_t first = character();
      const std::uint32_t last = !scanner_.rest().starts_with("-]") && scanner_.take("-") ? character() : first;
      if (last < first) scanner_.reject("the ends of a range are out of order");
      ranges.push_back({first, last});
    }
    const CharSet set(std::move(ranges));
    return pool_.one_of(negated ? ~set : set);
  }

  std::uint32_t character() {
    if (!scanner_.take("\\")) return scanner_.take_char();
    if (scanner_.take("x")) return scanner_.take_hex(2);
    if (scanner_.take("u")) return scanner_.take_hex(4);
    if (scanner_.take("U")) return scanner_.take_hex(8);
    if (scanner_.take("t")) return '\t';
    if (scanner_.take("n")) return '\n';
    if (scanner_.take("r")) return '\r';
    if (is_letter(scanner_.peek()) || is_digit(scanner_.peek())) scanner_.reject("unknown escape");
    return scanner_.take_char();
  }

  RegexPool& pool_;
  Scanner scanner_;
  std::vector<Rule> rules_;
  std::unordered_map<std::string_view, std::size_t> numbers_;
};

/// Builds the grammar. Whatever involves no recursion becomes one lexeme, since lexemes are what makes masks fast.
class GbnfBuilder {
 public:
  GbnfBuilder(Grammar& grammar, std::vector<Rule> rules)
      : grammar_(grammar), pool_(grammar.regexes()), rules_(std::move(rules)), visited_(rules_.size()) {}

  Symbol build() {
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) {
      fold_rule(rule, 0);
      symbols_.push_back(grammar_.add_rule());
    }
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) define(symbols_[rule], *rules_[rule].body);
    return symbols_[0];
  }

 private:
  /// A rule that is met again while it is being folded is recursive, and stays a rule.
  void fold_rule(std::size_t rule, std::size_t depth) {
    if (visited_[rule] || depth > max_nesting) return;
    visited_[rule] = true;
    fold(*rules_[rule].body, depth + 1);
  }

  void fold(Expression& expression, std::size_t depth) {
    if (expression.kind == Expression::text) return;
    if (expression.kind == Expression::reference) {
      fold_rule(expression.rule, depth);
      const Expression& body = *rules_[expression.rule].body;
      if (body.kind == Expression::text && pool_.depth(body.regex) < max_nesting) expression = {.regex = body.regex};
      return;
    }
    std::vector<Expression> parts;
    std::vector<Regex> texts;
    const auto end_texts = [&] {
      parts.push_back({.regex = expression.kind == Expression::choice ? pool_.any_of(texts) : pool_.sequence(texts)});
      texts.clear();
    };
    for (Expression& part : expression.parts) {
      fold(part, depth + 1);
      if (part.kind == Expression::text) {
        texts.push_back(part.regex);
        continue;
      }
      if (expression.kind == Expression::sequence && !texts.empty()) end_texts();
      parts.push_back(std::move(part));
    }
    if (!texts.empty() || parts.empty()) end_texts();
    if (parts.size() == 1 && parts[0].kind == Expression::text) {
      const auto [min, max] = expression.kind == Expression::repetition ? expression.counts : Counts{1, 1};
      expression = {.regex = pool_.repeat(parts[0].regex, min, max)};
    } else {
      expression.parts = std::move(parts);
    }
  }

  void define(Symbol rule, const Expression& body) {
    const Place end = grammar_.add_place(start_of(rule));
    grammar_.set_final(end);
    connect(start_of(rule), body, end);
  }

  void connect(Place from, const Expression& expression, Place to) {
    const auto& parts = expression.parts;
    switch (expression.kind) {
      case Expression::text:
        grammar_.link(from, pool_.utf8(expression.regex), to);
        break;
      case Expression::reference:
        grammar_.link(from, symbols_[expression.rule], to);
        break;
      case Expression::choice:
        for (const Expression& part : parts) connect(from, part, to);
        break;
      case Expression::sequence:
        for (const Expression& part : parts) {
          const Place next = &part == &parts.back() ? to : grammar_.add_place(from);
          connect(std::exchange(from, next), part, next);
        }
        break;
      case Expression::repetition:
        connect_repetition(from, parts[0], expression.counts, to);
        break;
    }
  }

  void connect_repetition(Place from, const Expression& body, Counts counts, Place to) {
    if (counts.max == 1) {
      if (counts.min == 0) grammar_.link(from, empty_text, to);
      connect(from, body, to);
      return;
    }
    const Symbol rule = grammar_.add_rule();
    define(rule, body);
    grammar_.link(from, grammar_.repeat(rule, counts.min, counts.max), to);
  }

  Grammar& grammar_;
  RegexPool& pool_;
  std::vector<Rule> rules_;
  std::vector<bool> visited_;
  std::vector<Symbol> symbols_;
};

}  // namespace

Symbol add_gbnf(Grammar& grammar, std::string_view text) {
  return GbnfBuilder(grammar, GbnfParser(grammar.regexes(), text).parse()).build();
}

}  // namespace dunnock::constraint
