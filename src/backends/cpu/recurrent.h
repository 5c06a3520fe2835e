#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"

// Mixers that carry a state of fixed size from token to token. Each kind has a file of its own.
namespace dunnock::cpu {

/// One layer's work, for the tokens of a pass.
struct RecurrentLayer {
  std::span<const Slot> slots;
  std::size_t first_state;       ///< Where the layer's part of a state starts.
  const Rows<float>& projected;  ///< The results of the mixer's input matrices. They are used up.
  const Rows<float>& output;

  /// Convolves `count` channels from `first` on, at `x`. The convolution's memory comes first in the layer's state.
  void convolve(const Machine& machine, const models::Convolution& convolution, std::size_t slot, std::size_t first,
                std::size_t count, float* x) const;
};

/// The floats of a mixer's state: a whole number of vectors.
std::size_t recurrent_floats(const models::Mixer& mixer);
std::size_t state_floats(const models::Convolution& convolution);
std::size_t state_floats(const models::DeltaNet& mixer);

void mix(Machine& machine, const models::ShortConvolution& mixer, const RecurrentLayer& layer);
void mix(Machine& machine, const models::DeltaNet& mixer, const RecurrentLayer& layer);

}  // namespace dunnock::cpu
