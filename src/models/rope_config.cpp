#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/math.h"
#include "base/utf8.h"
#include "models/rope_settings.h"

namespace dunnock::models {
namespace {

using base::Json;

constexpr auto known_keys = std::to_array<std::string_view>(
    {"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", "original_max_position_embeddings",
     "low_freq_factor", "high_freq_factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim",
     "truncate", "finetuned", "short_factor", "long_factor",
     // vLLM's own key and a repeated one, which transformers ignores.
     "attn_factor", "max_position_embeddings",
     // See `read_rope_axes`. transformers interleaves the sections whatever the second says.
     "mrope_section", "mrope_interleaved"});

float positive(const Json& value) {
  const double number = value.as_double();
  if (std::isnan(number) || number < 1e-12 || number > 1e12) value.reject("must lie between 1e-12 and 1e12");
  return static_cast<float>(number);
}

/// The parameters under their old name, `rope_scaling`, their new one, `rope_parameters`, or on their own.
class Parameters {
 public:
  Parameters(const Reader& reader, bool by_layer_type) : reader_(reader) {
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      auto group = reader.config(key);
      if (group && by_layer_type && (group->contains("full_attention") || group->contains("sliding_attention"))) {
        group = group->get("full_attention");
      }
      if (group) add(*group);
    }
  }

  std::optional<Json> find(std::string_view key) const {
    for (const Json& group : groups_) {
      if (auto value = group.get(key)) return value;
    }
    return key == "rope_theta" || key == "partial_rotary_factor" ? reader_.config(key) : std::nullopt;
  }

  Json at(std::string_view key) const {
    auto value = find(key);
    if (!value) reader_.reject({std::string(key)}, "is missing from the RoPE parameters");
    return *value;
  }

  float number(std::string_view key, double fallback) const {
    const auto value = find(key);
    return value ? positive(*value) : static_cast<float>(fallback);
  }

  std::vector<float> divisors(std::string_view key, std::size_t count) const {
    const Json list = at(key);
    std::vector<float> values;
    for (const Json& item : list.items()) values.push_back(positive(item));
    if (values.size() != count) list.reject(fmt::format("has {} entries for {} frequencies", values.size(), count));
    return values;
  }

  std::optional<Json> type() const {
    for (const Json& group : groups_) {
      if (auto value = group.get(group.contains("rope_type") ? "rope_type" : "type")) return value;
    }
    return {};
  }

 private:
  void add(const Json& group) {
    for (const auto& [key, value] : group.members()) {
      if (key == "llama_4_scaling_beta" && reader_.architecture() == "mistral3") continue;  // It scales the queries.
      if (!value.is_null() && std::find(known_keys.begin(), known_keys.end(), key) == known_keys.end()) {
        value.reject("this RoPE parameter is not supported", ErrorKind::unsupported);
      }
    }
    groups_.push_back(group);
  }

  const Reader& reader_;
  std::vector<Json> groups_;
};

std::size_t rotated_width(const Reader& reader, const Parameters& parameters, const RopeOptions& options) {
  const auto share = parameters.find("partial_rotary_factor");
  const double part = share ? share->as_double() : 1;
  if (part != 1 && !options.partial) share->reject("is not supported in this architecture", ErrorKind::unsupported);
  if (std::isnan(part) || part <= 0 || part > 1) share->reject("must be above 0 and at most 1");
  const auto width = static_cast<std::size_t>(static_cast<double>(options.head_width) * part);
  if (width == 0 || width % 2 != 0) {
    reader.reject({"head_dim"}, fmt::format("leaves {} values to rotate, which do not form pairs", width));
  }
  return width;
}

/// Slows the pairs that turn seldom in the original context, leaves those that turn often, and blends between.
void scale_llama3(RopeSettings& rope, const Parameters& parameters) {
  const double factor = positive(parameters.at("factor"));
  const double few = positive(parameters.at("low_freq_factor"));
  const double many = positive(parameters.at("high_freq_factor"));
  if (many <= few) parameters.at("high_freq_factor").reject("must be above low_freq_factor");
  for (std::size_t pair = 0; pair < rope.width / 2; ++pair) {
    const double turns =
        static_cast<double>(rope.original_context) * rope.unscaled_frequency(pair) / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - few) / (many - few), 0.0, 1.0);
    rope.divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
}

void scale_yarn(RopeSettings& rope, const Parameters& parameters, double stretch) {
  rope.factor = parameters.number("factor", stretch);
  const auto truncate = parameters.find("truncate");
  rope.yarn = {.used = true,
               .beta_fast = parameters.number("beta_fast", 32),
               .beta_slow = parameters.number("beta_slow", 1),
               .truncate = !truncate || truncate->as_bool()};
  const auto weight = [&](std::string_view key) { return parameters.find(key) ? parameters.at(key).as_double() : 0; };
  const double scale =
      weight("mscale") != 0 && weight("mscale_all_dim") != 0
          ? yarn_scale(rope.factor, weight("mscale")) / yarn_scale(rope.factor, weight("mscale_all_dim"))
          : yarn_scale(rope.factor);
  rope.scale = parameters.number("attention_factor", scale);
}

void scale_longrope(RopeSettings& rope, const Parameters& parameters, double stretch) {
  rope.divisors = parameters.divisors("short_factor", rope.width / 2);
  rope.long_divisors = parameters.divisors("long_factor", rope.width / 2);
  const double factor = parameters.number("factor", stretch);
  const auto original = static_cast<double>(rope.original_context);
  rope.scale =
      parameters.number("attention_factor", factor <= 1 ? 1 : std::sqrt(1 + base::log(factor) / base::log(original)));
}

std::size_t original_context(Reader& reader, const Parameters& parameters, std::size_t trained) {
  const Name name = {"original_max_position_embeddings"};
  const auto inner = parameters.find(name.hf);
  const std::size_t context = reader.size(name, inner ? inner->as<std::size_t>() : trained);
  if (context == 0) reader.reject(name, "is needed for this RoPE scaling");
  return context;
}

}  // namespace

RopeSettings rope_from_config(Reader& reader, const RopeOptions& options) {
  const Parameters parameters(reader, options.by_layer_type);
  if (!parameters.find("rope_theta")) reader.refuse_null({"rope_theta"});
  const auto type = parameters.type();
  const std::string_view kind = type ? type->as_string() : "default";
  RopeSettings rope = {.width = rotated_width(reader, parameters, options),
                       .base = parameters.number("rope_theta", 10000)};
  if (kind == "proportional") {
    // The whole head is paired, and only the first pairs turn.
    if (options.head_width % 2 != 0) type->reject(fmt::format("cannot pair a head's {} values", options.head_width));
    rope.divisors.assign(rope.width / 2, 1);
    rope.divisors.resize(options.head_width / 2, RopeSettings::never_turns);
    rope.width = options.head_width;
    rope.factor = parameters.number("factor", 1);
    return rope;
  }
  // Dynamic scaling starts only past the trained length, where no session goes.
  if (kind == "default" || kind == "dynamic") return rope;
  if (kind == "linear") {
    rope.factor = positive(parameters.at("factor"));
    return rope;
  }

  rope.original_context = original_context(reader, parameters, options.trained_context);
  const double stretch = static_cast<double>(options.trained_context) / static_cast<double>(rope.original_context);
  // Early Phi-3 checkpoints call LongRoPE "su" or "yarn".
  if (kind == "longrope" || kind == "su" || (kind == "yarn" && parameters.find("long_factor"))) {
    scale_longrope(rope, parameters, stretch);
  } else if (kind == "llama3") {
    scale_llama3(rope, parameters);
  } else if (kind == "yarn") {
    scale_yarn(rope, parameters, stretch);
  } else {
    type->reject(fmt::format("\"{}\" is not supported (known: linear, dynamic, llama3, yarn, longrope, proportional)",
                             base::printable(kind)),
                 ErrorKind::unsupported);
  }
  return rope;
}

}  // namespace dunnock::models
