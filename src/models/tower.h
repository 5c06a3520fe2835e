#pragma once

#include <cstddef>
#include <optional>
#include <variant>
#include <vector>

#include "models/description.h"

// A tower for pictures or sound as plain data. It takes a grid with a row of values in each cell: a patch's pixels, or
// one mel bin of one frame. It gives a row for each placeholder.
namespace dunnock::models {

/// The steps before and after a tower's layers, beside `Linear` and `Norm`, which apply to each cell.
namespace grid {

struct Gelu {};
struct Relu {};

/// x = x * factors + offsets
struct Affine {
  std::vector<float> factors = {};
  std::vector<float> offsets = {};
};

/// Makes one cell of each square of cells, with their values side by side. Before a `Linear`, that is a convolution.
struct Gather {
  std::size_t side = 1;
  std::size_t stride = side;
  std::size_t margin = 0;  ///< So many cells of zeros surround the grid.
};

/// Makes one cell of each square of cells, with their mean.
struct Average {
  std::size_t side = 1;
};

/// Makes one cell of each line of cells, with their values side by side.
struct JoinLines {};

/// Adds a square table of positions, stretched over the grid from corner to corner.
struct AddPositions {
  formats::Matrix table = {};  ///< [side * side, width]
  std::size_t side = 0;
};

/// Adds one table's row for the cell's column, and another's for its line.
struct AddAxisPositions {
  formats::Matrix columns = {};
  formats::Matrix lines = {};
};

using Step = std::variant<Linear, Norm, Gelu, Relu, Affine, Gather, Average, JoinLines, AddPositions, AddAxisPositions>;

}  // namespace grid

/// Attention to a few earlier cells, where a key also tells how far back it lies.
struct LocalAttention {
  std::size_t heads = 0;
  std::size_t window = 0;  ///< How many cells a cell sees, itself included.
  Linear query = {};       ///< All five are [width, width].
  Linear key = {};
  Linear value = {};
  Linear output = {};
  Linear distance_key = {};              ///< Of the distance's sines and cosines. It adds to the scaled key.
  std::vector<float> query_scales = {};  ///< For each of a head's values.
  float key_scale = 1;
  float cap = 0;  ///< A score becomes cap * tanh(score / cap).
};

/// output(silu(norm(convolution(a * sigmoid(b))))), where `input` gives a and b.
struct GatedConvolution {
  Linear input = {};  ///< [2 * width, width]
  Convolution convolution = {};
  Norm norm = {};
  Linear output = {};  ///< [width, width]
};

/// x += scale * after(network(before(x)))
struct Branch {
  Norm before = {};
  std::variant<Attention, LocalAttention, GatedConvolution, FeedForward> network = {};
  std::optional<Norm> after = {};
  float scale = 1;
};

struct TowerLayer {
  std::vector<Branch> branches = {};
  std::optional<Norm> last_norm = {};  ///< Its result replaces x.
};

/// Turns x after a layer into values of the text model's width.
struct Projector {
  std::size_t layer = 0;
  std::vector<grid::Step> steps = {};
};

struct Tower {
  std::size_t width = 0;
  std::vector<grid::Step> stem = {};
  /// Each cell sees all others in an `Attention`. Its RoPE's axes 1 and 2 follow the cell's line and column.
  std::vector<TowerLayer> layers = {};
  std::vector<Projector> projectors = {};  ///< Their results stand side by side in a placeholder's row.
};

}  // namespace dunnock::models
