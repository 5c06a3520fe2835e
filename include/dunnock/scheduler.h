#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dunnock/media.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/stream.h"
#include "dunnock/token.h"

namespace dunnock {

struct SchedulerOptions {
  std::size_t parallel = 16;        ///< The most requests in one step. When there are more, they take turns.
  std::size_t shared_chunk = 64;    ///< The prompt tokens that one step takes while any request decodes.
  std::size_t cache_entries = 256;  ///< The most prefixes to keep. 0 turns the cache off.
  /// Prefixes are dropped, least recently used first, while they and the rest of the model's KV take more than this.
  std::size_t cache_bytes = std::size_t{1} << 30;
};

/// How probable one token of a prompt was, given those before it.
struct PromptScore {
  float logprob = 0;
  std::vector<TokenLogprob> top = {};

  bool operator==(const PromptScore&) const = default;
};

/// Asked before each step, and while a request waits, whether the caller has given up.
using CancelCheck = std::function<bool()>;

/// Whose cached tokens a request may start from.
///
/// Partitions share nothing. Within one, a request reuses an earlier prompt, and then its reply, to the token where it
/// holds the whole of it, and otherwise in blocks of 64 tokens. So nobody can guess another's text token by token.
struct CacheScope {
  std::string partition = {};
  std::uint64_t group = 0;  ///< Requests of one partition and group, other than 0, always share to the token.
};

struct GenerateRequest {
  std::vector<Token> prompt = {};  ///< Nothing is put before it.
  DecodeOptions decode = {};
  /// If set, the prompt is scored too, with this many of the most probable tokens at each place.
  std::optional<std::size_t> score_prompt = {};
  /// Called once before any piece. With `score_prompt`, it gets a score for each token but the first.
  std::function<void(std::span<const PromptScore>)> on_prompt = {};
  PieceCallback on_piece = {};
  CancelCheck cancelled = {};
  CacheScope cache = {};
  /// In place of the scheduler's model's own: `model.with_lora(...).adapter()`. Any mix of adapters shares a batch.
  std::shared_ptr<const Adapter> adapter = {};
  std::vector<MediaSpan> media = {};  ///< The pictures and sounds that tokens of `prompt` stand for.
};

/// As `Session::score` after `prompt`, which may be empty.
struct ScoreRequest {
  std::vector<Token> prompt = {};
  std::vector<Input> targets = {};
  ScoreOptions score = {};
  CancelCheck cancelled = {};
  CacheScope cache = {};
  std::shared_ptr<const Adapter> adapter = {};  ///< See GenerateRequest.
  std::vector<MediaSpan> media = {};
};

template <class Result>
struct Served {
  Result result = {};
  std::size_t cached_tokens = 0;  ///< Those of the prompt that were not computed again. Never its last.
};

using GenerateStream = Stream<Piece, Served<Generation>>;
using ScoreStream = Stream<Piece, Served<std::vector<Score>>>;  ///< It has a result, and no pieces.

struct SchedulerStats {
  std::size_t running = 0;
  std::size_t waiting = 0;  ///< For their turn, or for memory.
  std::size_t cache_entries = 0;
  std::size_t computed_tokens = 0;  ///< All that have been through the model.
  std::size_t restarts = 0;         ///< How often a request gave up its KV to others.
};

/// Serves independent requests on one model. It has no thread: each request may block a thread of its own,
///
///     dunnock::Scheduler scheduler(model);
///     auto served = scheduler.generate({.prompt = model.tokenize_prompt("Once"), .decode = {.max_tokens = 32}});
///
/// or one loop may serve any number of streams:
///
///     do {
///       for (auto& stream : streams) {
///         while (auto piece = stream.poll()) send(*piece);
///       }
///     } while (scheduler.step());
///
/// A request starts from the longest cached prefix that its CacheScope allows, and gives the same bits as a new session
/// would. Requests take turns, so none waits for another to end, and one that is not being read holds up nobody. When
/// `LoadOptions::kv_budget` is spent, cached prefixes go first. Then requests give up their KV, keep their tokens, and
/// compute them again later. Only one that does not fit alone fails. Cancelling throws.
///
/// Every method is safe from any thread. A request's callbacks, sampler and constraint run on the thread that reads it.
class Scheduler {
 public:
  explicit Scheduler(const Model& model, const SchedulerOptions& options = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();  ///< No request may be in progress.

  /// Throws what `generate` would if `prompt` is empty, too long or not in the vocabulary.
  void check(std::span<const Token> prompt, std::span<const MediaSpan> media = {}) const;

  // These check the request and put it in line. Destroying the stream takes it out again.
  GenerateStream submit(GenerateRequest request);
  ScoreStream submit_score(ScoreRequest request);

  /// Runs one batch, for requests whose last `poll` returned nothing. Returns false if none of them could go on.
  bool step();

  Served<Generation> generate(const GenerateRequest& request);

  /// As `Session::score` after `prompt`, which may be empty.
  Served<std::vector<Score>> score(std::span<const Token> prompt, const std::vector<Input>& targets,
                                   const ScoreOptions& options = {}, const CancelCheck& cancelled = {});

  SchedulerStats stats() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dunnock
