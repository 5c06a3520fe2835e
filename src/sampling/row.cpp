#include "sampling/row.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/memory.h"

namespace dunnock::sampling {
namespace {

void refuse_unusable(std::span<const float> logits) {
  for (std::size_t id = 0; id < logits.size(); ++id) {
    if (std::isnan(logits[id])) fail(ErrorKind::bad_output, "the logit of token {} is NaN", id);
    if (logits[id] == -banned) fail(ErrorKind::bad_output, "the logit of token {} is +infinity", id);
  }
}

}  // namespace

Token Row::greedy() const {
  const auto block =
      static_cast<std::size_t>(std::find(block_peaks.begin(), block_peaks.end(), peak) - block_peaks.begin());
  std::size_t id = block * block_size;
  while (logits[id] != peak) ++id;
  return static_cast<Token>(id);
}

Weighting Row::weighting(float temperature) const {
  // The bounds keep the scale and the floor normal numbers. No real logits can tell them from 0 and infinity.
  const auto scale = static_cast<float>(std::clamp(std::numbers::log2e / temperature, 1e-36, 1e36));
  return {.peak = peak, .scale = scale, .floor = -64 / scale};
}

Row scan(const Kernels& kernels, std::span<const float> logits, Scratch<float>& memory) {
  if (logits.empty()) fail(ErrorKind::invalid_argument, "a row of logits is empty");
  if (logits.size() > max_vocabulary_size) {
    fail(ErrorKind::invalid_argument, "a row has {} logits, and the limit is {}", logits.size(), max_vocabulary_size);
  }
  const std::span<float> peaks = memory.take(base::divide_up(logits.size(), block_size));
  // Huge finite logits can spoil the sum too, so it only says when to take a closer look.
  const float sum = kernels.find_peaks(logits.data(), logits.size(), peaks.data());
  if (std::isnan(sum) || sum == -banned) refuse_unusable(logits);
  // Adding 0 settles the sign of a zero, on which the processors' maximum instructions disagree.
  const float peak = *std::max_element(peaks.begin(), peaks.end()) + 0.0F;
  if (peak == banned) fail(ErrorKind::bad_output, "no token is left to choose: all {} are banned", logits.size());
  return {.logits = logits, .block_peaks = peaks, .peak = peak};
}

}  // namespace dunnock::sampling
