#pragma once

#include <algorithm>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"

// Matrix products, shared out among the threads by rows and by tokens.
namespace dunnock::cpu {

class LowRankTerms;

inline auto activation_kernel(const RowKernels& kernels, models::Activation activation) {
  if (activation == models::Activation::gelu) return kernels.gelu;
  if (activation == models::Activation::clamped_silu) return kernels.clamped_silu;
  return activation == models::Activation::silu ? kernels.silu : kernels.gelu_tanh;
}

/// Where the results of the next matrix start, after `count` of one.
constexpr std::size_t padded(std::size_t count) { return base::round_up(count, group_rows); }

/// Cuts `count` into nearly equal parts, each a whole number of units.
struct Cut {
  std::size_t count;
  std::size_t unit;
  std::size_t parts;

  Span operator[](std::size_t part) const { return {begin(part), begin(part + 1)}; }
  std::size_t begin(std::size_t part) const {
    return std::min(count, part * base::divide_up(count, unit) / parts * unit);
  }
};

/// Multiplies some of the `given` tokens by some groups of a matrix and adds their bias, on this thread. `output`
/// starts at the first of each, and needs room for spare tokens.
void multiply(const Machine& machine, const PackedMatrix& matrix, Span groups, const Activations& given, Span tokens,
              float* output, std::size_t output_stride);

/// Multiplies `input` by each matrix and adds its bias. In a token's row of `output`, each matrix's results start at
/// the first multiple of 16 after the previous one's. `terms`, here and below, are added after the bias.
void project(Machine& machine, Matrices matrices, const Activations& input, Rows<float>& output,
             const LowRankTerms* terms = nullptr);

/// hidden = activation(gate(input)) * up(input), or activation(up(input)) for one matrix. Each piece goes into
/// `hidden` while it is in the cache.
void gate_up(Machine& machine, Matrices matrices, models::Activation activation, const Activations& input,
             Activations& hidden, const LowRankTerms* terms = nullptr);

/// One thread's part of that: the groups from an even one on. Token 0 of `input` is `first_token` of `hidden`.
void gate_up_part(Machine& machine, std::size_t thread, Matrices matrices, models::Activation activation,
                  const Activations& input, Span groups, Span tokens, Activations& hidden, std::size_t first_token,
                  const LowRankTerms* terms = nullptr);

/// Adds some tokens of `input` to the `squares` of each matrix that has them.
void measure_inputs(Matrices matrices, const Activations& input, Span tokens);

}  // namespace dunnock::cpu
