#include "sampling/cut.h"

#include <algorithm>
#include <array>
#include <limits>

namespace dunnock::sampling {
namespace {

constexpr int max_digit_bits = 11;
constexpr std::uint32_t sign_bit = 0x80000000U;

/// An integer that orders as the logit does. Both zeros have the same one.
std::uint32_t key_of(float logit) {
  const auto bits = std::bit_cast<std::uint32_t>(logit + 0.0F);
  const auto negative = static_cast<std::uint32_t>(static_cast<std::int32_t>(bits) >> 31);
  return bits ^ (negative | sign_bit);
}

float logit_of(std::uint32_t key) { return std::bit_cast<float>(key >= sign_bit ? key ^ sign_bit : ~key); }

struct KeyRange {
  std::uint32_t low = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t high = 0;

  void include(std::uint32_t key) {
    low = std::min(low, key);
    high = std::max(high, key);
  }
};

}  // namespace

void CutFinder::reserve(std::size_t count) { items_.take(count); }

Cut CutFinder::by_count(std::span<const float> logits, std::size_t count) {
  return find(logits, [](std::size_t) { return 1.0F; }, count * unit_mass);
}

Cut CutFinder::by_mass(std::span<const float> logits, std::span<const float> weights, Mass budget) {
  return find(logits, [weights](std::size_t place) { return weights[place]; }, budget);
}

// Each round sums the masses in buckets of neighbouring logits, spends the budget on whole buckets, and goes on with
// the one that it cannot pay for, until that holds a single value.
template <class WeightOf>
Cut CutFinder::find(std::span<const float> logits, WeightOf weight_of, Mass budget) {
  std::span<Item> items = items_.take(logits.size());
  KeyRange range;
  for (std::size_t place = 0; place < logits.size(); ++place) {
    items[place] = {.key = key_of(logits[place]), .weight = weight_of(place)};
    range.include(items[place].key);
  }

  std::array<Mass, std::size_t{1} << max_digit_bits> buckets;
  while (range.low != range.high) {
    const int digit_bits = std::clamp(static_cast<int>(std::bit_width(items.size())), 4, max_digit_bits);
    const int shift = std::max(static_cast<int>(std::bit_width(range.high - range.low)) - digit_bits, 0);
    const auto bucket_of = [low = range.low, shift](Item item) { return (item.key - low) >> shift; };

    std::fill_n(buckets.begin(), 1 << digit_bits, 0);
    for (const Item item : items) buckets[bucket_of(item)] += to_mass(item.weight);
    std::uint32_t bucket = 0;
    while (buckets[bucket] <= budget) budget -= buckets[bucket++];

    std::size_t count = 0;
    range = {};
    for (const Item item : items) {
      if (bucket_of(item) != bucket) continue;
      items[count++] = item;
      range.include(item.key);
    }
    items = items.first(count);
  }
  return {.logit = logit_of(range.low), .dropped_ties = budget / to_mass(items[0].weight)};
}

}  // namespace dunnock::sampling
