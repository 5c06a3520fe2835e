#include <algorithm>

#include "chat/jinja/builtins.h"
#include "chat/jinja/format.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

bool is_given(Self argument) { return argument.flavor() != Flavor::absent && !argument.is(Kind::none); }

Value generate(Items items) { return {std::move(items), Flavor::generator}; }

/// Follows a path such as "function.name" or "calls.0" into an item. Without a path, it is the item itself.
Value follow(Value item, Self path, Self fallback = Value::absent()) {
  if (!is_given(path)) return item;
  const auto step = [&](Self key) {
    item = get_item(item, key);
    if (item.is(Kind::undefined) && is_given(fallback)) item = fallback;
  };
  if (!path.is(Kind::string)) {
    step(path);
    return item;
  }
  for (const Text& part : split(path.text(), ".", Text::npos, Side::left)) {
    const auto index = parse_integer(part.view(), 10);
    step(index && *index >= 0 ? Value(*index) : Value(part));
  }
  return item;
}

Items follow_each(Self sequence, Self path, Self fallback = Value::absent()) {
  Items items = sequence.iterate();
  for (Value& item : items) item = follow(item, path, fallback);
  return items;
}

Value fold_case(Self key, Self case_sensitive) {
  return key.is(Kind::string) && !case_sensitive.truthy() ? change_case(key.text(), Case::lower) : key;
}

struct Keyed {
  Value key;
  Value item;
};

std::vector<Keyed> sort_by(const Items& items, bool reverse, const std::function<Value(Self)>& key) {
  std::vector<Keyed> keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.push_back({key(item), item});
  std::stable_sort(keyed.begin(), keyed.end(),
                   [&](const Keyed& a, const Keyed& b) { return reverse ? less(b.key, a.key) : less(a.key, b.key); });
  return keyed;
}

Items without_keys(const std::vector<Keyed>& keyed) {
  Items items;
  items.reserve(keyed.size());
  for (const Keyed& one : keyed) items.push_back(one.item);
  return items;
}

Value sort(Self sequence, Args arguments) {
  const Value paths = arguments[2].is(Kind::string) ? make_list(split(arguments[2].text(), ",", Text::npos, Side::left))
                                                    : Value(Items{arguments[2]});
  return without_keys(sort_by(sequence.iterate(), arguments[0].truthy(), [&](Self item) -> Value {
    Items key;
    for (const Value& path : paths.items()) key.push_back(fold_case(follow(item, path), arguments[1]));
    return key;
  }));
}

Value sort_dict(Self dict, Args arguments) {
  const Value by = arguments.value(1, "key");
  if (by.view() != "key" && by.view() != "value") raise("dictsort sorts by 'key' or 'value'");
  return without_keys(sort_by(dict.dict().pairs(), arguments[2].truthy(), [&](Self pair) {
    return fold_case(pair.items()[by.view() == "key" ? 0 : 1], arguments[0]);
  }));
}

Value group_by(Self sequence, Args arguments) {
  const auto label = [&](Self item) { return follow(item, arguments[0], arguments[1]); };
  const auto keyed =
      sort_by(sequence.iterate(), false, [&](Self item) { return fold_case(label(item), arguments[2]); });
  Items groups;
  for (auto begin = keyed.begin(); begin != keyed.end();) {
    const auto end =
        std::find_if(begin + 1, keyed.end(), [&](const Keyed& one) { return !equal(one.key, begin->key); });
    groups.emplace_back(Items{label(begin->item), without_keys({begin, end})}, Flavor::group);
    begin = end;
  }
  return groups;
}

Value unique(Self sequence, Args arguments) {
  Dict seen;
  Items items;
  for (const Value& item : sequence.iterate()) {
    seen.set(fold_case(follow(item, arguments[1]), arguments[0]), true);
    if (seen.entries().size() > items.size()) items.push_back(item);
  }
  return generate(std::move(items));
}

template <bool largest>
Value extreme(Self sequence, Args arguments) {
  const auto sorted = sort_by(sequence.iterate(), largest,
                              [&](Self item) { return fold_case(follow(item, arguments[1]), arguments[0]); });
  return sorted.empty() ? Value() : sorted[0].item;
}

Value sum(Self sequence, Args arguments) {
  Value total = arguments.value(1, 0);
  for (const Value& item : follow_each(sequence, arguments[0])) total = operate(Operator::add, total, item);
  return total;
}

/// The arguments that a filter passes on: those after the first `count`.
Arguments skip(Arguments arguments, std::size_t count) {
  arguments.positional.erase(arguments.positional.begin(), arguments.positional.begin() + std::ptrdiff_t(count));
  return arguments;
}

Value map(Self sequence, Args arguments) {
  if (!sequence.truthy()) return generate({});
  if (!arguments.given(0)) {
    Arguments rest = arguments;
    const Value path = rest.take("attribute");
    const Value fallback = rest.take("default");
    if (!is_given(path) || !rest.named.empty()) raise("map needs a filter, or an attribute and its default");
    return generate(follow_each(sequence, path, fallback));
  }
  const Nesting nesting = Sandbox::descend();  // The filter may be `map` again.
  const Arguments rest = skip(arguments, 1);
  Items items = sequence.iterate();
  for (Value& item : items) item = apply_filter(arguments[0].view(), item, rest);
  return generate(std::move(items));
}

template <bool keep, bool by_attribute>
Value select(Self sequence, Args arguments) {
  if (!sequence.truthy()) return generate({});
  if (by_attribute && !arguments.given(0)) raise("the name of the attribute is missing");
  constexpr std::size_t test = by_attribute ? 1 : 0;
  const Arguments rest = arguments.given(test) ? skip(arguments, test + 1) : Arguments();
  Items items = sequence.iterate();
  std::erase_if(items, [&](Self item) {
    const Value subject = by_attribute ? follow(item, arguments[0]) : item;
    return keep != (arguments.given(test) ? apply_test(arguments[test].view(), subject, rest) : subject.truthy());
  });
  return generate(std::move(items));
}

Value first(Self sequence, Args /*arguments*/) {
  const Items items = sequence.iterate(1);
  return items.empty() ? Value() : items[0];
}

Value last(Self sequence, Args /*arguments*/) {
  if (!sequence.is_iterable() || sequence.flavor() == Flavor::generator) sequence.reject("something reversible");
  return get_item(sequence.is_indexable() || sequence.is(Kind::string) ? sequence : sequence.iterate(), -1);
}

Value reverse(Self sequence, Args /*arguments*/) {
  if (sequence.is(Kind::string)) return get_slice(sequence, Value::none(), Value::none(), -1);
  const Items items = sequence.iterate();
  return {Items(items.rbegin(), items.rend()),
          sequence.flavor() == Flavor::generator ? Flavor::usual : Flavor::generator};
}

Value batch(Self sequence, Args arguments) {
  const std::int64_t size = arguments[0].integer();
  std::vector<Items> batches;
  for (const Value& item : sequence.iterate()) {
    if (batches.empty() || std::ssize(batches.back()) == size) batches.emplace_back();
    batches.back().push_back(item);
  }
  if (arguments.has(1) && !batches.empty() && std::ssize(batches.back()) < size) {
    Sandbox::spend(static_cast<std::size_t>(size));
    batches.back().resize(static_cast<std::size_t>(size), arguments[1]);
  }
  return generate(Items(std::make_move_iterator(batches.begin()), std::make_move_iterator(batches.end())));
}

Value slice(Self sequence, Args arguments) {
  const Items items = sequence.iterate();
  const std::int64_t count = arguments[0].integer();
  if (count == 0) raise("division by zero");
  Items slices;
  auto next = items.begin();
  for (std::int64_t i = 0; i < count; ++i) {
    const bool longer = i < std::ssize(items) % count;
    Items part(next, next + std::ssize(items) / count + (longer ? 1 : 0));
    next += std::ssize(part);
    if (!longer && arguments.has(1)) part.push_back(arguments[1]);
    slices.emplace_back(std::move(part));
  }
  return generate(std::move(slices));
}

constexpr Builtin sequence_filters[] = {
    {"length", "", [](Self v, Args) -> Value { return v.length(); }},
    {"count", "", [](Self v, Args) -> Value { return v.length(); }},
    {"list", "", [](Self v, Args) -> Value { return v.iterate(); }},
    {"items", "", [](Self v, Args) { return generate(v.is(Kind::undefined) ? Items() : v.dict().pairs()); }},
    {"join", "d? attribute?", [](Self v, Args a) -> Value { return join_texts(follow_each(v, a[1]), to_text(a[0])); }},
    {"first", "", first},
    {"last", "", last},
    {"reverse", "", reverse},
    {"map", "*", map},
    {"select", "*", select<true, false>},
    {"reject", "*", select<false, false>},
    {"selectattr", "*", select<true, true>},
    {"rejectattr", "*", select<false, true>},
    {"sort", "reverse? case_sensitive? attribute?", sort},
    {"dictsort", "case_sensitive? by? reverse?", sort_dict},
    {"groupby", "attribute default? case_sensitive?", group_by},
    {"unique", "case_sensitive? attribute?", unique},
    {"min", "case_sensitive? attribute?", extreme<false>},
    {"max", "case_sensitive? attribute?", extreme<true>},
    {"sum", "attribute? start?", sum},
    {"batch", "linecount fill_with?", batch},
    {"slice", "slices fill_with?", slice},
};

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) { return find_builtin(sequence_filters, name); }

}  // namespace dunnock::chat::jinja
