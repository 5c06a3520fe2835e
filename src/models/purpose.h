#pragma once

#include <optional>

#include "dunnock/embedding.h"
#include "formats/gguf_writer.h"
#include "models/reader.h"

// Whether a model embeds or reranks, and how. The same architecture may do either, or generate.
namespace dunnock::models {

struct Purpose {
  std::optional<EmbeddingSettings> embedding = {};
  /// A decoder with a head and no `answers` gives "yes" or "no", whose ids its tokenizer knows.
  std::optional<RerankSettings> reranking = {};
};

/// Whether the files say that the model's output is pooled, so that it needs no head.
bool states_pooling(const Checkpoint& checkpoint, const Reader& reader);

/// Also gives `model` its pooled output, if it has one.
Purpose read_purpose(const Checkpoint& checkpoint, Reader& reader, Description& model);

/// Writes what `read_purpose` could not note in the plan, since its keys do not belong to the architecture.
void write_purpose(const Purpose& purpose, const Description& model, formats::GgufWriter& writer);

}  // namespace dunnock::models
