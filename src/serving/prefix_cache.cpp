#include "serving/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace dunnock::serving {
namespace {

/// How many of `tokens` the entry could let a request skip. The last that they share has to stay pending.
std::size_t shared_tokens(const Prefix& entry, std::span<const Token> tokens, std::optional<std::size_t> top) {
  const std::vector<Token>& held = entry.context.tokens;
  const auto end = std::mismatch(tokens.begin(), tokens.end(), held.begin(), held.end()).first;
  const auto common = static_cast<std::size_t>(end - tokens.begin());
  if (common == 0) return 0;
  // A score needs the logits before its token, so the token before the first unscored one runs again.
  if (top) return *top > entry.top ? 0 : std::min(common - 1, entry.scores.size());
  return std::min(common, tokens.size() - 1);
}

/// It may be shorter than `size`, where a sliding window or a recurrent state has moved on.
std::unique_ptr<Sequence> cut(const Prefix& entry, std::size_t size) {
  std::unique_ptr<Sequence> sequence = entry.context.sequence->fork();
  if (sequence->size() > size) sequence->truncate(size);
  return sequence;
}

/// Whether `wide` serves every request as well as `narrow` does.
bool covers(const Prefix& wide, const Prefix& narrow) {
  const std::size_t computed = narrow.context.sequence->size();
  return shared_tokens(wide, narrow.context.tokens, {}) == computed &&
         shared_tokens(wide, narrow.context.tokens, narrow.top) >= narrow.scores.size() &&
         cut(wide, computed)->size() == computed;
}

std::size_t bytes_beside_kv(const Prefix& entry) {
  return entry.context.size() * sizeof(Token) +
         entry.scores.size() * (sizeof(PromptScore) + entry.top * sizeof(TokenLogprob));
}

}  // namespace

Prefix PrefixCache::find(std::span<const Token> tokens, std::optional<std::size_t> top) {
  Prefix found = {.context = {{tokens.begin(), tokens.end()}, executor_.new_sequence()}, .top = top.value_or(0)};
  const std::lock_guard lock(mutex_);
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const std::size_t shared = shared_tokens(*entry, tokens, top);
    found.shared = std::max(found.shared, shared);
    if (shared <= found.context.sequence->size()) continue;
    std::unique_ptr<Sequence> sequence = cut(*entry, shared);
    if (sequence->size() <= found.context.sequence->size()) continue;
    found.context.sequence = std::move(sequence);
    best = entry;
  }
  if (best == entries_.end()) return found;
  entries_.splice(entries_.begin(), entries_, best);
  if (top) {
    for (const PromptScore& score : std::span(best->scores).first(found.context.sequence->size())) {
      const auto listed = std::span(score.top).first(std::min(*top, score.top.size()));
      found.scores.push_back({score.logprob, {listed.begin(), listed.end()}});
    }
  }
  return found;
}

void PrefixCache::keep(const Prefix& prefix) {
  const std::size_t computed = prefix.context.sequence->size();
  if (most_entries_ == 0 || computed == 0) return;
  Prefix added = {prefix.context.fork(), prefix.scores, prefix.top};
  added.context.truncate(computed + 1);

  const std::lock_guard lock(mutex_);
  if (std::ranges::any_of(entries_, [&](const Prefix& entry) { return covers(entry, added); })) return;
  entries_.remove_if([&](const Prefix& entry) { return covers(added, entry); });
  entries_.push_front(std::move(added));

  std::size_t beside = 0;
  for (const Prefix& entry : entries_) beside += bytes_beside_kv(entry);
  while (entries_.size() > most_entries_ || (!entries_.empty() && executor_.state_bytes() + beside > most_bytes_)) {
    beside -= bytes_beside_kv(entries_.back());
    entries_.pop_back();
  }
}

bool PrefixCache::drop_oldest() {
  const std::lock_guard lock(mutex_);
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

std::size_t PrefixCache::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

}  // namespace dunnock::serving
