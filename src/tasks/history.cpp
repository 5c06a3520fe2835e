#include "tasks/history.h"

#include "sampling/adjust.h"

namespace dunnock::tasks {

History::History(const SamplingOptions& options, std::size_t prompt_size)
    : counts_tokens_(sampling::penalizes(options)),
      bans_ngrams_(options.no_repeat_ngram > 0),
      prompt_size_(prompt_size),
      ngrams_(bans_ngrams_ ? options.no_repeat_ngram - 1 : 0) {}

void History::extend(std::span<const Token> tokens) {
  summaries_.clear();
  if (bans_ngrams_) ngrams_.extend(tokens);
  for (std::size_t at = size_; counts_tokens_ && at < tokens.size(); ++at) {
    const auto [entry, is_new] = count_index_.try_emplace(tokens[at], counts_.size());
    if (is_new) counts_.push_back({tokens[at]});
    if (at >= prompt_size_) ++counts_[entry->second].generated;
  }
  size_ = tokens.size();
}

const HistorySummary* History::summarize(std::span<const Token> tokens) {
  if (!counts_tokens_ && !bans_ngrams_) return nullptr;
  Summary& summary = summaries_.emplace_back();
  if (bans_ngrams_) {
    ngrams_.for_each_match(tokens, [&](std::size_t next) {
      summary.repeats.push_back(tokens[next]);
      return true;
    });
  }
  summary.counts = counts_;
  summary.guesses = tokens.subspan(size_);
  summary.banned = summary.repeats;
  return &summary;
}

}  // namespace dunnock::tasks
