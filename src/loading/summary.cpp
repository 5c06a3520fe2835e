#include <algorithm>
#include <array>
#include <map>

#include "base/fail.h"
#include "base/utf8.h"
#include "dunnock/convert.h"
#include "dunnock/option_table.h"
#include "loading/model_source.h"
#include "loading/towers.h"

namespace dunnock {
namespace {

std::vector<StoredWeights> weights_by_type(const models::Reading& reading) {
  std::map<std::string, StoredWeights> types;
  for (const formats::Tensor* tensor : reading.tensors) {
    // A folder has MXFP4 as two tensors of bytes: one of scales, and one with two weights in each byte.
    const bool is_scales = !tensor->type && tensor->name.ends_with("_scales");
    const std::string type = tensor->type ? tensor->type_name : "MXFP4";
    StoredWeights& stored = types[type];
    stored.type = type;
    if (!is_scales) {
      stored.tensors += 1;
      stored.parameters += tensor->values() * (tensor->type ? 1 : 2);
    }
    stored.bytes += tensor->bytes;
  }
  std::vector<StoredWeights> weights;
  weights.reserve(types.size());
  for (const auto& entry : types) weights.push_back(entry.second);
  std::stable_sort(weights.begin(), weights.end(), [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
  return weights;
}

void add_experts(ModelSummary& summary, const models::Experts& experts) {
  const models::FeedForward& network = experts.networks[0];
  summary.experts = experts.networks.size();
  summary.active_experts = experts.router.chosen;
  summary.expert_width = network.up.weight.rows;
  const std::size_t each =
      3 * network.up.weight.rows * network.up.weight.columns + 2 * network.up.bias.size() + network.down.bias.size();
  summary.active_parameters -= (summary.experts - summary.active_experts) * each;
}

void add_shape(ModelSummary& summary, const models::Description& model) {
  summary.layers = model.layers.size();
  summary.width = model.embedding.columns;
  summary.vocabulary = model.embedding.rows;
  summary.tied_embeddings = !model.head && !model.pooled;
  summary.active_parameters = summary.parameters;
  for (const models::Layer& layer : model.layers) {
    if (layer.has_feed_forward()) summary.feed_forward_width = layer.feed_forward.up.weight.rows;
    if (layer.experts) add_experts(summary, *layer.experts);
    if (!std::holds_alternative<models::Attention>(layer.mixer)) {
      ++summary.recurrent_layers;
      continue;
    }
    const auto& attention = std::get<models::Attention>(layer.mixer);
    summary.heads = attention.heads;
    summary.kv_heads = attention.kv_heads;
    summary.head_width = attention.head_width;
    summary.window = std::max(summary.window, attention.window);
    summary.window_layers += attention.window != 0 ? 1 : 0;
    if (!attention.kv_source && !model.bidirectional)
      summary.kv_bytes_per_token += 2 * attention.kv_heads * attention.head_width * sizeof(Half);
  }
}

/// "134.5 M" for the units {"", "k", "M", ...}.
std::string scaled(std::uint64_t count, std::initializer_list<std::string_view> units) {
  auto value = static_cast<double>(count);
  const auto* unit = units.begin();
  for (; value >= 999.95 && unit + 1 != units.end(); ++unit) value /= 1000;
  if (unit == units.begin()) return fmt::format("{}{}", count, *unit);
  return fmt::format("{:.1f} {}", value, *unit);
}

std::string bytes_text(std::uint64_t bytes) { return scaled(bytes, {" bytes", "kB", "MB", "GB"}); }

void append(std::string& list, std::string_view item) {
  if (!list.empty()) list += ", ";
  list += item;
}

std::string weights_text(const ModelSummary& model) {
  std::string types;
  for (const StoredWeights& stored : model.weights) {
    append(types, fmt::format("{} {} tensor{}", stored.tensors, stored.type, stored.tensors == 1 ? "" : "s"));
  }
  return fmt::format("{} ({})", bytes_text(model.bytes), types);
}

std::string parameters_text(const ModelSummary& model) {
  const auto text = [](std::uint64_t count) { return scaled(count, {"", "k", "M", "B"}); };
  if (model.experts == 0) return text(model.parameters);
  return fmt::format("{}, of which a token uses {}", text(model.parameters), text(model.active_parameters));
}

std::string layers_text(const ModelSummary& model) {
  std::string text = fmt::format("{} of width {}", model.layers, model.width);
  if (model.feed_forward_width != 0) append(text, fmt::format("feed-forward {}", model.feed_forward_width));
  if (model.recurrent_layers != 0) append(text, fmt::format("{} of them recurrent", model.recurrent_layers));
  if (model.experts != 0) {
    append(text, fmt::format("{} of {} experts of width {}", model.active_experts, model.experts, model.expert_width));
  }
  return text;
}

std::string context_text(const ModelSummary& model) {
  if (model.context == 0) return "not stated";
  if (model.default_context == model.context) return fmt::format("{} tokens", model.context);
  return fmt::format("{} tokens, or up to {} on request", model.default_context, model.context);
}

std::string sampling_text(const SamplingOptions& sampling) {
  std::string text = fmt::format("temperature {}", sampling.temperature);
  if (sampling.top_k != 0) append(text, fmt::format("top-k {}", sampling.top_k));
  if (sampling.top_p != 1) append(text, fmt::format("top-p {}", sampling.top_p));
  if (sampling.min_p != 0) append(text, fmt::format("min-p {}", sampling.min_p));
  if (sampling.repetition_penalty != 1) append(text, fmt::format("repetition penalty {}", sampling.repetition_penalty));
  if (sampling.presence_penalty != 0) append(text, fmt::format("presence penalty {}", sampling.presence_penalty));
  if (sampling.frequency_penalty != 0) append(text, fmt::format("frequency penalty {}", sampling.frequency_penalty));
  if (sampling.no_repeat_ngram != 0) append(text, fmt::format("no repeated {}-grams", sampling.no_repeat_ngram));
  return text;
}

void add_purpose(ModelSummary& summary, const models::Reading& reading) {
  const auto& dense = reading.description.pooled;
  summary.generates = !dense;
  summary.embedding = reading.purpose.embedding;
  summary.reranking = reading.purpose.reranking;
  if (summary.embedding && dense)
    summary.embedding_dimensions = dense->empty() ? summary.width : dense->back().linear.weight.rows;
}

std::string length_text(const ModelSummary& model, std::size_t max_tokens) {
  const std::size_t context = model.default_context;
  const std::size_t length = max_tokens == 0 || (context != 0 && context < max_tokens) ? context : max_tokens;
  return length == 0 ? "" : fmt::format(", up to {} tokens", length);
}

std::string embedding_text(const ModelSummary& model, const EmbeddingSettings& settings) {
  constexpr std::array poolings = {"the first token", "the mean of the tokens", "the last token"};
  std::string prompts;
  for (const auto& [name, text] : settings.prompts) {
    if (!text.empty()) append(prompts, base::printable(name));
  }
  return fmt::format("{} dimensions from {}{}{}{}", model.embedding_dimensions,
                     poolings.at(static_cast<std::size_t>(settings.pooling)), settings.normalize ? ", normalized" : "",
                     length_text(model, settings.max_tokens), prompts.empty() ? "" : "; prompts: " + prompts);
}

}  // namespace

ModelSummary loading::summarize(const ModelSource& source) {
  const models::Reading& reading = source.reading;
  ModelSummary summary = {.name = source.name,
                          .path = source.checkpoint.path(),
                          .format = source.checkpoint.gguf() != nullptr ? "GGUF" : "safetensors",
                          .architecture = reading.architecture,
                          .weights = weights_by_type(reading),
                          .context = reading.longest_context,
                          .default_context = reading.description.trained_context};
  for (const StoredWeights& stored : summary.weights) {
    summary.parameters += stored.parameters;
    summary.bytes += stored.bytes;
  }
  add_shape(summary, reading.description);
  add_purpose(summary, reading);
  summary.generation = read_generation_defaults(source.checkpoint, summary.vocabulary);
  summary.chat = read_chat_sources(source.checkpoint);
  return summary;
}

ModelSummary summarize_model(const std::string& source, const DownloadProgress& download) {
  const loading::ModelSource model(source, download);
  ModelSummary summary = loading::summarize(model);
  loading::Towers(model).add_to(summary);
  return summary;
}

std::vector<std::pair<std::string, std::string>> ModelSummary::facts() const {
  const std::string windows =
      window == 0 ? "" : fmt::format(", a window of {} tokens in {} layers", window, window_layers);
  std::vector<std::pair<std::string, std::string>> facts = {
      {"name", name},
      {"path", path.string()},
      {"format", format},
      {"architecture", architecture},
      {"parameters", parameters_text(*this)},
      {"weights", weights_text(*this)},
      {"layers", layers_text(*this)},
      {"attention", fmt::format("{} heads of width {}, {} KV heads{}", heads, head_width, kv_heads, windows)},
      {"vocabulary", fmt::format("{}{}", vocabulary, tied_embeddings ? ", tied embeddings" : "")},
      {"context", context_text(*this)},
  };
  if (embedding) facts.emplace_back("embeds", embedding_text(*this, *embedding));
  if (reranking)
    facts.emplace_back("reranks", "a query with each document" + length_text(*this, reranking->max_tokens));
  if (!generates) return facts;
  if (images || audio)
    facts.emplace_back("takes", fmt::format("text{}{}", images ? ", pictures" : "", audio ? ", sound" : ""));
  facts.emplace_back("KV cache", bytes_text(kv_bytes_per_token) + " a token");
  facts.emplace_back("chat template", chat.templates.empty() ? "no" : "yes");
  facts.emplace_back("sampling", sampling_text(resolve_sampling(generation)));
  return facts;
}

}  // namespace dunnock
