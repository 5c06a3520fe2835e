#include "formats/scale_search.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/fail.h"
#include "base/half.h"
#include "base/isa.h"
#include "formats/blocks.h"

namespace dunnock::formats {
namespace {

// The grid of each type that the search writes.
constexpr Grid grid_of(const BlockQ4_0& /*tag*/) { return {1, 32, -8, 7}; }
constexpr Grid grid_of(const BlockQ5_0& /*tag*/) { return {1, 32, -16, 15}; }
constexpr Grid grid_of(const BlockQ5_1& /*tag*/) { return {1, 32, 0, 31}; }
constexpr Grid grid_of(const BlockQ4_K& /*tag*/) { return {8, 32, 0, 15, nullptr, 0, 63}; }
constexpr Grid grid_of(const BlockQ5_K& /*tag*/) { return {8, 32, 0, 31, nullptr, 0, 63}; }
constexpr Grid grid_of(const BlockQ6_K& /*tag*/) { return {16, 16, -32, 31, nullptr, -128, 127}; }
constexpr Grid grid_of(const BlockIQ4_NL& /*tag*/) { return {1, 32, -127, 113, iq4_levels.data()}; }
constexpr Grid grid_of(const BlockIQ4_XS& /*tag*/) { return {8, 32, -127, 113, iq4_levels.data(), -32, 31}; }

template <class Block>
concept Searched = requires(Block block) { grid_of(block); };

/// By level, counted from the lowest.
constexpr auto iq4_codes = [] {
  std::array<std::uint8_t, 256> codes = {};
  for (std::uint8_t code = 0; code < 16; ++code) codes[iq4_levels[code] - iq4_levels[0]] = code;
  return codes;
}();

/// What the search found for one block.
struct Found {
  const BlockSearch& search;
  std::size_t lane;
  std::array<std::uint8_t, BlockSearch::most_values> codes = {};

  int factor(std::size_t group) const { return static_cast<int>(search.factors[group][lane]); }
  int minimum(std::size_t group) const { return -static_cast<int>(search.offset_factors[group][lane]); }

  /// Puts `bits` bits of each code, from bit `shift` up, where `nibble<width>` and its like read them.
  template <std::size_t width, std::size_t bits, std::size_t size>
  void put(std::array<std::uint8_t, size>& bytes, int shift) const {
    constexpr std::size_t parts = 8 / bits;
    for (std::size_t run = 0; run < size / width * parts; ++run) {
      for (std::size_t i = 0; i < width; ++i) {
        bytes[run / parts * width + i] |= ((codes[run * width + i] >> shift) & ((1 << bits) - 1)) << run % parts * bits;
      }
    }
  }
};

GroupScales group_scales(const Found& found) {
  GroupScales scales = {};
  for (std::size_t i = 0; i < 4; ++i) {
    scales.bits[i] = found.factor(i) | (found.factor(i + 4) >> 4) << 6;
    scales.bits[i + 4] = found.minimum(i) | (found.minimum(i + 4) >> 4) << 6;
    scales.bits[i + 8] = (found.factor(i + 4) & 15) | (found.minimum(i + 4) & 15) << 4;
  }
  return scales;
}

/// The types with one group.
template <class Block>
void put(Block& block, const Found& found) {
  found.put<16, 4>(block.qs, 0);
  if constexpr (requires { block.qh; }) found.put<1, 1>(block.qh, 4);
  if constexpr (requires { block.m; }) block.m = base::to_half(found.search.dmin[found.lane]);
}

template <class Block>
  requires requires { Block::dmin; }
void put(Block& block, const Found& found) {
  block.dmin = base::to_half(found.search.dmin[found.lane]);
  block.scales = group_scales(found);
  found.put<32, 4>(block.qs, 0);
  if constexpr (requires { block.qh; }) found.put<32, 1>(block.qh, 4);
}

void put(BlockQ6_K& block, const Found& found) {
  for (std::size_t group = 0; group < 16; ++group) block.scales[group] = static_cast<std::int8_t>(found.factor(group));
  found.put<64, 4>(block.ql, 0);
  found.put<32, 2>(block.qh, 4);
}

void put(BlockIQ4_XS& block, const Found& found) {
  for (std::size_t group = 0; group < 8; ++group) {
    const int stored = found.factor(group) + 32;
    block.scales_low[group / 2] |= (stored & 15) << (group % 2 * 4);
    block.scales_high |= (stored >> 4) << (2 * group);
  }
  found.put<16, 4>(block.qs, 0);
}

template <Searched Block>
Block found_block(const BlockSearch& search, std::size_t lane) {
  constexpr Grid grid = grid_of(Block());
  Found found = {search, lane};
  for (std::size_t i = 0; i < Block::values; ++i) {
    const int rank = static_cast<int>(search.levels[i][lane]) - grid.lowest_level;
    found.codes[i] = grid.table != nullptr ? iq4_codes[rank] : rank;
  }
  Block block = {};
  block.d = base::to_half(search.d[lane]);
  put(block, found);
  return block;
}

template <Searched Block>
void search_blocks(std::span<const float> values, std::span<const float> importance, std::byte* stored) {
  // Asking the processor is slow in a virtual machine, and this runs for every few rows.
  static const auto& kernels = base::kernels<SearchKernels>(base::selected_isa());
  const auto search = std::make_unique<BlockSearch>();
  const std::size_t blocks = values.size() / Block::values;
  for (std::size_t first = 0; first < blocks; first += BlockSearch::blocks) {
    const std::size_t count = std::min(BlockSearch::blocks, blocks - first);
    for (std::size_t lane = 0; lane < BlockSearch::blocks; ++lane) {
      const std::size_t start = (first + std::min(lane, count - 1)) * Block::values;
      const float* weights = importance.empty() ? nullptr : &importance[start % importance.size()];
      for (std::size_t i = 0; i < Block::values; ++i) {
        search->values[i][lane] = values[start + i];
        search->weights[i][lane] = weights != nullptr ? weights[i] : 1;
      }
    }
    kernels.search(grid_of(Block()), *search);
    for (std::size_t lane = 0; lane < count; ++lane) {
      const auto block = found_block<Block>(*search, lane);
      std::memcpy(stored + (first + lane) * sizeof block, &block, sizeof block);
    }
  }
}

}  // namespace

bool has_scale_search(TensorType type) {
  bool searched = false;
  with_block(type, [&]<class Block>(const Block& /*tag*/) { searched = Searched<Block>; });
  return searched;
}

void quantize_by_search(TensorType type, std::span<const float> values, std::span<const float> importance,
                        std::byte* stored) {
  with_block(type, [&]<class Block>(const Block& /*tag*/) {
    if constexpr (Searched<Block>) {
      search_blocks<Block>(values, importance, stored);
    } else {
      fail(ErrorKind::unsupported, "cannot quantize to {}", type_info(type).name);
    }
  });
}

}  // namespace dunnock::formats
