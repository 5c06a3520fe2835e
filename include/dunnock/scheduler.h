#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/token.h"

namespace dunnock {

struct SchedulerOptions {
  std::size_t parallel = 16;        ///< The most requests that run at once. The others wait, first come first served.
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

struct GenerateRequest {
  std::vector<Token> prompt = {};  ///< Nothing is put before it.
  DecodeOptions decode = {};
  /// If set, the prompt is scored too, with this many of the most probable tokens at each place.
  std::optional<std::size_t> score_prompt = {};
  /// Called once before any piece. With `score_prompt`, it gets a score for each token but the first.
  std::function<void(std::span<const PromptScore>)> on_prompt = {};
  PieceCallback on_piece = {};
  CancelCheck cancelled = {};
};

template <class Result>
struct Served {
  Result result = {};
  std::size_t cached_tokens = 0;  ///< Those of the prompt that were not computed again. Never its last.
};

struct SchedulerStats {
  std::size_t running = 0;
  std::size_t waiting = 0;
  std::size_t cache_entries = 0;
  std::size_t computed_tokens = 0;  ///< All that have been through the model.
  std::size_t restarts = 0;         ///< How often a request gave up its memory to older ones.
};

/// Serves independent requests on one model, each on the thread that makes it.
///
///     dunnock::Scheduler scheduler(model);
///     auto served = scheduler.generate({.prompt = model.tokenize_prompt("Once"), .decode = {.max_tokens = 32}});
///
/// A request joins the model's batches at the next step, starts from the longest prefix that an earlier one left, and
/// gives the same bits as a new session would. When `LoadOptions::kv_budget` is spent, cached prefixes go first. Then
/// the newest request waits and starts again, unseen by its callbacks. Only one that does not fit alone, or that has
/// its own sampler, fails. Cancelling throws.
class Scheduler {
 public:
  explicit Scheduler(const Model& model, const SchedulerOptions& options = {});
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();  ///< No request may be in progress.

  /// Throws what `generate` would if `prompt` is empty, too long or not in the vocabulary.
  void check(std::span<const Token> prompt) const;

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
