#include "models/encoder.h"

namespace dunnock::models {

/// Also MiniLM, E5 and BGE. A GGUF of XLM-RoBERTa is a BERT too.
Description bert(Reader& reader) { return read_bert(reader, {.pooler = "pooler.dense", .classifier = "classifier"}); }

}  // namespace dunnock::models
