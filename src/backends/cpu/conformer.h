#pragma once

#include <cstddef>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"
#include "models/tower.h"

// The mixers of a tower for sound. Each takes the `projected` rows of one whole sound, and uses them up.
namespace dunnock::cpu {

void attend_locally(Machine& machine, const models::LocalAttention& attention, Matrices distance_key, std::size_t cells,
                    const Rows<float>& projected, Rows<float>& output);

void convolve_gated(Machine& machine, const models::GatedConvolution& mixer, std::size_t cells,
                    const Rows<float>& projected, Rows<float>& output);

}  // namespace dunnock::cpu
