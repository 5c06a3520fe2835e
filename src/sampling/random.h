#pragma once

#include <array>
#include <cstdint>

namespace dunnock::sampling {

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random bits as a pure function of a counter and a key.
constexpr std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {static_cast<std::uint32_t>(second >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(second),
               static_cast<std::uint32_t>(first >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(first)};
    key = {key[0] + 0x9E3779B9U, key[1] + 0xBB67AE85U};
  }
  return counter;
}

/// The random number of one draw, as a fraction of 2^64.
constexpr std::uint64_t random_fraction(std::uint64_t seed, std::uint64_t candidate, std::uint64_t position) {
  const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
  const auto high = [](std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32); };
  const auto bits = philox({low(position), high(position), low(candidate), high(candidate)}, {low(seed), high(seed)});
  return std::uint64_t{bits[1]} << 32 | bits[0];
}

}  // namespace dunnock::sampling
