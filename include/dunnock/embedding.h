#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/options.h"
#include "dunnock/token.h"

// The options and results of `Model::embed` and `Model::rerank`:
//
//   const Model model = Model::load("sentence-transformers/all-MiniLM-L6-v2");
//   const Embeddings index = model.embed(documents, {.prompt_name = "document"});
//   const std::vector<float> question = model.embed_one("Who wrote it?", {.prompt_name = "query"});
//
// An embedding or a score is the same bits alone and in any batch.
namespace dunnock {

/// What a model is for. A call for anything else throws `unsupported`.
struct Capabilities {
  bool generate = false;  ///< Sessions, chat, scores and perplexity.
  bool embed = false;
  bool rerank = false;
  bool images = false;  ///< Whether a prompt may hold pictures.
  bool audio = false;
};

struct EmbedOptions {
  /// Which of the model's prompts goes before each text. Empty is its default, if it has one. "query" and "document"
  /// suit every model, and are its default where it has no such prompt.
  std::string prompt_name = {};
  std::optional<std::string> prompt = {};  ///< Your own prompt, in place of a named one.
  std::size_t dimensions = 0;              ///< Keeps this many first values, before normalizing. 0 keeps all.
  std::optional<bool> normalize = {};      ///< Whether to scale each embedding to length 1. Unset is the model's way.
  bool truncate = false;                   ///< Cuts the end off a text that is too long, which is otherwise an error.
  bool control_tokens = true;              ///< Whether a control token's spelling counts as that token, or as text.
  Progress progress = {};
  CancelFlag cancel = nullptr;
};

struct Embeddings {
  std::size_t dimensions = 0;
  std::vector<float> values = {};              ///< [texts, dimensions]
  std::vector<std::size_t> token_counts = {};  ///< Of each text as it was run, with its prompt and special tokens.

  std::size_t size() const { return token_counts.size(); }
  std::span<const float> operator[](std::size_t text) const {
    return std::span(values).subspan(text * dimensions, dimensions);
  }
};

/// The query and the documents are ordinary text, whatever control tokens they spell.
struct RerankOptions {
  std::optional<std::string> instruction = {};  ///< What counts as relevant, for a model that takes an instruction.
  bool truncate = false;  ///< Cuts the longer of the query and a document until they fit, which is otherwise an error.
  Progress progress = {};
  CancelFlag cancel = nullptr;
};

/// How well one document answers a query.
struct Relevance {
  float logit = 0;
  float score = 0;         ///< The sigmoid of the logit, from 0 to 1.
  std::size_t tokens = 0;  ///< Of the query and the document as they were run, with the model's own tokens.
};

/// Which tokens' hidden states make an embedding.
enum class Pooling { first, mean, last };

/// How a model embeds, as its sentence-transformers files or its GGUF state.
struct EmbeddingSettings {
  Pooling pooling = Pooling::mean;
  bool pools_prompt = true;  ///< If not, pooling starts after the prompt.
  bool normalize = false;
  bool lower_case = false;                          ///< Whether texts are put in lower case before the tokenizer.
  std::map<std::string, std::string> prompts = {};  ///< By name.
  std::string default_prompt_name = {};
  std::size_t max_tokens = 0;  ///< The longest text, with its prompt and special tokens. 0 is the context limit.
};

/// How a model reranks. The logit is its one output, or the first of two less the second.
struct RerankSettings {
  /// A decoder's prompt, with `{query}`, then `{document}`, and perhaps `{instruction}` before them. It is empty for a
  /// cross-encoder, whose tokenizer joins the two texts.
  std::string prompt = {};
  std::string default_instruction = {};
  /// If not empty, the outputs are the logits of these tokens, such as "yes" and "no", and not the hidden state.
  std::vector<Token> answers = {};
  std::size_t max_tokens = 0;  ///< 0 is the context limit.
};

}  // namespace dunnock
