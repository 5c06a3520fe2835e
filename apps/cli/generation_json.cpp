#include "generation_json.h"

#include "base/json_writer.h"
#include "dunnock/option_table.h"
#include "pieces.h"

namespace dunnock::cli {
namespace {

void write_top(base::JsonWriter& out, const Candidate& candidate, const Tokenizer& tokenizer) {
  out.key("top_logprobs").begin_array();
  for (const auto& place : candidate.top_logprobs) {
    out.begin_array();
    for (const auto& [token, logprob] : place) {
      out.begin_object().field("token", token).field("piece", spell(tokenizer, token));
      out.field("logprob", logprob).end_object();
    }
    out.end_array();
  }
  out.end_array();
}

void write_timing(base::JsonWriter& out, const Timing& timing) {
  out.key("timing").begin_object();
  out.field("prefill_tokens", timing.prefill_tokens).field("prefill_seconds", timing.prefill_seconds);
  out.field("prefill_tokens_per_s", timing.prefill_tokens_per_s());
  out.field("decode_tokens", timing.decode_tokens).field("decode_seconds", timing.decode_seconds);
  out.field("decode_tokens_per_s", timing.decode_tokens_per_s());
  out.field("first_token_seconds", timing.first_token_seconds).field("model_seconds", timing.model_seconds);
  out.field("sampling_seconds", timing.sampling_seconds).field("constraint_seconds", timing.constraint_seconds);
  out.field("draft_seconds", timing.draft_seconds).field("drafted_tokens", timing.drafted_tokens);
  out.field("accepted_tokens", timing.accepted_tokens).end_object();
}

}  // namespace

std::string to_json(const Reply& reply, const Tokenizer& tokenizer) {
  const Generation& generation = reply.generation;
  base::JsonWriter out;
  out.begin_object().field("prompt_tokens", generation.prompt_tokens).field("seed", generation.seed);
  out.key("sampling").raw(sampling_to_json(generation.sampling));
  out.key("candidates").begin_array();
  for (std::size_t i = 0; i < generation.candidates.size(); ++i) {
    const Candidate& candidate = generation.candidates[i];
    const Message& message = reply.candidates[i];
    out.begin_object().field("text", message.content);
    if (!message.thinking.empty()) out.field("thinking", message.thinking);
    if (!message.tool_calls.empty()) out.key("tool_calls").raw(tool_calls_to_json(message.tool_calls));
    out.key("tokens").array(candidate.tokens).key("logprobs").array(candidate.logprobs);
    out.field("score", candidate.score).field("finish_reason", to_string(candidate.finish_reason));
    if (!candidate.top_logprobs.empty()) write_top(out, candidate, tokenizer);
    out.end_object();
  }
  out.end_array();
  write_timing(out, generation.timing);
  return out.end_object().text();
}

}  // namespace dunnock::cli
