#pragma once

#include <cstddef>
#include <vector>

#include "models/reader.h"
#include "models/rope.h"

namespace dunnock::models {

/// A rotation as a GGUF states it. Llama 3's scaling is a list of divisors there.
struct RopeSettings {
  static constexpr float never_turns = 1e30F;  ///< As a divisor.

  struct Yarn {
    bool used = false;
    float beta_fast = 32;
    float beta_slow = 1;
    bool truncate = true;
  };

  std::size_t width = 0;  ///< How many values of a head are rotated.
  float base = 10000;
  float factor = 1;  ///< Divides every frequency, or with YaRN the low ones.
  float scale = 1;
  std::size_t original_context = 0;
  Yarn yarn = {};
  std::vector<float> divisors = {};       ///< One for each frequency, or none.
  std::vector<float> long_divisors = {};  ///< LongRoPE's, for a context limit past `original_context`.

  double unscaled_frequency(std::size_t pair) const;
};

RopeSettings rope_from_config(Reader& reader, const RopeOptions& options);
RopeSettings rope_from_gguf(Reader& reader, const RopeOptions& options);
void note_rope(Reader& reader, const RopeSettings& rope);

/// What YaRN multiplies the sine and the cosine by.
double yarn_scale(double factor, double weight = 1);

}  // namespace dunnock::models
