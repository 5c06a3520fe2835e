#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <unordered_map>
#include <vector>

#include "dunnock/sampling.h"
#include "tasks/ngram_index.h"

namespace dunnock::tasks {

/// Counts a candidate's tokens as they come, so that a step with penalties costs no more late in a long answer.
class History {
 public:
  History(const SamplingOptions& options, std::size_t prompt_size);

  /// Takes the tokens up to the next step, and frees the summaries of the last.
  void extend(std::span<const Token> tokens);

  /// `tokens` are those, and then any guesses. Null where the options need no summary.
  const HistorySummary* summarize(std::span<const Token> tokens);

 private:
  struct Summary : HistorySummary {
    std::vector<Token> repeats;  ///< What `banned` points into.
  };

  bool counts_tokens_;
  bool bans_ngrams_;
  std::size_t prompt_size_;
  std::size_t size_ = 0;
  std::vector<TokenCount> counts_;
  std::unordered_map<Token, std::size_t> count_index_;
  NgramIndex ngrams_;
  std::deque<Summary> summaries_;
};

}  // namespace dunnock::tasks
