#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dunnock/sampling.h"
#include "sampling/kernels.h"

namespace dunnock::sampling {

bool penalizes(const SamplingOptions& options);

/// Calls `ban` with each token that would complete an n-gram of this length which the history already holds.
template <class Ban>
void for_each_repeat(std::size_t length, const Draw& draw, const Ban& ban) {
  if (draw.summary != nullptr) {
    for (const Token token : draw.summary->banned) ban(token);
    return;
  }
  const std::span<const Token> history = draw.history;
  if (length == 0 || history.size() < length) return;
  const std::span<const Token> start = history.last(length - 1);
  for (std::size_t at = 0; at + length <= history.size(); ++at) {
    if (start.empty() || (history[at] == start[0] && std::equal(start.begin(), start.end(), &history[at]))) {
      ban(history[at + start.size()]);
    }
  }
}

/// Calls `add` with each token of the history and a count. A token's counts add up to how often it was generated.
template <class Add>
void for_each_count(const Draw& draw, const Add& add) {
  std::size_t at = 0;
  if (draw.summary != nullptr) {
    for (const auto& [token, generated] : draw.summary->counts) add(token, generated);
    at = draw.history.size() - draw.summary->guesses.size();
  }
  for (; at < draw.history.size(); ++at) add(draw.history[at], at >= draw.prompt_size ? 1U : 0U);
}

/// Whether `Adjuster::apply` could change a logit.
bool adjusts(const SamplingOptions& options, const Draw& draw);

/// The steps that change single logits: bias, penalties, the n-gram ban and the mask.
class Adjuster {
 public:
  explicit Adjuster(const Kernels& kernels) : kernels_(kernels) {}

  /// The options are valid for a row of this length.
  void apply(const SamplingOptions& options, const Draw& draw, std::span<float> logits);

 private:
  void penalize(const SamplingOptions& options, const Draw& draw, std::span<float> logits);
  void mask(std::span<const std::uint32_t> allowed, std::span<float> logits) const;

  const Kernels& kernels_;
  std::vector<std::uint32_t>
      tallies_;  ///< Per token: 0 if unseen, else 1 + how often it was generated. 0 between calls.
};

}  // namespace dunnock::sampling
