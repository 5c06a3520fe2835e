#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "backends/shared/options.h"
#include "dunnock/executor.h"
#include "models/tower.h"

namespace dunnock::cpu {

/// Cells line by line, each with `width` values.
struct Grid {
  std::size_t lines = 0;
  std::size_t columns = 0;
  std::size_t width = 0;
  std::vector<float> values = {};

  std::size_t cells() const { return lines * columns; }
  float* operator[](std::size_t cell) { return values.data() + cell * width; }
  const float* operator[](std::size_t cell) const { return values.data() + cell * width; }
};

/// Gives the rows of one view or sound.
using RunTower = std::function<std::vector<float>(Grid input)>;

/// Packs the weights. The tower runs on the threads of `executor`, which is the CPU's and must outlive it, so neither
/// this call nor those of its result may overlap a `forward`.
RunTower load_tower(models::Tower tower, const backends::Options& options, Executor& executor);

}  // namespace dunnock::cpu
