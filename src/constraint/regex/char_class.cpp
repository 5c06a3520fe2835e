#include "constraint/regex/char_class.h"

#include <optional>
#include <utility>
#include <vector>

namespace dunnock::constraint {
namespace {

/// Reads one class in one dialect.
class ClassReader {
 public:
  ClassReader(Scanner& scanner, bool python, Budget& budget) : scanner_(scanner), python_(python), budget_(budget) {}

  CharSet read() {
    if (scanner_.take("."))
      return python_ ? ~CharSet::of('\n') : ~CharSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
    if (scanner_.take("[")) return brackets();
    if (auto set = named_class()) return *std::move(set);
    return CharSet::of(character());
  }

 private:
  CharSet brackets() {
    const std::size_t start = scanner_.position() - 1;
    const bool negated = scanner_.take("^");
    std::vector<CharRange> ranges;
    while (!scanner_.take("]")) {
      if (scanner_.done()) scanner_.reject_at(start, "this [ is never closed");
      budget_.spend(2);
      refuse_posix_class();
      if (const auto set = named_class()) {
        ranges.insert(ranges.end(), set->ranges().begin(), set->ranges().end());
      } else {
        const std::uint32_t first = character();
        ranges.push_back({first, range_end(first)});
      }
    }
    const CharSet set(std::move(ranges));
    return negated ? ~set : set;
  }

  /// ECMAScript would read `[[:digit:]]` as one of a few letters and then a bracket, which nobody means.
  void refuse_posix_class() {
    const std::size_t start = scanner_.position();
    if (scanner_.take("[:") && !scanner_.take_while(is_letter).empty() && scanner_.take(":]")) {
      scanner_.reject_at(start, "POSIX classes are not supported; write a range, as in [0-9]", ErrorKind::unsupported);
    }
    scanner_.seek(start);
  }

  /// A dash before the bracket or before a named class is just a dash.
  std::uint32_t range_end(std::uint32_t first) {
    const std::size_t dash = scanner_.position();
    if (!scanner_.take("-") || scanner_.done() || scanner_.peek() == ']' || named_class()) {
      scanner_.seek(dash);
      return first;
    }
    const std::uint32_t last = character();
    if (last < first) scanner_.reject_at(dash, "the ends of a range are out of order");
    return last;
  }

  std::optional<CharSet> named_class() {
    const std::string_view rest = scanner_.rest();
    if (rest.size() < 2 || rest[0] != '\\' || std::string_view("dDwWsSpP").find(rest[1]) == std::string_view::npos) {
      return {};
    }
    scanner_.seek(scanner_.position() + 2);
    const bool negated = rest[1] < 'a';
    const CharSet set = positive_class(negated ? static_cast<char>(rest[1] - 'A' + 'a') : rest[1]);
    budget_.spend(set.ranges().size());
    return negated ? ~set : set;
  }

  /// For Python, `\w` takes in all that is not ASCII. Each character is then still read as Python reads it in one of
  /// the two dialects, which is all that their intersection and union need.
  CharSet positive_class(char letter) {
    if (letter == 'd') return python_ ? *CharSet::unicode_property("Nd") : CharSet{{'0', '9'}};
    const CharSet beyond_ascii = python_ ? CharSet{{0x80, last_code_point}} : CharSet();
    if (letter == 'w') return CharSet{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}} | beyond_ascii;
    if (letter == 'p') return property();
    const CharSet spaces = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
                            {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
    return spaces | (python_ ? CharSet{{0x1C, 0x1F}, {0x85, 0x85}} : CharSet::of(0xFEFF));
  }

  CharSet property() {
    const std::size_t start = scanner_.position();
    const bool opened = scanner_.take("{");
    const std::string_view name = scanner_.take_while([](char c) { return c != '}'; });
    if (!opened || !scanner_.take("}")) scanner_.reject_at(start, "expected a property in braces, as in \\p{L}");
    auto set = CharSet::unicode_property(name);
    if (!set) scanner_.reject_at(start, "only general categories are supported as properties", ErrorKind::unsupported);
    return *std::move(set);
  }

  std::uint32_t character() {
    const std::size_t start = scanner_.position();
    if (!scanner_.take("\\")) return scanner_.take_char();
    const char letter = scanner_.peek();
    const std::uint32_t code = scanner_.take_char();
    if (const auto at = std::string_view("btnvfr").find(letter); at != std::string_view::npos) return '\b' + at;
    if (letter == '0' && !is_digit(scanner_.peek())) return 0;
    if (letter == 'c' && is_letter(scanner_.peek())) return scanner_.take_char() % 32;
    if (letter == 'x') return scanner_.take_hex(2);
    if (letter == 'u') return unicode_escape();
    if (is_digit(letter) || letter == 'k') {
      scanner_.reject_at(start, "backreferences and octal escapes are not supported", ErrorKind::unsupported);
    }
    if (is_letter(letter)) scanner_.reject_at(start, "unknown escape");
    return code;
  }

  std::uint32_t unicode_escape() {
    if (scanner_.take("{")) {
      const std::uint32_t code = scanner_.take_hex(scanner_.rest().find('}'));
      scanner_.take("}");
      return code;
    }
    const std::uint32_t high = scanner_.take_hex(4);
    const std::size_t end = scanner_.position();
    if (high >> 10 == 0xD800 >> 10 && scanner_.take("\\u") && scanner_.peek() != '{') {
      const std::uint32_t low = scanner_.take_hex(4);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
    }
    scanner_.seek(end);
    return high;
  }

  Scanner& scanner_;
  bool python_;
  Budget& budget_;
};

}  // namespace

CharSet take_char_class(Scanner& scanner, Reading reading, Budget& budget) {
  const std::size_t start = scanner.position();
  CharSet ecmascript = ClassReader(scanner, false, budget).read();
  if (reading == Reading::ecmascript) return ecmascript;
  scanner.seek(start);
  const CharSet python = ClassReader(scanner, true, budget).read();
  return reading == Reading::narrow ? ecmascript & python : ecmascript | python;
}

}  // namespace dunnock::constraint
