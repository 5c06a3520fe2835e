#include "models/purpose.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/fail.h"
#include "models/qwen3_reranker.h"

namespace dunnock::models {
namespace {

const Name pooling_name = {.gguf = "pooling_type"};
const Name classifier_name = {.gguf = "cls.output"};
/// A GGUF numbers them from 1.
constexpr std::array gguf_poolings = {Pooling::mean, Pooling::first, Pooling::last};
constexpr std::size_t gguf_rank = 4;

// llama.cpp's converter keeps none of these, so the keys are our own.
constexpr const char* normalize_key = "sentence_transformers.normalize";
constexpr const char* pools_prompt_key = "sentence_transformers.include_prompt";
constexpr const char* lower_case_key = "sentence_transformers.do_lower_case";
constexpr const char* max_tokens_key = "sentence_transformers.max_seq_length";
constexpr const char* prompt_names_key = "sentence_transformers.prompt_names";
constexpr const char* prompts_key = "sentence_transformers.prompts";
constexpr const char* default_prompt_key = "sentence_transformers.default_prompt_name";
constexpr const char* tanh_key = "sentence_transformers.dense_tanh";
constexpr const char* rerank_prompt_key = "sentence_transformers.rerank_prompt";
constexpr const char* instruction_key = "sentence_transformers.rerank_instruction";
constexpr const char* answers_key = "sentence_transformers.rerank_answers";

/// 0 for none, and for a folder.
std::size_t gguf_pooling(const Reader& reader) {
  const auto* value = reader.metadata(pooling_name.gguf);
  const auto number = value != nullptr ? value->as<std::size_t>() : 0;
  if (number > gguf_rank) reader.unsupported(pooling_name, fmt::format("is {}", number));
  return number;
}

bool states_embedding(const Checkpoint& checkpoint, const Reader& reader) {
  const std::size_t number = gguf_pooling(reader);
  return checkpoint.modules().pools || (number != 0 && number != gguf_rank);
}

/// 0 where only the model's positions set a limit.
std::size_t read_max_tokens(const Checkpoint& checkpoint) {
  if (const formats::Gguf* file = checkpoint.gguf()) return file->get<std::size_t>(max_tokens_key, 0);
  if (const std::size_t stated = checkpoint.modules().settings.max_tokens) return std::min(stated, Reader::max_size);
  if (!checkpoint.has_file("tokenizer_config.json")) return 0;
  // transformers writes 1e30 for no limit.
  const double length = base::Json::load(checkpoint.path() / "tokenizer_config.json").get("model_max_length", 0.0);
  return length >= 1 && length <= Reader::max_size ? static_cast<std::size_t>(length) : 0;
}

/// llama.cpp's and Ollama's servers normalize every embedding, so that is what the users of their files expect.
EmbeddingSettings embedding_from_gguf(const formats::Gguf& file, std::size_t pooling) {
  EmbeddingSettings settings = {.pooling = pooling == 0 ? Pooling::mean : gguf_poolings.at(pooling - 1),
                                .pools_prompt = file.get(pools_prompt_key, true),
                                .normalize = file.get(normalize_key, true),
                                .lower_case = file.get(lower_case_key, false),
                                .default_prompt_name = std::string(file.get(default_prompt_key, ""))};
  if (!file.contains(prompt_names_key)) return settings;
  const auto names = file.at(prompt_names_key).strings();
  const auto prompts = file.at(prompts_key).strings();
  if (names.size() != prompts.size()) file.at(prompts_key).reject("differs in length from the names");
  for (std::size_t i = 0; i < names.size(); ++i) settings.prompts.emplace(names[i], prompts[i]);
  return settings;
}

/// EmbeddingGemma's first dense layer is its module 2, and a GGUF names it so.
std::string dense_name(std::size_t index) { return fmt::format("dense_{}", index + 2); }

std::vector<Dense> read_dense(const Checkpoint& checkpoint, Reader& reader, std::size_t width) {
  std::vector<Dense> layers;
  const auto add = [&](const DenseModule& module) {
    const std::string name = dense_name(layers.size());
    if (module.inputs != width || module.outputs == 0) {
      fail(ErrorKind::bad_file, "{}: a dense layer from {} to {} values cannot follow {}", checkpoint.path().string(),
           module.inputs, module.outputs, width);
    }
    const LinearOptions options = {.bias = module.bias, .exact = true};
    layers.push_back({reader.linear({module.folder + "/linear", name}, module.outputs, width, options), module.tanh});
    reader.size({.gguf = name + "_feat_in"}, width);
    reader.size({.gguf = name + "_feat_out"}, module.outputs);
    width = module.outputs;
  };
  for (const DenseModule& module : checkpoint.modules().dense) add(module);
  if (!reader.is_gguf()) return layers;

  const auto* flags = checkpoint.gguf()->find(tanh_key);
  const std::vector<std::int64_t> tanh = flags != nullptr ? flags->integers() : std::vector<std::int64_t>();
  for (std::size_t i = 0;; ++i) {
    const Name weight = {.gguf = dense_name(i) + ".weight"};
    if (!reader.has_tensor(weight)) return layers;
    add({.inputs = width, .outputs = reader.rows(weight), .tanh = i < tanh.size() && tanh[i] != 0});
  }
}

EmbeddingSettings read_embedding_settings(const Checkpoint& checkpoint, Reader& reader) {
  const std::size_t pooling = gguf_pooling(reader);
  if (pooling == gguf_rank) reader.reject(pooling_name, "is that of a reranker, but the file has no classifier");
  EmbeddingSettings settings =
      reader.is_gguf() ? embedding_from_gguf(*checkpoint.gguf(), pooling) : checkpoint.modules().settings;
  settings.max_tokens = read_max_tokens(checkpoint);
  const auto place = std::ranges::find(gguf_poolings, settings.pooling) - gguf_poolings.begin();
  reader.note(pooling_name.gguf, static_cast<std::uint32_t>(place + 1));
  return settings;
}

std::string default_prompt(const EmbeddingSettings& settings) {
  return settings.default_prompt_name.empty() ? "" : settings.prompts.at(settings.default_prompt_name);
}

RerankSettings read_cross_encoder(const Checkpoint& checkpoint, Reader& reader) {
  const Modules& modules = checkpoint.modules();
  if (modules.pools || modules.settings.lower_case || !default_prompt(modules.settings).empty()) {
    fail(ErrorKind::unsupported, "{}: a cross-encoder with pooling, a default prompt or do_lower_case is not supported",
         checkpoint.path().string());
  }
  reader.note(pooling_name.gguf, std::uint32_t{gguf_rank});
  return {.max_tokens = read_max_tokens(checkpoint)};
}

/// Nothing for a decoder that is no reranker.
std::optional<RerankSettings> read_decoder_reranker(const Checkpoint& checkpoint, const Reader& reader) {
  std::optional<RerankSettings> settings;
  if (is_qwen3_reranker(checkpoint, reader)) settings = qwen3_reranker_settings();
  if (const formats::Gguf* file = checkpoint.gguf(); file != nullptr && file->contains(rerank_prompt_key)) {
    settings = {.prompt = std::string(file->at(rerank_prompt_key).as_string()),
                .default_instruction = std::string(file->get(instruction_key, ""))};
    if (const auto* answers = file->find(answers_key)) {
      for (const std::int64_t id : answers->integers()) settings->answers.push_back(static_cast<Token>(id));
    }
  }
  if (!settings) return {};
  settings->max_tokens = read_max_tokens(checkpoint);
  if (reader.is_gguf()) return settings;
  const Modules& modules = checkpoint.modules();
  settings->answers = modules.answers;
  if (const std::string own = default_prompt(modules.settings); !own.empty()) settings->default_instruction = own;
  return settings;
}

}  // namespace

bool states_pooling(const Checkpoint& checkpoint, const Reader& reader) {
  return states_embedding(checkpoint, reader) || (reader.is_gguf() && reader.has_tensor(classifier_name / "weight"));
}

Purpose read_purpose(const Checkpoint& checkpoint, Reader& reader, Description& model) {
  const std::size_t width = model.embedding.columns;
  if (model.pooled) return {.reranking = read_cross_encoder(checkpoint, reader)};
  if (model.bidirectional || states_embedding(checkpoint, reader)) {
    model.pooled = read_dense(checkpoint, reader, width);
    return {.embedding = read_embedding_settings(checkpoint, reader)};
  }
  Purpose purpose = {.reranking = read_decoder_reranker(checkpoint, reader)};
  // llama.cpp's converter keeps only the head's rows for "yes" and "no".
  if (purpose.reranking && states_pooling(checkpoint, reader)) {
    model.pooled = std::vector<Dense>{{reader.linear(classifier_name, 2, width, {.exact = true})}};
  }
  return purpose;
}

void write_purpose(const Purpose& purpose, const Description& model, formats::GgufWriter& writer) {
  if (const auto& settings = purpose.reranking) {
    writer.set_u32(max_tokens_key, settings->max_tokens);
    if (settings->prompt.empty()) return;
    writer.set_string(rerank_prompt_key, settings->prompt);
    writer.set_string(instruction_key, settings->default_instruction);
    if (!settings->answers.empty()) writer.set_i32s(answers_key, settings->answers);
  }
  if (!purpose.embedding || !model.pooled) return;
  const EmbeddingSettings& settings = *purpose.embedding;
  writer.set_u32(max_tokens_key, settings.max_tokens);
  writer.set_bool(normalize_key, settings.normalize);
  writer.set_bool(pools_prompt_key, settings.pools_prompt);
  writer.set_bool(lower_case_key, settings.lower_case);
  std::vector<std::int32_t> tanh(model.pooled->size());
  std::ranges::transform(*model.pooled, tanh.begin(), &Dense::tanh);
  if (!tanh.empty()) writer.set_i32s(tanh_key, tanh);
  if (settings.prompts.empty()) return;
  std::vector<std::string> names;
  std::vector<std::string> prompts;
  for (const auto& [name, prompt] : settings.prompts) {
    names.push_back(name);
    prompts.push_back(prompt);
  }
  writer.set_strings(prompt_names_key, names);
  writer.set_strings(prompts_key, prompts);
  writer.set_string(default_prompt_key, settings.default_prompt_name);
}

}  // namespace dunnock::models
