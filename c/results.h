#pragma once

#include <deque>
#include <vector>

#include "dunnock/c.h"
#include "dunnock/conversation.h"

// A stream's pieces and its result as C structs, each with what it points to.
namespace dunnock::c {

class PieceView {
 public:
  explicit PieceView(ReplyPiece piece);
  PieceView(const PieceView&) = delete;
  PieceView& operator=(const PieceView&) = delete;

  const dunnock_piece* get() const { return &view_; }

 private:
  ReplyPiece piece_;
  std::vector<dunnock_tool_call> calls_;
  std::deque<std::vector<dunnock_token_logprob>> likeliest_;
  std::vector<dunnock_alternatives> alternatives_;
  dunnock_piece view_;
};

class ResultView {
 public:
  explicit ResultView(Reply reply);
  ResultView(const ResultView&) = delete;
  ResultView& operator=(const ResultView&) = delete;

  const dunnock_result* get() const { return &view_; }
  const Reply& reply() const { return reply_; }

 private:
  Reply reply_;
  std::deque<PieceView> wholes_;
  std::vector<const dunnock_piece*> candidates_;
  std::vector<double> scores_;
  dunnock_result view_;
};

}  // namespace dunnock::c
