#include "sampling/adjust.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "sampling/row.h"

namespace dunnock::sampling {
namespace {

/// A history may hold ids that the model can read but not produce.
bool has_logit(Token token, std::span<const float> logits) { return static_cast<std::size_t>(token) < logits.size(); }

}  // namespace

bool penalizes(const SamplingOptions& options) {
  return options.repetition_penalty != 1 || options.presence_penalty != 0 || options.frequency_penalty != 0;
}

bool adjusts(const SamplingOptions& options, const Draw& draw) {
  return !options.logit_bias.empty() || penalizes(options) || options.no_repeat_ngram > 0 || !draw.allowed.empty();
}

void Adjuster::apply(const SamplingOptions& options, const Draw& draw, std::span<float> logits) {
  for (const auto& [token, bias] : options.logit_bias) logits[token] += bias;
  if (penalizes(options)) penalize(options, draw, logits);
  for_each_repeat(options.no_repeat_ngram, draw, [&](Token token) {
    if (has_logit(token, logits)) logits[token] = banned;
  });
  if (!draw.allowed.empty()) mask(draw.allowed, logits);
}

void Adjuster::penalize(const SamplingOptions& options, const Draw& draw, std::span<float> logits) {
  if (tallies_.size() < logits.size()) tallies_.resize(logits.size());
  for_each_count(draw, [&](Token token, std::uint32_t generated) {
    if (has_logit(token, logits)) tallies_[token] = std::max(tallies_[token], 1U) + generated;
  });
  for_each_count(draw, [&](Token token, std::uint32_t /*count*/) {
    if (!has_logit(token, logits) || tallies_[token] == 0) return;
    const std::uint32_t generated = std::exchange(tallies_[token], 0) - 1;
    float& logit = logits[token];
    logit = logit > 0 ? logit / options.repetition_penalty : logit * options.repetition_penalty;
    if (generated > 0) logit -= options.presence_penalty + options.frequency_penalty * static_cast<float>(generated);
  });
}

void Adjuster::mask(std::span<const std::uint32_t> allowed, std::span<float> logits) const {
  const std::size_t covered = std::min(logits.size(), allowed.size() * 32);
  kernels_.mask(logits.data(), covered, allowed.data());
  const std::span<float> beyond = logits.subspan(covered);
  std::fill(beyond.begin(), beyond.end(), banned);
}

}  // namespace dunnock::sampling
