#include "results.h"

#include <optional>
#include <utility>

namespace dunnock::c {
namespace {

dunnock_finish_reason reason_out(std::optional<FinishReason> reason) {
  if (!reason) return DUNNOCK_FINISH_NONE;
  switch (*reason) {
    case FinishReason::stop:
      return DUNNOCK_FINISH_STOP;
    case FinishReason::length:
      return DUNNOCK_FINISH_LENGTH;
    case FinishReason::context:
      return DUNNOCK_FINISH_CONTEXT;
    case FinishReason::cancelled:
      return DUNNOCK_FINISH_CANCELLED;
  }
  return DUNNOCK_FINISH_NONE;
}

template <class T>
const T* data_or_null(const std::vector<T>& items) {
  return items.empty() ? nullptr : items.data();
}

}  // namespace

PieceView::PieceView(ReplyPiece piece) : piece_(std::move(piece)) {
  const Piece& raw = piece_.raw;
  for (const ToolCall& call : piece_.tool_calls) {
    calls_.push_back({call.id.c_str(), call.name.c_str(), call.arguments.c_str()});
  }
  for (const std::vector<TokenLogprob>& place : raw.top_logprobs) {
    auto& items = likeliest_.emplace_back();
    for (const TokenLogprob& item : place) items.push_back({item.token, item.logprob});
    alternatives_.push_back({items.data(), items.size()});
  }
  view_ = {.candidate = raw.candidate,
           .text = piece_.text.c_str(),
           .text_size = piece_.text.size(),
           .thinking = piece_.thinking.c_str(),
           .thinking_size = piece_.thinking.size(),
           .tool_calls = calls_.data(),
           .tool_call_count = calls_.size(),
           .tokens = raw.tokens.data(),
           .token_count = raw.tokens.size(),
           .logprobs = data_or_null(raw.logprobs),
           .top_logprobs = data_or_null(alternatives_),
           .finish_reason = reason_out(raw.finish_reason)};
}

ResultView::ResultView(Reply reply) : reply_(std::move(reply)) {
  const Generation& generation = reply_.generation;
  for (std::size_t i = 0; i < generation.candidates.size(); ++i) {
    const Candidate& candidate = generation.candidates[i];
    const Message& message = reply_.candidates.at(i);
    ReplyPiece whole = {.text = message.content, .thinking = message.thinking, .tool_calls = message.tool_calls};
    whole.raw = {.candidate = i,
                 .tokens = candidate.tokens,
                 .logprobs = candidate.logprobs,
                 .top_logprobs = candidate.top_logprobs,
                 .finish_reason = candidate.finish_reason};
    candidates_.push_back(wholes_.emplace_back(std::move(whole)).get());
    scores_.push_back(candidate.score);
  }
  const Timing& timing = generation.timing;
  view_ = {.candidates = candidates_.data(),
           .scores = scores_.data(),
           .candidate_count = candidates_.size(),
           .seed = generation.seed,
           .prompt_tokens = generation.prompt_tokens,
           .reused_tokens = reply_.reused_tokens,
           .prefill_tokens = timing.prefill_tokens,
           .decode_tokens = timing.decode_tokens,
           .prefill_seconds = timing.prefill_seconds,
           .decode_seconds = timing.decode_seconds,
           .first_token_seconds = timing.first_token_seconds};
}

}  // namespace dunnock::c
