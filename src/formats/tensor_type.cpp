#include "formats/tensor_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/half.h"
#include "formats/blocks.h"

namespace dunnock::formats {
namespace {

using base::to_float;

/// Indexed by GGUF's number. Types that cannot be decoded are here so that they can be measured and named.
constexpr auto known_types = [] {
  std::array<TypeInfo, 42> types = {};
  types[0] = {"F32", 1, 4};
  types[1] = {"F16", 1, 2};
  types[2] = {"Q4_0", 32, sizeof(BlockQ4_0)};
  types[3] = {"Q4_1", 32, sizeof(BlockQ4_1)};
  types[6] = {"Q5_0", 32, sizeof(BlockQ5_0)};
  types[7] = {"Q5_1", 32, sizeof(BlockQ5_1)};
  types[8] = {"Q8_0", 32, sizeof(BlockQ8_0)};
  types[9] = {"Q8_1", 32, 36};
  types[10] = {"Q2_K", 256, 84};
  types[11] = {"Q3_K", 256, 110};
  types[12] = {"Q4_K", 256, sizeof(BlockQ4_K)};
  types[13] = {"Q5_K", 256, sizeof(BlockQ5_K)};
  types[14] = {"Q6_K", 256, sizeof(BlockQ6_K)};
  types[15] = {"Q8_K", 256, 292};
  types[16] = {"IQ2_XXS", 256, 66};
  types[17] = {"IQ2_XS", 256, 74};
  types[18] = {"IQ3_XXS", 256, 98};
  types[19] = {"IQ1_S", 256, 50};
  types[20] = {"IQ4_NL", 32, sizeof(BlockIQ4_NL)};
  types[21] = {"IQ3_S", 256, 110};
  types[22] = {"IQ2_S", 256, 82};
  types[23] = {"IQ4_XS", 256, sizeof(BlockIQ4_XS)};
  types[24] = {"I8", 1, 1};
  types[25] = {"I16", 1, 2};
  types[26] = {"I32", 1, 4};
  types[27] = {"I64", 1, 8};
  types[28] = {"F64", 1, 8};
  types[29] = {"IQ1_M", 256, 56};
  types[30] = {"BF16", 1, 2};
  types[31] = {"Q4_0_4_4", 32, 18};
  types[32] = {"Q4_0_4_8", 32, 18};
  types[33] = {"Q4_0_8_8", 32, 18};
  types[34] = {"TQ1_0", 256, 54};
  types[35] = {"TQ2_0", 256, 66};
  types[39] = {"MXFP4", 32, 17};
  types[40] = {"NVFP4", 64, 36};
  types[41] = {"Q1_0", 128, 18};
  return types;
}();

float times(float scale, int quant) { return scale * static_cast<float>(quant); }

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
    for (std::size_t group = 0; group < Block::values / 32; ++group) {
      // Unrolled, the scales are worked out once a group and the bit positions are constants.
#pragma GCC unroll 32
      for (std::size_t i = 0; i < 32; ++i) values[group * 32 + i] = value(block, group * 32 + i);
    }
  }
}

/// The first of a block's values with the largest magnitude. A NaN counts as largest.
float extreme(const float* values) {
  // Magnitudes order as their bits do, and maxima of integers vectorise.
  constexpr std::int32_t sign = std::numeric_limits<std::int32_t>::min();
  std::int32_t positive = -1;
  std::int32_t negative = -1;
#pragma GCC unroll 1
  for (std::size_t i = 0; i < 32; ++i) {
    const auto bits = std::bit_cast<std::int32_t>(values[i]);
    positive = std::max(positive, bits);
    negative = std::max(negative, bits ^ sign);
  }
  if (positive != negative)
    return std::bit_cast<float>(std::max(positive, negative) | (negative > positive ? sign : 0));
  return *std::find_if(values, values + 32,
                       [&](float each) { return (std::bit_cast<std::int32_t>(each) & ~sign) == positive; });
}

/// A block's values divided by `scale`, or zeros where that would leave one that is not finite.
std::array<float, 32> scaled(const float* values, float scale) {
  const float inverse = 1 / scale;
  if (!std::isfinite(scale) || !std::isfinite(inverse)) return {};
  std::array<float, 32> result;  // NOLINT(*-member-init): filled at once, in a hot loop
  for (std::size_t i = 0; i < 32; ++i) result[i] = values[i] * inverse;
  return result;
}

BlockQ8_0 encode_q8_0(const float* values) {
  const float scale = std::abs(extreme(values)) / 127;
  const auto levels = scaled(values, scale);
  BlockQ8_0 block = {base::to_half(scale), {}};
  // Adding the float just below one half, then truncating, rounds halves away from zero.
  for (std::size_t i = 0; i < 32; ++i) {
    block.qs[i] = static_cast<std::int8_t>(static_cast<int>(levels[i] + std::copysign(0x1.fffffep-2F, levels[i])));
  }
  return block;
}

BlockQ4_0 encode_q4_0(const float* values) {
  const float scale = extreme(values) / -8;
  const auto levels = scaled(values, scale);
  const auto quant = [&](std::size_t i) { return static_cast<int>(std::min(levels[i] + 8.5F, 15.0F)); };
  BlockQ4_0 block = {base::to_half(scale), {}};
  for (std::size_t i = 0; i < 16; ++i) block.qs[i] = static_cast<std::uint8_t>(quant(i) | (quant(i + 16) << 4));
  return block;
}

Half encode_f16(const float* value) { return base::to_half(*value); }

template <auto encode, std::size_t block_values>
void encode_blocks(const float* values, std::size_t count, std::byte* stored) {
  for (std::size_t index = 0; index < count / block_values; ++index) {
    const auto block = encode(values + index * block_values);
    std::memcpy(stored + index * sizeof block, &block, sizeof block);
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
  switch (type) {
    case TensorType::f32:
      std::copy_n(stored, count * sizeof(float), reinterpret_cast<std::byte*>(values));
      return;
    case TensorType::f16:
      for (std::size_t i = 0; i < count; ++i) values[i] = to_float({load_block<std::uint16_t>(stored, i)});
      return;
    case TensorType::bf16:
      for (std::size_t i = 0; i < count; ++i) values[i] = base::bfloat_to_float(load_block<std::uint16_t>(stored, i));
      return;
    case TensorType::q4_0:
      return decode_blocks<BlockQ4_0>(stored, count, values);
    case TensorType::q4_1:
      return decode_blocks<BlockQ4_1>(stored, count, values);
    case TensorType::q5_0:
      return decode_blocks<BlockQ5_0>(stored, count, values);
    case TensorType::q5_1:
      return decode_blocks<BlockQ5_1>(stored, count, values);
    case TensorType::q8_0:
      return decode_blocks<BlockQ8_0>(stored, count, values);
    case TensorType::q4_k:
      return decode_blocks<BlockQ4_K>(stored, count, values);
    case TensorType::q5_k:
      return decode_blocks<BlockQ5_K>(stored, count, values);
    case TensorType::q6_k:
      return decode_blocks<BlockQ6_K>(stored, count, values);
    case TensorType::iq4_nl:
      return decode_blocks<BlockIQ4_NL>(stored, count, values);
    case TensorType::iq4_xs:
      return decode_blocks<BlockIQ4_XS>(stored, count, values);
  }
}

void quantize(TensorType type, const float* values, std::size_t count, std::byte* stored) {
  require_whole_blocks(type, count);
  switch (type) {
    case TensorType::f32:
      std::copy_n(reinterpret_cast<const std::byte*>(values), count * sizeof(float), stored);
      return;
    case TensorType::f16:
      return encode_blocks<encode_f16, 1>(values, count, stored);
    case TensorType::q8_0:
      return encode_blocks<encode_q8_0, 32>(values, count, stored);
    case TensorType::q4_0:
      return encode_blocks<encode_q4_0, 32>(values, count, stored);
    default:
      fail(ErrorKind::unsupported, "cannot quantize to {}: only to F32, F16, Q8_0 and Q4_0", type_info(type).name);
  }
}

}  // namespace dunnock::formats
