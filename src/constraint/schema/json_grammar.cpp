#include "constraint/schema/json_grammar.h"

#include "constraint/schema/value_writer.h"

namespace dunnock::constraint {

Symbol add_json_schema(Grammar& grammar, std::string_view schema, const JsonSchemaOptions& options) {
  SchemaDocument document(schema, grammar.regexes().budget(), options.tidy);
  TermPool terms(grammar.regexes().budget());
  Normalizer prover(grammar.regexes(), terms, document, nullptr);
  Normalizer normalizer(grammar.regexes(), terms, document, &prover);
  ValueWriter writer(grammar, terms, normalizer, options);
  const Symbol root = writer.value(terms.schema(document.root()));
  writer.finish();
  return root;
}

}  // namespace dunnock::constraint
