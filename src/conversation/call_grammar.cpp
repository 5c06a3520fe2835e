#include "conversation/call_grammar.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "chat/argument_kinds.h"
#include "chat/call_schema.h"
#include "chat/messages.h"
#include "constraint/grammar_constraint.h"
#include "constraint/regex/pattern.h"
#include "constraint/schema/scalars.h"
#include "constraint/schema/value_writer.h"
#include "dunnock/constraints.h"

namespace dunnock::conversation {
namespace {

using chat::Kinds;
using chat::Notation;
using constraint::any_text;
using constraint::ArrayShape;
using constraint::empty_text;
using constraint::Grammar;
using constraint::ObjectShape;
using constraint::Place;
using constraint::Regex;
using constraint::StringShape;
using constraint::Symbol;
using constraint::Term;
using constraint::unbounded;

/// The text around a call's name, and around its arguments.
struct Frame {
  std::string_view before_name = {};
  std::string_view after_name = {};
  std::string_view before_key = {};
  std::string_view after_key = {};
  std::string_view after_value = {};
  std::string_view comma = {};
  std::string_view end = {};
};

Frame frame_of(Notation notation) {
  switch (notation) {
    case Notation::xml:
      return {"\n<function=", ">\n", "<parameter=", ">\n", "\n</parameter>\n", "", "</function>\n"};
    case Notation::python:
      return {.before_name = "[", .after_name = "(", .after_key = "=", .comma = ", ", .end = ")]"};
    case Notation::gemma:
      return {.before_name = "call:", .after_name = "{", .after_key = ":", .comma = ",", .end = "}"};
    default:
      return {};
  }
}

bool comes_first_in_any_case(const ObjectShape::Property& a, const ObjectShape::Property& b) {
  return base::lower_case(a.name) < base::lower_case(b.name);
}

/// Writes the rules for the calls of one tool. The items of lists and objects are JSON, except in Gemma's notation.
class CallWriter {
 public:
  CallWriter(Grammar& grammar, Notation notation, const Tool& tool)
      : grammar_(grammar),
        pool_(grammar.regexes()),
        notation_(notation),
        frame_(frame_of(notation)),
        tool_(tool),
        parameters_(chat::parse_parameters(tool)),
        document_(chat::arguments_schema(tool), pool_.budget()),
        terms_(pool_.budget()),
        prover_(pool_, terms_, document_, nullptr),
        normalizer_(pool_, terms_, document_, &prover_),
        json_(grammar, terms_, normalizer_, JsonSchemaOptions()),
        term_(terms_.schema(document_.root())) {}

  void write(Place from, Place to) {
    check_name(tool_.name, chat::name_ends);
    const Place named = grammar_.extend(from, framed(frame_.before_name, pool_.literal(tool_.name), frame_.after_name));
    if (notation_ == Notation::named_json) {
      const Regex id = framed(chat::call_id_marker, whole_match(pool_, "[0-9A-Za-z]{9}"), "");
      grammar_.link(grammar_.extend(named, framed("", pool_.optional(id), chat::arguments_marker)), json_.value(term_),
                    to);
    } else {
      for (const auto& shape : json_.shapes_of(term_)) {
        if (const auto* object = std::get_if<ObjectShape>(&shape)) write_members(*object, named, to);
      }
    }
    while (!unwritten_.empty()) {
      const Value next = unwritten_.back();
      unwritten_.pop_back();
      term_ = next.first;
      constraint::at_place(terms_.place(term_), [&] { write_value(rules_.at(next), next.second); });
    }
    json_.finish();
  }

 private:
  /// A term, and the other kinds that a string of it must not look like.
  using Value = std::pair<Term, Kinds>;

  [[noreturn]] void refuse(std::string_view what) const {
    terms_.place(term_).reject(fmt::format("{} in this model's form of calls", what), ErrorKind::unsupported);
  }

  void check_name(std::string_view name, std::string_view ends) const {
    const bool has_margin = name.empty() || name.front() == ' ' || name.back() == ' ';
    if (has_margin || name.find_first_of(ends) != std::string_view::npos || !base::is_valid_utf8(name)) {
      refuse(fmt::format("the name '{}' cannot be written", base::printable(name)));
    }
  }

  Regex text(std::string_view bytes) { return pool_.literal_bytes(bytes); }

  /// From the characters of `inner` to bytes.
  Regex framed(std::string_view before, Regex inner, std::string_view after) {
    return pool_.sequence({text(before), pool_.utf8(pool_.trim(inner)), text(after)});
  }

  Regex holding(std::string_view part) { return pool_.sequence({any_text, pool_.literal(part), any_text}); }

  Symbol value(Term term, Kinds rivals = 0) {
    if (term == constraint::no_value) return constraint::no_text;
    const auto [entry, is_new] = rules_.try_emplace({term, notation_ == Notation::xml ? rivals : 0});
    if (is_new) {
      entry->second = grammar_.add_rule();
      unwritten_.push_back(entry->first);
    }
    return entry->second;
  }

  void write_value(Symbol rule, Kinds rivals) {
    const Place start = constraint::start_of(rule);
    const Place end = grammar_.add_place(start);
    grammar_.set_final(end);
    const bool own = notation_ == Notation::gemma;
    for (const constraint::Shape& shape : json_.shapes_of(term_)) {
      if (const auto* array = std::get_if<ArrayShape>(&shape)) {
        own ? write_items(*array, start, end) : write_array(json_, *array, start, end);
      } else if (const auto* object = std::get_if<ObjectShape>(&shape)) {
        own ? write_members(*object, grammar_.extend(start, text("{")), end) : write_object(json_, *object, start, end);
      } else if (const auto* string = std::get_if<StringShape>(&shape)) {
        grammar_.link(start, notation_ == Notation::python ? quoted(*string) : verbatim(*string, rivals), end);
      } else {
        grammar_.link(start, pool_.any_of({scalar_lexeme(pool_, shape), python_word(shape)}), end);
      }
    }
  }

  /// Templates print these as Python does, and so models have learned to.
  Regex python_word(const constraint::Shape& shape) {
    if (std::holds_alternative<constraint::NullShape>(shape)) return text("None");
    const auto* boolean = std::get_if<constraint::BooleanShape>(&shape);
    return boolean == nullptr ? constraint::no_text : text(boolean->value ? "True" : "False");
  }

  /// The strings of `shape` that are also in `writable`.
  Regex strings_of(const StringShape& shape, Regex writable) {
    const Regex language = shape.values ? language_of(pool_, shape).surely : shape.language.surely;
    return pool_.trim(pool_.all_of({language, writable}), shape.min, shape.max);
  }

  Regex quoted(const StringShape& shape) {
    const Regex plain = strings_of(shape, whole_match(pool_, R"([^'\\\x00-\x1f]*)"));
    return pool_.any_of({scalar_lexeme(pool_, shape), framed("'", plain, "'")});
  }

  /// There are no escapes, so a string can neither hold its closing marker nor look like another value.
  Regex verbatim(const StringShape& shape, Kinds rivals) {
    constexpr std::pair<Kinds, std::string_view> looks[] = {
        {chat::kinds::null, "null|None"},
        {chat::kinds::boolean, "[Tt]rue|[Ff]alse"},
        {chat::kinds::number, R"(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)"},
        {chat::kinds::array, R"(\[[\s\S]*)"},
        {chat::kinds::object, R"(\{[\s\S]*)"}};
    const std::string_view quote = notation_ == Notation::gemma ? chat::gemma_quote : "";
    std::vector<Regex> banned = {holding(quote.empty() ? chat::parameter_end : quote)};
    for (const auto& [kind, pattern] : looks) {
      if ((rivals & kind) != 0) banned.push_back(whole_match(pool_, pattern));
    }
    const Regex unwritable = pool_.any_of(std::move(banned));
    const Regex strings = strings_of(shape, pool_.complement(unwritable));
    // A listed value must not drop out unseen.
    const bool loses_all = strings == constraint::no_text;
    if ((shape.values || loses_all) && strings_of(shape, unwritable) != constraint::no_text) {
      refuse("a string that looks like a marker or like another allowed value cannot be written");
    }
    return framed(quote, strings, quote);
  }

  void write_items(const ArrayShape& shape, Place from, Place to) {
    if (shape.unique && shape.max > 1) refuse("uniqueItems cannot be enforced");
    if (!shape.contains.empty()) refuse("contains cannot be enforced");
    const auto leading = static_cast<std::uint32_t>(std::max<std::size_t>(shape.prefix.size(), 1));
    Place place = grammar_.extend(from, text("["));
    for (std::uint32_t i = 0; i < leading; ++i) {
      if (i >= shape.min) grammar_.link(place, text("]"), to);
      if (i == shape.max) return;
      place = grammar_.extend(grammar_.extend(place, text(i == 0 ? "" : ",")), value(shape.item(i)));
    }
    const Symbol further = grammar_.add_rule();
    grammar_.set_final(grammar_.extend(grammar_.extend(constraint::start_of(further), text(",")), value(shape.rest)));
    const std::uint32_t most = shape.max == unbounded ? unbounded : shape.max - leading;
    const Symbol rest = grammar_.repeat(further, std::max(shape.min, leading) - leading, most);
    grammar_.link(grammar_.extend(place, rest), text("]"), to);
  }

  /// What the members that `shape` does not name must match.
  Term other_members(const ObjectShape& shape) {
    Term term = constraint::any_value;
    bool by_pattern = !shape.witnesses.empty();
    for (const ObjectShape::Members& rule : shape.rules) {
      by_pattern |= rule.names.maybe != any_text;
      term = terms_.both(term, rule.term);
    }
    if (by_pattern) refuse("a rule on the names of properties cannot be enforced");
    const auto required = std::count_if(shape.properties.begin(), shape.properties.end(),
                                        [](const ObjectShape::Property& property) { return property.required; });
    const std::size_t most = term == constraint::no_value ? shape.properties.size() : unbounded;
    if (std::cmp_greater(shape.min, required) || shape.max < most) refuse("a count of properties cannot be enforced");
    return term;
  }

  /// From after the opening bracket to after the closing one.
  void write_members(const ObjectShape& shape, Place from, Place to) {
    std::vector<ObjectShape::Property> properties = shape.properties;
    // Gemma's template sorts them.
    if (notation_ == Notation::gemma) std::stable_sort(properties.begin(), properties.end(), comes_first_in_any_case);
    Place after_none = from;
    Place after_some = grammar_.add_place(from);
    const auto write_member = [&](Regex name, Symbol content, Place next) {
      const Place key = grammar_.extend(after_some, text(frame_.comma));
      grammar_.link(after_none, empty_text, key);
      const Place named = grammar_.extend(key, framed(frame_.before_key, name, frame_.after_key));
      grammar_.link(grammar_.extend(named, content), text(frame_.after_value), next);
    };
    std::vector<Regex> names;
    for (const ObjectShape::Property& property : properties) {
      check_name(property.name, notation_ == Notation::gemma ? chat::key_ends : chat::name_ends);
      names.push_back(pool_.literal(property.name));
      const Place next = grammar_.add_place(from);
      write_member(names.back(), value(property.term, chat::argument_kinds(parameters_, property.name)), next);
      if (property.required) {
        after_none = grammar_.add_place(from);
      } else {
        grammar_.link(after_some, empty_text, next);
      }
      after_some = next;
    }
    const Regex unnamed = pool_.complement(pool_.any_of(std::move(names)));
    const Regex words = whole_match(pool_, R"([-.\w\u00a1-\ud7ff]+)");
    write_member(pool_.all_of({words, unnamed}), value(other_members(shape), chat::kinds::all), after_some);
    for (const Place last : {after_none, after_some}) grammar_.link(last, text(frame_.end), to);
  }

  Grammar& grammar_;
  constraint::RegexPool& pool_;
  Notation notation_;
  Frame frame_;
  const Tool& tool_;
  base::Json parameters_;
  constraint::SchemaDocument document_;
  constraint::TermPool terms_;
  constraint::Normalizer prover_;
  constraint::Normalizer normalizer_;
  constraint::ValueWriter json_;
  Term term_;  ///< The one that is being written.
  std::map<Value, Symbol> rules_;
  std::vector<Value> unwritten_;
};

}  // namespace

std::shared_ptr<const Constraint> call_grammar(Notation notation, std::span<const Tool> tools) {
  Grammar grammar;
  const Symbol root = grammar.add_rule();
  const Place end = grammar.add_place(constraint::start_of(root));
  grammar.set_final(end);
  for (const Tool& tool : tools) {
    try {
      CallWriter(grammar, notation, tool).write(constraint::start_of(root), end);
    } catch (const Error& error) {
      fail(error.kind(), "the tool '{}': {}", base::printable(tool.name), error.what());
    }
  }
  if (!grammar.finish(root)) {
    fail(ErrorKind::invalid_argument, "the tool '{}': no arguments can satisfy its schema",
         base::printable(tools[0].name));
  }
  return make_constraint(std::move(grammar), false);
}

}  // namespace dunnock::conversation
