#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/embedding.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

Embeddings embed(const Runtime& runtime, const EmbeddingSettings& settings, std::span<const std::string> texts,
                 const EmbedOptions& options);

std::vector<Relevance> rerank(const Runtime& runtime, const RerankSettings& settings, std::string_view query,
                              std::span<const std::string> documents, const RerankOptions& options);

}  // namespace dunnock::tasks
