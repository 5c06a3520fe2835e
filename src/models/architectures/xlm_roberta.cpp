#include "models/encoder.h"

namespace dunnock::models {

/// BERT whose positions start after the id of the padding token.
Description xlm_roberta(Reader& reader) {
  reader.assume(R"({"pad_token_id": 1})");
  return read_bert(reader, {.first_position = reader.size({"pad_token_id"}, 0) + 1,
                            .pooler = "classifier.dense",
                            .classifier = "classifier.out_proj"});
}

}  // namespace dunnock::models
