#include "blocks.h"

#include <span>
#include <utility>

namespace dunnock::server {

void BlockResponder::on_piece(std::size_t /*choice*/, const ReplyPiece& piece) {
  whole_calls_ += piece.tool_calls.size();
  std::span<const ToolCallDelta> deltas = piece.call_deltas;
  // The rest of an open call was written before this piece's text.
  for (; !deltas.empty() && deltas.front().index < begun_calls_; deltas = deltas.subspan(1)) {
    append(deltas.front().arguments);
  }
  add_run(Block::Kind::thinking, piece.thinking);
  add_run(Block::Kind::text, piece.text);
  for (const ToolCallDelta& delta : deltas) {
    if (delta.index == begun_calls_) {
      begin({.kind = Block::Kind::call, .call_id = delta.id, .name = delta.name});
      ++begun_calls_;
    }
    append(delta.arguments);
  }
  if (is_in(Block::Kind::call) && whole_calls_ == begun_calls_) end(false);
  if (piece.raw.finish_reason) finish(*piece.raw.finish_reason);
}

void BlockResponder::begin(Block block) {
  end(false);
  block.index = blocks_.size();
  blocks_.push_back(std::move(block));
  open_ = true;
  on_block_begin(blocks_.back());
}

void BlockResponder::append(std::string_view delta) {
  if (delta.empty()) return;
  blocks_.back().content += delta;
  on_block_delta(blocks_.back(), delta);
}

void BlockResponder::end(bool cut) {
  if (!std::exchange(open_, false)) return;
  blocks_.back().cut = cut;
  on_block_end(blocks_.back());
}

void BlockResponder::add_run(Block::Kind kind, std::string_view delta) {
  if (delta.empty()) return;
  if (!is_in(kind)) begin({.kind = kind});
  append(delta);
}

void BlockResponder::finish(FinishReason reason) {
  finish_reason_ = reason;
  // Clients count on an answer, even an empty one, and agents would ask again without it.
  const bool stopped = reason == FinishReason::stop;
  if (blocks_.empty() || (stopped && is_in(Block::Kind::thinking))) begin({.kind = Block::Kind::text});
  end(!stopped);
}

}  // namespace dunnock::server
