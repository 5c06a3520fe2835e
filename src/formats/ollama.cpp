#include "formats/ollama.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock::formats {
namespace {

constexpr std::string_view architecture_key = "general.architecture";
constexpr std::string_view pre_tokenizer_key = "tokenizer.ggml.pre";
constexpr std::string_view template_key = "tokenizer.chat_template";

/// Ollama keeps this outside the GGUF. Gemma 3 has no system role, so that message opens the user's first.
constexpr std::string_view gemma3_template = R"({{- bos_token }}
{%- set system = messages[0].content ~ "\n\n" if messages[0].role == "system" else "" %}
{%- for message in (messages[1:] if system else messages) %}
  {%- if message.role != ["user", "assistant"][loop.index0 % 2] %}
    {{- raise_exception("The roles must alternate between user and assistant") }}
  {%- endif %}
  {{- "<start_of_turn>" ~ ("user" if message.role == "user" else "model") ~ "\n" }}
  {{- (system if loop.first else "") ~ message.content | trim ~ "<end_of_turn>\n" }}
{%- endfor %}
{{- "<start_of_turn>model\n" if add_generation_prompt else "" }})";

/// A file whose keys are named without their architecture.
class Editor {
 public:
  explicit Editor(Gguf& file) : file_(file), prefix_(std::string(file.get(architecture_key, "")) + '.') {}

  void rename(const char* from, const char* to) { file_.rename_key(prefix_ + from, prefix_ + to); }
  void erase(const char* key) { file_.erase(prefix_ + key); }
  bool has(const char* key) const { return file_.contains(prefix_ + key); }

  /// For a switch that the architecture always has on. Where it is off, it stays and is refused.
  void erase_if_on(const char* key) {
    if (file_.get(prefix_ + key, false)) erase(key);
  }

  void rename_architecture(std::string_view name) {
    std::vector<std::string> keys;
    for (const GgufValue& value : file_.metadata()) {
      if (value.key().starts_with(prefix_)) keys.emplace_back(value.key().substr(prefix_.size()));
    }
    const std::string prefix = std::string(name) + '.';
    for (const std::string& key : keys) file_.rename_key(prefix_ + key, prefix + key);
    file_.set(architecture_key, name);
    prefix_ = prefix;
  }

 private:
  Gguf& file_;
  std::string prefix_;
};

bool lacks_pre_tokenizer(const Gguf& file) {
  const std::string_view name = file.get(pre_tokenizer_key, "");
  return file.get("tokenizer.ggml.model", "") == "gpt2" && (name.empty() || name == "default");
}

void translate_embedding_gemma(Gguf& file) {
  Editor keys(file);
  keys.rename_architecture("gemma-embedding");
  keys.erase("attention.causal");
  file.rename_tensors("dense.0.weight", "dense_2.weight");
  file.rename_tensors("dense.1.weight", "dense_3.weight");
  file.rename_tensors("norm.weight", "output_norm.weight");
}

void translate_gemma3(Gguf& file) {
  if (file.tensors().contains("dense.0.weight")) {
    translate_embedding_gemma(file);
  } else if (!Editor(file).has("rope.freq_base") && !file.contains(template_key)) {
    file.set(template_key, gemma3_template);
  }
}

void translate_gpt_oss(Gguf& file) {
  Editor keys(file);
  keys.rename_architecture("gpt-oss");
  if (!keys.has("rope.scaling.type")) file.set("gpt-oss.rope.scaling.type", "yarn");
  if (!keys.has("expert_feed_forward_length")) keys.rename("feed_forward_length", "expert_feed_forward_length");
  file.set(pre_tokenizer_key, "gpt-4o");
  file.rename_tensors("attn_out.weight", "attn_output.weight");
  file.rename_tensors("attn_out.bias", "attn_output.bias");
  file.rename_tensors("attn_sinks", "attn_sinks.weight");
  file.rename_tensors("ffn_norm.weight", "post_attention_norm.weight");
}

void translate_lfm2(Gguf& file) {
  if (!file.tensors().contains("output_norm.weight")) return;
  file.rename_tensors("output_norm.weight", "token_embd_norm.weight");
  if (lacks_pre_tokenizer(file)) file.set(pre_tokenizer_key, "lfm2");
  // Some files state the width from before the model adjusts it.
  if (const Tensor* gate = file.tensors().find("blk.0.ffn_gate.weight"); gate != nullptr && gate->shape.size() == 2) {
    file.set(std::string(file.get(architecture_key, "")) + ".feed_forward_length", std::uint64_t{gate->shape[0]});
  }
}

void translate_llama(Gguf& file) {
  const GgufValue* tokens = file.find("tokenizer.ggml.tokens");
  if (tokens == nullptr || !lacks_pre_tokenizer(file)) return;
  constexpr std::size_t llama3_end_of_turn = 128009;
  if (tokens->size() > llama3_end_of_turn && tokens->strings()[llama3_end_of_turn] == "<|eot_id|>") {
    file.set(pre_tokenizer_key, "llama-bpe");
  }
}

void translate_mistral3(Gguf& file) {
  Editor keys(file);
  keys.rename("rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast");
  keys.rename("rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow");
  keys.rename("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
  keys.rename("rope.scaling_beta", "attention.temperature_scale");
  if (file.get("mistral3.rope.scaling.mscale", 0.0) == 1) keys.erase("rope.scaling.mscale");
  if (file.get("mistral3.rope.scaling.type", "").empty()) keys.erase("rope.scaling.type");
  keys.erase("image_token_index");
  keys.erase("spatial_merge_size");
  if (lacks_pre_tokenizer(file)) file.set(pre_tokenizer_key, "tekken");
}

void translate_qwen3_5(Gguf& file) {
  Editor keys(file);
  keys.rename("mrope_sections", "rope.dimension_sections");
  keys.rename("rope.mrope_section", "rope.dimension_sections");
  keys.erase_if_on("rope.mrope_interleaved");
  keys.erase_if_on("norm_top_k_prob");
  file.rename_tensors("ssm_dt", "ssm_dt.bias");
}

}  // namespace

void translate_ollama(Gguf& file) {
  const std::string name(file.get(architecture_key, ""));
  if (name == "gemma3") translate_gemma3(file);
  if (name == "gemma4") file.rename_tensors("ffn_gate_inp.per_expert_scale", "ffn_down_exps.scale");
  if (name == "gptoss") translate_gpt_oss(file);
  if (name == "lfm2" || name == "lfm2moe") translate_lfm2(file);
  if (name == "llama") translate_llama(file);
  if (name == "mistral3") translate_mistral3(file);
  if (name == "qwen35" || name == "qwen35moe") translate_qwen3_5(file);
}

}  // namespace dunnock::formats
