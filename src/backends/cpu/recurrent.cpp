#include "backends/cpu/recurrent.h"

#include "backends/cpu/projection.h"

namespace dunnock::cpu {

void RecurrentLayer::convolve(const Machine& machine, const models::Convolution& convolution, std::size_t slot,
                              std::size_t first, std::size_t count, float* x) const {
  machine.recurrent.convolve(
      {count, convolution.size, convolution.channels(), convolution.taps.data() + first,
       slots[slot].state_before + first_state + first, slots[slot].state_after + first_state + first},
      x);
  if (!convolution.bias.empty()) machine.rows.add(x, convolution.bias.data() + first, 1, count);
}

std::size_t state_floats(const models::Convolution& convolution) {
  return padded((convolution.size - 1) * convolution.channels());
}

std::size_t recurrent_floats(const models::Mixer& mixer) {
  if (const auto* own = std::get_if<models::ShortConvolution>(&mixer)) return state_floats(own->convolution);
  return state_floats(std::get<models::DeltaNet>(mixer));
}

}  // namespace dunnock::cpu
