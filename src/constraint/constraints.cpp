#include "dunnock/constraints.h"

#include <functional>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "constraint/gbnf.h"
#include "constraint/grammar_constraint.h"
#include "constraint/recent_cache.h"
#include "constraint/regex/pattern.h"
#include "constraint/schema/value_writer.h"

namespace dunnock {
namespace {

using constraint::compile;
using constraint::Grammar;
using constraint::Symbol;

constexpr std::size_t cached_constraints = 16;
/// What the cached constraints may have cost together, since their memory goes with it.
constexpr std::size_t cached_steps = 2 * constraint::compile_steps;
constexpr int max_whitespace_limit = 1000;

}  // namespace

std::shared_ptr<const Constraint> constraint::compile(const Source& source,
                                                      const std::function<Symbol(Grammar&)>& build) {
  static RecentCache<std::shared_ptr<const Constraint>> cache(cached_constraints, cached_steps);
  if (source.text.size() > constraint::max_source_bytes) {
    fail(ErrorKind::unsupported, "{}: {} bytes are more than the limit of {}", source.name, source.text.size(),
         constraint::max_source_bytes);
  }
  std::string key = fmt::format("{} {} {}", source.name, source.variant, source.text);
  if (auto known = cache.find(key)) return *std::move(known);
  Grammar grammar;
  try {
    if (!grammar.finish(build(grammar))) fail(ErrorKind::invalid_argument, "{}: no text can satisfy it", source.name);
  } catch (const constraint::TooComplex&) {
    fail(ErrorKind::unsupported, "{}: too large or complex to enforce", source.name);
  }
  const std::size_t steps = grammar.regexes().budget().spent() + key.size() / 4;
  auto compiled = make_constraint(std::move(grammar), source.is_json, constraint::matching_steps, source.ends_loops);
  cache.add(std::move(key), compiled, steps);
  return compiled;
}

std::shared_ptr<const Constraint> choice_constraint(const std::vector<std::string>& choices) {
  if (choices.empty()) fail(ErrorKind::invalid_argument, "choices: there must be at least one");
  std::string joined;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (!base::is_valid_utf8(choices[i])) fail(ErrorKind::invalid_argument, "choice {}: invalid UTF-8", i + 1);
    joined.append(choices[i]).push_back('\xFF');  // No choice holds this byte.
  }
  return compile({"choices", joined}, [&](Grammar& grammar) {
    std::vector<constraint::Regex> texts;
    texts.reserve(choices.size());
    for (const std::string& choice : choices) texts.push_back(grammar.regexes().literal_bytes(choice));
    return grammar.regexes().any_of(std::move(texts));
  });
}

std::shared_ptr<const Constraint> regex_constraint(std::string_view pattern) {
  return compile({"regular expression", pattern}, [&](Grammar& grammar) {
    constraint::RegexPool& pool = grammar.regexes();
    return pool.utf8(pool.trim(whole_match(pool, pattern)));
  });
}

std::shared_ptr<const Constraint> grammar_constraint(std::string_view grammar) {
  return compile({"grammar", grammar}, [&](Grammar& rules) { return add_gbnf(rules, grammar); });
}

std::shared_ptr<const Constraint> json_schema_constraint(std::string_view schema, const JsonSchemaOptions& options) {
  if (options.max_whitespace < 0 || options.max_whitespace > max_whitespace_limit) {
    fail(ErrorKind::invalid_argument, "max_whitespace must be from 0 to {}, not {}", max_whitespace_limit,
         options.max_whitespace);
  }
  const int variant = 2 * options.max_whitespace + (options.tidy ? 1 : 0);
  return compile({"JSON Schema", schema, variant, true, options.tidy},
                 [&](Grammar& grammar) { return add_json_schema(grammar, schema, options); });
}

}  // namespace dunnock
