#include "backends/shared/outliers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace dunnock::backends {

std::vector<std::size_t> outlier_channels(const models::Description& model) {
  const std::size_t width = model.embedding.columns;
  if (!model.post_norm || width < outlier_count) return {};
  std::vector<double> scores(width);
  const auto add = [&](const models::Norm& norm) {
    double mean = 0;
    for (const float weight : norm.weight) mean += std::abs(weight) / static_cast<double>(width);
    if (!std::isnormal(mean)) return;
    for (std::size_t i = 0; i < width; ++i) {
      const double deviation = std::abs(norm.weight[i]) / mean - 1;
      scores[i] += deviation * deviation;
    }
  };
  for (const models::Layer& layer : model.layers) {
    add(layer.before_mixer);
    add(layer.before_feed_forward);
  }
  add(model.final_norm);
  std::vector<std::size_t> channels(width);
  std::iota(channels.begin(), channels.end(), 0);
  std::ranges::stable_sort(channels, std::greater(), [&](std::size_t channel) { return scores[channel]; });
  channels.resize(outlier_count);
  return channels;
}

}  // namespace dunnock::backends
