#include "backends/cpu/kernels/dot.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

[[gnu::flatten]] void convolve(const Channels& channels, float* x) {
  const std::size_t stride = channels.stride;
  const std::size_t last = channels.size - 1;
  each_vector(channels.count, [&](std::size_t i, std::size_t n) {
    const F32 input = load(x + i, n);
    F32 sum = load(channels.taps + last * stride + i, n) * input;
    for (std::size_t age = 0; age < last; ++age) {
      const F32 earlier = load(channels.from + age * stride + i, n);
      sum = fma(load(channels.taps + age * stride + i, n), earlier, sum);
      if (age > 0) store(channels.to + (age - 1) * stride + i, earlier, n);
    }
    store(channels.to + (last - 1) * stride + i, input, n);
    store(x + i, sum, n);
  });
}

/// Takes `groups` vectors of values, from `column` on, through all tokens. The last has `count` lanes in use.
template <std::size_t groups>
[[gnu::flatten]] void apply_to_columns(const DeltaRule& rule, std::size_t column, std::size_t count) {
  const std::size_t width = rule.key_width;
  const float* from = rule.from + column * width;
  float* to = rule.to + column * width;
  const auto at = [&](std::size_t group, std::size_t i) { return (group * width + i) * lanes; };
  F32 recalled[groups];
  DUNNOCK_UNROLLED (group, groups) recalled[group] = splat(0.0F);
  for (std::size_t i = 0; i < width; ++i) {
    DUNNOCK_UNROLLED (group, groups)
      recalled[group] = fma(load(from + at(group, i)), splat(rule.keys[i]), recalled[group]);
  }
  for (std::size_t token = 0; token < rule.tokens; ++token, from = to) {
    const std::size_t row = token * rule.stride;
    const float* query = rule.queries + row;
    const float* key = rule.keys + row;
    const float* next_key = token + 1 < rule.tokens ? key + rule.stride : key;
    float* values = rule.values + row + column;
    const F32 decay = splat(rule.decays[row]);
    F32 correction[groups];
    F32 read[groups];
    DUNNOCK_UNROLLED (group, groups) {
      const F32 value = load(values + group * lanes, group + 1 < groups ? lanes : count);
      correction[group] = (value - recalled[group] * decay) * splat(rule.strengths[row]);
      read[group] = recalled[group] = splat(0.0F);
    }
    // One pass updates the matrix, reads it, and recalls for the next token.
    for (std::size_t i = 0; i < width; ++i) {
      const F32 inputs[] = {splat(key[i]), splat(query[i]), splat(next_key[i])};
      DUNNOCK_UNROLLED (group, groups) {
        const F32 updated = fma(inputs[0], correction[group], load(from + at(group, i)) * decay);
        store(to + at(group, i), updated);
        read[group] = fma(updated, inputs[1], read[group]);
        recalled[group] = fma(updated, inputs[2], recalled[group]);
      }
    }
    DUNNOCK_UNROLLED (group, groups) store(values + group * lanes, read[group], group + 1 < groups ? lanes : count);
  }
}

void apply_delta_rule(const DeltaRule& rule) {
  constexpr std::size_t groups = smaller(float_tile.groups, 2);
  std::size_t column = 0;
  for (; column + groups * lanes <= rule.value_width; column += groups * lanes)
    apply_to_columns<groups>(rule, column, lanes);
  for (; column < rule.value_width; column += lanes)
    apply_to_columns<1>(rule, column, smaller(lanes, rule.value_width - column));
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::RecurrentKernels& dunnock::base::kernels_of<dunnock::cpu::RecurrentKernels, dunnock::simd::isa>() {
  static constexpr cpu::RecurrentKernels table = {cpu::convolve, cpu::apply_delta_rule};
  return table;
}
