// A task packs one head's keys and values as F32 matrices, so scores and weighted values are both ordinary products.

#include "backends/cpu/bidirectional_attention.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "backends/cpu/projection.h"
#include "backends/cpu/text_batch.h"

namespace dunnock::cpu {
namespace {

// So many queries share one packing of the keys and values, and so many of them have their scores at once.
constexpr std::size_t block_queries = 264;
constexpr std::size_t tile_queries = 66;

/// Some of a text's queries. Both count slots.
struct Block {
  Span text;
  Span queries;
};

std::vector<Block> blocks_of(std::span<const Slot> slots, bool queried_only) {
  std::vector<Block> blocks;
  for (std::size_t first = 0, end = 0; first < slots.size(); first = end) {
    end = first + first_text(slots.subspan(first)).size();
    Span wanted = {first, end};
    while (queried_only && wanted.begin < wanted.end && !slots[wanted.begin].is_queried()) ++wanted.begin;
    while (queried_only && wanted.begin < wanted.end && !slots[wanted.end - 1].is_queried()) --wanted.end;
    for (std::size_t begin = wanted.begin; begin < wanted.end; begin += block_queries) {
      blocks.push_back({{first, end}, {begin, std::min(wanted.end, begin + block_queries)}});
    }
  }
  return blocks;
}

void norm_and_rope(Machine& machine, const AttentionLayer& layer) {
  const models::Attention& settings = layer.settings;
  if (layer.rope == nullptr && !settings.query_norm && !settings.key_norm && !settings.value_norm) return;
  machine.each_token(layer.slots.size(), [&](std::size_t slot, std::size_t /*thread*/) {
    for (std::size_t head = 0; head < settings.heads; ++head) {
      layer.norm_and_rope(machine.rows, settings.query_norm, slot, layer.query(slot, head));
      if (head < settings.kv_heads) layer.prepare_kv(machine.rows, slot, head);
    }
  });
}

/// One thread's work on one head of one block.
class HeadWork {
 public:
  HeadWork(Machine& machine, std::size_t thread, const AttentionLayer& layer, const Block& block, std::size_t head)
      : machine_(machine),
        layer_(layer),
        block_(block),
        head_(head),
        width_(layer.settings.head_width),
        seen_{visible_from(block.queries.begin).begin, visible_from(block.queries.end - 1).end},
        count_(seen_.end - seen_.begin),
        // Room for the zeros that `exponentiate` appends, and an odd number of cache lines.
        scores_stride_((padded(count_) + group_rows) | group_rows) {
    constexpr std::size_t rows = tile_queries + spare_tokens;
    const std::size_t matrix = padded(count_) * padded(width_);
    keys_ = machine.scratch(thread, 2 * matrix + rows * (scores_stride_ + padded(width_)));
    values_ = keys_ + matrix;
    scores_ = values_ + matrix;
    sums_ = scores_ + rows * scores_stride_;
  }

  void run(const Rows<float>& output) const {
    pack();
    for (std::size_t first = block_.queries.begin; first < block_.queries.end; first += tile_queries) {
      attend(first, std::min(tile_queries, block_.queries.end - first), output);
    }
  }

 private:
  Span visible_from(std::size_t slot) const {
    if (layer_.settings.window == 0) return block_.text;
    const std::size_t reach = layer_.settings.window / 2;
    return {slot - std::min(reach, slot - block_.text.begin), std::min(block_.text.end, slot + reach + 1)};
  }

  /// The keys as [position / 16][width][position % 16], and the values as [width / 16][position][width % 16]. The lanes
  /// past a head's last value hold whatever follows it, and their results are not used.
  void pack() const {
    const std::size_t kv_head = head_ / (layer_.settings.heads / layer_.settings.kv_heads);
    const std::size_t last_group = (padded(count_) - group_rows) * width_;
    std::fill_n(keys_ + last_group, group_rows * width_, 0.0F);
    for (std::size_t position = 0; position < count_; ++position) {
      const float* key = layer_.key(seen_.begin + position, kv_head);
      const float* value = layer_.value(seen_.begin + position, kv_head);
      float* lane = keys_ + position / group_rows * group_rows * width_ + position % group_rows;
      for (std::size_t i = 0; i < width_; ++i) lane[i * group_rows] = key[i];
      for (std::size_t i = 0; i < width_; i += group_rows) {
        std::memcpy(values_ + i * count_ + position * group_rows, value + i, group_rows * sizeof(float));
      }
    }
  }

  void attend(std::size_t first, std::size_t queries, const Rows<float>& output) const {
    const auto multiply = [&](const float* matrix, std::size_t rows, std::size_t columns, const float* input,
                              std::size_t input_stride, float* result, std::size_t result_stride) {
      machine_.products.multiply({formats::TensorType::f32, reinterpret_cast<const std::byte*>(matrix),
                                  padded(rows) / group_rows, columns, queries, input, input_stride, result,
                                  result_stride, usual_streaming});
    };
    multiply(keys_, count_, width_, layer_.query(first, head_), layer_.projected.stride(), scores_, scores_stride_);
    std::array<float, tile_queries> totals = {};
    for (std::size_t row = 0; row < queries; ++row) {
      float* scores = scores_ + row * scores_stride_;
      const auto [begin, end] = visible_from(first + row);
      totals[row] = machine_.rows.exponentiate(scores + (begin - seen_.begin), layer_.settings.scale, end - begin);
      std::fill(scores, scores + (begin - seen_.begin), 0.0F);
      std::fill(scores + (end - seen_.begin), scores + count_, 0.0F);
    }
    multiply(values_, width_, count_, scores_, scores_stride_, sums_, padded(width_));
    for (std::size_t row = 0; row < queries; ++row) {
      float* sums = sums_ + row * padded(width_);
      machine_.rows.scale(sums, 1 / totals[row], width_);
      std::copy_n(sums, width_, output[first + row] + head_ * width_);
    }
  }

  Machine& machine_;
  const AttentionLayer& layer_;
  const Block& block_;
  std::size_t head_;
  std::size_t width_;
  Span seen_;  ///< The slots that any of the queries sees.
  std::size_t count_;
  std::size_t scores_stride_;
  float* keys_ = nullptr;
  float* values_ = nullptr;
  float* scores_ = nullptr;
  float* sums_ = nullptr;
};

}  // namespace

void attend_both_ways(Machine& machine, const AttentionLayer& layer, bool queried_only, Rows<float>& output) {
  const std::size_t heads = layer.settings.heads;
  output.reset(layer.slots.size(), heads * layer.settings.head_width);
  norm_and_rope(machine, layer);
  const std::vector<Block> blocks = blocks_of(layer.slots, queried_only);
  machine.pool.run(blocks.size() * heads, [&](std::size_t task, std::size_t thread) {
    HeadWork(machine, thread, layer, blocks[task / heads], task % heads).run(output);
  });
}

}  // namespace dunnock::cpu
