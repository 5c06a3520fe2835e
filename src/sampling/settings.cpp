#include <fmt/core.h>

#include "base/json_writer.h"
#include "dunnock/model.h"
#include "dunnock/option_table.h"
#include "sampling/filter_table.h"

namespace dunnock {
namespace {

/// Drawn from their whole distribution, small models soon pick a token that derails them.
constexpr float default_temperature = 0.7F;
constexpr double default_min_p = 0.05;

bool is_unfiltered(const SamplingOptions& used) {
  return used.temperature == 1 && used.top_k == 0 && used.top_p == 1 && used.min_p == 0;
}

}  // namespace

SamplingOptions resolve_sampling(const GenerationDefaults& model, const DecodeOptions& options) {
  SamplingOptions used = model.sampling;
  used.logit_bias.insert(used.logit_bias.end(), options.logit_bias.begin(), options.logit_bias.end());
  sampling::for_each_filter([&](const auto& filter) {
    if (const auto& value = options.*filter.asked) used.*filter.used = *value;
  });
  if (is_unfiltered(used) && !options.temperature && !options.min_p && !model.states_temperature_or_min_p) {
    used.temperature = default_temperature;
    used.min_p = default_min_p;
  }
  return used;
}

std::string sampling_to_json(const SamplingOptions& sampling) {
  base::JsonWriter out;
  out.begin_object();
  // As a double, 0.7F would be written 0.699999988079071.
  sampling::for_each_filter(
      [&](const auto& filter) { out.key(filter.name).raw(fmt::format("{}", sampling.*filter.used)); });
  return out.end_object().text();
}

}  // namespace dunnock
