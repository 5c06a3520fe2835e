#include <algorithm>

#include "chat/jinja/builtins.h"
#include "chat/jinja/format.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

/// A negative count is no limit.
std::size_t limit(Args arguments, std::size_t index) {
  const std::int64_t count = arguments.integer(index, -1);
  return count < 0 ? Text::npos : static_cast<std::size_t>(count);
}

/// The part of a string that the optional arguments `start` and `end` choose.
Value window(Self text, Args arguments) {
  if (!arguments.has(1) && !arguments.has(2)) return text;
  return get_slice(text, arguments.value(1, Value::none()), arguments.value(2, Value::none()), Value::none());
}

template <Side side>
Value strip_method(Self text, Args arguments) {
  return {strip(text.text(), side, arguments.has(0) ? std::optional(arguments[0].view()) : std::nullopt),
          text.flavor()};
}

template <Side side>
Value split_method(Self text, Args arguments) {
  if (!arguments.has(0)) return make_list(split_words(text.text(), limit(arguments, 1), side));
  return make_list(split(text.text(), arguments[0].view(), limit(arguments, 1), side));
}

template <Side side>
Value partition(Self text, Args arguments) {
  const std::vector<Text> parts = split(text.text(), arguments[0].view(), 1, side);
  if (parts.size() == 1) return {side == Side::left ? Items{text, "", ""} : Items{"", "", text}, Flavor::tuple};
  return {Items{parts[0], text.text().slice(parts[0].size(), text.view().size() - parts[1].size()), parts[1]},
          Flavor::tuple};
}

template <Side side>
bool has_at(std::string_view text, std::string_view affix) {
  Sandbox::spend_bytes(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value has_affix(Self text, Args arguments) {
  const Value part = window(text, arguments);
  const Items affixes = arguments[0].is_tuple() ? arguments[0].iterate() : Items{arguments[0]};
  return std::any_of(affixes.begin(), affixes.end(), [&](Self one) { return has_at<side>(part.view(), one.view()); });
}

template <Side side>
Value remove_affix(Self text, Args arguments) {
  if (!has_at<side>(text.view(), arguments[0].view())) return text;
  const std::size_t size = arguments[0].view().size();
  return side == Side::left ? text.text().slice(size) : text.text().slice(0, text.view().size() - size);
}

template <Side side, bool required>
Value find_method(Self text, Args arguments) {
  const Value part = window(text, arguments);
  const std::vector<std::size_t> found = find_all(part.view(), arguments[0].view(), 1, side);
  if (found.empty() && required) raise("substring not found");
  if (found.empty()) return -1;
  const Value skipped = get_slice(text, 0, arguments.integer(1, 0), Value::none());
  return skipped.length() + count_characters(part.view().substr(0, found[0]));
}

template <Side side>
Value pad_method(Self text, Args arguments) {
  const Value fill = arguments.value(1, " ");
  if (fill.length() != 1) raise("the fill must be one character");
  return pad(text.text(), arguments[0].integer(), side, fill.text());
}

Value zero_fill(Self text, Args arguments) {
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const std::int64_t width = std::max<std::int64_t>(arguments[0].integer(), 0) - sign;
  return text.text().slice(0, sign).append(pad(text.text().slice(sign), width, Side::left, Text("0")));
}

template <Case wanted>
Value case_method(Self text, Args /*arguments*/) {
  return {change_case(text.text(), wanted), text.flavor()};
}

std::size_t count_matching(Self text, bool (*matches)(char32_t)) {
  std::size_t count = 0;
  for (const Character& character : Characters(text.view())) count += matches(character.code) ? 1 : 0;
  return count;
}

template <bool (*matches)(char32_t)>
Value consists_of(Self text, Args /*arguments*/) {
  return text.truthy() && count_matching(text, matches) == text.length();
}

template <bool (*wanted)(char32_t), bool (*unwanted)(char32_t)>
Value has_case(Self text, Args /*arguments*/) {
  return count_matching(text, wanted) > 0 && count_matching(text, unwanted) == 0;
}

bool is_alphanumeric(char32_t code) { return is_word(code) && code != '_'; }

bool is_numeric(char32_t code) { return is_alphanumeric(code) && !is_letter(code); }

Value join_method(Self separator, Args arguments) {
  const Items items = arguments[0].iterate();
  for (const Value& item : items) {
    if (!item.is(Kind::string)) item.reject("a string to join");
  }
  return join_texts(items, separator.text());
}

constexpr Builtin string_methods[] = {
    {"strip", "chars?", strip_method<Side::both>},
    {"lstrip", "chars?", strip_method<Side::left>},
    {"rstrip", "chars?", strip_method<Side::right>},
    {"split", "sep? maxsplit?", split_method<Side::left>},
    {"rsplit", "sep? maxsplit?", split_method<Side::right>},
    {"splitlines", "keepends?", [](Self v, Args a) { return make_list(split_lines(v.text(), a[0].truthy())); }},
    {"partition", "sep", partition<Side::left>},
    {"rpartition", "sep", partition<Side::right>},
    {"startswith", "prefix start? end?", has_affix<Side::left>},
    {"endswith", "suffix start? end?", has_affix<Side::right>},
    {"removeprefix", "prefix", remove_affix<Side::left>},
    {"removesuffix", "suffix", remove_affix<Side::right>},
    {"find", "sub start? end?", find_method<Side::left, false>},
    {"rfind", "sub start? end?", find_method<Side::right, false>},
    {"index", "sub start? end?", find_method<Side::left, true>},
    {"rindex", "sub start? end?", find_method<Side::right, true>},
    {"count", "sub start? end?",
     [](Self v, Args a) -> Value { return find_all(window(v, a).view(), a[0].view()).size(); }},
    {"replace", "old new count?",
     [](Self v, Args a) -> Value { return replace(v.text(), a[0].view(), a[1].text(), limit(a, 2)); }},
    {"join", "iterable", join_method},
    {"format", "*", [](Self v, Args a) -> Value { return brace_format(v.text(), a); }},
    {"lower", "", case_method<Case::lower>},
    {"upper", "", case_method<Case::upper>},
    {"swapcase", "", case_method<Case::swapped>},
    {"capitalize", "", case_method<Case::capitalized>},
    {"title", "", case_method<Case::title>},
    {"casefold", "",
     [](Self v, Args) -> Value { return change_case(change_case(v.text(), Case::upper), Case::lower); }},
    {"ljust", "width fillchar?", pad_method<Side::right>},
    {"rjust", "width fillchar?", pad_method<Side::left>},
    {"center", "width fillchar?", pad_method<Side::both>},
    {"zfill", "width", zero_fill},
    {"isspace", "", consists_of<is_space>},
    {"isalpha", "", consists_of<is_letter>},
    {"isalnum", "", consists_of<is_alphanumeric>},
    {"isdigit", "", consists_of<is_digit>},
    {"isdecimal", "", consists_of<is_digit>},
    {"isnumeric", "", consists_of<is_numeric>},
    {"isascii", "", [](Self v, Args) -> Value { return v.length() == v.view().size(); }},
    {"islower", "", has_case<is_lower, is_upper>},
    {"isupper", "", has_case<is_upper, is_lower>},
};

Value index_of(Self list, Args arguments) {
  const Items& items = list.items();
  const auto found = std::find_if(items.begin(), items.end(), [&](Self item) { return equal(item, arguments[0]); });
  if (found == items.end()) raise("the item is not in the list");
  return found - items.begin();
}

Value count_of(Self list, Args arguments) {
  return std::count_if(list.items().begin(), list.items().end(), [&](Self item) { return equal(item, arguments[0]); });
}

constexpr Builtin list_methods[] = {
    {"index", "value", index_of},
    {"count", "value", count_of},
    {"copy", "", [](Self v, Args) { return v; }},
};

Value get_or_default(Self dict, Args arguments) {
  const bool found = operate(Operator::in, arguments[0], dict).truthy();
  return found ? *dict.dict().find(arguments[0]) : arguments.value(1, Value::none());
}

Value dict_values(Self dict, Args /*arguments*/) {
  Items values;
  for (const Dict::Entry& entry : dict.dict().entries()) values.push_back(entry.second);
  return {std::move(values), Flavor::values};
}

constexpr Builtin dict_methods[] = {
    {"get", "key default?", get_or_default},
    {"items", "", [](Self v, Args) { return Value(v.dict().pairs(), Flavor::items); }},
    {"keys", "", [](Self v, Args) { return Value(v.iterate(), Flavor::keys); }},
    {"values", "", dict_values},
    {"copy", "", [](Self v, Args) { return v; }},
};

/// The sandbox hides the methods that would change a dict, and with them any items of the same name.
bool changes_dict(std::string_view name) {
  return name == "clear" || name == "pop" || name == "popitem" || name == "setdefault" || name == "update";
}

}  // namespace

std::optional<Value> find_member(const Value& value, const Value& name) {
  if (value.is(Kind::object)) return value.object().attribute(name);
  if (value.flavor() == Flavor::group && name.view() == "grouper") return value.items()[0];
  if (value.flavor() == Flavor::group && name.view() == "list") return value.items()[1];
  if (value.is(Kind::dict) && changes_dict(name.view())) return Value::undefined(name.view());
  const Builtin* method = nullptr;
  if (value.is(Kind::string)) method = find_builtin(string_methods, name.view());
  if (value.is(Kind::dict)) method = find_builtin(dict_methods, name.view());
  if (value.is_indexable()) method = find_builtin(list_methods, name.view());
  if (method == nullptr) return {};
  return make_function([method, value](const Arguments& arguments) { return method->call(value, arguments); });
}

}  // namespace dunnock::chat::jinja
