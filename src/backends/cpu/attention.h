#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/activations.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/projection.h"
#include "backends/cpu/rope.h"

namespace dunnock::cpu {

/// One layer's attention, for the tokens of a pass.
struct AttentionLayer {
  std::size_t index;
  const models::Attention& settings;
  const RopeTable* rope;  ///< Or null.
  std::span<const Slot> slots;
  /// Queries, keys and values as `project` lays them out: of every slot for `write_kv`, and of the wanted for `attend`.
  const Rows<float>& projected;
  KvFormat format;

  /// With gated attention, a head's gate follows its query.
  std::size_t query_stride() const { return (settings.gated ? 2 : 1) * settings.head_width; }
  float* query(std::size_t row, std::size_t head) const { return projected[row] + head * query_stride(); }
  float* key(std::size_t row, std::size_t head) const {
    return projected[row] + padded(settings.heads * query_stride()) + head * settings.head_width;
  }
  float* value(std::size_t row, std::size_t head) const {
    return key(row, head) + padded(settings.kv_heads * settings.head_width);
  }

  /// Prepares one head's query or key.
  void norm_and_rope(const RowKernels& kernels, const std::optional<models::Norm>& norm, std::size_t slot,
                     float* head) const {
    if (norm) normalize(kernels, *norm, head, head);
    if (rope != nullptr) rope->apply(kernels, slot, head);
  }

  void prepare_kv(const RowKernels& kernels, std::size_t slot, std::size_t head) const {
    norm_and_rope(kernels, settings.key_norm, slot, key(slot, head));
    if (settings.value_norm) normalize(kernels, *settings.value_norm, value(slot, head), value(slot, head));
  }
};

/// Writes every slot's keys and values into its sequence's pages.
void write_kv(Machine& machine, const AttentionLayer& layer);

class PagedAttention {
 public:
  /// One job does all of this, which saves small models two serial stretches in each layer.
  struct Request {
    std::span<const std::size_t> wanted;  ///< Slots, in ascending order.
    bool writes_kv;        ///< In place of `write_kv`, where all are wanted and each has its own sequence.
    Rows<float>& output;   ///< Gets a row for each slot.
    Activations* rounded;  ///< If set, it gets the results too: a row for each that is wanted.
  };

  void attend(Machine& machine, const AttentionLayer& layer, const Request& request);

 private:
  /// Neighbouring tokens of one sequence, with all the query heads that share one head's keys and values.
  struct Block {
    std::size_t first;  ///< In `wanted`.
    std::size_t tokens;
    std::size_t kv_head;
    Span segments;
    std::size_t parts = 0;  ///< Where its segments' results start in `parts_`, if they are kept.
  };

  struct Task {
    std::size_t block;
    Span segments;
  };

  class Work;

  void attend_in_pieces(Machine& machine, const AttentionLayer& layer, const Request& request);

  std::vector<Block> blocks_;
  std::vector<Task> tasks_;
  std::deque<std::atomic<std::size_t>> unfinished_;  ///< How many of each block's tasks.
  base::Scratch<float> parts_;
};

}  // namespace dunnock::cpu
