// What a model is for, and the calls that need no session.

#include <algorithm>
#include <optional>
#include <string>

#include "base/fail.h"
#include "base/utf8.h"
#include "dunnock/model.h"
#include "session/state.h"
#include "tasks/embed.h"

namespace dunnock {

void Model::State::settle_purpose() {
  const ExecutorInfo& info = queue.info();
  const auto limit = [&](std::size_t& max_tokens) {
    max_tokens = max_tokens == 0 ? runtime.context_limit : std::min(max_tokens, runtime.context_limit);
  };
  if (parts.embedding) {
    limit(parts.embedding->max_tokens);
    if (info.hidden_size == 0)
      fail(ErrorKind::invalid_argument, "a model that embeds needs an executor with a hidden state");
  }
  if (!parts.reranking) return;
  RerankSettings& settings = *parts.reranking;
  limit(settings.max_tokens);
  runtime.check_tokens(settings.answers, "the reranker's list of answers");
  const std::size_t outputs = settings.answers.empty() ? info.hidden_size : settings.answers.size();
  if (outputs != 1 && outputs != 2)
    fail(ErrorKind::invalid_argument, "a reranker needs 1 or 2 outputs, not {}", outputs);
  if (!settings.answers.empty() && (!info.has_logits || settings.prompt.empty())) {
    fail(ErrorKind::invalid_argument, "a reranker that answers with tokens needs logits and a prompt");
  }
}

void Model::State::refuse(std::string_view action) const {
  std::string_view kind = queue.info().has_logits ? "a model for generating text" : "a model without logits";
  if (parts.reranking) kind = "a reranker";
  if (parts.embedding) kind = "an embedding model";
  fail(ErrorKind::unsupported, "{} is {}, so it cannot {}", parts.name.empty() ? "this" : base::printable(parts.name),
       kind, action);
}

void Model::State::require_generation() const {
  if (!queue.info().has_logits) refuse("generate or score text");
}

Capabilities Model::capabilities() const {
  const MediaEncoder* towers = media_encoder();
  return {.generate = info().has_logits,
          .embed = embedding_settings().has_value(),
          .rerank = rerank_settings().has_value(),
          .images = towers != nullptr && towers->takes(MediaKind::image),
          .audio = towers != nullptr && towers->takes(MediaKind::audio)};
}

const std::optional<EmbeddingSettings>& Model::embedding_settings() const { return state_->parts.embedding; }
const std::optional<RerankSettings>& Model::rerank_settings() const { return state_->parts.reranking; }

Embeddings Model::embed(const std::vector<std::string>& texts, const EmbedOptions& options) const {
  const std::optional<EmbeddingSettings>& settings = embedding_settings();
  if (!settings) state_->refuse("embed");
  return tasks::embed(state_->runtime, *settings, texts, options);
}

std::vector<float> Model::embed_one(std::string_view text, const EmbedOptions& options) const {
  return embed({std::string(text)}, options).values;
}

std::vector<Relevance> Model::rerank(std::string_view query, const std::vector<std::string>& documents,
                                     const RerankOptions& options) const {
  const std::optional<RerankSettings>& settings = rerank_settings();
  if (!settings) state_->refuse("rerank");
  return tasks::rerank(state_->runtime, *settings, query, documents, options);
}

}  // namespace dunnock
