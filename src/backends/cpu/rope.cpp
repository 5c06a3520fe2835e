#include "backends/cpu/rope.h"

#include <optional>

#include "base/math.h"

namespace dunnock::cpu {

using Pairing = models::Rope::Pairing;

std::size_t RopeTable::row_size() const {
  return rope_->frequencies.size() * (rope_->pairing == Pairing::adjacent ? 2 : 1);
}

void RopeTable::prepare(Machine& machine, std::span<const Slot> slots) {
  table_.resize(slots.size() * 2 * row_size());
  machine.each_token(slots.size(), [&](std::size_t slot, std::size_t /*thread*/) {
    float* cosines = table_.data() + slot * 2 * row_size();
    float* sines = cosines + row_size();
    const std::optional<RopePosition>& axes = slots[slot].rope_position;
    for (std::size_t pair = 0; pair < rope_->frequencies.size(); ++pair) {
      const std::size_t position = axes ? (*axes)[rope_->axes.empty() ? 0 : rope_->axes[pair]] : slots[slot].position;
      // The angle is rounded to a float, as it was in training.
      const base::SinCos angle = base::sincos(static_cast<float>(position) * rope_->frequencies[pair]);
      const float cosine = static_cast<float>(angle.cos) * rope_->scale;
      const float sine = static_cast<float>(angle.sin) * rope_->scale;
      if (rope_->pairing == Pairing::adjacent) {
        *cosines++ = cosine;
        *sines++ = -sine;
      }
      *cosines++ = cosine;
      *sines++ = sine;
    }
  });
}

void RopeTable::apply(const RowKernels& kernels, std::size_t slot, float* head) const {
  const float* cosines = table_.data() + slot * 2 * row_size();
  if (rope_->pairing == Pairing::quarters) {
    const std::size_t pairs = row_size() / 2;
    for (const std::size_t first : {std::size_t{0}, pairs}) {
      kernels.rotate_halves(head + 2 * first, cosines + first, cosines + row_size() + first, pairs);
    }
    return;
  }
  const auto rotate = rope_->pairing == Pairing::halves ? kernels.rotate_halves : kernels.rotate_adjacent;
  rotate(head, cosines, cosines + row_size(), rope_->frequencies.size());
}

}  // namespace dunnock::cpu
