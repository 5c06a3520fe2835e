#include "constraint/regex/pattern.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "constraint/regex/char_class.h"
#include "constraint/scanner.h"

namespace dunnock::constraint {
namespace {

/// A group that holds a lookahead is written out once for each repetition, and one that holds an anchor once for each
/// that must come.
constexpr std::uint32_t max_unrolled = 8;

/// A part of a pattern. What holds no assertion is `plain`, however it is built.
struct Piece {
  enum Kind { plain, start, end, ahead, not_ahead, sequence, choice, repetition };

  Kind kind = plain;
  Regex regex = empty_text;  ///< What a plain piece matches, or what may follow an end.
  std::vector<Piece> parts = {};
  Counts counts = {};
};

bool looks_ahead(const Piece& piece) {
  return piece.kind == Piece::ahead || piece.kind == Piece::not_ahead || std::ranges::any_of(piece.parts, looks_ahead);
}

class PatternParser {
 public:
  PatternParser(RegexPool& pool, std::string_view name, std::string_view pattern, Reading reading)
      : pool_(pool), scanner_(name, pattern), reading_(reading) {}

  Piece parse() {
    Piece whole = alternatives();
    if (!scanner_.done()) scanner_.reject("this ) closes no group");
    return whole;
  }

 private:
  Piece join(Piece::Kind kind, std::vector<Piece> parts) {
    std::vector<Regex> regexes;
    for (const Piece& part : parts) {
      if (part.kind != Piece::plain) return {.kind = kind, .parts = std::move(parts)};
      regexes.push_back(part.regex);
    }
    return {.regex = kind == Piece::sequence ? pool_.sequence(regexes) : pool_.any_of(std::move(regexes))};
  }

  Piece alternatives() {
    std::vector<Piece> choices;
    do {
      pool_.budget().spend(sizeof(Piece) / 4);
      std::vector<Piece> parts;
      while (!scanner_.done() && scanner_.peek() != '|' && scanner_.peek() != ')') parts.push_back(quantified());
      choices.push_back(join(Piece::sequence, std::move(parts)));
    } while (scanner_.take("|"));
    return join(Piece::choice, std::move(choices));
  }

  Piece quantified() {
    const std::size_t start = scanner_.position();
    pool_.budget().spend(sizeof(Piece) / 4);
    if (scanner_.take_quantifier()) scanner_.reject_at(start, "there is nothing to repeat");
    Piece body = atom();
    const auto counts = scanner_.take_quantifier();
    if (!counts) return body;
    scanner_.take("?");  // A lazy repetition matches the same texts.
    if (body.kind == Piece::plain) return {.regex = pool_.repeat(body.regex, counts->min, counts->max)};
    if (counts->min > max_unrolled || (counts->max > max_unrolled && looks_ahead(body))) {
      refuse(start,
             looks_ahead(body) ? "a lookahead in a long repetition" : "an anchor in a group that must repeat so often");
    }
    Piece repeated = {.kind = Piece::repetition, .counts = *counts};
    repeated.parts.push_back(std::move(body));
    return repeated;
  }

  Piece atom() {
    const std::size_t start = scanner_.position();
    if (scanner_.take("^") || scanner_.take("\\A")) return {.kind = Piece::start};
    if (scanner_.take("\\z") || scanner_.take("\\Z")) return {.kind = Piece::end};
    if (scanner_.take("$")) {
      return {.kind = Piece::end,
              .regex = reading_ == Reading::wide ? pool_.optional(pool_.literal("\n")) : empty_text};
    }
    if (scanner_.take("\\b") || scanner_.take("\\B")) refuse(start, "a word boundary");
    if (scanner_.take("(?<=") || scanner_.take("(?<!")) refuse(start, "lookbehind");
    if (scanner_.take("(?=")) return lookahead(Piece::ahead, start);
    if (scanner_.take("(?!")) return lookahead(Piece::not_ahead, start);
    if (scanner_.take("(?<") || scanner_.take("(?P<")) {
      scanner_.take_while([](char c) { return is_letter(c) || is_digit(c) || c == '_'; });
      if (!scanner_.take(">")) scanner_.reject("expected > after the group's name");
      return group(start);
    }
    if (scanner_.take("(?:")) return group(start);
    if (scanner_.take("(?")) refuse(start, "a flag or special group");
    if (scanner_.take("(")) return group(start);
    return {.regex = pool_.one_of(take_char_class(scanner_, reading_, pool_.budget()))};
  }

  Piece group(std::size_t start) {
    scanner_.enter_group();
    Piece body = alternatives();
    scanner_.leave_group();
    if (!scanner_.take(")")) scanner_.reject_at(start, "this ( is never closed");
    return body;
  }

  Piece lookahead(Piece::Kind kind, std::size_t start) {
    const Reading outer = reading_;
    if (kind == Piece::not_ahead && outer != Reading::ecmascript) {
      reading_ = outer == Reading::narrow ? Reading::wide : Reading::narrow;
    }
    Piece assertion = {.kind = kind};
    assertion.parts.push_back(group(start));
    reading_ = outer;
    return assertion;
  }

  [[noreturn]] void refuse(std::size_t position, const std::string& what) const {
    scanner_.reject_at(position, what + " is not supported", ErrorKind::unsupported);
  }

  RegexPool& pool_;
  Scanner scanner_;
  Reading reading_;
};

/// What the rest of the text must match, if nothing has been read yet and if something has.
struct Rest {
  Regex at_start = any_text;
  Regex later = any_text;
};

/// Removes assertions, from the end of a pattern backwards: each becomes a condition on the rest of the text.
class AssertionRemover {
 public:
  explicit AssertionRemover(RegexPool& pool) : pool_(pool) {}

  Rest prepend(const Piece& piece, Rest rest) {
    pool_.budget().spend(1);
    switch (piece.kind) {
      case Piece::plain:
        return prepend_plain(piece.regex, rest);
      case Piece::start:
        return {rest.at_start, no_text};
      case Piece::end:
        return both(rest, {piece.regex, piece.regex});
      case Piece::ahead:
        return both(rest, prepend(piece.parts[0], {}));
      case Piece::not_ahead: {
        const Rest banned = prepend(piece.parts[0], {});
        start_allows_less_ |= banned.at_start != banned.later;
        return both(rest, {pool_.complement(banned.at_start), pool_.complement(banned.later)});
      }
      case Piece::sequence:
        for (std::size_t i = piece.parts.size(); i-- > 0;) rest = prepend(piece.parts[i], rest);
        return rest;
      case Piece::choice: {
        Rest united = {no_text, no_text};
        for (const Piece& part : piece.parts) united = either(united, prepend(part, rest));
        return united;
      }
      case Piece::repetition:
        return prepend_repetition(piece.parts[0], piece.counts, rest);
    }
    return rest;
  }

  Rest prepend_plain(Regex regex, Rest rest) {
    const Regex later = pool_.concat(regex, rest.later);
    if (!pool_.matches_empty(regex) || rest.at_start == rest.later) return {later, later};
    const Regex moving = start_allows_less_ ? pool_.all_of({regex, pool_.complement(empty_text)}) : regex;
    return {pool_.any_of({rest.at_start, pool_.concat(moving, rest.later)}), later};
  }

 private:
  Rest prepend_repetition(const Piece& body, Counts counts, Rest rest) {
    const std::uint32_t optional = counts.max == unbounded ? unbounded : counts.max - counts.min;
    if (optional <= max_unrolled) {
      rest = prepend_up_to(body, optional, rest);
    } else {
      // Of the rounds that take any text, only the first can pass a `^`, and only the last two a `$`: it may stand
      // before a last newline.
      const Regex middle = pool_.repeat(without_anchors(body), 0, optional == unbounded ? unbounded : optional - 3);
      rest = prepend_up_to(body, 1, prepend_plain(middle, prepend_up_to(body, 2, rest)));
    }
    for (std::uint32_t i = 0; i < counts.min; ++i) rest = prepend(body, rest);
    return rest;
  }

  Rest prepend_up_to(const Piece& body, std::uint32_t rounds, Rest rest) {
    Rest repeated = rest;
    while (rounds-- > 0) repeated = either(prepend(body, repeated), rest);
    return repeated;
  }

  /// What a piece matches in the middle of a text.
  Regex without_anchors(const Piece& piece) {
    pool_.budget().spend(1);
    std::vector<Regex> parts;
    parts.reserve(piece.parts.size());
    for (const Piece& part : piece.parts) parts.push_back(without_anchors(part));
    if (piece.kind == Piece::sequence) return pool_.sequence(parts);
    if (piece.kind == Piece::choice) return pool_.any_of(std::move(parts));
    if (piece.kind == Piece::repetition) return pool_.repeat(parts[0], piece.counts.min, piece.counts.max);
    return piece.kind == Piece::plain ? piece.regex : no_text;
  }

  Rest both(Rest a, Rest b) { return {pool_.all_of({a.at_start, b.at_start}), pool_.all_of({a.later, b.later})}; }
  Rest either(Rest a, Rest b) { return {pool_.any_of({a.at_start, b.at_start}), pool_.any_of({a.later, b.later})}; }

  RegexPool& pool_;
  bool start_allows_less_ = false;  ///< Only a `^` in a negative lookahead can make it so.
};

}  // namespace

Regex whole_match(RegexPool& pool, std::string_view pattern) {
  const Piece whole = PatternParser(pool, "regular expression", pattern, Reading::ecmascript).parse();
  return AssertionRemover(pool).prepend(whole, {empty_text, empty_text}).at_start;
}

Regex partial_match(RegexPool& pool, std::string_view pattern, Reading reading) {
  const Piece whole = PatternParser(pool, "pattern", pattern, reading).parse();
  AssertionRemover remover(pool);
  return remover.prepend_plain(any_text, remover.prepend(whole, {})).at_start;
}

}  // namespace dunnock::constraint
