#include "chat/tools/call_rules.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "chat/messages.h"
#include "chat/tools/call_grammar.h"
#include "constraint/grammar_constraint.h"
#include "constraint/recent_cache.h"
#include "constraint/schema/enforceable.h"

namespace dunnock::chat {
namespace {

using constraint::empty_text;
using constraint::Grammar;

constexpr std::size_t cached_tool_sets = 8;
constexpr std::string_view any_object = R"({"type":"object"})";

std::string name_of(const Tool& tool) { return fmt::format("the tool '{}'", base::printable(tool.name)); }

std::string key_of(std::span<const Tool> tools) {
  std::string key;
  for (const Tool& tool : tools) {
    key += base::json_quote(tool.name) + base::json_quote(tool.parameters) + (tool.strict ? "!" : "");
  }
  return key;
}

/// Puts the lists, markers and whitespace around `call`.
Symbol write_reply(Grammar& grammar, const Notation& notation, Symbol call, bool several) {
  constraint::RegexPool& pool = grammar.regexes();
  const Regex gap = pool.repeat(pool.any_of({pool.literal_bytes(" "), pool.literal_bytes("\n")}), 0, widest_gap.size());
  const constraint::Punctuation json(pool, 4);
  const Symbol root = grammar.add_rule();
  const Place opened = grammar.extend(constraint::start_of(root), empty_text);
  Place place = grammar.extend(opened, notation.is_json && !notation.open.empty() ? gap : empty_text);
  if (notation.list) {
    const Place item = grammar.extend(place, notation.is_json ? json.array.open : pool.literal_bytes("["));
    place = grammar.extend(item, call);
    if (several) grammar.link(place, notation.is_json ? json.comma : pool.literal_bytes(", "), item);
    place = grammar.extend(place, notation.is_json ? json.array.close : pool.literal_bytes("]"));
  } else {
    place = grammar.extend(place, call);
  }
  place = grammar.extend(place, notation.padding.empty() ? empty_text : gap);
  place = grammar.extend(place, pool.literal_bytes(notation.close));
  // A token may run on past a call's end, so the grammar goes on even where only one call is wanted.
  if (notation.open.empty()) place = grammar.extend(place, pool.optional(pool.literal_bytes(";")));
  place = grammar.extend(place, gap);
  grammar.set_final(place);
  grammar.link(place, pool.literal_bytes(notation.open), opened);
  return root;
}

/// With `name_tools`, an error starts with the tool's name, and otherwise reads as one about a schema alone.
std::shared_ptr<const Constraint> compile(const Notation& notation, std::span<const Tool> tools, bool several,
                                          bool name_tools = true) {
  const std::string name = !name_tools ? "JSON Schema" : tools.size() == 1 ? name_of(tools[0]) : "the tools";
  const std::string key = "calls of " + key_of(tools);
  const int variant = 2 * static_cast<int>(notation.format) + (several && notation.list ? 1 : 0);
  return constraint::compile({name, key, variant, notation.is_json}, [&](Grammar& grammar) {
    const Symbol call = grammar.add_rule();
    for (const Tool& tool : tools) {
      try {
        grammar.set_final(CallGrammar(grammar, notation, tool, constraint::start_of(call)).build());
      } catch (const Error& error) {
        if (!name_tools) throw;
        fail(error.kind(), "{}: {}", name_of(tool), error.what());
      }
    }
    return write_reply(grammar, notation, call, several);
  });
}

void allow_any_arguments(Tool& tool, std::string_view cause, std::vector<std::string>& left_out) {
  tool.parameters = any_object;
  left_out.push_back(fmt::format("{}: its arguments may be any object: {}", name_of(tool), cause));
}

void keep_enforceable_part(const Notation& notation, Tool& tool, std::vector<std::string>& left_out) {
  const auto compile_alone = [&](const std::string& schema) {
    const Tool trial = {.name = tool.name, .parameters = schema};
    compile(notation, {&trial, 1}, false, false);
  };
  try {
    constraint::EnforceableSchema part = constraint::enforceable_part(parse_parameters(tool).dump(), compile_alone);
    for (const std::string& line : part.left_out) left_out.push_back(fmt::format("{}: {}", name_of(tool), line));
    // An empty schema would stand for a tool with no arguments.
    if (!part.left_out.empty()) tool.parameters = part.schema == "{}" ? std::string(any_object) : part.schema;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) fail(error.kind(), "{}: {}", name_of(tool), error.what());
    allow_any_arguments(tool, error.what(), left_out);
  }
}

/// Gives up the larger half of the schemas that may be given up. Returns false if there is none.
bool give_up_largest(CallRules& rules, std::string_view cause) {
  std::vector<Tool*> loose;
  for (Tool& tool : rules.tools) {
    if (!tool.strict && tool.parameters != any_object) loose.push_back(&tool);
  }
  std::stable_sort(loose.begin(), loose.end(),
                   [](const Tool* a, const Tool* b) { return a->parameters.size() > b->parameters.size(); });
  loose.resize((loose.size() + 1) / 2);
  for (Tool* tool : loose) allow_any_arguments(*tool, cause, rules.left_out);
  return !loose.empty();
}

CallRules compile_enforceable_parts(const Notation& notation, std::span<const Tool> tools, bool several) {
  CallRules rules = {.tools = {tools.begin(), tools.end()}};
  for (Tool& tool : rules.tools) {
    if (tool.strict) {
      compile(notation, {&tool, 1}, several);
    } else {
      keep_enforceable_part(notation, tool, rules.left_out);
      if (tool.parameters == any_object) compile(notation, {&tool, 1}, several);  // Its name may be the fault.
    }
  }
  // Each tool compiles alone, so only their sum can be too much.
  while (!rules.grammar) {
    try {
      rules.grammar = compile(notation, rules.tools, several);
    } catch (const Error& error) {
      if (!give_up_largest(rules, error.what())) throw;
    }
  }
  return rules;
}

}  // namespace

CallRules compile_calls(const Notation& notation, std::span<const Tool> tools, bool several) {
  // An agent sends the same tools with each request, and finding what to leave out of them takes many compiles.
  static constraint::RecentCache<CallRules> recent(cached_tool_sets);
  std::string key = fmt::format("{} {} {}", static_cast<int>(notation.format), several, key_of(tools));
  if (std::optional<CallRules> known = recent.find(key)) {
    known->grammar = compile(notation, known->tools, several);
    return *std::move(known);
  }
  try {
    return {.grammar = compile(notation, tools, several), .tools = {tools.begin(), tools.end()}};
  } catch (const Error&) {
    if (std::ranges::all_of(tools, &Tool::strict)) throw;
  }
  CallRules rules = compile_enforceable_parts(notation, tools, several);
  // Without the grammar, whose memory is for the cache of constraints to bound.
  recent.add(std::move(key), {.tools = rules.tools, .left_out = rules.left_out});
  return rules;
}

/// The call is valid if some text is both its arguments and of the schema.
std::optional<bool> is_valid_call(const ToolCall& call, std::span<const Tool> tools) {
  const auto tool = std::ranges::find(tools, call.name, &Tool::name);
  if (tool == tools.end()) return false;
  try {
    Grammar grammar;
    constraint::SchemaDocument document(parse_parameters(*tool).dump(), grammar.regexes().budget());
    constraint::ValueWriter writer(grammar, std::move(document), {.tidy = false});
    constraint::TermPool& terms = writer.terms;
    const Symbol root = writer.value(terms.both(terms.schema(writer.schema()), terms.constant(parse_arguments(call))));
    writer.finish();
    return grammar.finish(root);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace dunnock::chat
