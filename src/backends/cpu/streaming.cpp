#include "backends/cpu/streaming.h"

#include <algorithm>

namespace dunnock::cpu {
namespace {

struct Setting {
  std::size_t Streaming::* member;
  std::array<std::size_t, StreamingTuner::choices> values;
};

constexpr std::array<Setting, 3> tuned_settings = {{
    {&Streaming::runs, {4, 2, 1}},
    {&Streaming::look_ahead, {2048, 1024, 4096}},
    {&Streaming::task_bytes, {std::size_t{512} << 10, std::size_t{128} << 10, std::size_t{2} << 20}},
}};

}  // namespace

// The order turns with each round, since a model's types often repeat every third layer.
std::size_t StreamingTuner::choice() const { return (trials_ + trials_ / choices) % choices; }

Streaming StreamingTuner::current() const {
  Streaming streaming = best_;
  if (!settled()) streaming.*tuned_settings[setting_].member = tuned_settings[setting_].values[choice()];
  return streaming;
}

void StreamingTuner::record(double seconds_per_byte) {
  if (settled()) return;
  times_[choice()][trials_ / choices] = seconds_per_byte;
  if (++trials_ < choices * rounds) return;
  for (auto& times : times_) std::ranges::sort(times);
  const auto fastest = std::ranges::min_element(times_, {}, [](const auto& times) { return times[rounds / 2]; });
  const auto& [member, values] = tuned_settings[setting_++];
  best_.*member = values[fastest - times_.begin()];
  trials_ = 0;
}

}  // namespace dunnock::cpu
