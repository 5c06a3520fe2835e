#pragma once

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"

// Matrix products, shared out among the threads by rows.
namespace dunnock::cpu {

inline auto activation_kernel(const RowKernels& kernels, models::Activation activation) {
  if (activation == models::Activation::gelu) return kernels.gelu;
  return activation == models::Activation::silu ? kernels.silu : kernels.gelu_tanh;
}

/// Where the results of the next matrix start, after `count` of one.
constexpr std::size_t padded(std::size_t count) { return base::round_up(count, group_rows); }

/// Multiplies `input` by each matrix and adds its bias. In a token's row of `output`, each matrix's results start at
/// the first multiple of 16 after the previous one's.
void project(Machine& machine, Matrices matrices, const Activations& input, Rows<float>& output);

/// hidden = activation(gate(input)) * up(input), or activation(up(input)) for one matrix. Each piece goes into
/// `hidden` while it is in the cache.
void gate_up(Machine& machine, Matrices matrices, models::Activation activation, const Activations& input,
             Activations& hidden);

}  // namespace dunnock::cpu
