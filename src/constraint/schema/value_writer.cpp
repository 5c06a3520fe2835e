#include "constraint/schema/value_writer.h"

#include "constraint/schema/scalars.h"

namespace dunnock::constraint {

Punctuation::Punctuation(RegexPool& pool, std::uint32_t max_whitespace) {
  Regex gap = empty_text;
  Regex space = empty_text;
  if (max_whitespace > 0) {
    const Regex line_break = pool.any_of({pool.literal("\n"), pool.literal("\r\n")});
    const Regex blank = pool.one_of(CharSet{{' ', ' '}, {'\t', '\t'}});
    gap = pool.concat(pool.optional(line_break), pool.repeat(blank, 0, max_whitespace));
    space = pool.optional(pool.literal(" "));
  }
  const auto brackets = [&](std::string_view open, std::string_view close) {
    return Brackets{pool.concat(pool.literal(open), gap), pool.concat(gap, pool.literal(close)), pool.literal(close)};
  };
  array = brackets("[", "]");
  object = brackets("{", "}");
  comma = pool.sequence({space, pool.literal(","), gap});
  colon = pool.sequence({space, pool.literal(":"), gap});
}

ValueWriter::ValueWriter(Grammar& grammar, SchemaDocument document, const JsonSchemaOptions& options)
    : grammar(grammar),
      pool(grammar.regexes()),
      terms(pool.budget()),
      punctuation(pool, static_cast<std::uint32_t>(options.max_whitespace)),
      document_(std::move(document)),
      prover_(pool, terms, document_, nullptr),
      normalizer_(pool, terms, document_, &prover_) {
  if (options.tidy) tidier_.emplace(pool, normalizer_);
}

std::vector<Shape> ValueWriter::shapes_of(Term term) {
  std::vector<Shape> shapes = normalizer_.shapes_of(term).list;
  if (!tidier_) return shapes;
  for (Shape& shape : shapes) tidier_->tidy(shape);
  return shapes;
}

Symbol ValueWriter::value(Term term) { return term == no_value ? no_text : grammar[starts_[term]].rule; }

void ValueWriter::finish() {
  starts_.visit_all([this](Term term, Place start) { at_place(terms.place(term), [&] { write_rule(term, start); }); });
}

void ValueWriter::write_rule(Term term, Place start) {
  const Place end = grammar.add_place(start);
  grammar.set_final(end);
  std::vector<Regex> scalars;
  for (const Shape& shape : shapes_of(term)) {
    if (const auto* array = std::get_if<ArrayShape>(&shape)) {
      write_array(*this, *array, start, end);
    } else if (const auto* object = std::get_if<ObjectShape>(&shape)) {
      write_object(*this, *object, start, end);
    } else if (const auto* number = std::get_if<NumberShape>(&shape); number && number->step_keyword) {
      scalars.push_back(at_place(*number->step_keyword, [&] { return scalar_lexeme(pool, shape); }));
    } else {
      scalars.push_back(scalar_lexeme(pool, shape));
    }
  }
  grammar.link(start, pool.any_of(std::move(scalars)), end);
}

Symbol add_json_schema(Grammar& grammar, std::string_view schema, const JsonSchemaOptions& options) {
  ValueWriter writer(grammar, SchemaDocument(schema, grammar.regexes().budget(), options.tidy), options);
  const Symbol root = writer.value(writer.terms.schema(writer.schema()));
  writer.finish();
  return root;
}

}  // namespace dunnock::constraint
