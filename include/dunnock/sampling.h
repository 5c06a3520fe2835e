#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "dunnock/token.h"

namespace dunnock {

/// The filters, in the order in which they apply. The defaults change nothing.
struct SamplingOptions {
  std::vector<std::pair<Token, float>> logit_bias = {};
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int no_repeat_ngram = 0;  ///< Bans any token that would repeat an n-gram of this length.
  float temperature = 1;    ///< 0 is greedy.
  int top_k = 0;
  double top_p = 1;
  double min_p = 0;
};

/// A token of a history, and how often it was generated rather than given.
struct TokenCount {
  Token token = 0;
  std::uint32_t generated = 0;
};

/// What the penalties and the ban on n-grams need to know of a history.
struct HistorySummary {
  std::span<const TokenCount> counts = {};  ///< One for each distinct token of the history.
  std::span<const Token> guesses = {};      ///< The end of the history, which `counts` leaves out.
  std::span<const Token> banned = {};       ///< The tokens that would repeat an n-gram.
};

/// Everything, beside the logits, that decides one sampled token.
struct Draw {
  const SamplingOptions* options = nullptr;
  std::span<const Token> history = {};          ///< Every token before the one to draw.
  std::size_t prompt_size = 0;                  ///< How many of those were given rather than generated.
  std::span<const std::uint32_t> allowed = {};  ///< A constraint's mask, one bit per token. Empty allows all.
  std::uint64_t seed = 0;
  std::uint64_t candidate = 0;
  std::uint64_t position = 0;
  const HistorySummary* summary = nullptr;  ///< If given, it spares a pass over `history`.
};

}  // namespace dunnock
