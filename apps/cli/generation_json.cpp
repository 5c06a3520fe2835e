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
  return out.end_array().key("timing").raw(timing_to_json(generation.timing)).end_object().text();
}

}  // namespace dunnock::cli
