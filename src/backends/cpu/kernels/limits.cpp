// Loops that do nothing but load the processor or its memory, to measure what they can do at most.

#include "backends/cpu/kernels/dot.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

template <int bits>
[[gnu::flatten]] double exercise_products(std::size_t rounds) {
  constexpr std::size_t groups = integer_tile.groups;
  constexpr std::size_t tokens = integer_tile.tokens;
  InputBlock input[tokens] = {};
  alignas(64) std::int32_t codes[groups][block_quads][lanes] = {};
  for (std::size_t round = 0; round < rounds; ++round) {
    asm volatile("" : : "r"(input), "r"(codes) : "memory");
    I32 sums[groups][tokens];
    dot<bits, block_quads>([&](std::size_t group, std::size_t quad) { return load(codes[group][quad]); }, 0,
                           [](const InputBlock& x) { return splat(x.starts[0]); }, input, 1, sums);
    DUNNOCK_UNROLLED (group, groups) {
      DUNNOCK_UNROLLED (token, tokens) pin(sums[group][token]);
    }
  }
  return 2.0 * lanes * block_columns * groups * tokens * static_cast<double>(rounds);
}

[[gnu::flatten]] void exercise_memory(const std::byte* data, std::size_t bytes, std::size_t parts,
                                      std::size_t look_ahead) {
  constexpr std::size_t burst = 4 * sizeof(I32);
  const std::size_t part = bytes / parts / burst * burst;
  I32 total = splat(0);
  for (std::size_t offset = 0; offset < part; offset += burst) {
    for (std::size_t stream = 0; stream < parts; ++stream) {
      const std::byte* start = data + stream * part + offset;
      const auto* words = reinterpret_cast<const std::int32_t*>(start);
      if (look_ahead != 0 && offset + look_ahead < part) {
        DUNNOCK_UNROLLED (i, 4) __builtin_prefetch(start + look_ahead + i * burst / 4);
      }
      DUNNOCK_UNROLLED (i, 4) total = total | load(words + i * lanes);
    }
  }
  pin(total);
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::LimitKernels& dunnock::base::kernels_of<dunnock::cpu::LimitKernels, dunnock::simd::isa>() {
  static constexpr cpu::LimitKernels table = {cpu::exercise_products<8>, cpu::exercise_products<4>,
                                              cpu::exercise_memory};
  return table;
}
