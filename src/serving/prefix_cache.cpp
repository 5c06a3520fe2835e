#include "serving/prefix_cache.h"

#include <algorithm>
#include <utility>

namespace dunnock::serving {
namespace {

constexpr std::size_t block_tokens = 64;

/// It may be shorter than `size`, where a sliding window or a recurrent state has moved on.
std::unique_ptr<Sequence> cut(const tasks::Prompt& prompt, std::size_t size) {
  tasks::Context copy = {.sequence = prompt.context.sequence->fork(), .media = prompt.context.media};
  copy.keep_computed(size);
  return std::move(copy.sequence);
}

}  // namespace

/// How many of the `wanted` tokens this entry could let a request skip. The last has to stay pending.
std::size_t PrefixCache::Entry::reusable(const tasks::Context& wanted, std::optional<std::size_t> top,
                                         const Scope& scope) const {
  if (scope.partition != partition || scope.adapter_id() != adapter_id) return 0;
  const std::size_t common = wanted.common_prefix(prompt.context);
  std::size_t allowed = common - common % block_tokens;
  for (const auto& [end, group] : ends) {
    if (end <= common || (group != 0 && group == scope.group)) allowed = std::max(allowed, std::min(end, common));
  }
  if (allowed == 0) return 0;
  // The rest of a span follows from its file, so to reuse it tells no more than to reuse its start.
  if (const MediaSpan* span = tasks::span_across(wanted.media.spans(), allowed)) allowed = span->end();
  // A score needs the logits before its token, so the token before the first unscored one runs again.
  if (top) return top > prompt.top ? 0 : std::min(allowed - 1, prompt.scores.size());
  return std::min(allowed, wanted.size() - 1);
}

/// Whether this entry serves every request as well as `narrow` does. A mere start of its text is kept apart: it may be
/// a guess at that text, which would be confirmed if it were merged.
bool PrefixCache::Entry::covers(const Entry& narrow) const {
  const auto has_end = [&](const auto& end) { return ends.contains(end.first); };
  if (!std::ranges::all_of(narrow.ends, has_end)) return false;
  const std::size_t computed = narrow.prompt.context.sequence->size();
  return partition == narrow.partition && adapter_id == narrow.adapter_id &&
         prompt.context.common_prefix(narrow.prompt.context) >= narrow.ends.rbegin()->first &&
         prompt.top >= narrow.prompt.top && prompt.scores.size() >= narrow.prompt.scores.size() &&
         cut(prompt, computed)->size() == computed;
}

std::size_t PrefixCache::Entry::bytes_beside_kv() const {
  return partition.size() + prompt.context.size() * sizeof(Token) + prompt.context.media.bytes() +
         prompt.scores.size() * (sizeof(PromptScore) + prompt.top.value_or(0) * sizeof(TokenLogprob));
}

PrefixCache::Hit PrefixCache::find(const tasks::Context& wanted, std::optional<std::size_t> top, const Scope& scope) {
  Hit hit = {{.context = wanted.fork(), .top = top}};
  std::unique_ptr<Sequence>& found = hit.prompt.context.sequence;
  const std::lock_guard lock(mutex_);
  auto best = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->partition == scope.partition) hit.prompt.context.media.adopt(entry->prompt.context.media.encodings());
    const std::size_t reusable = entry->reusable(wanted, top, scope);
    hit.shared = std::max(hit.shared, reusable);
    if (reusable <= found->size()) continue;
    std::unique_ptr<Sequence> sequence = cut(entry->prompt, reusable);
    if (sequence->size() <= found->size()) continue;
    found = std::move(sequence);
    best = entry;
  }
  if (best == entries_.end()) return hit;
  for (std::size_t i = 0; top && i < found->size(); ++i) {
    const PromptScore& score = best->prompt.scores[i];
    const auto listed = std::span(score.top).first(std::min(*top, score.top.size()));
    hit.prompt.scores.push_back({score.logprob, {listed.begin(), listed.end()}});
  }
  return hit;
}

void PrefixCache::keep(const tasks::Prompt& prompt, std::span<const std::size_t> ends, const Scope& scope) {
  if (most_entries_ == 0 || prompt.context.sequence->size() == 0) return;
  Entry added = {{prompt.context.fork(), prompt.top, prompt.scores}, scope.partition, std::string(scope.adapter_id())};
  for (const std::size_t end : ends) added.ends[end] = scope.group;

  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.covers(added); });
  if (known != entries_.end()) {
    for (const std::size_t end : ends) known->ends[end] = scope.group;
    entries_.splice(entries_.begin(), entries_, known);
    return;
  }
  entries_.remove_if([&](const Entry& entry) { return added.covers(entry); });
  entries_.push_front(std::move(added));

  std::size_t beside = 0;
  for (const Entry& entry : entries_) beside += entry.bytes_beside_kv();
  while (entries_.size() > most_entries_ || (!entries_.empty() && executor_.state_bytes() + beside > most_bytes_)) {
    beside -= entries_.back().bytes_beside_kv();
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
