#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/math.h"
#include "models/rope_settings.h"

namespace dunnock::models {
namespace {

/// A rotation may be made before any tensor has confirmed the width.
void check_head_width(const Reader& reader, std::size_t width) {
  constexpr std::size_t limit = 4096;
  if (width <= limit) return;
  reader.reject({"head_dim", "attention.key_length"},
                fmt::format("gives heads of {} values, more than the limit of {}", width, limit));
}

/// How much of YaRN's factor applies to a pair: none where it turns often in the original context, all where seldom.
double yarn_ramp(const RopeSettings& rope, std::size_t pair) {
  const auto width = static_cast<double>(rope.width);
  const auto pair_that_turns = [&](double times) {
    const double frequency = times * 2 * std::numbers::pi / static_cast<double>(rope.original_context);
    return -width * base::log(frequency) / (2 * base::log(rope.base));
  };
  double low = pair_that_turns(rope.yarn.beta_fast);
  double high = pair_that_turns(rope.yarn.beta_slow);
  low = std::max(rope.yarn.truncate ? std::floor(low) : low, 0.0);
  high = std::min(rope.yarn.truncate ? std::ceil(high) : high, width - 1);
  if (low == high) high += 0.001;
  return std::clamp((static_cast<double>(pair) - low) / (high - low), 0.0, 1.0);
}

Rope make_rope(const RopeSettings& settings, const std::vector<float>& divisors) {
  Rope rope = {.scale = settings.scale};
  for (std::size_t pair = 0; pair < settings.width / 2; ++pair) {
    const double ramp = settings.yarn.used ? yarn_ramp(settings, pair) : 1;
    const double frequency = settings.unscaled_frequency(pair) * (ramp / settings.factor + (1 - ramp));
    const float divisor = divisors.empty() ? 1 : divisors[pair];
    rope.frequencies.push_back(divisor >= RopeSettings::never_turns ? 0 : static_cast<float>(frequency / divisor));
  }
  return rope;
}

void check(const Reader& reader, const Rope& rope) {
  // Real frequencies are at most 1, and the angles must stay where sine and cosine are accurate.
  const auto sane = [](float value) { return value >= 0 && value <= 1000; };
  if (!sane(rope.scale) || !std::all_of(rope.frequencies.begin(), rope.frequencies.end(), sane)) {
    reader.reject({"rope_theta", "rope.freq_base"}, "and its scaling give an absurd rotation");
  }
}

/// Qwen's instructions add YaRN to a config and leave its stated length as it was.
std::size_t longest_context(const RopeSettings& rope, std::size_t stated) {
  if (!rope.yarn.used) return stated;
  const double stretched = static_cast<double>(rope.original_context) * rope.factor;
  return std::max(stated, static_cast<std::size_t>(std::min(stretched, static_cast<double>(Reader::max_size))));
}

}  // namespace

double RopeSettings::unscaled_frequency(std::size_t pair) const {
  return base::pow(base, -2.0 * static_cast<double>(pair) / static_cast<double>(width));
}

double yarn_scale(double factor, double weight) { return factor <= 1 ? 1 : 0.1 * weight * base::log(factor) + 1; }

ScaledRope read_rope(Reader& reader, const RopeOptions& options) {
  check_head_width(reader, options.head_width);
  const RopeSettings settings = reader.is_gguf() ? rope_from_gguf(reader, options) : rope_from_config(reader, options);
  if (!reader.is_gguf()) note_rope(reader, settings);

  // transformers changes form when a call passes the original context, so that its results depend on how the input is
  // cut into calls. Choosing by the limit keeps one form for a session's whole life.
  const bool has_forms = !settings.long_divisors.empty();
  const bool is_long = has_forms && reader.context() > settings.original_context;
  ScaledRope result = {
      make_rope(settings, is_long ? settings.long_divisors : settings.divisors),
      has_forms && !is_long ? settings.original_context : longest_context(settings, options.trained_context)};
  check(reader, result.rope);
  return result;
}

std::vector<std::uint8_t> read_rope_axes(Reader& reader, std::size_t pairs, std::array<std::size_t, 3> sections) {
  const Name name = {"mrope_section", "rope.dimension_sections"};
  std::vector<std::int64_t> stated(sections.begin(), sections.end());
  if (const auto* value = reader.metadata(name.gguf)) {
    if (value->size() > 4) value->reject("has more than four sections");
    stated = value->integers();
  }
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const auto group = reader.config(key);
    const auto list = group ? group->get(name.hf) : std::nullopt;
    if (!list) continue;
    stated.clear();
    for (const base::Json& item : list->items()) stated.push_back(item.as_int());
  }
  if (stated.size() == 4 && stated[3] == 0) stated.pop_back();
  const auto is_count = [](std::int64_t count) { return count >= 0 && count <= 4096; };
  if (stated.size() != 3 || !std::ranges::all_of(stated, is_count))
    reader.reject(name, "must be three counts of pairs");

  std::vector<std::uint8_t> axes(pairs);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    if (pair / 3 < static_cast<std::size_t>(stated[pair % 3])) axes[pair] = static_cast<std::uint8_t>(pair % 3);
  }
  const auto count = [&](int axis) { return static_cast<std::size_t>(std::ranges::count(axes, axis)); };
  reader.note_list(name.gguf, std::vector<std::size_t>{count(0), count(1), count(2), 0});
  return axes;
}

Rope read_window_rope(Reader& reader, std::size_t head_width) {
  check_head_width(reader, head_width);
  std::optional<float> stated;
  const auto all = reader.config("rope_parameters");
  if (const auto own = all ? all->get("sliding_attention") : std::nullopt) {
    for (const auto& [key, value] : own->members()) {
      if (value.is_null() || ((key == "rope_type" || key == "type") && value.as_string() == "default")) continue;
      if (key != "rope_theta") value.reject("is not supported in sliding-window layers", ErrorKind::unsupported);
      stated = value.as<float>();
      if (!std::isnormal(*stated) || *stated < 0) value.reject("must be a finite number above 0");
    }
  }
  const float base = reader.number({stated ? "" : "rope_local_base_freq", "rope.freq_base_swa"}, stated.value_or(1e4F));
  Rope rope = make_rope({.width = head_width, .base = base}, {});
  check(reader, rope);
  return rope;
}

}  // namespace dunnock::models
