#include <algorithm>
#include <cmath>

#include "chat/jinja/builtins.h"
#include "chat/jinja/format.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

Value as_string(Self value) { return value.is(Kind::string) ? value : to_text(value); }

/// Many filters are the string method of the same name, on the value as a string.
Value call_method(Self value, const char* name, Items arguments = {}) {
  std::erase_if(arguments, [](Self argument) { return argument.flavor() == Flavor::absent; });
  return get_attribute(as_string(value), name).object().call({std::move(arguments)});
}

Value or_default(Self value, Args arguments) {
  return value.is(Kind::undefined) || (arguments[1].truthy() && !value.truthy()) ? arguments.value(0, "") : value;
}

Value json_filter(Self value, Args arguments) {
  JsonStyle style{.ascii = arguments[0].truthy(), .sort_keys = arguments[3].truthy()};
  if (arguments.has(1)) {
    style.indent = arguments[1].is(Kind::string) ? arguments[1].text() : repeat(Text(" "), arguments[1].integer());
    style.item_separator = Text(",");
  }
  if (arguments.has(2)) {
    const Items separators = arguments[2].iterate();
    if (separators.size() != 2) raise("tojson needs two separators");
    style.item_separator = separators[0].text();
    style.key_separator = separators[1].text();
  }
  return to_json(value, style);
}

Value title(Self value, Args /*arguments*/) {
  const Text text = to_text(value);
  Text out;
  bool starts_word = true;
  for (const Character& character : Characters(text.view())) {
    out.append(change_case(text.slice(character.begin, character.end), starts_word ? Case::upper : Case::lower));
    starts_word = is_space(character.code) || std::u32string_view(U"-({[<").find(character.code) != Text::npos;
  }
  return out;
}

Value indent(Self value, Args arguments) {
  const Text margin = arguments[0].is(Kind::string) ? arguments[0].text() : repeat(Text(" "), arguments.integer(0, 4));
  const std::vector<Text> lines = split_lines(value.text().slice(0).append("\n"), false);
  Text out;
  for (const Text& line : lines) {
    const bool first = &line == lines.data();
    if (!first) out.append("\n");
    if (first ? arguments[1].truthy() : !line.empty() || arguments[2].truthy()) out.append(margin);
    out.append(line);
  }
  return {std::move(out), value.flavor()};
}

Value truncate(Self value, Args arguments) {
  const Value length = arguments.integer(0, 255);
  const Value end = arguments.value(2, "...");
  if (less(length, end.length())) raise("truncate needs a length of at least {}", end.length());
  if (!less(operate(Operator::add, length, arguments.integer(3, 5)), value.length())) return value;
  Text kept = get_slice(value, 0, operate(Operator::subtract, length, end.length()), Value::none()).text();
  if (!arguments[1].truthy()) kept = split(kept, " ", 1, Side::right)[0];
  return kept.append(end.text());
}

Value count_words(Self value, Args /*arguments*/) {
  const Text text = to_text(value);
  std::size_t count = 0;
  bool in_word = false;
  for (const Character& character : Characters(text.view())) {
    if (!in_word && is_word(character.code)) ++count;
    in_word = is_word(character.code);
  }
  return count;
}

Value format_filter(Self value, Args arguments) {
  if (arguments.named.empty()) return percent_format(to_text(value), {arguments.positional, Flavor::tuple});
  if (arguments.given(0)) raise("format cannot take positional and named arguments together");
  return percent_format(to_text(value), find_global("dict").object().call(arguments));
}

Value float_filter(Self value, Args arguments) {
  value.require_defined();
  if (value.is_number()) return value.number();
  const auto number = value.is(Kind::string) ? parse_real(value.view()) : std::nullopt;
  return number ? *number : arguments.value(0, 0.0);
}

Value int_filter(Self value, Args arguments) {
  if (value.is_integer()) return value.integer();
  const std::int64_t base = arguments.integer(1, 10);
  if (value.is(Kind::string) && (base == 0 || (base >= 2 && base <= 36))) {
    if (const auto number = parse_integer(value.view(), static_cast<int>(base))) return *number;
  }
  const Value real = float_filter(value, {{Value::none()}});
  return real.is_number() && std::isfinite(real.number()) ? truncate_number(real) : arguments.value(0, 0);
}

Value round_filter(Self value, Args arguments) {
  const std::int64_t digits = std::clamp<std::int64_t>(arguments.integer(0, 0), -18, 18);
  const std::string_view method = arguments.given(1) ? arguments[1].view() : "common";
  const double scale = operate(Operator::power, 10, digits).number();
  if (method == "ceil") return std::ceil(value.number() * scale) / scale + 0.0;
  if (method == "floor") return std::floor(value.number() * scale) / scale + 0.0;
  if (method != "common") raise("round needs the method common, ceil or floor");
  if (digits >= 0) return value.is_integer() ? value : *parse_real(fmt::format("{:.{}f}", value.number(), digits));
  const double unit = operate(Operator::power, 10, -digits).number();
  const Value rounded = std::nearbyint(value.number() / unit) * unit;
  return value.is_integer() ? truncate_number(rounded) : rounded;
}

Value absolute(Self value, Args /*arguments*/) {
  return operate(Operator::multiply, value, std::signbit(value.number()) ? -1 : 1);
}

Value attribute(Self value, Args arguments) {
  value.require_defined();
  return find_member(value, arguments[0]).value_or(Value::undefined(arguments[0].view()));
}

constexpr Builtin filters[] = {
    {"default", "default_value? boolean?", or_default},
    {"d", "default_value? boolean?", or_default},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", json_filter},
    {"string", "", [](Self v, Args) { return as_string(v); }},
    {"trim", "chars?", [](Self v, Args a) { return call_method(v, "strip", {a[0]}); }},
    {"lower", "", [](Self v, Args) { return call_method(v, "lower"); }},
    {"upper", "", [](Self v, Args) { return call_method(v, "upper"); }},
    {"capitalize", "", [](Self v, Args) { return call_method(v, "capitalize"); }},
    {"center", "width?", [](Self v, Args a) { return call_method(v, "center", {a.value(0, 80)}); }},
    {"replace", "old new count?",
     [](Self v, Args a) { return call_method(v, "replace", {as_string(a[0]), as_string(a[1]), a[2]}); }},
    {"title", "", title},
    {"indent", "width? first? blank?", indent},
    {"truncate", "length? killwords? end? leeway?", truncate},
    {"wordcount", "", count_words},
    {"format", "*", format_filter},
    {"safe", "", [](Self v, Args) { return Value(to_text(v), Flavor::markup); }},
    {"escape", "", [](Self v, Args) { return to_markup(v); }},
    {"e", "", [](Self v, Args) { return to_markup(v); }},
    {"forceescape", "", [](Self v, Args) { return to_markup(to_text(v)); }},
    {"int", "default? base?", int_filter},
    {"float", "default?", float_filter},
    {"round", "precision? method?", round_filter},
    {"abs", "", absolute},
    {"attr", "name", attribute},
};

}  // namespace

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(filters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

}  // namespace dunnock::chat::jinja
