#include "backends/shared/snapshots.h"

#include <algorithm>

namespace dunnock::backends {
namespace {

// Chat templates often rewrite the last few tokens of the prompt before.
constexpr std::size_t prompt_tail = 16;
constexpr std::size_t reply_spacing = 256;
constexpr std::size_t most_snapshots = 64;

}  // namespace

void Snapshots::reserve(PagePool& pool, std::size_t size, const Run& run) {
  const std::size_t count = run.tokens.size();
  const bool in_prompt = run.queries.empty() || !run.queries[0].targets.empty();
  std::size_t likely_cut = run.queries.empty() && count > prompt_tail ? count - prompt_tail : count;
  // What follows the first draw is a draft. Without a snapshot there, each wrong one would lengthen the replay.
  if (!in_prompt) likely_cut = run.queries[0].index + 1;
  if (likely_cut < count) snapshots_.push_back({size + likely_cut, Page(pool), in_prompt});
  snapshots_.push_back({size + count, Page(pool), in_prompt});
}

float* Snapshots::state(std::size_t size) const {
  return std::ranges::lower_bound(snapshots_, size, {}, &Snapshot::size)->state.floats();
}

std::size_t Snapshots::gap_before(std::size_t index) const {
  return snapshots_[index].size - (index == 0 ? 0 : snapshots_[index - 1].size);
}

void Snapshots::thin(std::size_t size, std::size_t state_bytes) noexcept {
  const auto drop = [&](std::size_t index) {
    snapshots_.erase(snapshots_.begin() + static_cast<std::ptrdiff_t>(index));
  };
  // Only what the last two runs left is new. Whatever is older has stood this test.
  for (std::size_t i = snapshots_.size() - std::min<std::size_t>(snapshots_.size(), 4); snapshots_[i].size <= size;) {
    if (!snapshots_[i].in_prompt && gap_before(i) < reply_spacing) {
      drop(i);
    } else {
      ++i;
    }
  }
  // The gap that a snapshot leaves counts for less the further back it lies.
  const auto loss = [&](std::size_t i) {
    return static_cast<double>(gap_before(i) + gap_before(i + 1)) /
           static_cast<double>(snapshots_.back().size - snapshots_[i].size);
  };
  while (snapshots_.size() > std::clamp<std::size_t>(byte_limit / state_bytes, 3, most_snapshots)) {
    std::size_t least = 0;
    for (std::size_t i = 1; i + 2 < snapshots_.size(); ++i) {
      if (loss(i) < loss(least)) least = i;
    }
    drop(least);
  }
}

std::size_t Snapshots::truncate(std::size_t size) noexcept {
  while (!snapshots_.empty() && snapshots_.back().size > size) snapshots_.pop_back();
  return snapshots_.empty() ? 0 : snapshots_.back().size;
}

}  // namespace dunnock::backends
