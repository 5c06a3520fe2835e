#pragma once

#include <cstdint>

namespace dunnock {

/// An index into a model's vocabulary.
using Token = std::int32_t;

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

/// The bits of an IEEE 754 half-precision number.
struct Half {
  std::uint16_t bits = 0;
};

}  // namespace dunnock
