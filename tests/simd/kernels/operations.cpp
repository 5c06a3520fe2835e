#include "operations.h"

#include "base/simd.h"

namespace dunnock::test {
namespace {

using namespace simd;

void put(float* result, const F32& values) { store(result, values); }
void put(float* result, const I32& values) { store(reinterpret_cast<std::int32_t*>(result), values); }
void put(float* result, float value) { put(result, splat(value)); }
void put(float* result, std::int32_t value) { put(result, splat(value)); }

I32 through_memory(const I32& words) {
  std::int32_t memory[lanes];
  store(memory, words);
  return load(memory);
}

F32 from_halves(const F32& bytes, bool bfloat) {
  Half halves[lanes];
  std::uint16_t bits[lanes];
  __builtin_memcpy(static_cast<void*>(halves), &bytes, sizeof halves);
  __builtin_memcpy(bits, &bytes, sizeof bits);
  return bfloat ? load_bfloat(bits) : load(halves);
}

I32 from_shorts(const I32& bytes) {
  std::int16_t shorts[lanes];
  __builtin_memcpy(shorts, &bytes, sizeof shorts);
  return load(shorts);
}

F32 through_halves(const F32& values) {
  Half halves[lanes];
  store(halves, values);
  return load(halves);
}

I32 through_bytes(const I32& values) {
  std::int8_t bytes[lanes];
  store(bytes, values);
  std::int32_t words[lanes];
  for (std::size_t i = 0; i < lanes; ++i) words[i] = bytes[i];  // NOLINT(bugprone-signed-char-misuse)
  return load(words);
}

// `a`, `b` and `c` are the inputs as floats, and `i` and `j` the first two as integers.
#define OPERATION(gives_floats, expression)                            \
  {#expression,                                                        \
   [](const float* x, const float* y, const float* z, float* result) { \
     [[maybe_unused]] const F32 a = load(x), b = load(y), c = load(z); \
     [[maybe_unused]] const I32 i = bits_of(a), j = bits_of(b);        \
     put(result, expression);                                          \
   },                                                                  \
   gives_floats}

constexpr Operation operations[] = {
    OPERATION(true, a + b),
    OPERATION(true, a - b),
    OPERATION(true, (a * b)),
    OPERATION(true, a / b),
    OPERATION(true, fma(a, b, c)),
    OPERATION(true, abs(a)),
    OPERATION(true, max(a, b)),
    OPERATION(true, min(a, b)),
    OPERATION(true, sum(a)),
    OPERATION(true, max(a)),
    OPERATION(true, max_of_half_sums(a)),
    OPERATION(true, to_float(i)),
    OPERATION(true, from_halves(a, false)),
    OPERATION(true, through_halves(a)),
    OPERATION(true, exp(min(a, splat(88.0F)))),
    OPERATION(true, exp2_of_product(max(min(a, splat(250.0F)), splat(-250.0F)), splat(0.5F))),
    OPERATION(false, from_halves(a, true)),
    OPERATION(false, from_shorts(i)),
    OPERATION(false, swap_pairs(a)),
    OPERATION(false, select(a < b, c, a)),
    OPERATION(false, std::int32_t{bits_of(a < b)}),
    OPERATION(false, select(to_mask(static_cast<std::uint16_t>(sum(j))), a, c)),
    OPERATION(false, from_bits(through_memory(i))),
    OPERATION(false, through_bytes(i >> 24)),
    OPERATION(false, i + j),
    OPERATION(false, i - j),
    OPERATION(false, (i & j)),
    OPERATION(false, i | j),
    OPERATION(false, i << (sum(j) & 31)),
    OPERATION(false, i >> (sum(j) & 31)),
    OPERATION(false, sum(i)),
};

}  // namespace
}  // namespace dunnock::test

template <>
const dunnock::test::Operations& dunnock::base::kernels_of<dunnock::test::Operations, dunnock::simd::isa>() {
  static constexpr test::Operations table = {test::operations, sizeof test::operations / sizeof(test::Operation)};
  return table;
}
