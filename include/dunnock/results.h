#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/sampling.h"
#include "dunnock/token.h"

namespace dunnock {

enum class FinishReason {
  stop,       ///< An end token, a stop string or a stop sequence.
  length,     ///< `max_tokens`.
  context,    ///< The context is full.
  cancelled,  ///< The caller's wish.
};

/// "stop", "length", "context" or "cancelled".
std::string_view to_string(FinishReason reason);

/// A part of a candidate, as it is streamed. Joined, the pieces give the candidate's text and tokens.
struct Piece {
  std::size_t candidate = 0;
  std::string text = {};           ///< Valid UTF-8. Empty only in a candidate's last piece.
  std::vector<Token> tokens = {};  ///< Those generated since the last piece.
  std::vector<float> logprobs = {};
  std::vector<std::vector<TokenLogprob>> top_logprobs = {};
  std::optional<FinishReason> finish_reason = {};  ///< Set in a candidate's last piece.
  std::size_t healed_bytes = 0;  ///< How many bytes at the start of `tokens` spell the prompt's end again.
  std::string stop = {};         ///< In a last piece, the stop string that matched in the text, if one did.

  bool operator==(const Piece&) const = default;
};

using PieceCallback = std::function<void(const Piece&)>;

struct Candidate {
  std::string text = {};           ///< Valid UTF-8, without the stop.
  std::vector<Token> tokens = {};  ///< Every generated token, the one that completed a stop included.
  /// One for each token, under the model's own distribution: temperature 1, before masks and filters.
  std::vector<float> logprobs = {};
  std::vector<std::vector<TokenLogprob>> top_logprobs = {};  ///< One list for each token, if asked for.
  double score = -std::numeric_limits<double>::infinity();   ///< The mean of `logprobs`, if there are any.
  FinishReason finish_reason = FinishReason::stop;

  bool operator==(const Candidate&) const = default;
};

/// One turn: the prefills since the last decode, and a decode.
struct Timing {
  std::size_t prefill_tokens = 0;
  double prefill_seconds = 0;
  std::size_t decode_tokens = 0;  ///< Of all candidates.
  double decode_seconds = 0;
  double first_token_seconds = 0;  ///< The prefill, and the decode up to its first token.

  // Parts of `decode_seconds`.
  double model_seconds = 0;
  double sampling_seconds = 0;
  double constraint_seconds = 0;
  double draft_seconds = 0;

  std::size_t drafted_tokens = 0;
  std::size_t accepted_tokens = 0;  ///< Of those drafted.

  double prefill_tokens_per_s() const { return rate(prefill_tokens, prefill_seconds); }
  double decode_tokens_per_s() const { return rate(decode_tokens, decode_seconds); }

 private:
  static double rate(std::size_t tokens, double seconds) {
    return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
  }
};

std::string timing_to_json(const Timing& timing);

/// What `decode` returns.
struct Generation {
  std::vector<Candidate> candidates = {};
  std::size_t prompt_tokens = 0;  ///< The session's position before the call, less any tokens that healing cut.
  std::uint64_t seed = 0;
  Timing timing = {};
  SamplingOptions sampling = {};  ///< As they were used: the caller's, the model's and the defaults together.

  /// The text of candidate 0.
  const std::string& text() const { return candidates.at(0).text; }
};

/// How probable one target is as a continuation.
struct Score {
  std::vector<Token> tokens = {};
  std::vector<float> logprobs = {};  ///< One for each token.
  double logprob = 0;                ///< Their sum.
  bool greedy = true;                ///< Whether every token was the model's first choice.

  bool operator==(const Score&) const = default;
};

/// `{"targets": [...]}`, each with its text.
std::string scores_to_json(std::span<const std::string> texts, std::span<const Score> scores);

struct Perplexity {
  double perplexity = 0;
  std::size_t tokens = 0;  ///< How many were scored.
};

/// A model beside a reference, over the same tokens.
struct Comparison : Perplexity {
  double reference_perplexity = 0;
  double kl_divergence = 0;   ///< The mean of KL(reference || model), in nats.
  double same_top_token = 0;  ///< The share of positions at which both have the same first choice.
};

/// Medians over the repeats. A part that was skipped is 0.
struct BenchmarkResult {
  double prefill_tokens_per_s = 0;
  double decode_tokens_per_s = 0;  ///< Of all sequences together.
};

}  // namespace dunnock
