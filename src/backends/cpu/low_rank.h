#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backends/cpu/activations.h"
#include "backends/cpu/adapter.h"
#include "backends/cpu/machine.h"

namespace dunnock::cpu {

/// What adapters add to the results of some matrices. Each token has its own sequence's adapter, or none.
class LowRankTerms {
 public:
  /// Multiplies `input` by each A. Its rows belong to the slots that `rows` lists.
  void prepare(Machine& machine, backends::WeightRange matrices, const Activations& input, std::span<const Slot> slots,
               std::span<const std::size_t> rows);

  /// Adds the terms to some groups and tokens of the results of one of those matrices. `output` is at the first of
  /// each.
  void add(const Machine& machine, std::size_t matrix, Span groups, Span tokens, float* output,
           std::size_t output_stride) const;

 private:
  /// One term, for neighbouring tokens.
  struct Part {
    const PackedAdapter::Term* term;
    std::size_t matrix;
    Span tokens;
    std::size_t offset;  ///< In `values_`.
    std::size_t stride;
  };

  std::vector<Part> parts_;
  base::Scratch<float> values_;
};

/// Adds what the slot's adapter has for its token, times `scale`, to `x`.
void add_embedding_term(Machine& machine, std::size_t thread, const Slot& slot, float scale, float* x);

}  // namespace dunnock::cpu
