#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/isa.h"
#include "dunnock/logits.h"
#include "sampling/adjust.h"
#include "sampling/kernels.h"
#include "sampling/row.h"
#include "sampling/scratch.h"
#include "sampling/shortlist.h"

namespace dunnock::sampling {

/// Log-probabilities under a row's own distribution, before any filter.
struct LogSoftmax {
  double peak = 0;
  double temperature = 1;
  double log_total = 0;

  float operator()(float logit) const { return static_cast<float>((logit - peak) / temperature - log_total); }
};

/// Takes rows of logits through the steps of sampling, in their order, and owns the memory for that.
class Pipeline {
 public:
  explicit Pipeline(base::Isa isa);

  /// This thread's own, with the selected kernel set.
  static Pipeline& local();

  /// Checks a row. The result holds until the next one is read.
  Row read(std::span<const float> logits);
  Row read(std::span<const Half> logits);

  Sample sample(const Row& row, const Draw& draw);

  /// `filtered` may be the row's own memory.
  void filter(const Row& row, const Draw& draw, std::span<float> filtered);

  LogSoftmax log_softmax(const Row& row, float temperature) const;

  /// Fills an empty list with the `count` most probable tokens that are not banned: best first, then lower id first.
  void list_top(const Row& row, const LogSoftmax& logprob, std::size_t count, std::vector<TokenLogprob>& top);

 private:
  Row adjusted(const Row& row, const SamplingOptions& options, const Draw& draw);
  void narrow(const Row& row, const SamplingOptions& options);

  const Kernels& kernels_;
  Adjuster adjuster_;
  Shortlist shortlist_;
  Scratch<float> widened_;
  Scratch<float> peaks_;
  Scratch<float> adjusted_;
  Scratch<float> adjusted_peaks_;
};

}  // namespace dunnock::sampling
