#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels.h"

// The KV cache in 8 bits, and attention over it with integer products.
//
// Keys, values and queries are first turned by a Hadamard matrix, which spreads a large channel over all of them and
// leaves their products as they were. Each is then rounded with one scale, a position or a row alone. Codes are chosen
// so that 16 products never sum to more than 16 bits hold, which nearly doubles the speed of AVX2.
namespace dunnock::cpu {

/// One head's part of a page. Its width is padded with zeros to a multiple of 32.
class BytePage {
 public:
  static constexpr int key_zero = 128;

  BytePage(const Half* start, std::size_t width)
      : bytes_(reinterpret_cast<std::uint8_t*>(const_cast<Half*>(start))), width_(width) {}

  static constexpr std::size_t bytes(std::size_t width) { return 2 * page_tokens * (sizeof(float) + width); }

  float* key_scales() const { return reinterpret_cast<float*>(bytes_); }
  float* value_scales() const { return key_scales() + page_tokens; }

  /// Keys are unsigned, and lie as [position / 16][channel / 4][position % 16][channel % 4].
  std::uint8_t* key(std::size_t position, std::size_t channel) const {
    return codes() + position / 16 * 16 * width_ + channel / 4 * 64 + position % 16 * 4 + channel % 4;
  }

  /// Values are signed, and lie as [channel / 16][position % 16][channel % 16][position / 16].
  std::uint8_t* value(std::size_t position, std::size_t channel) const {
    return codes() + page_tokens * (width_ + channel / 16 * 16) + position % 16 * 64 + channel % 16 * 4 + position / 16;
  }

 private:
  std::uint8_t* codes() const { return bytes_ + bytes(0); }

  std::uint8_t* bytes_;
  std::size_t width_;
};

/// All widths are padded, and all rows of floats have room for that.
struct ByteAttentionKernels {
  /// Writes one position, and uses up `key` and `value`. Returns false if a number is not finite in F16.
  bool (*write_kv)(float* key, float* value, std::size_t width, std::size_t position, Half* page);
  /// Replaces a row of `Segment::queries` with the form that `attend` takes.
  void (*round_query)(float* query, std::size_t width);
  void (*attend)(const Segment& segment);
  /// Turns a row of summed values back. It is its own inverse.
  void (*rotate)(float* x, std::size_t width);
};

}  // namespace dunnock::cpu
