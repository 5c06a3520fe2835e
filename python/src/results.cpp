#include "binding.h"

namespace dunnock::python {
namespace {

/// What a piece and a whole candidate have in common.
template <class Generated>
nb::dict generated(const Generated& part) {
  nb::list places;
  for (const std::vector<TokenLogprob>& place : part.top_logprobs) {
    nb::dict top;
    for (const auto& [token, logprob] : place) top[nb::int_(token)] = logprob;
    places.append(top);
  }
  nb::dict result;
  result["text"] = to_python(part.text);
  result["tokens"] = part.tokens;
  result["logprobs"] = part.logprobs;
  result["top_logprobs"] = places;
  return result;
}

}  // namespace

nb::str to_python(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

nb::dict to_python(const Piece& piece) {
  nb::dict result = generated(piece);
  result["candidate"] = piece.candidate;
  result["finish_reason"] = nb::none();
  if (piece.finish_reason) result["finish_reason"] = to_python(to_string(*piece.finish_reason));
  return result;
}

nb::dict to_python(const Generation& generation) {
  nb::list candidates;
  for (const Candidate& candidate : generation.candidates) {
    const nb::dict fields = generated(candidate);
    fields["score"] = candidate.score;
    fields["finish_reason"] = to_python(to_string(candidate.finish_reason));
    candidates.append(fields);
  }
  nb::dict result;
  result["candidates"] = candidates;
  result["prompt_tokens"] = generation.prompt_tokens;
  result["seed"] = generation.seed;
  result["sampling"] = sampling_to_json(generation.sampling);
  result["timing"] = timing_to_json(generation.timing);
  return result;
}

nb::dict to_python(const Score& score) {
  nb::dict result;
  result["tokens"] = score.tokens;
  result["logprobs"] = score.logprobs;
  result["logprob"] = score.logprob;
  result["greedy"] = score.greedy;
  return result;
}

nb::dict to_python(const ReplyPiece& piece) {
  nb::dict result = to_python(piece.raw);
  result["text"] = to_python(piece.text);
  result["thinking"] = to_python(piece.thinking);
  result["tool_calls"] = to_python(tool_calls_to_json(piece.tool_calls));
  return result;
}

nb::dict to_python(const Reply& reply) {
  nb::dict result = to_python(reply.generation);
  result["replies"] = to_python(messages_to_json(reply.candidates));
  result["reused_tokens"] = reply.reused_tokens;
  result["dropped_messages"] = reply.dropped_messages;
  return result;
}

nb::dict to_python(const Model& model) {
  nb::dict facts;
  for (const auto& [name, fact] : model.facts()) facts[to_python(name)] = to_python(fact);
  nb::dict templates;
  for (const auto& [name, source] : model.chat_sources().templates) templates[to_python(name)] = to_python(source);
  nb::dict result;
  result["name"] = to_python(model.name());
  result["adapter"] = model.adapter() ? nb::object(to_python(model.adapter()->name())) : nb::none();
  result["facts"] = facts;
  result["chat_templates"] = templates;
  result["context_limit"] = model.context_limit();
  result["end_tokens"] = model.end_tokens();
  result["vocabulary_size"] = model.info().vocabulary_size;
  std::vector<std::string> modalities = {"text"};
  if (model.capabilities().images) modalities.emplace_back("image");
  if (model.capabilities().audio) modalities.emplace_back("audio");
  result["modalities"] = modalities;
  result["threads"] = model.info().threads;
  result["isa"] = model.info().isa;
  return result;
}

}  // namespace dunnock::python
