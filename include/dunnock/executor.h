#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "dunnock/sampling.h"
#include "dunnock/token.h"

namespace dunnock {

/// What an executor has computed for a series of tokens: the KV cache. The tokens are the truth and this is a cache of
/// them, so whoever owns the tokens runs those from `size()` on again.
///
/// One thread uses a sequence at a time. Different sequences, forks included, may be used from different threads, also
/// while `forward` runs on others.
class Sequence {
 public:
  using Writer = std::function<void(std::span<const std::byte>)>;
  using Reader = std::function<void(std::span<std::byte>)>;  ///< Fills the whole span, or throws.

  virtual ~Sequence() = default;

  /// The number of tokens computed.
  virtual std::size_t size() const = 0;

  /// An independent copy, which shares memory until either side writes.
  virtual std::unique_ptr<Sequence> fork() const = 0;

  /// Keeps at most the first `size` tokens. Fewer remain where the state needed to go on from there was released.
  virtual void truncate(std::size_t size) noexcept = 0;

  virtual void save(const Writer& write) const = 0;

  /// Fills an empty sequence with what `save` wrote for `size` tokens, under the same `ExecutorInfo::arithmetic`.
  virtual void load(std::size_t size, const Reader& read) = 0;
};

using Logits = std::variant<std::vector<float>, std::vector<Half>>;

/// What came of a query. Only the parts asked for are filled in. An executor may instead answer any query with `logits`
/// alone, and the rest is then worked out from them.
struct Answer {
  Logits logits = {};
  Token drawn = -1;
  float drawn_logprob = 0;
  std::vector<float> target_logprobs = {};
  Token greedy = -1;                   ///< The model's first choice. Comes with `Query::logprobs`.
  std::vector<TokenLogprob> top = {};  ///< Most probable first.
  double sampling_seconds = 0;
  /// Set where this query alone failed (a NaN, or no token left), so that the rest of the batch stands.
  std::exception_ptr error = nullptr;
  std::vector<float> hidden = {};  ///< `ExecutorInfo::hidden_size` values.
};

/// A question about the distribution of the token that follows one token of a run.
struct Query {
  std::size_t index = 0;                ///< That token's place in the run.
  bool logits = false;                  ///< Hand over the raw logits.
  std::optional<Draw> draw = {};        ///< Sample inside the executor.
  bool logprobs = false;                ///< Report log-probabilities: of the drawn token, of `targets` and of `top`.
  std::span<const Token> targets = {};  ///< Tokens whose log-probability is wanted.
  std::size_t top = 0;                  ///< How many of the most probable tokens to list.
  float temperature = 1;                ///< Divides the logits for those log-probabilities. The draw has its own.
  Answer answer = {};
  /// If not 0, the query asks for nothing but the hidden state: its mean over this many tokens of the run, which end
  /// with that token, passed through the model's dense layers if it has any. No token is in two such means.
  std::size_t hidden = 0;
};

/// Which tokens of its own block a placeholder sees. It always sees those before the block.
enum class MediaAttention : std::uint8_t {
  causal,
  bidirectional,             ///< Also those after it.
  bidirectional_in_windows,  ///< The same, but only in the layers that have a sliding window.
};

/// Time, height and width. A token of text has the same position on all three.
using RopePosition = std::array<std::uint32_t, 3>;

/// Consecutive placeholders of a picture or a sound. A run holds all or none of a block that is not causal.
struct MediaBlock {
  std::size_t begin = 0;  ///< Counted from the start of the sequence.
  std::size_t size = 0;
  /// One row for each token, used as it is in place of the scaled embedding. It may be empty if the run has none of
  /// them. Where a row is several times the model's width, its part n is added to the output of layer n - 1.
  std::span<const float> rows = {};
  MediaAttention attention = MediaAttention::causal;
  /// Empty, or each token's RoPE positions, counted from where a token of text would be at `begin`. The text after the
  /// block then goes on from the greatest of them.
  std::span<const RopePosition> positions = {};

  std::size_t end() const { return begin + size; }
};

/// Tokens to append to one sequence, and what is wanted back. A sequence appears at most once in a batch.
struct Run {
  Sequence* sequence = nullptr;
  std::span<const Token> tokens = {};
  std::span<Query> queries = {};             ///< In ascending order of `index`. Several may share one.
  std::span<const float> embeddings = {};    ///< If not empty, one row per token, used in place of the token's own.
  std::span<const std::uint8_t> types = {};  ///< If not empty, each token's type: see `Tokenizer::wrap`.
  std::span<const MediaBlock> media = {};    ///< All of the sequence's, in order: earlier ones move later positions.
};

struct ExecutorInfo {
  std::size_t vocabulary_size = 0;  ///< The length of a row of logits.
  std::size_t trained_context = 0;  ///< 0 where the model states none.
  std::string arithmetic = {};      ///< Equal for two executors of one model only if their states hold the same bits.
  std::string isa = {};             ///< The kernel set in use.
  std::size_t threads = 1;
  std::size_t weight_bytes = 0;  ///< The bytes of weights that one decode step reads.
  std::size_t fork_bytes = 0;    ///< The memory that a fork of a sequence takes once a token is appended to it.
  bool has_logits = true;        ///< If not, every query asks for the hidden state.
  std::size_t hidden_size = 0;   ///< The length of `Answer::hidden`. 0 if it cannot be asked for.
  /// Whether tokens also see those after them. A run is then a whole text, and its sequence stays empty.
  bool bidirectional = false;
  bool takes_media = false;  ///< Whether it follows `Run::media`.
  /// Whether some weights are read only when a token first needs them, which makes early batches slower.
  bool reads_late = false;
  std::size_t all_weight_bytes = 0;
  std::size_t unfit_bytes = 0;  ///< How many of those the memory had no room for. They are read whenever they are used.
};

/// Runs a model. Prefill, decode, scoring and checking a draft are all `forward`, with different batches.
///
/// The answers must not depend on how tokens are split into runs, nor on what else is in the batch.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const ExecutorInfo& info() const = 0;

  /// An empty sequence. Safe from any thread.
  virtual std::unique_ptr<Sequence> new_sequence() = 0;

  /// Appends each run's tokens to its sequence and answers its queries. Calls never overlap. If it throws, no sequence
  /// has grown.
  virtual void forward(std::span<Run> batch) = 0;

  /// The memory that all live sequences hold together. Safe from any thread.
  virtual std::size_t state_bytes() const = 0;
};

}  // namespace dunnock
