#pragma once

#include <cstddef>
#include <vector>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"

namespace dunnock::cpu {

/// Keeps the rounding of a head's input from costing more than that of its weights.
///
/// A channel that dwarfs the others, as in GPT-2, leaves the rest of its block no precision. For such a token, what the
/// rounding lost is rounded in turn, and goes through the head as one more token. Each token decides this alone.
class SecondRounding {
 public:
  /// `input` has the rows of `exact` from `first` on. Appends a row to it for each token that needs one.
  void extend(const Machine& machine, Matrices head, const Rows<float>& exact, std::size_t first, Activations& input);

  /// Adds the results of those rows to their tokens'.
  void add(Machine& machine, const Rows<float>& logits, std::size_t vocabulary) const;

 private:
  std::size_t tokens_ = 0;
  std::vector<std::size_t> owners_;  ///< The token of each added row.
  Rows<float> remainders_;
};

}  // namespace dunnock::cpu
