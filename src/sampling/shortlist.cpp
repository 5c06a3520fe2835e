#include "sampling/shortlist.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/math.h"
#include "base/memory.h"

namespace dunnock::sampling {
namespace {

constexpr float lowest_logit = std::numeric_limits<float>::lowest();

/// The draw sums stretches of this many tokens, and then looks at single tokens in one of them.
constexpr std::size_t stretch_size = 512;

/// total * fraction / 2^64, rounded down.
Mass share_of(Mass total, std::uint64_t fraction) { return static_cast<Mass>(__uint128_t{total} * fraction >> 64); }

}  // namespace

void Shortlist::reset(const Row& row, float temperature) {
  row_ = row;
  weighting_ = row.weighting(temperature);
  logits_ = row.logits;
  // Room for the worst case, so that what is allocated never depends on the values.
  kept_logits_ = logit_memory_.take(size());
  kept_ids_ = id_memory_.take(size());
  weight_memory_.take(size());
  stretch_memory_.take(base::divide_up(size(), stretch_size));
  cuts_.reserve(size());
}

void Shortlist::keep_top_k(std::size_t k) {
  if (k == 0 || k >= size()) return;
  // If k blocks reach a logit, so do k tokens.
  const std::span<const float> peaks = row_.block_peaks;
  keep_at_least(whole_row() && k <= peaks.size() ? cuts_.by_count(peaks, peaks.size() - k).logit : lowest_logit);
  if (k < size()) keep_above(cuts_.by_count(logits_, size() - k), Drop::highest_ids);
}

void Shortlist::keep_top_p(double p) {
  if (p >= 1) return;
  const Mass total = mass(logits_);
  const Mass budget = std::min(static_cast<Mass>(std::round((1 - p) * static_cast<double>(total))), total - 1);

  // Set aside a tail that the budget pays for in one sum. A short list is cheap to gather, so guess high first. The
  // guesses end at the latest with an equal share of the budget for each token.
  Mass tail = 0;
  if (whole_row()) {
    double weight = static_cast<double>(budget) / unit_mass;
    do {
      weight /= 16;
      logits_ = row_.logits;
      keep_at_least(logit_of_weight(weight));
      tail = total - mass(logits_);
    } while (tail > budget);
  }
  keep_above(cuts_.by_mass(logits_, weigh(logits_), budget - tail), Drop::lowest_ids);
}

void Shortlist::keep_min_p(double p) {
  if (p > 0) keep_at_least(logit_of_weight(p));
}

Sample Shortlist::draw(std::uint64_t fraction) {
  const auto stretch = [this](std::size_t index) {
    const std::span<const float> rest = logits_.subspan(index * stretch_size);
    return rest.first(std::min(rest.size(), stretch_size));
  };
  const std::span<Mass> masses = stretch_memory_.take(base::divide_up(size(), stretch_size));
  Mass total = 0;
  for (std::size_t index = 0; index < masses.size(); ++index) {
    masses[index] = mass(stretch(index));
    total += masses[index];
  }

  Mass to_pass = share_of(total, fraction);
  std::size_t index = 0;
  while (masses[index] <= to_pass) to_pass -= masses[index++];
  const std::span<const float> weights = weigh(stretch(index));
  std::size_t place = 0;
  while (to_mass(weights[place]) <= to_pass) to_pass -= to_mass(weights[place++]);

  const double probability = static_cast<double>(weights[place]) * unit_mass / static_cast<double>(total);
  return {.token = id(index * stretch_size + place), .probability = static_cast<float>(probability)};
}

Mass Shortlist::mass(std::span<const float> logits) const {
  return kernels_.total_mass(logits.data(), logits.size(), weighting_);
}

std::span<const float> Shortlist::weigh(std::span<const float> logits) {
  const std::span<float> weights = weight_memory_.take(logits.size());
  kernels_.weigh(logits.data(), logits.size(), weighting_, weights.data());
  return weights;
}

/// The lowest logit whose weight reaches the given one.
float Shortlist::logit_of_weight(double weight) const {
  const double exact =
      std::max<double>(weighting_.peak + base::log(weight) * std::numbers::log2e / weighting_.scale, lowest_logit);
  const auto nearest = static_cast<float>(exact);
  return nearest < exact ? std::nextafter(nearest, -banned) : nearest;
}

void Shortlist::keep_at_least(float floor) {
  floor = std::max(floor, lowest_logit);
  std::size_t count = 0;
  if (whole_row()) {
    count =
        kernels_.gather(logits_.data(), size(), row_.block_peaks.data(), floor, kept_logits_.data(), kept_ids_.data());
  } else {
    for (std::size_t place = 0; place < size(); ++place) {
      const float logit = kept_logits_[place];
      kept_logits_[count] = logit;
      kept_ids_[count] = kept_ids_[place];
      count += static_cast<std::size_t>(logit >= floor);
    }
  }
  logits_ = kept_logits_.first(count);
}

void Shortlist::keep_above(Cut cut, Drop ties) {
  keep_at_least(cut.logit);
  if (cut.dropped_ties == 0) return;
  for (std::size_t step = 0; cut.dropped_ties > 0; ++step) {
    float& logit = kept_logits_[ties == Drop::lowest_ids ? step : size() - 1 - step];
    if (logit == cut.logit) {
      logit = banned;
      --cut.dropped_ties;
    }
  }
  keep_at_least(cut.logit);
}

}  // namespace dunnock::sampling
