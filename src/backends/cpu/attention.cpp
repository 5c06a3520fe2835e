#include "backends/cpu/attention.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "backends/cpu/kv_format.h"
#include "backends/shared/fault.h"
#include "base/math.h"

namespace dunnock::cpu {
namespace {

float query_scale(const models::Attention& settings, std::size_t position) {
  const auto [rate, period] = settings.query_growth;
  if (rate == 0 || position < period) return settings.scale;
  const std::size_t periods = 1 + position / period;
  return static_cast<float>(settings.scale * (1 + rate * base::log(static_cast<double>(periods))));
}

// About this many rows of queries go through a segment while it is in the cache.
constexpr std::size_t block_rows = 48;

Span visible_from(const AttentionLayer& layer, const Slot& slot) {
  const backends::KvStore& store = slot.sequence->store();
  return {store.groups[store.layers[layer.index].group].first_visible(slot.position),
          slot.visible_end(layer.settings.window != 0)};
}

/// Uses the thread's scratch.
void write_head(Machine& machine, std::size_t thread, const AttentionLayer& layer, std::size_t index,
                std::size_t head) {
  const std::size_t width = layer.settings.head_width;
  const Slot& slot = layer.slots[index];
  layer.prepare_kv(machine.rows, index, head);
  const float* key = layer.key(index, head);
  const float* value = layer.value(index, head);
  Half* page = slot.sequence->head_page(layer.index, head, slot.position / page_tokens);
  bool finite = false;
  if (layer.format == KvFormat::bytes) {
    const std::size_t room = padded_head_width(layer.format, width);
    float* both = machine.scratch(thread, 2 * room);
    std::fill(std::copy_n(key, width, both), both + room, 0.0F);
    std::fill(std::copy_n(value, width, both + room), both + 2 * room, 0.0F);
    finite = machine.byte_attention.write_kv(both, both + room, room, slot.position % page_tokens, page);
  } else {
    finite = machine.attention.write_kv(key, value, width, slot.position % page_tokens, layer.format, page);
  }
  if (!finite) backends::report({backends::Fault::Kind::outside_f16, static_cast<backends::Part>(layer.index)});
}

}  // namespace

void write_kv(Machine& machine, const AttentionLayer& layer) {
  machine.each_token(layer.slots.size(), [&](std::size_t index, std::size_t thread) {
    for (std::size_t head = 0; head < layer.settings.kv_heads; ++head) write_head(machine, thread, layer, index, head);
  });
}

/// One thread's work on one block.
class PagedAttention::Work {
 public:
  Work(Machine& machine, std::size_t thread, const AttentionLayer& layer, const Request& request, const Block& block)
      : machine_(machine),
        layer_(layer),
        request_(request),
        slots_(request.wanted.subspan(block.first, block.tokens)),
        block_(block),
        gqa_ratio_(layer.settings.heads / layer.settings.kv_heads),
        width_(layer.settings.head_width),
        padded_(padded_head_width(layer.format, width_)),
        rows_(block.tokens * gqa_ratio_),
        size_(part_size(layer, block)),
        sums_(machine.scratch(thread, 3 * size_)),
        queries_(sums_ + 2 * size_),
        visible_(reinterpret_cast<Span*>(queries_ + rows_ * padded_)) {}

  /// The floats in a block's result for one segment.
  static std::size_t part_size(const AttentionLayer& layer, const Block& block) {
    return block.tokens * layer.settings.heads / layer.settings.kv_heads *
           (padded_head_width(layer.format, layer.settings.head_width) + softmax_floats);
  }

  void prepare_queries() {
    for (std::size_t row = 0; row < rows_; ++row) {
      const std::size_t slot = slots_[row / gqa_ratio_];
      float* query = queries_ + row * padded_;
      std::fill(std::copy_n(projected_query(row), width_, query), query + padded_, 0.0F);
      layer_.norm_and_rope(machine_.rows, layer_.settings.query_norm, slot, query);
      machine_.rows.scale(query, query_scale(layer_.settings, layer_.slots[slot].position), width_);
      if (in_bytes()) machine_.byte_attention.round_query(query, padded_);
      new (visible_ + row) Span(visible_from(layer_, layer_.slots[slot]));
    }
  }

  /// `end` is the segment after the last that this thread will attend to.
  void attend(std::size_t segment, std::size_t end, float* part) const {
    const backends::PagedSequence& sequence = *layer_.slots[slots_[0]].sequence;
    Segment work = {{}, {}, segment * segment_tokens, padded_, rows_, queries_, visible_, part, layer_.format};
    for (std::size_t page = 0; page < segment_pages; ++page) {
      work.pages[page] = sequence.head_page(layer_.index, block_.kv_head, segment * segment_pages + page);
      if (segment + 1 == end) continue;
      work.next_pages[page] = sequence.head_page(layer_.index, block_.kv_head, (segment + 1) * segment_pages + page);
    }
    (in_bytes() ? machine_.byte_attention.attend : machine_.attention.attend)(work);
  }

  /// Merges the segments in order, each given by `part_of(segment, space)`, and writes the block's output.
  template <class PartOf>
  void combine(const PartOf& part_of) const {
    std::fill_n(sums_, size_, 0.0F);
    // A sink is a position before all others, whose value is 0.
    for (std::size_t row = 0; row < rows_ && !layer_.settings.sinks.empty(); ++row) {
      const float score = layer_.settings.sinks[head_of(row)];
      const Softmax sink = {.largest = score, .total = 1 + score * 0};  // So that no infinity passes.
      std::memcpy(sums_ + row * (size_ / rows_) + padded_, &sink, sizeof sink);
    }
    for (std::size_t segment = block_.segments.begin; segment < block_.segments.end; ++segment) {
      machine_.attention.merge(sums_, part_of(segment, sums_ + size_), rows_, padded_);
    }
    for (std::size_t row = 0; row < rows_; ++row) {
      const std::size_t column = head_of(row) * width_;
      float* sums = sums_ + row * (size_ / rows_);
      float* result = request_.output[slots_[row / gqa_ratio_]] + column;
      if (in_bytes()) machine_.byte_attention.rotate(sums, padded_);
      machine_.attention.finish(sums, padded_, width_, result);
      if (layer_.settings.gated) machine_.rows.gate(result, projected_query(row) + width_, width_);
    }
    for (std::size_t token = 0; request_.rounded != nullptr && token < slots_.size(); ++token) {
      const std::size_t column = head_of(0) * width_;
      request_.rounded->set(machine_.rows, block_.first + token, column, gqa_ratio_ * width_,
                            request_.output[slots_[token]] + column);
    }
  }

 private:
  bool in_bytes() const { return layer_.format == KvFormat::bytes; }

  std::size_t head_of(std::size_t row) const { return block_.kv_head * gqa_ratio_ + row % gqa_ratio_; }

  const float* projected_query(std::size_t row) const {
    return layer_.query(block_.first + row / gqa_ratio_, head_of(row));
  }

  Machine& machine_;
  const AttentionLayer& layer_;
  const Request& request_;
  std::span<const std::size_t> slots_;
  const Block& block_;
  std::size_t gqa_ratio_;
  std::size_t width_;
  std::size_t padded_;
  std::size_t rows_;
  std::size_t size_;
  float* sums_;
  float* queries_;
  Span* visible_;
};

void PagedAttention::attend(Machine& machine, const AttentionLayer& layer, const Request& request) {
  const models::Attention& settings = layer.settings;
  const std::span<const std::size_t> wanted = request.wanted;
  request.output.reset(layer.slots.size(), settings.heads * settings.head_width);
  const auto slot = [&](std::size_t i) -> const Slot& { return layer.slots[wanted[i]]; };
  const std::size_t block_tokens = base::divide_up(block_rows, settings.heads / settings.kv_heads);

  // Later tokens have more to attend to, so they go first and the threads end together.
  blocks_.clear();
  std::size_t segments = 0;
  for (std::size_t head = 0; head < settings.kv_heads; ++head) {
    for (std::size_t end = wanted.size(), first = end; end > 0; end = first) {
      while (first > 0 && end - first < block_tokens && slot(first - 1).sequence == slot(end - 1).sequence) --first;
      const Span reach = {visible_from(layer, slot(first)).begin / segment_tokens,
                          base::divide_up(visible_from(layer, slot(end - 1)).end, segment_tokens)};
      blocks_.push_back({first, end - first, head, reach});
      segments += reach.end - reach.begin;
    }
  }

  const std::size_t enough_tasks = 4 * machine.pool.size();
  if (machine.pool.size() > 1 && blocks_.size() < enough_tasks && segments > blocks_.size()) {
    return attend_in_pieces(machine, layer, request);
  }
  const auto attend_block = [&](std::size_t index, std::size_t thread) {
    const Block& block = blocks_[index];
    if (request.writes_kv) write_head(machine, thread, layer, block.first, block.kv_head);
    Work work(machine, thread, layer, request, block);
    work.prepare_queries();
    work.combine([&](std::size_t segment, float* space) {
      work.attend(segment, block.segments.end, space);
      return space;
    });
  };
  machine.pool.run(blocks_.size(), attend_block);
}

// For too few blocks to keep the threads busy. Their segments are shared out, and whoever ends a block merges them.
void PagedAttention::attend_in_pieces(Machine& machine, const AttentionLayer& layer, const Request& request) {
  while (unfinished_.size() < blocks_.size()) unfinished_.emplace_back();
  tasks_.clear();
  std::size_t floats = 0;
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    const auto [begin, end] = blocks_[i].segments;
    const std::size_t pieces = std::min(machine.pool.size(), end - begin);
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      tasks_.push_back({i, {begin + piece * (end - begin) / pieces, begin + (piece + 1) * (end - begin) / pieces}});
    }
    unfinished_[i] = pieces;
    blocks_[i].parts = floats;
    floats += (end - begin) * Work::part_size(layer, blocks_[i]);
  }
  float* parts = parts_.reserve(floats);
  const auto part_of = [&](const Block& block, std::size_t segment) {
    return parts + block.parts + (segment - block.segments.begin) * Work::part_size(layer, block);
  };
  machine.pool.run(tasks_.size(), [&](std::size_t index, std::size_t thread) {
    const Task& task = tasks_[index];
    const Block& block = blocks_[task.block];
    if (request.writes_kv && task.segments.end == block.segments.end)
      write_head(machine, thread, layer, block.first, block.kv_head);
    Work work(machine, thread, layer, request, block);
    work.prepare_queries();
    for (std::size_t segment = task.segments.begin; segment < task.segments.end; ++segment) {
      work.attend(segment, task.segments.end, part_of(block, segment));
    }
    if (--unfinished_[task.block] > 0) return;
    work.combine([&](std::size_t segment, float* /*space*/) { return part_of(block, segment); });
  });
}

}  // namespace dunnock::cpu
