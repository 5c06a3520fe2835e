#include "chat/jinja/builtins.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <iomanip>
#include <sstream>
#include <string>

#include "base/os/calendar.h"
#include "base/utf8.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/print.h"

namespace dunnock::chat::jinja {
namespace {

constexpr std::size_t max_range = 100'000;

class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "Namespace"; }

  Value attribute(const Value& name) override {
    const Value* found = attributes_.find(name);
    return found != nullptr ? *found : Object::attribute(name);
  }

  void set(const Value& name, Value value) {
    if (name.view().starts_with('_')) raise("the name of a namespace's attribute cannot start with '_'");
    attributes_.set(name, std::move(value));
  }

 private:
  Dict attributes_;
};

class Cycler final : public Object {
 public:
  explicit Cycler(Items items) : items_(std::move(items)) {
    if (items_.empty()) raise("a cycler needs at least one item");
  }

  std::string_view type_name() const override { return "Cycler"; }

  Value attribute(const Value& name) override {
    if (name.view() == "current") return items_[at_ % items_.size()];
    if (name.view() == "next") return make_function([this](const Arguments&) { return items_[at_++ % items_.size()]; });
    if (name.view() != "reset") return Object::attribute(name);
    return make_function([this](const Arguments&) {
      at_ = 0;
      return Value::none();
    });
  }

 private:
  Items items_;
  std::size_t at_ = 0;
};

Value make_dict(const Value& /*self*/, const Arguments& arguments) {
  if (arguments.given(1)) raise("dict takes at most one positional argument");
  Dict dict;
  const Value& source = arguments[0];
  for (const Value& pair : source.is(Kind::dict) ? source.dict().pairs() : source.iterate()) {
    const Items parts = pair.iterate();
    if (parts.size() != 2) raise("dict expected a pair, but got {} items", parts.size());
    dict.set(parts[0], parts[1]);
  }
  for (const auto& [name, value] : arguments.named) dict.set(name, value);
  return dict;
}

Value make_namespace(const Value& self, const Arguments& arguments) {
  auto* space = Sandbox::make<Namespace>();
  const Value attributes = make_dict(self, arguments);
  for (const auto& [name, value] : attributes.dict().entries()) space->set(name, value);
  return space;
}

Value make_range(const Value& /*self*/, const Arguments& arguments) {
  const std::int64_t stop = arguments[arguments.given(1) ? 1 : 0].integer();
  const std::int64_t step = arguments.integer(2, 1);
  if (step == 0) raise("a range's step cannot be zero");
  const std::int64_t first = arguments.given(1) ? arguments[0].integer() : 0;
  if (step > 0 ? first >= stop : first <= stop) return Items();
  const auto distance = [](std::int64_t a, std::int64_t b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  };
  const std::uint64_t count = (distance(first, stop) - 1) / distance(0, step) + 1;
  if (count > max_range) fail(ErrorKind::unsupported, "a range is longer than the limit of {}", max_range);
  return Value::range(first, step, count);
}

Value make_joiner(const Value& /*self*/, const Arguments& arguments) {
  return make_function([separator = arguments.value(0, ", "), used = false](const Arguments&) mutable {
    return std::exchange(used, true) ? separator : Value("");
  });
}

/// The start of a day that is written as 2026-05-01.
std::tm start_of_day(const Value& date) {
  using namespace std::chrono;
  std::tm start{};
  const std::string text(date.is(Kind::string) ? date.view() : "");
  std::istringstream stream(text);
  stream >> std::get_time(&start, "%Y-%m-%d");
  const year_month_day parsed = year(start.tm_year + 1900) / (start.tm_mon + 1) / start.tm_mday;
  if (text.size() != 10 || stream.fail() || !parsed.ok()) raise("strftime_now must be a date such as 2026-05-01");
  start.tm_wday = static_cast<int>(weekday(parsed).c_encoding());
  start.tm_yday = static_cast<int>((sys_days(parsed) - sys_days(parsed.year() / 1 / 1)).count());
  return start;
}

/// `self` is the date to tell, or undefined for the present.
Value strftime_now(const Value& self, const Arguments& arguments) {
  const std::tm local = self.is(Kind::undefined) ? base::local_time() : start_of_day(self);
  // Python's time has no zone here.
  const Text pattern = replace(replace(arguments[0].text(), "%z", Text()), "%Z", Text());
  Sandbox::spend(pattern.size());
  return Text(base::repair_utf8(base::format_time(pattern.view(), local)), !pattern.plain_ranges().empty());
}

Value raise_exception(const Value& /*self*/, const Arguments& arguments) {
  raise("{}", base::printable(to_text(arguments[0]).view(), 400));
}

constexpr Builtin globals[] = {
    {"cycler", "*", [](const Value&, const Arguments& a) -> Value { return Sandbox::make<Cycler>(a.positional); }},
    {"dict", "*", make_dict},
    {"joiner", "sep?", make_joiner},
    {"namespace", "*", make_namespace},
    {"raise_exception", "message", raise_exception},
    {"range", "start stop? step?", make_range},
    {"strftime_now", "format", strftime_now},
};

template <Kind kind>
Value has_kind(const Value& value, const Arguments& /*arguments*/) {
  return value.is(kind);
}

template <Operator op>
Value compares(const Value& value, const Arguments& arguments) {
  return operate(op, value, arguments[0]);
}

bool leaves(const Value& value, const Value& divisor, int rest) {
  return equal(operate(Operator::modulo, value, divisor), rest);
}

Value ask_text(const Value& value, const char* method) {
  return get_attribute(to_text(value), method).object().call({});
}

constexpr Builtin tests[] = {
    {"defined", "", [](Self v, Args) -> Value { return !v.is(Kind::undefined); }},
    {"undefined", "", has_kind<Kind::undefined>},
    {"none", "", has_kind<Kind::none>},
    {"boolean", "", has_kind<Kind::boolean>},
    {"integer", "", has_kind<Kind::integer>},
    {"float", "", has_kind<Kind::real>},
    {"string", "", has_kind<Kind::string>},
    {"mapping", "", has_kind<Kind::dict>},
    {"true", "", [](Self v, Args) -> Value { return v.same_as(true); }},
    {"false", "", [](Self v, Args) -> Value { return v.same_as(false); }},
    {"number", "", [](Self v, Args) -> Value { return v.is_number(); }},
    {"iterable", "", [](Self v, Args) -> Value { return v.is_iterable(); }},
    {"sequence", "", [](Self v, Args) -> Value { return v.is(Kind::sequence) ? v.is_indexable() : v.is_iterable(); }},
    {"callable", "",
     [](Self v, Args) -> Value { return v.is(Kind::object) ? v.object().callable() : v.is(Kind::undefined); }},
    {"escaped", "", [](Self v, Args) -> Value { return v.flavor() == Flavor::markup; }},
    {"lower", "", [](Self v, Args) { return ask_text(v, "islower"); }},
    {"upper", "", [](Self v, Args) { return ask_text(v, "isupper"); }},
    {"odd", "", [](Self v, Args) -> Value { return leaves(v, 2, 1); }},
    {"even", "", [](Self v, Args) -> Value { return leaves(v, 2, 0); }},
    {"divisibleby", "num", [](Self v, Args a) -> Value { return leaves(v, a[0], 0); }},
    {"sameas", "other", [](Self v, Args a) -> Value { return v.same_as(a[0]); }},
    {"filter", "", [](Self v, Args) -> Value { return v.is(Kind::string) && find_filter(v.view()) != nullptr; }},
    {"test", "", [](Self v, Args) -> Value { return v.is(Kind::string) && find_test(v.view()) != nullptr; }},
    {"in", "seq", compares<Operator::in>},
    {"==", "other", compares<Operator::equal>},
    {"eq", "other", compares<Operator::equal>},
    {"equalto", "other", compares<Operator::equal>},
    {"!=", "other", compares<Operator::not_equal>},
    {"ne", "other", compares<Operator::not_equal>},
    {"<", "other", compares<Operator::less>},
    {"lt", "other", compares<Operator::less>},
    {"lessthan", "other", compares<Operator::less>},
    {"<=", "other", compares<Operator::less_equal>},
    {"le", "other", compares<Operator::less_equal>},
    {">", "other", compares<Operator::greater>},
    {"gt", "other", compares<Operator::greater>},
    {"greaterthan", "other", compares<Operator::greater>},
    {">=", "other", compares<Operator::greater_equal>},
    {"ge", "other", compares<Operator::greater_equal>},
};

}  // namespace

Value Builtin::call(const Value& self, const Arguments& arguments) const {
  Sandbox::spend(1 + arguments.positional.size() + arguments.named.size());
  if (parameters == "*") return run(self, arguments);
  Arguments bound = arguments;
  std::size_t index = 0;
  for (std::string_view rest = parameters; !rest.empty(); ++index) {
    std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(parameter.size() + 1, rest.size()));
    const bool optional = parameter.ends_with('?');
    parameter.remove_suffix(optional ? 1 : 0);
    if (index == bound.positional.size()) bound.positional.push_back(bound.take(parameter));
    if (!optional && !bound.given(index)) raise("{} lacks the argument '{}'", name, parameter);
  }
  if (bound.positional.size() > index) raise("{} takes at most {} arguments", name, index);
  if (!bound.named.empty())
    raise("{} cannot take the argument '{}'", name, base::printable(bound.named[0].first.view()));
  return run(self, bound);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::find_if(table.begin(), table.end(), [&](const Builtin& one) { return one.name == name; });
  return found == table.end() ? nullptr : &*found;
}

const Builtin* find_test(std::string_view name) { return find_builtin(tests, name); }

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  const Builtin* filter = find_filter(name);
  if (filter == nullptr) fail(ErrorKind::unsupported, "there is no filter named '{}'", base::printable(name));
  return filter->call(value, arguments);
}

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  const Builtin* test = find_test(name);
  if (test == nullptr) fail(ErrorKind::unsupported, "there is no test named '{}'", base::printable(name));
  return test->call(value, arguments).truthy();
}

Value find_global(std::string_view name) {
  const Builtin* global = find_builtin(globals, name);
  if (global == nullptr) return Value::undefined(name);
  return make_function([global](const Arguments& arguments) { return global->call({}, arguments); });
}

Value stopped_clock(const Value& date) {
  return make_function(
      [date](const Arguments& arguments) { return find_builtin(globals, "strftime_now")->call(date, arguments); });
}

void set_in_namespace(const Value& space, const Value& name, Value value) {
  auto* target = space.is(Kind::object) ? dynamic_cast<Namespace*>(&space.object()) : nullptr;
  if (target == nullptr) raise("only the attributes of a namespace can be set");
  target->set(name, std::move(value));
}

}  // namespace dunnock::chat::jinja
