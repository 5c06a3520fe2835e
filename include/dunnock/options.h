#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "dunnock/token.h"

namespace dunnock {

class Constraint;
class Model;
class Sampler;

/// Told how many tokens of how many are done.
using Progress = std::function<void(std::size_t done, std::size_t total)>;

/// Cancels a call once it is true. Unlike `Session::cancel`, it also works when set before the call starts.
/// A signal handler may set it.
using CancelFlag = const std::atomic<bool>*;

/// Text or token ids.
using Input = std::variant<std::string, std::vector<Token>>;

struct SessionOptions {
  std::size_t context = 0;  ///< Lowers the model's context limit. 0 keeps it.
};

struct PrefillOptions {
  bool control_tokens = true;  ///< Whether a control token's spelling counts as that token, or as text.
  Progress progress = {};
  CancelFlag cancel = nullptr;
};

/// Speculation changes how fast the tokens come, and never which.
enum class Speculation {
  off,
  lookup,  ///< Drafts come from earlier text in the session, and from text that the constraint forces.
};

struct DecodeOptions {
  std::size_t max_tokens = std::numeric_limits<std::size_t>::max();  ///< For each candidate.
  std::size_t candidates = 1;
  std::optional<std::uint64_t> seed = {};  ///< Random if unset. The result reports it.

  std::vector<std::string> stop = {};
  std::vector<std::vector<Token>> stop_tokens = {};  ///< Sequences of ids, beside the model's end tokens.
  bool ignore_stops = false;                         ///< Benchmark mode: only a limit or cancelling ends a candidate.

  // What is left unset comes from the model's generation settings. See SamplingOptions. Where neither sets a
  // temperature, a min-p, or a top-k or top-p that filters, the temperature is 0.7 and min-p is 0.05.
  std::optional<float> temperature = {};
  std::optional<int> top_k = {};
  std::optional<double> top_p = {};
  std::optional<double> min_p = {};
  std::optional<float> repetition_penalty = {};
  std::optional<float> presence_penalty = {};
  std::optional<float> frequency_penalty = {};
  std::optional<int> no_repeat_ngram = {};
  std::vector<std::pair<Token, float>> logit_bias = {};  ///< Added to the model's own.

  std::shared_ptr<const Constraint> constraint = {};
  std::shared_ptr<Sampler> sampler = {};  ///< Without one, the executor samples.

  bool logprobs = true;          ///< False skips the work, unless `top_logprobs` asks for it.
  std::size_t top_logprobs = 0;  ///< How many of the most probable tokens to list at each position.

  Speculation speculate = Speculation::lookup;
  const Model* draft = nullptr;  ///< A smaller model with the same vocabulary. It drafts whatever `speculate` says.

  CancelFlag cancel = nullptr;

  /// Where the prompt may end inside a token, cuts its last tokens and has each candidate spell them again. The
  /// candidate's tokens include those bytes, and its text does not.
  bool token_healing = false;
};

struct ScoreOptions {
  float temperature = 1;       ///< Above 0. Divides the logits.
  bool control_tokens = true;  ///< As in PrefillOptions.
  Progress progress = {};
  CancelFlag cancel = nullptr;
};

struct PerplexityOptions {
  std::size_t window = 0;  ///< Tokens in a window. 0 is the model's context limit.
  Progress progress = {};
  CancelFlag cancel = nullptr;
};

struct BenchmarkOptions {
  std::size_t prefill = 512;  ///< Tokens to prefill. 0 skips that part.
  std::size_t decode = 64;    ///< Tokens to decode in each sequence. 0 skips that part.
  std::size_t depth = 0;      ///< Tokens that are already in each sequence when either part starts.
  std::size_t batch = 1;      ///< Sequences that decode together.
  std::size_t repeat = 3;
  CancelFlag cancel = nullptr;
};

}  // namespace dunnock
