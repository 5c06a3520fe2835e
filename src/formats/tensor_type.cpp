#include "formats/tensor_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/half.h"
#include "formats/blocks.h"
#include "formats/scale_search.h"

namespace dunnock::formats {
namespace {

using base::to_float;

/// Indexed by GGUF's number. Types that cannot be decoded are here so that they can be measured and named.
constexpr auto known_types = [] {
  std::array<TypeInfo, 44> types = {};
  types[0] = {"F32", 1, 4};
  types[1] = {"F16", 1, 2};
  types[2] = {"Q4_0", 32, sizeof(BlockQ4_0)};
  types[3] = {"Q4_1", 32, sizeof(BlockQ4_1)};
  types[6] = {"Q5_0", 32, sizeof(BlockQ5_0)};
  types[7] = {"Q5_1", 32, sizeof(BlockQ5_1)};
  types[8] = {"Q8_0", 32, sizeof(BlockQ8_0)};
  types[9] = {"Q8_1", 32, 36};
  types[10] = {"Q2_K", 256, sizeof(BlockQ2_K)};
  types[11] = {"Q3_K", 256, sizeof(BlockQ3_K)};
  types[12] = {"Q4_K", 256, sizeof(BlockQ4_K)};
  types[13] = {"Q5_K", 256, sizeof(BlockQ5_K)};
  types[14] = {"Q6_K", 256, sizeof(BlockQ6_K)};
  types[15] = {"Q8_K", 256, 292};
  types[16] = {"IQ2_XXS", 256, sizeof(BlockIQ2_XXS)};
  types[17] = {"IQ2_XS", 256, sizeof(BlockIQ2_XS)};
  types[18] = {"IQ3_XXS", 256, sizeof(BlockIQ3_XXS)};
  types[19] = {"IQ1_S", 256, sizeof(BlockIQ1_S)};
  types[20] = {"IQ4_NL", 32, sizeof(BlockIQ4_NL)};
  types[21] = {"IQ3_S", 256, sizeof(BlockIQ3_S)};
  types[22] = {"IQ2_S", 256, sizeof(BlockIQ2_S)};
  types[23] = {"IQ4_XS", 256, sizeof(BlockIQ4_XS)};
  types[24] = {"I8", 1, 1};
  types[25] = {"I16", 1, 2};
  types[26] = {"I32", 1, 4};
  types[27] = {"I64", 1, 8};
  types[28] = {"F64", 1, 8};
  types[29] = {"IQ1_M", 256, sizeof(BlockIQ1_M)};
  types[30] = {"BF16", 1, 2};
  types[31] = {"Q4_0_4_4", 32, 18};
  types[32] = {"Q4_0_4_8", 32, 18};
  types[33] = {"Q4_0_8_8", 32, 18};
  types[34] = {"TQ1_0", 256, sizeof(BlockTQ1_0)};
  types[35] = {"TQ2_0", 256, sizeof(BlockTQ2_0)};
  types[36] = {"IQ4_NL_4_4", 32, 18};
  types[37] = {"IQ4_NL_4_8", 32, 18};
  types[38] = {"IQ4_NL_8_8", 32, 18};
  types[39] = {"MXFP4", 32, sizeof(BlockMXFP4)};
  types[40] = {"NVFP4", 64, 36};
  types[41] = {"Q1_0", 128, 18};
  types[42] = {"Q2_0", 64, 18};
  types[43] = {"F8_E4M3", 1, 1};
  return types;
}();

bool is_finite(Half half) { return (half.bits & 0x7C00U) != 0x7C00U; }
bool is_finite(const BlockF32& b) { return std::isfinite(b.x); }
bool is_finite(const BlockBF16& b) { return std::isfinite(base::bfloat_to_float(b.bits)); }
bool is_finite(const BlockIQ1_M& b) { return is_finite(b.block_scale()); }
bool is_finite(const BlockMXFP4& b) { return b.e != 255; }

/// Codes are small integers, so only the scales can be at fault.
template <class Block>
bool is_finite(const Block& b) {
  if constexpr (requires { b.m; }) {
    return is_finite(b.d) && is_finite(b.m);
  } else if constexpr (requires { b.dmin; }) {
    return is_finite(b.d) && is_finite(b.dmin);
  } else {
    return is_finite(b.d);
  }
}

float times(float scale, int quant) { return scale * static_cast<float>(quant); }

float value(const BlockF32& b, std::size_t /*i*/) { return b.x; }
float value(const BlockF16& b, std::size_t /*i*/) { return to_float(b.d); }
float value(const BlockBF16& b, std::size_t /*i*/) { return base::bfloat_to_float(b.bits); }
float value(const BlockQ8_0& b, std::size_t i) { return times(to_float(b.d), b.quant(i)); }
float value(const BlockQ4_0& b, std::size_t i) { return times(to_float(b.d), b.quant(i) - 8); }
float value(const BlockQ5_0& b, std::size_t i) { return times(to_float(b.d), b.quant(i) - 16); }
float value(const BlockQ4_1& b, std::size_t i) { return times(to_float(b.d), b.quant(i)) + to_float(b.m); }
float value(const BlockQ5_1& b, std::size_t i) { return times(to_float(b.d), b.quant(i)) + to_float(b.m); }
float value(const BlockQ6_K& b, std::size_t i) {
  return times(times(to_float(b.d), b.scales[i / 16]), b.quant(i) - 32);
}
float value(const BlockIQ4_NL& b, std::size_t i) { return times(to_float(b.d), iq4_levels[b.quant(i)]); }
float value(const BlockIQ4_XS& b, std::size_t i) {
  return times(times(to_float(b.d), b.scale(i / 32)), iq4_levels[b.quant(i)]);
}
float value(const BlockQ2_K& b, std::size_t i) {
  return times(times(to_float(b.d), b.scales[i / 16] & 15), b.quant(i)) -
         times(to_float(b.dmin), b.scales[i / 16] >> 4);
}
float value(const BlockQ3_K& b, std::size_t i) { return times(times(to_float(b.d), b.scale(i / 16)), b.quant(i) - 4); }
float value(const BlockTQ1_0& b, std::size_t i) { return times(to_float(b.d), b.quant(i) - 1); }
float value(const BlockTQ2_0& b, std::size_t i) { return times(to_float(b.d), b.quant(i) - 1); }
float value(const BlockMXFP4& b, std::size_t i) {
  // The two smallest scales are subnormal.
  const auto scale = std::bit_cast<float>(b.e < 2 ? 1U << (21U + b.e) : (b.e - 1U) << 23);
  return times(scale, mxfp4_levels[b.quant(i)]);
}
template <CodebookBlock Block>
float value(const Block& b, std::size_t i) {
  const float scale = times(to_float(b.block_scale()), 2 * b.scale(i / Block::span_values) + 1) * Block::unit;
  const unsigned digit = Block::codebook.digit(b.index(i / Block::entry_values), i % Block::entry_values);
  return times(scale, Block::levels[digit + 8 * ((b.signs(i / 8) >> (i % 8)) & 1)]);
}
template <class Block>
  requires requires { Block::dmin; }
float value(const Block& b, std::size_t i) {
  return times(times(to_float(b.d), b.scales.scale(i / 32)), b.quant(i)) -
         times(to_float(b.dmin), b.scales.min(i / 32));
}

template <class Block>
void decode_blocks(const std::byte* stored, std::size_t count, float* values) {
  for (std::size_t index = 0; index < count / Block::values; ++index, values += Block::values) {
    const auto block = load_block<Block>(stored, index);
    constexpr std::size_t size = std::min<std::size_t>(Block::values, 32);
    for (std::size_t group = 0; group < Block::values / size; ++group) {
      // Unrolled, the scales are worked out once a group and the bit positions are constants.
#pragma GCC unroll 32
      for (std::size_t i = 0; i < size; ++i) values[group * size + i] = value(block, group * size + i);
    }
  }
}

/// The first of a block's values with the largest magnitude, or NaN if any is not finite.
float extreme(const float* values) {
  // Compilers vectorise a maximum of floats only when it is spelled out in lanes.
  using Lanes = float __attribute__((vector_size(16)));
  Lanes high = {};
  Lanes low = {};
  Lanes poison = {};
  for (std::size_t i = 0; i < 8; ++i) {
    const auto next = load_block<Lanes>(reinterpret_cast<const std::byte*>(values), i);
    high = next > high ? next : high;
    low = next < low ? next : low;
    poison += next * 0;
  }
  if (std::isnan(poison[0] + poison[1] + poison[2] + poison[3])) return std::numeric_limits<float>::quiet_NaN();
  // NOLINTBEGIN(modernize-min-max-use-initializer-list): pairs do not wait for each other
  const float above = std::max(std::max(high[0], high[1]), std::max(high[2], high[3]));
  const float below = std::min(std::min(low[0], low[1]), std::min(low[2], low[3]));
  // NOLINTEND(modernize-min-max-use-initializer-list)
  if (above != -below) return std::copysign(std::max(above, -below), above + below);
  return *std::find_if(values, values + 32, [&](float each) { return std::abs(each) == above; });
}

void fill(BlockQ8_0& block, const float* values, float inverse) {
  for (std::size_t i = 0; i < 32; ++i) {
    // Adding the float just below one half, then truncating, rounds halves away from zero.
    const float level = values[i] * inverse;
    block.qs[i] = static_cast<std::int8_t>(static_cast<int>(level + std::copysign(0x1.fffffep-2F, level)));
  }
}

void fill(BlockQ4_0& block, const float* values, float inverse) {
  const auto quant = [&](std::size_t i) {
    return std::min<std::uint8_t>(static_cast<std::uint8_t>(static_cast<int>(values[i] * inverse + 8.5F)), 15);
  };
#pragma GCC unroll 1
  for (std::size_t i = 0; i < 16; ++i) block.qs[i] = static_cast<std::uint8_t>(quant(i) | (quant(i + 16) << 4));
}

template <class Block>
void encode_blocks(const float* values, std::size_t count, std::byte* stored) {
  static constexpr std::array<float, 32> zeros = {};
  // Scales are found for several blocks first, so that no block waits for its own divisions.
  constexpr std::size_t batch = 16;
  std::array<float, batch> scales = {};
  std::array<float, batch> inverses = {};
  for (std::size_t left = count / 32; left > 0; left -= std::min(left, batch)) {
    const std::size_t blocks = std::min(left, batch);
    for (std::size_t i = 0; i < blocks; ++i) scales[i] = extreme(values + 32 * i);
    for (std::size_t i = 0; i < blocks; ++i) {
      scales[i] = std::is_same_v<Block, BlockQ8_0> ? std::abs(scales[i]) / 127 : scales[i] / -8;
      inverses[i] = 1 / scales[i];
    }
    for (std::size_t i = 0; i < blocks; ++i, values += 32, stored += sizeof(Block)) {
      Block block = {base::to_half(scales[i]), {}};
      const bool usable = std::isfinite(inverses[i]);
      fill(block, usable ? values : zeros.data(), usable ? inverses[i] : 0);
      std::memcpy(stored, &block, sizeof block);
    }
  }
}

template <auto round>
void encode_halves(const float* values, std::size_t count, std::byte* stored) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::uint16_t>(round(values[i]));
    std::memcpy(stored + i * sizeof bits, &bits, sizeof bits);
  }
}

void require_whole_blocks(TensorType type, std::size_t count) {
  const TypeInfo& info = type_info(type);
  if (count % info.block_values == 0) return;
  fail(ErrorKind::invalid_argument, "{} needs a multiple of {} values, got {}", info.name, info.block_values, count);
}

}  // namespace

const TypeInfo& type_info(TensorType type) { return known_types.at(static_cast<std::size_t>(type)); }

const TypeInfo* gguf_type_info(std::size_t number) {
  return number < known_types.size() && !known_types[number].name.empty() ? &known_types[number] : nullptr;
}

std::optional<TensorType> tensor_type_named(std::string_view name) {
  for (const TensorType type : tensor_types) {
    if (type_info(type).name == name) return type;
  }
  return std::nullopt;
}

std::size_t stored_bytes(TensorType type, std::size_t count) {
  require_whole_blocks(type, count);
  return count / type_info(type).block_values * type_info(type).block_bytes;
}

void dequantize(TensorType type, const std::byte* stored, std::size_t count, float* values) {
  require_whole_blocks(type, count);
  with_block(type, [&]<class Block>(const Block& /*tag*/) { decode_blocks<Block>(stored, count, values); });
}

bool all_finite(TensorType type, const std::byte* stored, std::size_t count) {
  require_whole_blocks(type, count);
  std::size_t faults = 0;
  with_block(type, [&]<class Block>(const Block& /*tag*/) {
    for (std::size_t i = 0; i < count / Block::values; ++i) faults += is_finite(load_block<Block>(stored, i)) ? 0 : 1;
  });
  return faults == 0;
}

void quantize(TensorType type, const float* values, std::size_t count, std::byte* stored,
              std::span<const float> importance) {
  require_whole_blocks(type, count);
  switch (type) {
    case TensorType::f32:
      std::copy_n(reinterpret_cast<const std::byte*>(values), count * sizeof(float), stored);
      return;
    case TensorType::f16:
      return encode_halves<base::to_half>(values, count, stored);
    case TensorType::bf16:
      return encode_halves<base::to_bfloat>(values, count, stored);
    case TensorType::q8_0:
      return encode_blocks<BlockQ8_0>(values, count, stored);
    case TensorType::q4_0:
      if (importance.empty()) return encode_blocks<BlockQ4_0>(values, count, stored);
      [[fallthrough]];
    default:
      return quantize_by_search(type, {values, count}, importance, stored);
  }
}

}  // namespace dunnock::formats
