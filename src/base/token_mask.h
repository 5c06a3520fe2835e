#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "dunnock/token.h"

// A mask has a bit for each token: bit `id % 32` of word `id / 32`.
namespace dunnock::base {

constexpr std::size_t mask_words(std::size_t tokens) { return (tokens + 31) / 32; }

inline bool is_allowed(std::span<const std::uint32_t> mask, Token token) {
  return ((mask[token / 32] >> (token % 32)) & 1U) != 0;
}

inline void set_allowed(std::span<std::uint32_t> mask, Token token, bool allowed = true) {
  const std::uint32_t bit = 1U << (token % 32);
  mask[token / 32] = allowed ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

}  // namespace dunnock::base
