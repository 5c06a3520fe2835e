#include <string>
#include <vector>

#include "base/json_writer.h"
#include "base/utf8.h"
#include "commands.h"
#include "dunnock/option_table.h"
#include "inputs.h"
#include "summary.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

std::string summary_to_json(const ModelSummary& model) {
  base::JsonWriter out;
  out.begin_object().field("name", model.name).field("path", model.path.string()).field("format", model.format);
  out.field("architecture", model.architecture).field("parameters", model.parameters).field("bytes", model.bytes);
  out.key("weights").begin_array();
  for (const StoredWeights& stored : model.weights) {
    out.begin_object().field("type", stored.type).field("tensors", stored.tensors);
    out.field("parameters", stored.parameters).field("bytes", stored.bytes).end_object();
  }
  out.end_array().field("layers", model.layers).field("width", model.width).field("heads", model.heads);
  out.field("kv_heads", model.kv_heads).field("head_width", model.head_width);
  out.field("feed_forward_width", model.feed_forward_width).field("vocabulary", model.vocabulary);
  out.field("experts", model.experts).field("active_experts", model.active_experts);
  out.field("expert_width", model.expert_width).field("active_parameters", model.active_parameters);
  out.field("tied_embeddings", model.tied_embeddings).field("context", model.context);
  out.field("default_context", model.default_context).field("window", model.window);
  out.field("window_layers", model.window_layers).field("kv_bytes_per_token", model.kv_bytes_per_token);
  out.field("chat_template", !model.chat.templates.empty()).field("images", model.images).field("audio", model.audio);

  const SamplingOptions& sampling = model.generation.sampling;
  out.key("generation").begin_object().field("temperature", sampling.temperature).field("top_k", sampling.top_k);
  out.field("top_p", sampling.top_p).field("min_p", sampling.min_p);
  out.field("repetition_penalty", sampling.repetition_penalty).key("end_tokens").array(model.generation.end_tokens);
  out.end_object().key("sampling").raw(sampling_to_json(resolve_sampling(model.generation)));
  return out.end_object().text();
}

}  // namespace

void print_summary(const ModelSummary& summary, bool json) {
  if (json) {
    print_line(summary_to_json(summary));
    return;
  }
  constexpr std::size_t longest_fact = 1000;
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, fact] : summary.facts()) rows.push_back({name, base::printable(fact, longest_fact)});
  print_table("<<", rows);
}

void execute(const InfoCommand& command) {
  print_summary(summarize_model(command.model, show_downloads()), command.json);
}

}  // namespace dunnock::cli
