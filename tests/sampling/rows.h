#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "base/half.h"
#include "dunnock/logits.h"
#include "sampling/row.h"

namespace dunnock::test {

using sampling::banned;
using Floats = std::vector<float>;
using Ids = std::vector<Token>;

/// Roughly normal around 0. With a `step`, each logit is a multiple of it, so that many are equal.
inline Floats random_logits(std::mt19937& random, std::size_t size, float deviation, float step = 0) {
  Floats logits(size);
  for (float& logit : logits) {
    for (int term = 0; term < 3; ++term) logit += deviation * (static_cast<float>(random()) * 0x1p-31F - 1);
    if (step > 0) logit = std::round(logit / step) * step;
  }
  return logits;
}

inline Floats logits_of(Floats probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

inline std::vector<Half> halves_of(const Floats& logits) {
  std::vector<Half> halves(logits.size());
  std::transform(logits.begin(), logits.end(), halves.begin(), base::to_half);
  return halves;
}

inline Floats filtered(const Floats& logits, const SamplingOptions& options, Draw draw = {}) {
  Floats result(logits.size());
  draw.options = &options;
  filter({logits}, draw, result);
  return result;
}

inline Ids kept(const Floats& logits, const SamplingOptions& options, const Draw& draw = {}) {
  const Floats result = filtered(logits, options, draw);
  Ids ids;
  for (std::size_t id = 0; id < result.size(); ++id) {
    if (result[id] != banned) ids.push_back(static_cast<Token>(id));
  }
  return ids;
}

inline std::vector<double> softmax(const Floats& logits, double temperature = 1) {
  const double peak = *std::max_element(logits.begin(), logits.end());
  std::vector<double> shares(logits.size());
  for (std::size_t id = 0; id < logits.size(); ++id) shares[id] = std::exp((logits[id] - peak) / temperature);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

/// All ids in the order of `before` on their logits, and equal logits in order of id.
template <class Before>
Ids sorted_ids(const Floats& logits, Before before) {
  Ids ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](Token a, Token b) { return before(logits[a], logits[b]); });
  return ids;
}

}  // namespace dunnock::test
