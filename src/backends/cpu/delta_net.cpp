#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/cpu/projection.h"
#include "backends/cpu/recurrent.h"
#include "base/math.h"

namespace dunnock::cpu {
namespace {

// So many tokens are prepared, applied and finished together, while their rows are in the cache.
constexpr std::size_t tokens_at_once = 32;

std::size_t matrix_floats(const models::DeltaNet& mixer) { return mixer.key_width * padded(mixer.value_width); }

double softplus(double x) { return x > 20 ? x : base::log(1 + base::exp(x)); }

/// One key head with its value heads. They need nothing of the others.
class DeltaHeadWork {
 public:
  DeltaHeadWork(const Machine& machine, const models::DeltaNet& mixer, const RecurrentLayer& layer,
                std::size_t key_head)
      : machine_(machine),
        mixer_(mixer),
        layer_(layer),
        key_head_(key_head),
        query_(key_head * mixer.key_width),
        key_(query_ + mixer.key_heads * mixer.key_width),
        values_(2 * mixer.key_heads * mixer.key_width),
        gates_(padded(mixer.convolution.channels())),
        strengths_(gates_ + padded(mixer.value_heads * mixer.value_width)),
        steps_(strengths_ + padded(mixer.value_heads)) {}

  /// The slots write one state.
  void run(Span slots) const {
    for (std::size_t slot = slots.begin; slot < slots.end; ++slot) {
      const auto width = static_cast<float>(mixer_.key_width);
      machine_.rows.set_length(convolved(slot, query_, mixer_.key_width), mixer_.key_width, 1e-6F,
                               1 / std::sqrt(width));
      machine_.rows.set_length(convolved(slot, key_, mixer_.key_width), mixer_.key_width, 1e-6F, 1);
    }
    const std::size_t group_size = mixer_.value_heads / mixer_.key_heads;
    for (std::size_t i = 0; i < group_size; ++i) {
      const std::size_t head = mixer_.tiled ? i * mixer_.key_heads + key_head_ : key_head_ * group_size + i;
      for (std::size_t slot = slots.begin; slot < slots.end; ++slot) prepare(slot, head);
      apply(slots, head);
      for (std::size_t slot = slots.begin; slot < slots.end; ++slot) finish(slot, head);
    }
  }

 private:
  float* convolved(std::size_t slot, std::size_t first, std::size_t count) const {
    float* x = layer_.projected[slot] + first;
    layer_.convolve(machine_, mixer_.convolution, slot, first, count, x);
    machine_.rows.silu(x, nullptr, count);
    return x;
  }

  /// Turns the head's step into its decay, and its strength into a share.
  void prepare(std::size_t slot, std::size_t head) const {
    convolved(slot, values_ + head * mixer_.value_width, mixer_.value_width);
    float& step = layer_.projected[slot][steps_ + head];
    float& strength = layer_.projected[slot][strengths_ + head];
    const double exponent = mixer_.rates[head] * softplus(step + mixer_.step_bias[head]);
    // An infinity would pass as a decay or a share of 0 or 1.
    const bool sound = std::isfinite(step + mixer_.step_bias[head] + mixer_.rates[head] + strength);
    // A smaller decay would fill the matrix with denormals, which are slow.
    step = exponent < -40 ? 0 : static_cast<float>(base::exp(exponent));
    strength = sound ? static_cast<float>(1 / (1 + base::exp(-strength))) : std::nanf("");
  }

  void apply(Span slots, std::size_t head) const {
    float* row = layer_.projected[slots.begin];
    const std::size_t matrix = layer_.first_state + state_floats(mixer_.convolution) + head * matrix_floats(mixer_);
    machine_.recurrent.apply_delta_rule({
        .tokens = slots.end - slots.begin,
        .key_width = mixer_.key_width,
        .value_width = mixer_.value_width,
        .stride = layer_.projected.stride(),
        .queries = row + query_,
        .keys = row + key_,
        .decays = row + steps_ + head,
        .strengths = row + strengths_ + head,
        .values = row + values_ + head * mixer_.value_width,
        .from = layer_.slots[slots.begin].state_before + matrix,
        .to = layer_.slots[slots.begin].state_after + matrix,
    });
  }

  void finish(std::size_t slot, std::size_t head) const {
    const std::size_t width = mixer_.value_width;
    float* value = layer_.projected[slot] + values_ + head * width;
    float* result = layer_.output[slot] + head * width;
    normalize(machine_.rows, mixer_.norm, value, value);
    std::copy_n(layer_.projected[slot] + gates_ + head * width, width, result);
    machine_.rows.silu(result, value, width);
  }

  const Machine& machine_;
  const models::DeltaNet& mixer_;
  const RecurrentLayer& layer_;
  std::size_t key_head_;
  std::size_t query_, key_, values_, gates_, strengths_, steps_;  // Columns of a projected row.
};

}  // namespace

std::size_t state_floats(const models::DeltaNet& mixer) {
  return state_floats(mixer.convolution) + mixer.value_heads * matrix_floats(mixer);
}

void mix(Machine& machine, const models::DeltaNet& mixer, const RecurrentLayer& layer) {
  const std::span<const Slot> slots = layer.slots;
  std::vector<Span> sequences;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (i == 0 || slots[i].sequence != slots[i - 1].sequence) sequences.push_back({i, i});
    ++sequences.back().end;
  }
  machine.pool.run(mixer.key_heads * sequences.size(), [&](std::size_t task, std::size_t /*thread*/) {
    const DeltaHeadWork work(machine, mixer, layer, task / sequences.size());
    const Span own = sequences[task % sequences.size()];
    for (std::size_t first = own.begin, end = first; first < own.end; first = end) {
      const std::size_t limit = std::min(own.end, first + tokens_at_once);
      while (end < limit && slots[end].state_after == slots[first].state_after) ++end;
      work.run({first, end});
    }
  });
}

}  // namespace dunnock::cpu
