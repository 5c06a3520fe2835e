#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dunnock/model.h"

// Work on a model's files that needs no executor. `source` is whatever `Model::load` takes.
namespace dunnock {

/// The tensors of a model that are stored in one type.
struct StoredWeights {
  std::string type = {};  ///< As GGUF spells it: "BF16", "Q4_K".
  std::size_t tensors = 0;
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;
};

struct ModelSummary {
  std::string name = {};
  std::filesystem::path path = {};
  std::string format = {};        ///< "safetensors" or "GGUF".
  std::string architecture = {};  ///< As the files name it.
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;
  std::vector<StoredWeights> weights = {};  ///< Largest first.

  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t heads = 0;
  std::size_t kv_heads = 0;
  std::size_t head_width = 0;
  std::size_t feed_forward_width = 0;
  std::size_t vocabulary = 0;
  bool tied_embeddings = false;

  std::size_t context = 0;          ///< The trained length. 0 where the model states none.
  std::size_t default_context = 0;  ///< Less than `context` where a longer limit changes the results (LongRoPE).
  std::size_t window = 0;           ///< The sliding window of `window_layers` of the layers.
  std::size_t window_layers = 0;
  std::size_t recurrent_layers = 0;
  std::size_t kv_bytes_per_token = 0;

  GenerationDefaults generation = {};
  ChatSources chat = {};

  bool generates = true;
  std::size_t embedding_dimensions = 0;             ///< 0 for a model that does not embed.
  std::optional<EmbeddingSettings> embedding = {};  ///< A `max_tokens` of 0 in these two is the context.
  std::optional<RerankSettings> reranking = {};

  std::size_t experts = 0;         ///< In each layer that has any. `feed_forward_width` leaves them out.
  std::size_t active_experts = 0;  ///< How many of those a token uses.
  std::size_t expert_width = 0;
  std::uint64_t active_parameters = 0;  ///< All but those of the experts that a token does not use.

  bool images = false;  ///< Whether it has a supported tower for pictures, in its folder or beside its GGUF.
  bool audio = false;   ///< The same for sound.

  /// The above for people to read: {"architecture", "llama"}, {"parameters", "134.5 M"}, ...
  std::vector<std::pair<std::string, std::string>> facts() const;
};

/// Checks and describes a model without reading its weights.
ModelSummary summarize_model(const std::string& source, const DownloadProgress& download = {});

enum class WeightType { f16, q8_0, q4_0, q4_k_m, q5_k_m, q6_k, iq4_xs };

struct ConvertOptions {
  WeightType type = WeightType::q8_0;
  DownloadProgress download = {};
  /// Told how many bytes of weights are written. It may throw to give up.
  std::function<void(std::uint64_t done, std::uint64_t total)> progress = {};
  /// A text like those that the model will see, for a type below 8 bits. It is run through the model, and the weights
  /// that meet the largest inputs are then rounded with the most care. A thousand tokens are enough.
  std::string importance = {};
  Progress importance_progress = {};  ///< Told how many of its tokens have run. It may throw to give up.
  std::size_t threads = 0;            ///< As in `LoadOptions`. They do not change the file.
};

/// Writes a model with its tokenizer, chat template and generation settings as one GGUF, which appears whole or not at
/// all. Returns the summary of the new file.
ModelSummary convert_model(const std::string& source, const std::filesystem::path& output,
                           const ConvertOptions& options = {});

}  // namespace dunnock
