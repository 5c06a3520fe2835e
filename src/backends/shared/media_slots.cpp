#include "backends/shared/media_slots.h"

#include <algorithm>
#include <cstdint>

#include "base/fail.h"

namespace dunnock::backends {
namespace {

/// How far the block moves on the RoPE position of the text.
std::uint32_t advance_of(const MediaBlock& block) {
  if (block.positions.empty()) return static_cast<std::uint32_t>(block.size);
  std::uint32_t greatest = 0;
  for (const RopePosition& position : block.positions) greatest = std::max(greatest, std::ranges::max(position));
  return greatest + 1;
}

}  // namespace

void check_media(const Run& run, const models::Description& model) {
  const std::size_t begin = run.sequence->size();
  const std::size_t end = begin + run.tokens.size();
  const std::size_t width = model.embedding.columns;
  std::size_t previous_end = 0;
  for (const MediaBlock& block : run.media) {
    if (block.begin < previous_end || block.end() <= block.begin) {
      fail(ErrorKind::invalid_argument, "the media at position {} are empty or out of order", block.begin);
    }
    previous_end = block.end();
    if (!block.positions.empty() && block.positions.size() != block.size) {
      fail(ErrorKind::invalid_argument, "{} placeholders cannot have {} positions", block.size, block.positions.size());
    }
    if (std::max(block.begin, begin) >= std::min(block.end(), end)) continue;
    if (block.attention != MediaAttention::causal && (block.begin < begin || block.end() > end)) {
      fail(ErrorKind::invalid_argument, "a run holds only a part of the bidirectional block at position {}",
           block.begin);
    }
    const std::size_t parts = block.rows.size() / block.size / width;
    if (parts == 0 || parts > model.layers.size() + 1 || parts * width * block.size != block.rows.size()) {
      fail(ErrorKind::invalid_argument,
           "{} values are not rows for {} placeholders of a model with {} layers of width {}", block.rows.size(),
           block.size, model.layers.size(), width);
    }
  }
}

void place_media(std::span<const MediaBlock> blocks, std::span<Slot> slots) {
  if (blocks.empty()) return;
  std::size_t text_begin = 0;  // Where the text after the last block starts, in the sequence and for RoPE.
  std::uint32_t text_position = 0;
  const auto as_text = [&](std::size_t at) { return text_position + static_cast<std::uint32_t>(at - text_begin); };
  for (Slot& slot : slots) {
    for (; !blocks.empty() && blocks.front().end() <= slot.position; blocks = blocks.subspan(1)) {
      text_position = as_text(blocks.front().begin) + advance_of(blocks.front());
      text_begin = blocks.front().end();
    }
    RopePosition& rope = slot.rope_position.emplace();
    rope.fill(as_text(slot.position));
    if (blocks.empty() || slot.position < blocks.front().begin) continue;

    const MediaBlock& block = blocks.front();
    const std::size_t row = slot.position - block.begin;
    slot.block = &block;
    slot.embedding = &block.rows[row * (block.rows.size() / block.size)];
    if (block.positions.empty()) continue;
    for (std::size_t axis = 0; axis < rope.size(); ++axis)
      rope[axis] = as_text(block.begin) + block.positions[row][axis];
  }
}

}  // namespace dunnock::backends
