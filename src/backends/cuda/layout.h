#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/shared/page_shape.h"
#include "formats/blocks.h"

// How weights, activations and pages lie on the device.
//
// A tensor core's operands are spread over a warp: lane 4g + t holds a quarter t of the rows g and g + 8. Both operands
// may order their columns in any one way, so a lane takes eight neighbouring columns of each 32, called a piece. All
// layouts put the pieces of a warp side by side, and are read straight into registers.
namespace dunnock::cuda {

struct Bfloat {
  std::uint16_t bits;
};

constexpr int lanes = 32;
constexpr int piece_columns = 8;
constexpr int block_columns = 32;

/// A matrix is [group of 16 rows][step of 64 columns], padded with zeros. Of each step, a lane has four pieces: rows g
/// and g + 8 of the first block, and then of the second.
constexpr int group_rows = 16;
constexpr int step_columns = 64;
constexpr int step_pieces = 4;

using formats::Scaling;

/// A step in BF16 is [piece][lane]. A quantized one holds each lane's low four bits, then each lane's other bits, and
/// then each g's scales, in F16. In all three, the pieces follow each other.
struct Coding {
  int bits;
  Scaling scaling;

  bool operator==(const Coding&) const = default;
  constexpr int high_bits() const { return bits - 4; }
  constexpr int scales() const { return scaling == Scaling::halves || scaling == Scaling::offset ? 2 : 1; }
  constexpr int high_start() const { return group_rows * step_columns / 2; }
  constexpr int scales_start() const { return group_rows * step_columns * bits / 8; }
  constexpr int step_bytes() const { return scales_start() + (bits == 16 ? 0 : 8 * step_pieces * scales() * 2); }
};

/// The types that have kernels.
template <class Block>
concept Supported = Block::values == 1 || requires { Block::codes; };

/// Codes are kept as they are, and floats become BF16.
template <Supported Block>
constexpr Coding coding_of() {
  if constexpr (Block::values > 1) return {Block::codes.bits, Block::codes.scaling};
  return {16, Scaling::centred};
}

constexpr int tile_tokens = 8;

/// The input of a matrix with `steps` steps is [token / 8][column / 32][token % 8][column % 32].
constexpr int input_index(int token, int column, int steps) {
  const int block = token / tile_tokens * 2 * steps + column / block_columns;
  return (block * tile_tokens + token % tile_tokens) * block_columns + column % block_columns;
}

constexpr int page_tokens = backends::page_tokens;

/// One head's keys are [position / 32][column / 32][position % 32][column % 32]. `width` is a multiple of 32.
constexpr int key_index(int position, int column, int width) {
  return position / 32 * 32 * width + (column / 32 * 32 + position % 32) * 32 + column % 32;
}

/// Its values follow, as [position / 32][column][position % 32].
constexpr int value_index(int position, int column, int width) {
  return page_tokens * width + (position / 32 * width + column) * 32 + position % 32;
}

}  // namespace dunnock::cuda
