#include "sampling/pipeline.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/math.h"
#include "sampling/random.h"

namespace dunnock::sampling {
namespace {

const SamplingOptions& checked_options(const Draw& draw, const Row& row) {
  static const SamplingOptions defaults;
  if (draw.options == nullptr) return defaults;
  validate(*draw.options, row.logits.size());
  return *draw.options;
}

}  // namespace

Pipeline::Pipeline(base::Isa isa) : kernels_(base::kernels<Kernels>(isa)), adjuster_(kernels_), shortlist_(kernels_) {}

Pipeline& Pipeline::local() {
  thread_local Pipeline pipeline(base::selected_isa());
  return pipeline;
}

Row Pipeline::read(std::span<const float> logits) { return scan(kernels_, logits, peaks_); }

Row Pipeline::read(std::span<const Half> logits) {
  const std::span<float> widened = widened_.take(logits.size());
  kernels_.widen(logits.data(), logits.size(), widened.data());
  return read(widened);
}

Sample Pipeline::sample(const Row& row, const Draw& draw) {
  const SamplingOptions& options = checked_options(draw, row);
  const Row ready = adjusted(row, options, draw);
  if (options.temperature == 0) return {.token = ready.greedy(), .probability = 1};
  narrow(ready, options);
  return shortlist_.draw(random_fraction(draw.seed, draw.candidate, draw.position));
}

void Pipeline::filter(const Row& row, const Draw& draw, std::span<float> filtered) {
  const SamplingOptions& options = checked_options(draw, row);
  const Row ready = adjusted(row, options, draw);
  if (options.temperature == 0) {
    const Token greedy = ready.greedy();
    std::fill(filtered.begin(), filtered.end(), banned);
    filtered[greedy] = ready.peak;
    return;
  }
  if (!std::isfinite(ready.peak / options.temperature)) {
    fail(ErrorKind::invalid_argument, "the logit {} overflows at temperature {}", ready.peak, options.temperature);
  }
  narrow(ready, options);
  // A list that has lost a token is a copy, so clearing the row cannot harm it.
  if (shortlist_.size() < filtered.size()) std::fill(filtered.begin(), filtered.end(), banned);
  for (std::size_t place = 0; place < shortlist_.size(); ++place) {
    filtered[shortlist_.id(place)] = shortlist_.logit(place) / options.temperature;
  }
}

LogSoftmax Pipeline::log_softmax(const Row& row, float temperature) const {
  if (!std::isfinite(temperature) || temperature <= 0) {
    fail(ErrorKind::invalid_argument, "log-probabilities need a finite temperature above 0, not {}", temperature);
  }
  const Mass total = kernels_.total_mass(row.logits.data(), row.logits.size(), row.weighting(temperature));
  return {.peak = row.peak, .temperature = temperature, .log_total = base::log(static_cast<double>(total) / unit_mass)};
}

void Pipeline::list_top(const Row& row, const LogSoftmax& logprob, std::size_t count, std::vector<TokenLogprob>& top) {
  if (count == 0) return;
  shortlist_.reset(row, 1);
  shortlist_.keep_top_k(count);
  for (std::size_t place = 0; place < shortlist_.size(); ++place) {
    const float logit = shortlist_.logit(place);
    if (logit != banned) top.push_back({.token = shortlist_.id(place), .logprob = logprob(logit)});
  }
  // By logit, since two different logits can round to one log-probability.
  std::sort(top.begin(), top.end(), [&](const TokenLogprob& a, const TokenLogprob& b) {
    return row.logits[a.token] != row.logits[b.token] ? row.logits[a.token] > row.logits[b.token] : a.token < b.token;
  });
}

Row Pipeline::adjusted(const Row& row, const SamplingOptions& options, const Draw& draw) {
  if (!adjusts(options, draw)) return row;
  const std::span<float> logits = adjusted_.take(row.logits.size());
  std::copy(row.logits.begin(), row.logits.end(), logits.begin());
  adjuster_.apply(options, draw, logits);
  return scan(kernels_, logits, adjusted_peaks_);
}

void Pipeline::narrow(const Row& row, const SamplingOptions& options) {
  shortlist_.reset(row, options.temperature);
  shortlist_.keep_top_k(options.top_k);
  shortlist_.keep_top_p(options.top_p);
  shortlist_.keep_min_p(options.min_p);
}

}  // namespace dunnock::sampling
