#include "backends/cpu/text_batch.h"

#include <algorithm>

namespace dunnock::cpu {
namespace {

// With fewer tokens, a worker's time goes into reading all the weights for itself.
constexpr std::size_t least_share = 48;
// Each worker needs working memory for the whole of its longest text.
constexpr std::size_t longest_dealt_text = 1024;

/// In passes of about equal size, so that none is left with too few tokens to be efficient.
void run_texts(Pass& pass, std::span<const Slot> slots) {
  while (!slots.empty()) {
    const std::size_t share = slots.size() / base::divide_up(slots.size(), Pass::max_slots);
    std::size_t count = 0;
    while (count < share) count += first_text(slots.subspan(count)).size();
    pass.run(slots.first(count));
    slots = slots.subspan(count);
  }
}

}  // namespace

std::span<const Slot> first_text(std::span<const Slot> slots) {
  return {slots.begin(), std::ranges::find(slots.subspan(1), std::size_t{0}, &Slot::position)};
}

TextBatch::TextBatch(Machine& machine, Pass& shared, const backends::Program& program, Weights& weights, base::Isa isa)
    : machine_(machine), shared_(shared) {
  while (workers_.size() < machine.pool.size()) workers_.emplace_back(program, weights, isa);
}

void TextBatch::run(std::span<const Slot> slots) {
  if (!deal(slots)) return run_texts(shared_, slots);
  machine_.pool.run(workers_.size(), [&](std::size_t worker, std::size_t /*thread*/) {
    run_texts(workers_[worker].pass, workers_[worker].slots);
  });
}

bool TextBatch::deal(std::span<const Slot> slots) {
  const std::size_t share = slots.size() / workers_.size();
  if (workers_.size() == 1 || share < least_share) return false;
  for (Worker& worker : workers_) worker.slots.clear();
  const auto load = [](const Worker& worker) { return worker.slots.size(); };
  while (!slots.empty()) {
    const std::span<const Slot> text = first_text(slots);
    std::vector<Slot>& own = std::ranges::min_element(workers_, {}, load)->slots;
    if (text.size() > longest_dealt_text || own.size() + text.size() > share + share / 8) return false;
    own.insert(own.end(), text.begin(), text.end());
    slots = slots.subspan(text.size());
  }
  return true;
}

}  // namespace dunnock::cpu
