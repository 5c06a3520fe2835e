#include <cmath>
#include <cstdint>

#include "base/fail.h"
#include "base/utf8.h"
#include "models/rope_settings.h"

namespace dunnock::models {
namespace {

constexpr const char* width_key = "rope.dimension_count";
constexpr const char* base_key = "rope.freq_base";
constexpr const char* type_key = "rope.scaling.type";
constexpr const char* factor_key = "rope.scaling.factor";
constexpr const char* scale_key = "rope.scaling.attn_factor";
constexpr const char* original_context_key = "rope.scaling.original_context_length";
constexpr const char* beta_fast_key = "rope.scaling.yarn_beta_fast";
constexpr const char* beta_slow_key = "rope.scaling.yarn_beta_slow";
constexpr const char* truncate_key = "rope.scaling.yarn_truncate";
constexpr const char* divisors_name = "rope_freqs.weight";
constexpr const char* short_divisors_name = "rope_factors_short.weight";
constexpr const char* long_divisors_name = "rope_factors_long.weight";

Name named(const char* name) { return {.gguf = name}; }

/// A factor of 0 stands for none.
float read_factor(Reader& reader, float unstated) {
  for (const char* key : {factor_key, "rope.scale_linear"}) {
    const auto* value = reader.metadata(key);
    if (value != nullptr && value->as_double() != 0) return reader.number(named(key));
  }
  return unstated;
}

/// The multiplier is `mscale_all_dim`. A GGUF has no key for `mscale`, which llama.cpp takes to be 1.
double usual_yarn_scale(Reader& reader, float factor) {
  const Name name = named("rope.scaling.yarn_log_multiplier");
  const auto* weight = reader.metadata(name.gguf);
  if (weight == nullptr || weight->as_double() == 0) return yarn_scale(factor);
  return yarn_scale(factor) / yarn_scale(factor, reader.number(name));
}

void read_yarn(Reader& reader, RopeSettings& rope) {
  if (const Name mix = named("rope.scaling.yarn_ext_factor"); reader.number(mix, 1) != 1) {
    reader.unsupported(mix, "is set");
  }
  rope.yarn = {.used = true,
               .beta_fast = reader.number(named(beta_fast_key), 32),
               .beta_slow = reader.number(named(beta_slow_key), 1),
               .truncate = reader.flag(named(truncate_key), true)};
  // llama.cpp's converter puts two settings under this key: `attention_factor`, which replaces the usual scale, and
  // `attn_factor`, which transformers ignores. Models that have the latter set it to the usual scale's inverse.
  const auto usual = static_cast<float>(usual_yarn_scale(reader, rope.factor));
  const Name scale_name = named("rope.scaling.yarn_attn_factor");
  const float stated = reader.number(scale_name, usual);
  const float scale = std::abs(stated * usual - 1) < 1e-3F ? usual : stated;
  reader.note(scale_name.gguf, scale);
  rope.scale *= scale;
}

}  // namespace

RopeSettings rope_from_gguf(Reader& reader, const RopeOptions& options) {
  RopeSettings rope = {.width = reader.size(named(width_key), options.head_width),
                       .base = reader.number(named(base_key), 10000),
                       .factor = read_factor(reader, options.unstated_factor),
                       .scale = reader.number(named(scale_key), 1),
                       .original_context = reader.size(named(original_context_key), options.trained_context)};
  if (rope.width % 2 != 0 || rope.width > options.head_width) {
    reader.reject(named(width_key),
                  fmt::format("is {}, but must be even and at most a head's {}", rope.width, options.head_width));
  }

  const auto* type = reader.metadata(type_key);
  const std::string_view kind = type != nullptr ? type->as_string() : "linear";
  if (kind == "yarn") {
    read_yarn(reader, rope);
  } else if (kind == "none") {
    rope.factor = 1;
  } else if (kind != "linear" && kind != "longrope") {
    reader.unsupported(named(type_key), fmt::format("is \"{}\"", base::printable(kind)));
  }

  if (kind == "longrope" || reader.has_tensor(named(long_divisors_name))) {
    rope.divisors = reader.vector(named(short_divisors_name), rope.width / 2);
    rope.long_divisors = reader.vector(named(long_divisors_name), rope.width / 2);
  } else if (reader.has_tensor(named(divisors_name))) {
    rope.divisors = reader.vector(named(divisors_name), rope.width / 2);
  }
  return rope;
}

void note_rope(Reader& reader, const RopeSettings& rope) {
  reader.note(width_key, static_cast<std::uint32_t>(rope.width));
  reader.note(base_key, rope.base);
  if (rope.yarn.used || !rope.long_divisors.empty()) {
    reader.note(original_context_key, static_cast<std::uint32_t>(rope.original_context));
    reader.note(scale_key, rope.yarn.used ? rope.scale / static_cast<float>(yarn_scale(rope.factor)) : rope.scale);
  }
  if (rope.yarn.used || rope.factor != 1) {
    reader.note(type_key, std::string(rope.yarn.used ? "yarn" : "linear"));
    reader.note(factor_key, rope.factor);
  }
  if (rope.yarn.used) {
    reader.note(beta_fast_key, rope.yarn.beta_fast);
    reader.note(beta_slow_key, rope.yarn.beta_slow);
    reader.note(truncate_key, rope.yarn.truncate);
  }
  if (!rope.long_divisors.empty()) {
    reader.note(type_key, std::string("longrope"));
    reader.note_tensor({short_divisors_name, rope.divisors});
    reader.note_tensor({long_divisors_name, rope.long_divisors});
  } else if (!rope.divisors.empty()) {
    reader.note_tensor({divisors_name, rope.divisors});
  }
}

}  // namespace dunnock::models
