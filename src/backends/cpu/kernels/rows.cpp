#include "backends/cpu/kernels/common.h"

namespace dunnock::cpu::inline DUNNOCK_SET {
namespace {

[[gnu::flatten]] bool all_finite(const float* x, std::size_t count) {
  I32 zero_if_finite = splat(0);
  each_vector(count, [&](std::size_t i, std::size_t n) {
    zero_if_finite = zero_if_finite | bits_of(load(x + i, n) * splat(0.0F));
  });
  return sum(from_bits(zero_if_finite)) == 0;
}

/// An infinite square would otherwise give a factor of 0, and so a row that looks sound.
inline float nan_if_infinite(float square) { return square + square * 0; }

[[gnu::flatten]] bool normalize(const float* x, std::size_t count, bool centre, float epsilon, const float* weight,
                                const float* bias, float* result) {
  const auto size = static_cast<float>(count);
  F32 mean = splat(0.0F);
  if (centre) {
    each_vector(count, [&](std::size_t i, std::size_t n) { mean = mean + load(x + i, n); });
    mean = splat(sum(mean) / size);
  }
  F32 squares = splat(0.0F);
  each_vector(count, [&](std::size_t i, std::size_t n) {
    F32 deviation = load(x + i, n) - mean;
    if (n < lanes) deviation = select(simd::lane_numbers() < splat(static_cast<float>(n)), deviation, splat(0.0F));
    squares = fma(deviation, deviation, squares);
  });
  const float mean_square = nan_if_infinite(sum(squares) / size);
  const F32 factor = splat(1 / __builtin_sqrtf(mean_square + epsilon));
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 scaled = (load(x + i, n) - mean) * factor * load(weight + i, n);
    store(result + i, bias != nullptr ? scaled + load(bias + i, n) : scaled, n);
  });
  return mean_square >= 0;
}

[[gnu::flatten]] void add(float* x, const float* y, float scale, std::size_t count) {
  each_vector(
      count, [&](std::size_t i, std::size_t n) { store(x + i, fma(load(y + i, n), splat(scale), load(x + i, n)), n); });
}

[[gnu::flatten]] void add_outliers(float* x, const float* weights, const float* values, std::size_t groups) {
  F32 factors[outlier_count];
  DUNNOCK_UNROLLED (i, outlier_count) factors[i] = splat(values[i]);
  for (std::size_t group = 0; group < groups; ++group, x += lanes, weights += (1 + outlier_count) * lanes) {
    F32 added = load(weights);
    DUNNOCK_UNROLLED (i, outlier_count) added = fma(load(weights + (1 + i) * lanes), factors[i], added);
    store(x, load(x) + added);
  }
}

[[gnu::flatten]] void scale(float* x, float factor, std::size_t count) {
  each_vector(count, [&](std::size_t i, std::size_t n) { store(x + i, load(x + i, n) * splat(factor), n); });
}

[[gnu::flatten]] void multiply(const float* x, const float* y, std::size_t count, float* result) {
  each_vector(count, [&](std::size_t i, std::size_t n) { store(result + i, load(x + i, n) * load(y + i, n), n); });
}

[[gnu::flatten]] void clamp(const float* x, float lowest, float highest, std::size_t count, float* result) {
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 value = load(x + i, n);
    const F32 raised = select(value < splat(lowest), splat(lowest), value);
    store(result + i, select(splat(highest) < raised, splat(highest), raised), n);
  });
}

[[gnu::flatten]] void set_length(float* x, std::size_t count, float epsilon, float factor) {
  F32 squares = splat(0.0F);
  each_vector(count, [&](std::size_t i, std::size_t n) { squares = fma(load(x + i, n), load(x + i, n), squares); });
  scale(x, factor / __builtin_sqrtf(nan_if_infinite(sum(squares)) + epsilon), count);
}

inline F32 one_plus_exp(const F32& x) { return splat(1.0F) + exp(min(x, splat(80.0F))); }

[[gnu::flatten]] void gate(float* x, const float* gates, std::size_t count) {
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 value = load(gates + i, n);
    // Adding value * 0 keeps a NaN or an infinity from passing as a gate that is shut or open.
    store(x + i, load(x + i, n) / fma(value, splat(0.0F), one_plus_exp(splat(0.0F) - value)), n);
  });
}

[[gnu::flatten]] void soft_cap(float* x, float cap, std::size_t count) {
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 value = load(x + i, n);
    // Adding value * 0 keeps a NaN or an infinity from passing as a large logit.
    store(x + i, fma(value, splat(0.0F), splat(cap) - splat(2 * cap) / one_plus_exp(value * splat(2 / cap))), n);
  });
}

/// These activations are x / (1 + e^exponent(x)).
template <class Exponent>
inline void activate(float* x, const float* factors, std::size_t count, Exponent exponent) {
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 value = load(x + i, n);
    const F32 result = value / one_plus_exp(exponent(value));
    store(x + i, factors != nullptr ? result * load(factors + i, n) : result, n);
  });
}

[[gnu::flatten]] void silu(float* x, const float* factors, std::size_t count) {
  activate(x, factors, count, [](const F32& value) { return splat(0.0F) - value; });
}

[[gnu::flatten]] void clamped_silu(float* x, const float* factors, std::size_t count) {
  const F32 limit = splat(7.0F);
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 gate = min(load(x + i, n), limit);
    const F32 up = max(min(load(factors + i, n), limit), splat(0.0F) - limit);
    const F32 result = gate / one_plus_exp(gate * splat(-1.702F)) * (up + splat(1.0F));
    // Adding both inputs * 0 keeps a NaN or an infinity from passing as the limit.
    store(x + i, fma(load(x + i, n) + load(factors + i, n), splat(0.0F), result), n);
  });
}

[[gnu::flatten]] void gelu_tanh(float* x, const float* factors, std::size_t count) {
  // (1 + tanh(y)) / 2 = 1 / (1 + e^-2y), where y = sqrt(2 / pi) * (x + 0.044715 x^3).
  constexpr float linear = -2 * 0.7978845608028654F;
  activate(x, factors, count,
           [](const F32& value) { return value * fma(value * value, splat(linear * 0.044715F), splat(linear)); });
}

/// x * P(x) = max(x, 0) - |x| * P(-|x|), for the normal distribution's P. The polynomial is fitted to the logarithm of
/// its tail, and gives results within 2e-7 before they are rounded.
[[gnu::flatten]] void gelu(float* x, const float* factors, std::size_t count) {
  each_vector(count, [&](std::size_t i, std::size_t n) {
    const F32 value = load(x + i, n);
    const F32 reach = min(abs(value), splat(6.0F));
    F32 series = fma(reach, splat(0x1.d57626p-16F), splat(-0x1.7b0126p-11F));
    series = fma(reach, series, splat(0x1.0399b6p-7F));
    series = fma(reach, series, splat(-0x1.b3748ap-5F));
    series = fma(reach, series, splat(-0x1.d5fc80p-2F));
    series = fma(reach, series, splat(-0x1.26b0b4p+0F));
    // Adding |x| in place of taking a maximum keeps a NaN or an infinity from passing as 0.
    const F32 result = (value + abs(value) - reach * exp2_of_product(series, reach)) * splat(0.5F);
    store(x + i, factors != nullptr ? result * load(factors + i, n) : result, n);
  });
}

[[gnu::flatten]] float exponentiate(float* x, float scale, std::size_t count) {
  const F32 lowest = splat(-__builtin_inff());
  if (const std::size_t rest = count % lanes; rest != 0) {
    float* last = x + count - rest;
    store(last, select(simd::lane_numbers() < splat(static_cast<float>(rest)), load(last), lowest));
  }
  F32 largest = lowest;
  for (std::size_t i = 0; i < count; i += lanes) largest = max(largest, load(x + i));
  const F32 peak = splat(max(largest));
  F32 total = splat(0.0F);
  for (std::size_t i = 0; i < count; i += lanes) {
    const F32 weights = exp((load(x + i) - peak) * splat(scale));
    store(x + i, weights);
    total = total + weights;
  }
  return sum(total);
}

[[gnu::flatten]] void rotate_halves(float* x, const float* cosines, const float* sines, std::size_t pairs) {
  each_vector(pairs, [&](std::size_t i, std::size_t n) {
    const F32 first = load(x + i, n);
    const F32 second = load(x + pairs + i, n);
    const F32 cosine = load(cosines + i, n);
    const F32 sine = load(sines + i, n);
    store(x + i, first * cosine - second * sine, n);
    store(x + pairs + i, second * cosine + first * sine, n);
  });
}

[[gnu::flatten]] void rotate_adjacent(float* x, const float* cosines, const float* sines, std::size_t pairs) {
  each_vector(2 * pairs, [&](std::size_t i, std::size_t n) {
    const F32 values = load(x + i, n);
    store(x + i, values * load(cosines + i, n) + swap_pairs(values) * load(sines + i, n), n);
  });
}

[[gnu::flatten]] void quantize(const float* x, std::size_t count, InputBlock* blocks) {
  const std::size_t size = count / block_columns;
  F32 zero_if_finite = splat(0.0F);
  // Two passes, so that the long waits for each block's largest value and its division overlap.
  for (std::size_t i = 0; i < size; ++i) {
    const auto reach = [](const F32& values) { return max(abs(values), abs(values + swap_pairs(values))); };
    const float* values = x + i * block_columns;
    const float largest = max(max(splat(1e-30F), max(reach(load(values)), reach(load(values + lanes)))));
    zero_if_finite = zero_if_finite + (load(values) + load(values + lanes)) * splat(0.0F);
    blocks[i].scale = largest * (1.0F / 127);
    blocks[i].sum = 127 / largest;
  }
  for (std::size_t i = 0; i < size; ++i) {
    InputBlock& block = blocks[i];
    const F32 inverse = splat(block.sum);
    const F32 base = splat(simd::rounding_shift);
    I32 both = splat(0);  // The sums of the two halves, in 16 bits each.
    DUNNOCK_UNROLLED (half, 2) {
      const I32 codes = bits_of(fma(load(x + i * block_columns + half * lanes), inverse, base)) - bits_of(base);
      store(block.codes + half * lanes, codes);
      both = both + (codes << static_cast<int>(16 * half));
    }
    const std::int64_t packed = sum(both);
    const std::int32_t sums[] = {static_cast<std::int16_t>(packed), static_cast<std::int32_t>((packed + 0x8000) >> 16)};
    const auto start = [](int zero, int total) {
      return __builtin_bit_cast(std::int32_t, simd::rounding_shift) - zero * total;
    };
    const std::int32_t total = sums[0] + sums[1];
    block.sum = static_cast<float>(total);
    block.starts[start_index(0, 0)] = start(0, total);
    block.starts[start_index(8, 0)] = start(8, total);
    block.starts[start_index(16, 0)] = start(16, total);
    block.starts[start_index(128, 0)] = start(128, total);
    block.starts[start_index(32, 0)] = start(32, sums[0]);
    block.starts[start_index(32, 1)] = start(32, sums[1]);
  }
  // Codes cannot hold a NaN, and it must not vanish.
  if (size > 0) blocks[0].scale += sum(zero_if_finite);
}

}  // namespace
}  // namespace dunnock::cpu::inline DUNNOCK_SET

template <>
const dunnock::cpu::RowKernels& dunnock::base::kernels_of<dunnock::cpu::RowKernels, dunnock::simd::isa>() {
  static constexpr cpu::RowKernels table = {cpu::all_finite,      cpu::normalize,   cpu::add,       cpu::scale,
                                            cpu::multiply,        cpu::clamp,       cpu::gate,      cpu::soft_cap,
                                            cpu::set_length,      cpu::silu,        cpu::gelu_tanh, cpu::rotate_halves,
                                            cpu::rotate_adjacent, cpu::quantize,    cpu::gelu,      cpu::exponentiate,
                                            cpu::add_outliers,    cpu::clamped_silu};
  return table;
}
