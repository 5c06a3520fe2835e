#include "backends/cpu/low_rank.h"

#include <algorithm>

#include "backends/cpu/projection.h"

namespace dunnock::cpu {
namespace {

// A has few rows, so its product is shared out among the threads by tokens.
constexpr std::size_t most_tokens = 48;

const PackedAdapter* adapter_of(const Slot& slot) {
  return slot.sequence != nullptr ? static_cast<const PackedAdapter*>(slot.sequence->adapter()) : nullptr;
}

const Half* groups_from(const PackedMatrix& b, std::size_t first_group) {
  return reinterpret_cast<const Half*>(b.data + first_group * b.group_bytes);
}

}  // namespace

void LowRankTerms::prepare(Machine& machine, backends::WeightRange matrices, const Activations& input,
                           std::span<const Slot> slots, std::span<const std::size_t> rows) {
  parts_.clear();
  std::size_t floats = 0;
  for (std::size_t begin = 0, end = 0; begin < input.tokens(); begin = end) {
    const PackedAdapter* adapter = adapter_of(slots[rows[begin]]);
    while (end < input.tokens() && end - begin < most_tokens && adapter_of(slots[rows[end]]) == adapter) ++end;
    for (std::size_t matrix = 0; adapter != nullptr && matrix < matrices.count; ++matrix) {
      const PackedAdapter::Term* term = adapter->term(matrices.first + matrix);
      if (term == nullptr) continue;
      parts_.push_back({term, matrix, {begin, end}, floats, padded(term->scales.size())});
      floats += (end - begin + spare_tokens) * parts_.back().stride;
    }
  }
  values_.reserve(floats);
  machine.pool.run(parts_.size(), [&](std::size_t index, std::size_t /*thread*/) {
    const auto& [term, matrix, tokens, offset, stride] = parts_[index];
    float* values = values_.data() + offset;
    multiply(machine, *term->a, {0, term->a->groups()}, input, tokens, values, stride);
    for (std::size_t token = tokens.begin; token < tokens.end; ++token, values += stride) {
      machine.rows.multiply(values, term->scales.data(), term->scales.size(), values);
    }
  });
}

void LowRankTerms::add(const Machine& machine, std::size_t matrix, Span groups, Span tokens, float* output,
                       std::size_t output_stride) const {
  for (const Part& part : parts_) {
    const std::size_t begin = std::max(tokens.begin, part.tokens.begin);
    const std::size_t end = std::min(tokens.end, part.tokens.end);
    if (part.matrix != matrix || begin >= end) continue;
    machine.low_rank.add({.weights = groups_from(*part.term->b, groups.begin),
                          .groups = groups.end - groups.begin,
                          .rank = part.term->scales.size(),
                          .tokens = end - begin,
                          .input = values_.data() + part.offset + (begin - part.tokens.begin) * part.stride,
                          .input_stride = part.stride,
                          .output = output + (begin - tokens.begin) * output_stride,
                          .output_stride = output_stride});
  }
}

void add_embedding_term(Machine& machine, std::size_t thread, const Slot& slot, float scale, float* x) {
  const PackedAdapter* adapter = adapter_of(slot);
  const PackedAdapter::Term* term = adapter != nullptr ? adapter->embedding_term() : nullptr;
  if (term == nullptr || slot.embedding != nullptr) return;
  float* values = machine.scratch(thread, term->scales.size());
  adapter->read_token(slot.token, scale, values);
  machine.low_rank.add({groups_from(*term->b, 0), term->b->groups(), term->scales.size(), 1, values, 0, x, 0});
}

}  // namespace dunnock::cpu
