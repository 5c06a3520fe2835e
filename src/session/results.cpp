#include "dunnock/results.h"

#include "base/json_writer.h"

namespace dunnock {

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop:
      return "stop";
    case FinishReason::length:
      return "length";
    case FinishReason::context:
      return "context";
    case FinishReason::cancelled:
      return "cancelled";
  }
  return "unknown";
}

std::string timing_to_json(const Timing& timing) {
  base::JsonWriter out;
  out.begin_object();
  out.field("prefill_tokens", timing.prefill_tokens).field("prefill_seconds", timing.prefill_seconds);
  out.field("prefill_tokens_per_s", timing.prefill_tokens_per_s());
  out.field("decode_tokens", timing.decode_tokens).field("decode_seconds", timing.decode_seconds);
  out.field("decode_tokens_per_s", timing.decode_tokens_per_s());
  out.field("first_token_seconds", timing.first_token_seconds).field("model_seconds", timing.model_seconds);
  out.field("sampling_seconds", timing.sampling_seconds).field("constraint_seconds", timing.constraint_seconds);
  out.field("draft_seconds", timing.draft_seconds).field("drafted_tokens", timing.drafted_tokens);
  return out.field("accepted_tokens", timing.accepted_tokens).end_object().text();
}

std::string scores_to_json(std::span<const std::string> texts, std::span<const Score> scores) {
  base::JsonWriter out;
  out.begin_object().key("targets").begin_array();
  for (std::size_t i = 0; i < scores.size(); ++i) {
    out.begin_object().field("text", texts[i]);
    out.key("tokens").array(scores[i].tokens).key("logprobs").array(scores[i].logprobs);
    out.field("logprob", scores[i].logprob).field("greedy", scores[i].greedy).end_object();
  }
  return out.end_array().end_object().text();
}

}  // namespace dunnock
