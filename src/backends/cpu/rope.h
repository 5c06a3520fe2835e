#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/machine.h"
#include "models/description.h"

namespace dunnock::cpu {

/// The sines and cosines of one rotary embedding, for the tokens of a pass. Layers with the same settings share them.
class RopeTable {
 public:
  explicit RopeTable(const models::Rope& rope) : rope_(&rope) {}

  void prepare(Machine& machine, std::span<const Slot> slots);
  void apply(const RowKernels& kernels, std::size_t slot, float* head) const;

 private:
  /// The cosines, or the sines, of one token.
  std::size_t row_size() const;

  const models::Rope* rope_;
  std::vector<float> table_;
};

}  // namespace dunnock::cpu
