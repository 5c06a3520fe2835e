#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/results.h"
#include "request.h"

namespace dunnock::server {

/// A run of thinking, a run of text, or one call.
struct Block {
  enum class Kind : std::uint8_t { thinking, text, call };

  Kind kind = Kind::text;
  std::size_t index = 0;     ///< Its place in the reply.
  std::string content = {};  ///< Of a call, its arguments.
  std::string call_id = {};
  std::string name = {};
  bool cut = false;  ///< Whether a limit ended it.
};

/// For the protocols whose one reply is a list of blocks, each of which begins, grows and ends before the next.
class BlockResponder : public Responder {
 public:
  using Responder::Responder;

  void on_piece(std::size_t choice, const ReplyPiece& piece) override;

 protected:
  virtual void on_block_begin(const Block& block) = 0;
  virtual void on_block_delta(const Block& block, std::string_view delta) = 0;
  virtual void on_block_end(const Block& block) = 0;

  const std::vector<Block>& blocks() const { return blocks_; }
  bool has_calls() const { return whole_calls_ > 0; }
  FinishReason finish_reason() const { return finish_reason_; }

 private:
  bool is_in(Block::Kind kind) const { return open_ && blocks_.back().kind == kind; }
  void begin(Block block);
  void append(std::string_view delta);
  void end(bool cut);
  void add_run(Block::Kind kind, std::string_view delta);
  void finish(FinishReason reason);

  std::vector<Block> blocks_;
  bool open_ = false;  ///< Whether the last block may still grow.
  std::size_t begun_calls_ = 0;
  std::size_t whole_calls_ = 0;
  FinishReason finish_reason_ = FinishReason::stop;
};

}  // namespace dunnock::server
