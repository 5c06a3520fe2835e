#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sampling/kernels.h"
#include "sampling/scratch.h"

namespace dunnock::sampling {

/// The mass of a weight between 0 and 1.
inline Mass to_mass(float weight) {
  constexpr double rounder = 0x1p52 / unit_mass;  // Its last place is worth one unit of mass.
  return std::bit_cast<Mass>(weight + rounder) - std::bit_cast<Mass>(rounder);
}

/// Where dropping tokens in ascending order of logit comes to an end.
struct Cut {
  float logit = 0;               ///< The lowest logit that stays.
  std::size_t dropped_ties = 0;  ///< How many of the tokens with exactly that logit go.
};

/// Finds cuts in linear time, by radix selection: nothing is sorted.
class CutFinder {
 public:
  /// Makes room for `count` logits.
  void reserve(std::size_t count);

  /// Drops `count` tokens, which must be fewer than all.
  Cut by_count(std::span<const float> logits, std::size_t count);

  /// Drops tokens while their mass stays at or below `budget`, which must be below the total.
  Cut by_mass(std::span<const float> logits, std::span<const float> weights, Mass budget);

 private:
  struct Item {
    std::uint32_t key;  ///< Orders as the logit does.
    float weight;
  };

  template <class WeightOf>
  Cut find(std::span<const float> logits, WeightOf weight_of, Mass budget);

  Scratch<Item> items_;
};

}  // namespace dunnock::sampling
