#include <algorithm>

#include "backends/cpu/recurrent.h"

namespace dunnock::cpu {

void mix(Machine& machine, const models::ShortConvolution& mixer, const RecurrentLayer& layer) {
  const std::size_t width = mixer.convolution.channels();
  const std::size_t share = layer.slots.size() < 4 ? width : 256;
  machine.pool.run(base::divide_up(width, share), [&](std::size_t task, std::size_t /*thread*/) {
    const std::size_t first = task * share;
    const std::size_t count = std::min(share, width - first);
    for (std::size_t slot = 0; slot < layer.slots.size(); ++slot) {
      const float* input = layer.projected[slot] + first;
      float* x = layer.output[slot] + first;
      machine.rows.multiply(input, input + 2 * width, count, x);
      layer.convolve(machine, mixer.convolution, slot, first, count, x);
      machine.rows.multiply(input + width, x, count, x);
    }
  });
}

}  // namespace dunnock::cpu
