#pragma once

#include "dunnock/embedding.h"
#include "models/reader.h"

namespace dunnock::models {

/// Its settings and tensors are those of any Qwen3, so its name or its template has to tell.
bool is_qwen3_reranker(const Checkpoint& checkpoint, const Reader& reader);

/// The prompt and the instruction that it was trained with.
RerankSettings qwen3_reranker_settings();

}  // namespace dunnock::models
