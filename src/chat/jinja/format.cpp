#include "chat/jinja/format.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <locale>
#include <sstream>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

constexpr int max_precision = 1000;

/// How one value is laid out. Both kinds of format string come down to this.
struct Layout {
  Text fill = Text(" ");
  char align = 0;
  char sign = 0;
  bool alternate = false;
  std::int64_t width = 0;
  char grouping = 0;
  std::optional<std::int64_t> precision = {};
  char type = 0;
};

/// Removes and returns the first character of `rest` if it is one of `set`. Otherwise 0.
char take_one_of(std::string_view& rest, std::string_view set) {
  if (rest.empty() || set.find(rest[0]) == Text::npos) return 0;
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

std::int64_t take_count(std::string_view& rest) {
  std::int64_t count = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    count = count * 10 + (digit - '0');
    if (count > std::int64_t{max_text_bytes}) raise("a number in a format is too large");
  }
  return count;
}

std::string integer_digits(std::int64_t number, char type) {
  const std::uint64_t size = number < 0 ? 0 - static_cast<std::uint64_t>(number) : static_cast<std::uint64_t>(number);
  return fmt::vformat(std::string{'{', ':', type, '}'}, fmt::make_format_args(size));
}

std::string real_digits(double number, const Layout& layout) {
  if (layout.type == 0 && !layout.precision) return std::string(to_repr(std::abs(number)).view());
  if (layout.precision > max_precision) raise("a precision is above the limit of {}", max_precision);
  Sandbox::spend(16 + static_cast<std::size_t>(layout.precision.value_or(0)));
  const bool percent = layout.type == '%';
  const double size = std::abs(number) * (percent ? 100 : 1);
  const char type = percent ? 'f' : layout.type;
  const std::string pattern = fmt::format("{{:.{}{}}}", layout.precision.value_or(6), type == 0 ? 'g' : type);
  std::string digits = fmt::vformat(pattern, fmt::make_format_args(size));
  if (type == 0 && digits.find_first_of(".en") == Text::npos) digits += ".0";
  return percent ? digits + "%" : digits;
}

Text lay_out_number(const Value& value, const Layout& layout) {
  const bool whole = layout.type == 0 ? value.is_integer() : std::string_view("dxXob").find(layout.type) != Text::npos;
  std::string digits = whole ? integer_digits(value.integer(), layout.type == 0 ? 'd' : layout.type)
                             : real_digits(value.number(), layout);
  if (layout.grouping != 0) {
    for (std::size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3; at -= 3) {
      digits.insert(at - 3, 1, layout.grouping);
    }
  }
  std::string prefix;
  if (std::signbit(value.number())) prefix += '-';
  if (prefix.empty() && layout.sign != 0 && layout.sign != '-') prefix += layout.sign;
  if (layout.alternate && whole && layout.type != 0 && layout.type != 'd') prefix += {'0', layout.type};
  if (layout.align != '=') return Text(prefix + digits);
  return Text(prefix).append(pad(Text(digits), layout.width - std::ssize(prefix), Side::left, layout.fill));
}

Text lay_out(const Value& value, const Layout& layout) {
  const bool numeric = layout.type == 0 ? value.is_number() : layout.type != 's';
  Text text = numeric ? lay_out_number(value, layout) : to_text(value);
  if (!numeric && layout.precision) {
    text = text.slice(0, position_of(text.view(), static_cast<std::size_t>(*layout.precision)));
  }
  if (layout.align == '^') {
    const auto length = static_cast<std::int64_t>(count_characters(text.view()));
    text = pad(text, (layout.width + length) / 2, Side::left, layout.fill);
  }
  const bool flush_right = layout.align == '>' || (layout.align == 0 && numeric);
  return pad(text, layout.width, flush_right ? Side::left : Side::right, layout.fill);
}

Layout read_percent_layout(std::string_view& rest) {
  Layout layout{.align = '>'};
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0#")) {
    if (flag == '-') layout.align = '<';
    if (flag == '+' || (flag == ' ' && layout.sign == 0)) layout.sign = flag;
    zeros |= flag == '0';
    layout.alternate |= flag == '#';
  }
  layout.width = take_count(rest);
  if (take_one_of(rest, ".") != 0) layout.precision = take_count(rest);
  layout.type = take_one_of(rest, "srdixXoeEfFgG");
  if (layout.type == 0) raise("unsupported conversion after '%' in a format");
  if (layout.type == 'i') layout.type = 'd';
  if (zeros && layout.align == '>' && layout.type != 's' && layout.type != 'r') {
    layout.fill = Text("0");
    layout.align = '=';
  }
  return layout;
}

Layout read_brace_layout(std::string_view rest) {
  Layout layout;
  const std::size_t fill = position_of(rest, 1);
  const bool has_fill = fill < rest.size() && std::string_view("<>^=").find(rest[fill]) != Text::npos;
  if (has_fill) {
    layout.fill = Text(rest.substr(0, fill));
    rest.remove_prefix(fill);
  }
  layout.align = take_one_of(rest, "<>^=");
  layout.sign = take_one_of(rest, "+- ");
  layout.alternate = take_one_of(rest, "#") != 0;
  if (take_one_of(rest, "0") != 0) {
    if (!has_fill) layout.fill = Text("0");
    if (layout.align == 0) layout.align = '=';
  }
  layout.width = take_count(rest);
  layout.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0) layout.precision = take_count(rest);
  layout.type = take_one_of(rest, "sdxXobeEfFgG%");
  if (!rest.empty()) raise("unsupported format '{}'", base::printable(rest));
  return layout;
}

std::string_view take_until(std::string_view& rest, std::string_view set) {
  const std::string_view taken = rest.substr(0, rest.find_first_of(set));
  rest.remove_prefix(taken.size());
  return taken;
}

/// The value that a field such as `0`, `name.key` or `[1]` stands for.
Value read_field(std::string_view& rest, Arguments arguments, std::size_t& next) {
  const std::string_view name = take_until(rest, ".[!:}");
  const auto number = name.empty() ? static_cast<std::int64_t>(next++) : parse_integer(name, 10);
  Value value = number ? arguments[static_cast<std::size_t>(*number)] : arguments.take(name);
  if (value.flavor() == Flavor::absent) raise("a format lacks the argument '{}'", base::printable(name));
  while (const char mark = take_one_of(rest, ".[")) {
    const std::string_view key = take_until(rest, mark == '.' ? ".[!:}" : "]");
    take_one_of(rest, "]");
    const auto index = parse_integer(key, 10);
    value = mark == '.' ? get_attribute(value, Text(key)) : get_item(value, index ? Value(*index) : Value(Text(key)));
  }
  if (take_one_of(rest, "!") == 0) return value;
  return take_one_of(rest, "rs") == 'r' ? to_repr(value) : to_text(value);
}

/// A number without the spaces around it and the underscores between its digits, in lower case.
std::string tidy_number(std::string_view text) {
  Sandbox::spend_bytes(text.size() * 4 * decoding_cost);
  const TextRange range = stripped_range(text, Side::both);
  std::string tidy;
  for (std::size_t at = range.begin; at < range.end; ++at) {
    const bool separator = text[at] == '_' && at > range.begin && at + 1 < range.end && text[at - 1] != '_';
    if (!separator) tidy += text[at] >= 'A' && text[at] <= 'Z' ? static_cast<char>(text[at] - 'A' + 'a') : text[at];
  }
  return tidy;
}

}  // namespace

Text percent_format(const Text& pattern, const Value& values) {
  Sandbox::spend_bytes(pattern.size() * decoding_cost);
  const Items items = values.is_tuple() ? values.iterate() : Items{values};
  std::size_t next = 0;
  Text out;
  for (std::string_view rest = pattern.view(); !rest.empty();) {
    const std::size_t begin = pattern.size() - rest.size();
    out.append(pattern, begin, begin + take_until(rest, "%").size());
    if (take_one_of(rest, "%") == 0) break;
    if (take_one_of(rest, "%") != 0) {
      out.append("%");
      continue;
    }
    const Value* value = nullptr;
    if (take_one_of(rest, "(") != 0) {
      value = values.dict().find(Text(take_until(rest, ")")));
      take_one_of(rest, ")");
    } else if (next < items.size()) {
      value = &items[next++];
    }
    if (value == nullptr) raise("not enough arguments for a format");
    Layout layout = read_percent_layout(rest);
    Value shown = *value;
    if (layout.type == 'd') shown = truncate_number(shown);
    if (layout.type == 'r') {
      shown = to_repr(shown);
      layout.type = 's';
    }
    out.append(lay_out(shown, layout));
  }
  if (next < items.size() && !values.is(Kind::dict)) raise("too many arguments for a format");
  return out;
}

Text brace_format(const Text& pattern, const Arguments& arguments) {
  Sandbox::spend_bytes(pattern.size() * decoding_cost);
  std::size_t next = 0;
  Text out;
  for (std::string_view rest = pattern.view(); !rest.empty();) {
    const std::size_t begin = pattern.size() - rest.size();
    out.append(pattern, begin, begin + take_until(rest, "{}").size());
    const char brace = take_one_of(rest, "{}");
    if (brace == 0) break;
    if (take_one_of(rest, {&brace, 1}) != 0) {
      out.append(std::string_view(&brace, 1));
      continue;
    }
    Sandbox::spend(arguments.positional.size() + arguments.named.size());
    const Value value = read_field(rest, arguments, next);
    const std::string_view layout = take_one_of(rest, ":") != 0 ? take_until(rest, "}") : "";
    if (brace == '}' || take_one_of(rest, "}") == 0) raise("unmatched brace in a format");
    out.append(layout.empty() ? to_text(value) : lay_out(value, read_brace_layout(layout)));
  }
  return out;
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) {
  const std::string tidy = tidy_number(text);
  std::string_view rest = tidy;
  const bool negative = take_one_of(rest, "+-") == '-';
  for (const auto& [prefix, its_base] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if (!rest.starts_with(prefix) || (base != 0 && base != its_base)) continue;
    rest.remove_prefix(2);
    base = its_base;
  }
  const auto number = base::parse_integer<std::int64_t>(rest, base == 0 ? 10 : base);
  if (!number || rest.starts_with('-')) return {};
  return negative ? -*number : *number;
}

std::optional<double> parse_real(std::string_view text) {
  const std::string tidy = tidy_number(text);
  std::string_view rest = tidy;
  const double sign = take_one_of(rest, "+-") == '-' ? -1 : 1;
  if (rest == "inf" || rest == "infinity") return sign * std::numeric_limits<double>::infinity();
  if (rest == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (rest.find_first_not_of("0123456789.e+-") != Text::npos) return {};
  Sandbox::spend(8);
  std::istringstream stream(tidy);
  stream.imbue(std::locale::classic());
  double number = 0;
  if (stream >> number && stream.eof()) return number;
  return {};
}

std::int64_t truncate_number(const Value& number) {
  if (number.is_integer()) return number.integer();
  if (!(std::abs(number.number()) < 0x1p63)) raise("{} does not fit a 64-bit integer", number.number());
  return static_cast<std::int64_t>(number.number());
}

}  // namespace dunnock::chat::jinja
