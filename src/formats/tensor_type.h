#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace dunnock::formats {

/// How a tensor's values are stored. The numbers are GGUF's.
enum class TensorType {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  iq1_m = 29,
  bf16 = 30,
  tq1_0 = 34,
  tq2_0 = 35,
  mxfp4 = 39,
};

inline constexpr std::array tensor_types = {
    TensorType::f32,     TensorType::f16,    TensorType::bf16,  TensorType::q8_0,    TensorType::q4_0,
    TensorType::q4_1,    TensorType::q5_0,   TensorType::q5_1,  TensorType::q2_k,    TensorType::q3_k,
    TensorType::q4_k,    TensorType::q5_k,   TensorType::q6_k,  TensorType::iq1_s,   TensorType::iq1_m,
    TensorType::iq2_xxs, TensorType::iq2_xs, TensorType::iq2_s, TensorType::iq3_xxs, TensorType::iq3_s,
    TensorType::iq4_nl,  TensorType::iq4_xs, TensorType::tq1_0, TensorType::tq2_0,   TensorType::mxfp4};

struct TypeInfo {
  std::string_view name;  ///< As GGUF spells it: "Q4_K".
  std::size_t block_values;
  std::size_t block_bytes;
};

const TypeInfo& type_info(TensorType type);

/// Any type that GGUF defines, also one that is no TensorType. Null for an unknown number.
const TypeInfo* gguf_type_info(std::size_t number);

/// By the name that GGUF and safetensors give it.
std::optional<TensorType> tensor_type_named(std::string_view name);

/// The bytes that hold `count` values, a whole number of blocks.
std::size_t stored_bytes(TensorType type, std::size_t count);

/// Decodes `count` values, a whole number of blocks. `stored` need not be aligned.
void dequantize(TensorType type, const std::byte* stored, std::size_t count, float* values);

/// Whether none of `count` stored values is a NaN or an infinity.
bool all_finite(TensorType type, const std::byte* stored, std::size_t count);

/// Encodes `count` values, a whole number of blocks, as floats, Q8_0 or a type that `has_scale_search`. A value that
/// the type cannot hold leaves a result that is not `all_finite`. `importance`, if any, weighs the error of each column
/// in that search. Without it, Q4_0 is simply rounded.
void quantize(TensorType type, const float* values, std::size_t count, std::byte* stored,
              std::span<const float> importance = {});

}  // namespace dunnock::formats
