#include "chat/tools/call_grammar.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/utf8.h"
#include "chat/messages.h"
#include "constraint/schema/scalars.h"
#include "dunnock/constraints.h"

namespace dunnock::chat {
namespace {

using constraint::any_text;
using constraint::empty_text;
using constraint::no_text;
using constraint::ObjectShape;
using constraint::unbounded;

bool comes_first_in_any_case(const ObjectShape::Property& a, const ObjectShape::Property& b) {
  return base::lower_case(a.name) < base::lower_case(b.name);
}

/// Templates print these as Python does, and so models have learned to.
Regex python_word(constraint::RegexPool& pool, const constraint::Shape& shape) {
  if (std::holds_alternative<constraint::NullShape>(shape)) return pool.literal_bytes("None");
  const auto* boolean = std::get_if<constraint::BooleanShape>(&shape);
  return boolean == nullptr ? no_text : pool.literal_bytes(boolean->value ? "True" : "False");
}

}  // namespace

CallGrammar::CallGrammar(constraint::Grammar& rules, const Notation& its_notation, const Tool& its_tool, Place start)
    : grammar(rules),
      pool(rules.regexes()),
      notation(its_notation),
      tool(its_tool),
      json_(grammar, constraint::SchemaDocument(parse_parameters(tool).dump(), pool.budget()), JsonSchemaOptions()),
      term_(json_.terms.schema(json_.schema())),
      last_(start) {}

Place CallGrammar::build() {
  constraint::at_place(json_.schema(), [&] { notation.add_rules(*this); });
  json_.finish();
  return last_;
}

void CallGrammar::append(std::initializer_list<Symbol> symbols) {
  for (const Symbol symbol : symbols) last_ = grammar.extend(last_, symbol);
}

std::vector<ObjectShape> CallGrammar::argument_shapes() {
  const base::Json& schema = json_.schema();
  const std::vector<constraint::Shape> shapes = json_.shapes_of(term_);
  std::vector<ObjectShape> objects;
  for (const constraint::Shape& shape : shapes) {
    if (!std::holds_alternative<ObjectShape>(shape)) continue;
    ObjectShape& object = objects.emplace_back(std::get<ObjectShape>(shape));
    // JSON Schema would permit any arguments where none is listed, but the function takes none.
    const bool lists_none = object.properties.empty() && (schema.size() == 0 || schema.contains("properties"));
    if (lists_none && !object.speaks_of_others && object.min == 0) object.rules.push_back({{}, constraint::no_value});
  }
  if (objects.empty() && !shapes.empty()) schema.reject("a tool's parameters must be an object");
  return objects;
}

void CallGrammar::append_json_arguments() {
  const Place start = std::exchange(last_, grammar.add_place(last_));
  for (const ObjectShape& shape : argument_shapes()) write_object(json_, shape, start, last_);
}

void CallGrammar::append_call(const Frame& frame, StringRule string) {
  frame_ = frame;
  string_ = std::move(string);
  const Place named = grammar.extend(last_, framed(frame.before_name, bare_name(tool.name), frame.after_name));
  last_ = grammar.add_place(named);
  for (const ObjectShape& shape : argument_shapes()) link_members(shape, named, last_);
  starts_.visit_all([this](const Value& next, Place start) {
    term_ = next.first;
    constraint::at_place(json_.terms.place(term_), [&] { write_value(next.second, start); });
  });
}

void CallGrammar::link_items(const constraint::ArrayShape& shape, Place from, Place to) {
  if (shape.unique && shape.max > 1) refuse("uniqueItems cannot be enforced");
  if (!shape.contains.empty()) refuse("contains cannot be enforced");
  const auto item = [this](Term term) { return value(term); };
  write_items(json_, shape, {{text("["), text("]"), text("]")}, text(frame_.comma), item}, from, to);
}

/// From after an object's opening bracket to after its closing one.
void CallGrammar::link_members(const ObjectShape& shape, Place from, Place to) {
  std::vector<ObjectShape::Property> properties = shape.properties;
  if (frame_.sorted) std::stable_sort(properties.begin(), properties.end(), comes_first_in_any_case);
  Place after_none = from;
  Place after_some = grammar.add_place(from);
  const auto write_member = [&](Regex name, Symbol content, Place next) {
    const Place key = grammar.extend(after_some, text(frame_.comma));
    grammar.link(after_none, empty_text, key);
    const Place named = grammar.extend(key, framed(frame_.before_key, name, frame_.after_key));
    grammar.link(grammar.extend(named, content), text(frame_.after_value), next);
  };
  std::vector<Regex> names;
  for (const ObjectShape::Property& property : properties) {
    names.push_back(bare_name(property.name, frame_.after_key == ":" ? key_ends : name_ends));
    const Place next = grammar.add_place(from);
    write_member(names.back(), value(property.term, property.name), next);
    if (property.required) {
      after_none = grammar.add_place(from);
    } else {
      grammar.link(after_some, empty_text, next);
    }
    after_some = next;
  }
  const Regex unnamed = pool.complement(pool.any_of(std::move(names)));
  const Regex words = whole_match(pool, R"([-.\w\u00a1-\ud7ff]+)");
  write_member(pool.all_of({words, unnamed}), value(other_members(shape)), after_some);
  for (const Place last : {after_none, after_some}) grammar.link(last, text(frame_.end), to);
}

/// What the members that `shape` does not name must match.
Term CallGrammar::other_members(const ObjectShape& shape) {
  Term term = constraint::any_value;
  bool by_pattern = !shape.witnesses.empty();
  for (const ObjectShape::Members& rule : shape.rules) {
    by_pattern |= rule.names.maybe != any_text;
    term = json_.terms.both(term, rule.term);
  }
  if (by_pattern) refuse("a rule on the names of properties cannot be enforced");
  const auto required = std::count_if(shape.properties.begin(), shape.properties.end(),
                                      [](const ObjectShape::Property& property) { return property.required; });
  const std::size_t most = term == constraint::no_value ? shape.properties.size() : unbounded;
  if (std::cmp_greater(shape.min, required) || shape.max < most) refuse("a count of properties cannot be enforced");
  return term;
}

Symbol CallGrammar::value(Term term, std::optional<std::string_view> key) {
  return term == constraint::no_value ? no_text : grammar[starts_[{term, key}]].rule;
}

void CallGrammar::write_value(std::optional<std::string_view> key, Place start) {
  const Place end = grammar.add_place(start);
  grammar.set_final(end);
  for (const constraint::Shape& shape : json_.shapes_of(term_)) {
    if (const auto* array = std::get_if<constraint::ArrayShape>(&shape)) {
      frame_.nests ? link_items(*array, start, end) : write_array(json_, *array, start, end);
    } else if (const auto* object = std::get_if<ObjectShape>(&shape)) {
      frame_.nests ? link_members(*object, grammar.extend(start, text(frame_.after_name)), end)
                   : write_object(json_, *object, start, end);
    } else if (const auto* string = std::get_if<constraint::StringShape>(&shape)) {
      grammar.link(start, string_(*string, key), end);
    } else {
      grammar.link(start, pool.any_of({scalar_lexeme(pool, shape), python_word(pool, shape)}), end);
    }
  }
}

Regex CallGrammar::framed(std::string_view before, Regex inner, std::string_view after) {
  return pool.sequence({text(before), pool.utf8(pool.trim(inner)), text(after)});
}

Regex CallGrammar::bare_name(std::string_view name, std::string_view ends) {
  const bool has_margin = name.empty() || name.front() == ' ' || name.back() == ' ';
  if (has_margin || name.find_first_of(ends) != std::string_view::npos || !base::is_valid_utf8(name)) {
    refuse(fmt::format("the name '{}' cannot be written", base::printable(name)));
  }
  return pool.literal(name);
}

Regex CallGrammar::strings_of(const constraint::StringShape& shape, Regex writable) {
  const Regex language = shape.values ? language_of(pool, shape).surely : shape.language.surely;
  return pool.trim(pool.all_of({language, writable}), shape.min, shape.max);
}

Regex CallGrammar::verbatim(const constraint::StringShape& shape, Regex unwritable) {
  const Regex strings = strings_of(shape, pool.complement(unwritable));
  // A listed value must not drop out unseen.
  if ((shape.values || strings == no_text) && strings_of(shape, unwritable) != no_text) {
    refuse("a string that looks like a marker or like another allowed value cannot be written");
  }
  return strings;
}

void CallGrammar::refuse(std::string_view what) const {
  json_.terms.place(term_).reject(fmt::format("{} in this model's form of calls", what), ErrorKind::unsupported);
}

}  // namespace dunnock::chat
