#include "backends/cuda/pack.h"

#include <array>
#include <cstring>
#include <vector>

#include "base/fail.h"
#include "base/half.h"
#include "formats/blocks.h"

namespace dunnock::cuda {
namespace {

using namespace formats;
using Scales = std::array<Half, 2>;

Half times(Half scale, int factor) { return base::to_half(base::to_float(scale) * static_cast<float>(factor)); }

/// Those of the 32 values from `32 * index` on.
template <class Block>
Scales scales_of(const Block& block, std::size_t index) {
  if constexpr (requires { block.dmin; }) {
    return {times(block.d, block.scales.scale(index)), times(block.dmin, -block.scales.min(index))};
  } else if constexpr (requires { block.scales; }) {
    return {times(block.d, block.scales[2 * index]), times(block.d, block.scales[2 * index + 1])};
  } else if constexpr (requires { block.scale(index); }) {
    return {times(block.d, block.scale(index))};
  } else if constexpr (requires { block.m; }) {
    return {block.d, block.m};
  } else {
    return {block.d};
  }
}

template <class Block>
void pack_codes(const std::byte* stored, std::size_t columns, int row, std::byte* group) {
  constexpr Coding coding = coding_of<Block>();
  constexpr int zero = std::is_same_v<Block, BlockQ8_0> ? 128 : 0;
  const std::size_t high_bits = coding.high_bits();
  for (std::size_t first = 0; first < columns; first += block_columns) {
    const auto block = load_block<Block>(stored, first / Block::values);
    std::byte* step = group + first / step_columns * coding.step_bytes();
    const std::size_t piece = first / block_columns % 2 * 2 + row / 8;
    for (std::size_t quarter = 0; quarter < 4; ++quarter) {
      std::uint32_t low = 0;
      std::uint32_t high = 0;
      for (std::size_t i = 0; i < piece_columns; ++i) {
        const auto code =
            static_cast<std::uint32_t>(block.quant(first % Block::values + quarter * piece_columns + i) + zero);
        low |= (code & 15) << (4 * i);
        high |= (code >> 4) << (high_bits * i);
      }
      const std::size_t index = (row % 8 * 4 + quarter) * step_pieces + piece;
      std::memcpy(step + index * sizeof low, &low, sizeof low);
      std::memcpy(step + coding.high_start() + index * high_bits, &high, high_bits);
    }
    const std::size_t scale_bytes = coding.scales() * sizeof(Half);
    std::memcpy(step + coding.scales_start() + (row % 8 * step_pieces + piece) * scale_bytes,
                scales_of(block, first % Block::values / block_columns).data(), scale_bytes);
  }
}

void pack_floats(const formats::Matrix& source, int row, std::byte* group) {
  std::vector<float> values(source.columns);
  source.read_rows(0, 1, values.data());
  for (std::size_t column = 0; column < values.size(); ++column) {
    const std::size_t piece = column / block_columns * 2 + row / 8;
    const std::size_t index = (piece * 8 + row % 8) * block_columns + column % block_columns;
    const Bfloat value = {base::to_bfloat(values[column])};
    std::memcpy(group + index * sizeof value, &value, sizeof value);
  }
}

}  // namespace

Coding coding_of(TensorType type) {
  Coding coding = {};
  with_block(type, [&]<class Block>(const Block& /*tag*/) {
    if constexpr (Supported<Block>) {
      coding = coding_of<Block>();
    } else {
      fail(ErrorKind::unsupported, "this model has {} weights, which the CUDA executor lacks: use the device cpu",
           type_info(type).name);
    }
  });
  return coding;
}

void pack_row(const formats::Matrix& source, int row, std::byte* group) {
  with_block(source.type, [&]<class Block>(const Block& /*tag*/) {
    if constexpr (Block::values == 1) {
      pack_floats(source, row, group);
    } else if constexpr (Supported<Block>) {
      pack_codes<Block>(source.data, source.columns, row, group);
    }
  });
}

}  // namespace dunnock::cuda
