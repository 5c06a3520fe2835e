// A tower's layers are a layer program like any other. This file runs the steps on grids before and after them.

#include "backends/cpu/tower.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "backends/cpu/pass.h"
#include "backends/cpu/projection.h"
#include "base/fail.h"

namespace dunnock::cpu {
namespace {

namespace grid = models::grid;

Grid zeros(std::size_t lines, std::size_t columns, std::size_t width) {
  return {lines, columns, width, std::vector<float>(lines * columns * width)};
}

/// These are a small part of the work and of the weights, so they stay as they are stored.
std::vector<backends::Weight> grid_weights(const models::Tower& tower) {
  std::vector<backends::Weight> weights;
  const auto add = [&](const std::vector<grid::Step>& steps, backends::Part part) {
    for (const grid::Step& step : steps) {
      if (const auto* linear = std::get_if<models::Linear>(&step))
        weights.push_back({*linear, linear->weight.type, part});
    }
  };
  add(tower.stem, backends::embedding_part);
  for (const models::Projector& projector : tower.projectors) add(projector.steps, backends::head_part);
  return weights;
}

/// The two rows of a table between which a cell lies, along one axis.
struct Neighbours {
  Neighbours(std::size_t cell, std::size_t cells, std::size_t side) {
    const std::size_t steps = std::max<std::size_t>(cells - 1, 1);
    const std::size_t first = cell * (side - 1) / steps;
    const float share = static_cast<float>(cell * (side - 1) % steps) / static_cast<float>(steps);
    both = {{{first, 1 - share}, {std::min(first + 1, side - 1), share}}};
  }

  std::array<std::pair<std::size_t, float>, 2> both;  ///< Each with its weight.
};

class TowerRunner {
 public:
  TowerRunner(models::Tower tower, const backends::Options& options, Machine& machine)
      : tower_(std::move(tower)),
        machine_(machine),
        program_(tower_, options),
        weights_(program_.weights, machine.pool),
        grid_sources_(grid_weights(tower_)),
        grid_weights_(grid_sources_, machine.pool) {}

  std::vector<float> run(Grid input) {
    apply(tower_.stem, input);
    std::vector<Slot> slots(input.cells());
    for (std::size_t cell = 0; cell < slots.size(); ++cell) {
      slots[cell] = {.position = cell, .embedding = input[cell]};
      slots[cell].rope_position = {0, static_cast<std::uint32_t>(cell / input.columns),
                                   static_cast<std::uint32_t>(cell % input.columns)};
    }
    std::vector<Grid> parts(tower_.projectors.size());
    // The working memory for a large picture is too much to keep.
    constexpr std::size_t kept_cells = 4096;
    std::optional<Pass> large;
    std::optional<Pass>& pass = slots.size() > kept_cells ? large : pass_;
    if (!pass) pass.emplace(machine_, program_, weights_);
    pass->run(slots, [&](std::size_t projector, const Rows<float>& residual) {
      Grid& x = parts[projector] = zeros(input.lines, input.columns, tower_.width);
      for (std::size_t cell = 0; cell < x.cells(); ++cell) std::copy_n(residual[cell], x.width, x[cell]);
      apply(tower_.projectors[projector].steps, x);
    });

    std::vector<float> rows;
    for (std::size_t cell = 0; cell < parts[0].cells(); ++cell) {
      for (const Grid& part : parts) rows.insert(rows.end(), part[cell], part[cell] + part.width);
    }
    if (!machine_.rows.all_finite(rows.data(), rows.size())) {
      report(backends::Fault{backends::Fault::Kind::not_finite, backends::head_part});
    }
    return rows;
  }

 private:
  void apply(const std::vector<grid::Step>& steps, Grid& x) {
    for (const grid::Step& step : steps) std::visit([&](const auto& kind) { this->apply(kind, x); }, step);
  }

  template <class Work>
  void each_cell(const Grid& x, const Work& work) {
    machine_.each_token(x.cells(), [&](std::size_t cell, std::size_t /*thread*/) { work(cell); });
  }

  void apply(const models::Linear& linear, Grid& x) {
    const auto source = std::ranges::find_if(grid_sources_, [&](const auto& own) { return &own.linear == &linear; });
    const Matrices matrix = grid_weights_[{static_cast<std::size_t>(source - grid_sources_.begin()), 1}];
    Grid result = zeros(x.lines, x.columns, matrix[0].rows);
    for (std::size_t first = 0; first < x.cells(); first += Pass::max_slots) {
      const std::size_t count = std::min(Pass::max_slots, x.cells() - first);
      input_.reset(count, matrix);
      machine_.each_token(count, [&](std::size_t row, std::size_t /*thread*/) {
        input_.set(machine_.rows, row, 0, x.width, x[first + row]);
      });
      project(machine_, matrix, input_, output_);
      for (std::size_t row = 0; row < count; ++row) std::copy_n(output_[row], result.width, result[first + row]);
    }
    x = std::move(result);
  }

  void apply(const models::Norm& norm, Grid& x) {
    each_cell(x, [&](std::size_t cell) { normalize(machine_.rows, norm, x[cell], x[cell]); });
  }

  void apply(const grid::Gelu& /*step*/, Grid& x) {
    each_cell(x, [&](std::size_t cell) { machine_.rows.gelu(x[cell], nullptr, x.width); });
  }

  void apply(const grid::Relu& /*step*/, Grid& x) {
    each_cell(x, [&](std::size_t cell) { machine_.rows.clamp(x[cell], 0, HUGE_VALF, x.width, x[cell]); });
  }

  void apply(const grid::Affine& step, Grid& x) {
    each_cell(x, [&](std::size_t cell) {
      machine_.rows.multiply(x[cell], step.factors.data(), x.width, x[cell]);
      machine_.rows.add(x[cell], step.offsets.data(), 1, x.width);
    });
  }

  void apply(const grid::Gather& step, Grid& x) {
    const auto count = [&](std::size_t cells) { return (cells + 2 * step.margin - step.side) / step.stride + 1; };
    Grid result = zeros(count(x.lines), count(x.columns), step.side * step.side * x.width);
    each_cell(result, [&](std::size_t cell) {
      for (std::size_t i = 0; i < step.side * step.side; ++i) {
        // In the margin before the grid, these wrap around to large numbers.
        const std::size_t line = cell / result.columns * step.stride + i / step.side - step.margin;
        const std::size_t column = cell % result.columns * step.stride + i % step.side - step.margin;
        if (line >= x.lines || column >= x.columns) continue;
        std::copy_n(x[line * x.columns + column], x.width, result[cell] + i * x.width);
      }
    });
    x = std::move(result);
  }

  void apply(const grid::Average& step, Grid& x) {
    const std::size_t count = step.side * step.side;
    Grid result = zeros(x.lines / step.side, x.columns / step.side, x.width);
    each_cell(result, [&](std::size_t cell) {
      const std::size_t corner = (cell / result.columns * x.columns + cell % result.columns) * step.side;
      for (std::size_t i = 0; i < count; ++i) {
        const float* added = x[corner + i / step.side * x.columns + i % step.side];
        machine_.rows.add(result[cell], added, 1 / static_cast<float>(count), x.width);
      }
    });
    x = std::move(result);
  }

  static void apply(const grid::JoinLines& /*step*/, Grid& x) { x.width *= std::exchange(x.columns, 1); }

  void apply(const grid::AddPositions& step, Grid& x) {
    if (positions_.empty()) positions_ = step.table.values();
    each_cell(x, [&](std::size_t cell) {
      const Neighbours lines(cell / x.columns, x.lines, step.side);
      const Neighbours columns(cell % x.columns, x.columns, step.side);
      for (const auto& [line, line_weight] : lines.both) {
        for (const auto& [column, column_weight] : columns.both) {
          const float weight = line_weight * column_weight;
          if (weight != 0)
            machine_.rows.add(x[cell], &positions_[(line * step.side + column) * x.width], weight, x.width);
        }
      }
    });
  }

  void apply(const grid::AddAxisPositions& step, Grid& x) {
    if (x.columns > step.columns.rows || x.lines > step.lines.rows) {
      fail(ErrorKind::invalid_argument,
           "a picture of {} x {} patches is too long: the model has {} positions on a side", x.columns, x.lines,
           step.lines.rows);
    }
    const std::vector<float> columns = step.columns.slice(0, x.columns).values();
    const std::vector<float> lines = step.lines.slice(0, x.lines).values();
    each_cell(x, [&](std::size_t cell) {
      machine_.rows.add(x[cell], &columns[cell % x.columns * x.width], 1, x.width);
      machine_.rows.add(x[cell], &lines[cell / x.columns * x.width], 1, x.width);
    });
  }

  const models::Tower tower_;
  Machine& machine_;
  const backends::Program program_;
  Weights weights_;
  const std::vector<backends::Weight> grid_sources_;
  const Weights grid_weights_;
  std::vector<float> positions_;  ///< The table of the stem's `AddPositions`, decoded.
  std::optional<Pass> pass_;
  Activations input_;
  Rows<float> output_;
};

}  // namespace

RunTower load_tower(models::Tower tower, const backends::Options& options, Executor& executor) {
  const auto runner = std::make_shared<TowerRunner>(std::move(tower), options, machine_of(executor));
  return [runner](Grid input) { return runner->run(std::move(input)); };
}

}  // namespace dunnock::cpu
