#include "sampling/cut.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

namespace dunnock::sampling {
namespace {

constexpr int max_digit_bits = 11;

/// An integer that orders as the logit does. Both zeros have the same one.
std::uint32_t key_of(float logit) {
  const auto bits = std::bit_cast<std::uint32_t>(logit + 0.0F);
  const auto negative = static_cast<std::uint32_t>(static_cast<std::int32_t>(bits) >> 31);
  return bits ^ (negative | 0x80000000U);
}

struct KeyRange {
  std::uint32_t low = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t high = 0;
};

KeyRange key_range(std::span<const float> logits, std::span<const std::uint32_t> places) {
  KeyRange range;
  for (const std::uint32_t place : places) {
    const std::uint32_t key = key_of(logits[place]);
    range = {.low = std::min(range.low, key), .high = std::max(range.high, key)};
  }
  return range;
}

}  // namespace

void CutFinder::reserve(std::size_t count) { places_.take(count); }

Cut CutFinder::by_count(std::span<const float> logits, std::size_t count) {
  return find(logits, count, [](std::uint32_t) { return Mass{1}; });
}

Cut CutFinder::by_mass(std::span<const float> logits, std::span<const float> weights, Mass budget) {
  return find(logits, budget, [weights](std::uint32_t place) { return to_mass(weights[place]); });
}

// Each round sums the masses in buckets of neighbouring logits, spends the budget on whole buckets, and goes on with
// the one that it cannot pay for, until that holds a single value.
template <class MassOf>
Cut CutFinder::find(std::span<const float> logits, Mass budget, MassOf mass_of) {
  std::span<std::uint32_t> places = places_.take(logits.size());
  std::iota(places.begin(), places.end(), 0U);
  std::array<Mass, std::size_t{1} << max_digit_bits> buckets;
  for (KeyRange range = key_range(logits, places); range.low != range.high; range = key_range(logits, places)) {
    const int digit_bits = std::clamp(static_cast<int>(std::bit_width(places.size())), 4, max_digit_bits);
    const int shift = std::max(static_cast<int>(std::bit_width(range.high - range.low)) - digit_bits, 0);
    const auto bucket_of = [&](std::uint32_t place) { return (key_of(logits[place]) - range.low) >> shift; };

    std::fill_n(buckets.begin(), 1 << digit_bits, 0);
    for (const std::uint32_t place : places) buckets[bucket_of(place)] += mass_of(place);
    std::uint32_t bucket = 0;
    while (buckets[bucket] <= budget) budget -= buckets[bucket++];

    std::size_t count = 0;
    for (const std::uint32_t place : places) {
      places[count] = place;
      count += static_cast<std::size_t>(bucket_of(place) == bucket);
    }
    places = places.first(count);
  }
  return {.logit = logits[places[0]], .dropped_ties = budget / mass_of(places[0])};
}

}  // namespace dunnock::sampling
