// An input is a recipe. What follows it is, parted by lines of "#": more members for config.json, then
// generation_config.json, tokenizer_config.json, the shard index, and a header in place of the recipe's own.

#include <fmt/core.h>

#include <cstdint>
#include <span>

#include "fuzz/mutate_recipe.h"
#include "fuzz/recipe.h"
#include "fuzz/use_model.h"

namespace dunnock::fuzz {
namespace {

std::array<std::string_view, 5> sections_of(std::string_view text) {
  std::array<std::string_view, 5> sections;
  for (std::size_t i = 0; i + 1 < sections.size(); ++i) {
    sections[i] = text.substr(0, text.find("#\n"));
    text.remove_prefix(std::min(text.size(), sections[i].size() + 2));
  }
  sections.back() = text;
  return sections;
}

std::string config_of(const Recipe& recipe, std::string_view more) {
  std::string config = fmt::format(R"({{"model_type":"{}","tie_word_embeddings":{},"attention_bias":{})",
                                   recipe.architecture, !recipe.has('h'), recipe.has('b'));
  for (const auto& [name, value] : recipe.settings()) config += fmt::format(R"(,"{}":{})", name.hf, value);
  const char* marked = recipe.is("lfm2") ? "conv" : recipe.is("qwen3_5") ? "linear_attention" : "sliding_attention";
  if (recipe.kinds.find('x') != std::string::npos) {
    config += R"(,"layer_types":[)";
    for (const char kind : recipe.kinds) config += fmt::format(R"("{}",)", kind == 'x' ? marked : "full_attention");
    config.back() = ']';
  }
  return fmt::format("{}{}{}}}", config, more.empty() ? "" : ",", more);
}

std::string header_of(std::span<const TensorSpec> tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::size_t offset = 0;
  for (const TensorSpec& tensor : tensors) {
    std::string shape;
    for (const std::size_t size : tensor.shape) shape += fmt::format("{}{}", shape.empty() ? "" : ",", size);
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.name.hf,
                          tensor.type_name(), shape, offset, offset + tensor.bytes());
    offset += tensor.bytes();
  }
  return header + '}';
}

std::string with_length(const std::string& header) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

void write_weights(const char* name, const Recipe& recipe, std::span<const TensorSpec> tensors, std::string header) {
  if (header.empty()) header = header_of(tensors);
  std::size_t bytes = 0;
  for (const TensorSpec& tensor : tensors) bytes += tensor.bytes();
  std::string weights = recipe.weights(bytes);
  // MXFP4's scales are exponents, most of which would overflow.
  for (std::size_t offset = 0; const TensorSpec& tensor : tensors) {
    if (tensor.name.hf.ends_with("_scales")) weights.replace(offset, tensor.bytes(), tensor.bytes(), '\x7A');
    offset += tensor.bytes();
  }
  scratch_file(name, (header.starts_with("{\"") ? with_length(header) : header) + weights);
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string plain = "llama F32 - - 1 4 2 1 2 3 9 99\n";
  const Recipe recipe(plain);
  const std::string header = header_of(TensorList(recipe, false).all());
  return {
      plain + "#\n#\n#\n#\n" + header,
      plain + "#\n#\n#\n#\n" + with_length(header),
      plain + "#\n#\n#\n" + R"({"weight_map":{"embed_tokens.weight":"a","norm.weight":"b"}})",
      plain + R"("eos_token_id":2#
{"eos_token_id":[1,2],"temperature":0.7,"top_k":3,"top_p":0.9,"suppress_tokens":[4],"no_repeat_ngram_size":2}#
{"bos_token":{"content":"<s>"},"chat_template":[{"name":"default","template":"a"}]})",
      "gpt2 BF16 c - 1 6 2 2 3 8 9 16\n\"layer_norm_epsilon\":0.001",
      R"(llama F16 bhc - 1 8 2 1 4 5 9 99
"rope_scaling":{"type":"llama3","factor":8,"low_freq_factor":1,"high_freq_factor":4},"rope_theta":500)",
      R"(mistral BF16 l - 1 4 1 1 2 3 9 99
"sliding_window":5,"rope_scaling":{"type":"linear","factor":2})",
      R"(qwen2 F32 bc - 1 4 2 2 4 3 9 99
"use_sliding_window":true,"sliding_window":2,"max_window_layers":0,"rope_scaling":{"type":"yarn","factor":4})",
      "qwen3 BF16 q - 1 32 2 1 4 3 9 99\n\"rms_norm_eps\":0.001",
      R"(phi3 F16 Lc - 1 4 2 1 4 3 9 99
"partial_rotary_factor":0.5,"original_max_position_embeddings":16,
"rope_scaling":{"type":"longrope","short_factor":[1],"long_factor":[2]})",
      "granite F32 c - 1 4 1 1 2 3 9 99\n\"logits_scaling\":2,\"residual_multiplier\":0.5",
      "smollm3 F32 c -- 2 4 1 1 2 3 9 99\n\"no_rope_layers\":[1,0]",
      R"(gemma3 F16 c x- 2 5 2 1 4 3 9 99
"text_config":{"sliding_window":2,"query_pre_attn_scalar":4,"rope_local_base_freq":70})",
      "gemma4 F16 c x-x- 4 5 2 1 4 3 9 99 8 2 2 2\n\"final_logit_softcapping\":3",
      R"(gemma4_text F32 c x- 2 4 1 1 2 3 9 99 4 0 0 2
"per_layer_config":{"1":{"head_dim":4}},"rope_parameters":{"sliding_attention":{"rope_theta":70}})",
      R"(gemma4 F32 c x- 2 4 2 1 2 3 9 99 8 0 0 2
"use_double_wide_mlp":true,"num_global_key_value_heads":1,"vocab_size":9,
"rope_parameters":{"full_attention":{"rope_type":"proportional","partial_rotary_factor":0.5,"factor":2}})",
      R"(llama F32 c - 1 4 1 1 8 3 9 99
"rope_parameters":{"rope_type":"yarn","rope_theta":500,"original_max_position_embeddings":16,"beta_fast":8,
"beta_slow":1,"mscale":2,"mscale_all_dim":1,"attention_factor":1.5,"truncate":false})",
      "qwen3_5 F32 c x- 2 5 2 1 8 3 9 99 2 2 4 3 5\n",
      R"(lfm2 BF16 c x- 2 4 2 1 2 4 9 99 3
"block_ff_dim":5,"block_multiple_of":2,"block_ffn_dim_multiplier":1.0)",
      R"(lfm2 F32 - - 1 4 2 1 2 4 9 99 3
"block_auto_adjust_ff_dim":false,"full_attn_idxs":[0])",
      "mixtral BF16 sc - 1 4 2 1 2 3 9 99 3 2\n",
      "mixtral F32 q - 1 32 2 1 2 3 9 99 2 2\n",
      "gpt_oss BF16 bc x- 2 4 2 1 2 3 9 99 3 2\n\"sliding_window\":2",
      "gpt_oss MXFP4 b - 1 32 2 1 2 32 9 99 2 1\n",
  };
}

void run(std::string_view input) {
  const Recipe recipe(input);
  if (recipe.vocabulary == 0) return;
  const auto [config, generation, tokenizer, index, header] = sections_of(recipe.rest);
  const std::filesystem::path folder = scratch_folder() / "model";
  std::filesystem::remove_all(folder);
  scratch_file("model/config.json", config_of(recipe, config));
  if (!generation.empty()) scratch_file("model/generation_config.json", generation);
  if (!tokenizer.empty()) scratch_file("model/tokenizer_config.json", tokenizer);

  const TensorList list(recipe, false);
  const std::span<const TensorSpec> tensors = list.all();
  if (index.empty() || tensors.empty()) {
    write_weights("model/model.safetensors", recipe, tensors, std::string(header));
  } else {
    scratch_file("model/model.safetensors.index.json", index);
    write_weights("model/a", recipe, tensors.first(1), std::string(header));
    write_weights("model/b", recipe, tensors.subspan(1), "");
  }
  use_model(folder, recipe.flags);
}

}  // namespace dunnock::fuzz
