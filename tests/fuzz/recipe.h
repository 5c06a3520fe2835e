#pragma once

#include <algorithm>
#include <array>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tensors.h"
#include "models/layer_reader.h"

// A size that changes in a model's settings alone fits no tensor, and never reaches the executor. So the targets for
// model files take a recipe: one line of sizes, from which settings and tensors that agree are made.
namespace dunnock::fuzz {

using models::Name;

struct TensorSpec {
  Name name;
  std::vector<std::size_t> shape;
  formats::TensorType type;
  bool raw = false;  ///< Its values are bytes.

  std::string_view type_name() const { return raw ? "U8" : formats::type_info(type).name; }
  std::size_t bytes() const {
    const std::size_t values = formats::count_values(shape).value_or(0);
    return raw ? values : formats::stored_bytes(type, values);
  }
};

struct Recipe {
  static constexpr std::size_t max_layers = 8;
  static constexpr std::size_t max_bytes = 1 << 17;

  std::string architecture;  ///< As config.json names it.
  std::string type;
  /// b: biases, h: a head, f: fused in a GGUF, s: tensors for each expert, n: some weights are NaN, and those of
  /// `use_model`.
  std::string flags;
  std::string kinds;  ///< A letter for each layer: x where it slides or is recurrent.
  std::size_t layers = 0, width = 0, heads = 0, kv_heads = 0, head_width = 0, hidden = 0, vocabulary = 0, context = 0;
  std::array<std::size_t, 5> own = {};  ///< See `settings`.
  std::string rest;                     ///< The lines that follow, which are the target's.

  explicit Recipe(std::string_view input) {
    const std::size_t end = std::min(input.find('\n'), input.size());
    std::istringstream line((std::string(input.substr(0, end))));
    line >> architecture >> type >> flags >> kinds;
    line >> layers >> width >> heads >> kv_heads >> head_width >> hidden >> vocabulary >> context;
    for (std::size_t& size : own) line >> size;
    rest = input.substr(std::min(end + 1, input.size()));
    kinds.resize(std::min(layers, max_layers), '-');
  }

  bool has(char flag) const { return flags.find(flag) != std::string::npos; }
  bool is(std::string_view family) const { return architecture.starts_with(family); }

  bool has_experts() const { return is("mixtral") || is("gpt_oss"); }

  std::string gguf_architecture() const {
    return is("qwen3_5") ? "qwen35" : is("mixtral") ? "llama" : is("gpt_oss") ? "gpt-oss" : architecture;
  }

  std::vector<std::pair<Name, std::size_t>> settings() const {
    if (is("gpt2")) {
      return {{{"n_embd", "embedding_length"}, width},
              {{"n_head", "attention.head_count"}, heads},
              {{"n_inner", "feed_forward_length"}, hidden},
              {{"n_layer", "block_count"}, layers},
              {{"n_positions", "context_length"}, context}};
    }
    std::vector<std::pair<Name, std::size_t>> all = {
        {models::layers_name, layers},
        {models::width_name, width},
        {models::heads_name, heads},
        {models::kv_heads_name, kv_heads},
        {models::hidden_name, hidden},
        {models::context_name, context},
        {{"head_dim", is("gemma4") ? "attention.key_length_swa" : "attention.key_length"}, head_width}};
    const auto add = [&](std::initializer_list<Name> names) {
      for (const Name& name : names) all.emplace_back(name, own.at(&name - names.begin()));
    };
    if (has_experts()) {
      add({{"num_local_experts", "expert_count"}, {"num_experts_per_tok", "expert_used_count"}});
      all.emplace_back(Name{"unused", "expert_feed_forward_length"}, hidden);
    }
    if (is("lfm2")) add({{"conv_L_cache", "shortconv.l_cache"}});
    if (is("gemma4")) {
      add({{"global_head_dim", "attention.key_length"},
           {"hidden_size_per_layer_input", "embedding_length_per_layer_input"},
           {"num_kv_shared_layers", "attention.shared_kv_layers"},
           {"sliding_window", "attention.sliding_window"}});
    }
    if (is("qwen3_5")) {
      add({{"linear_conv_kernel_dim", "ssm.conv_kernel"},
           {"linear_num_key_heads", "ssm.group_count"},
           {"linear_num_value_heads", "ssm.time_step_rank"},
           {"linear_key_head_dim", "ssm.state_size"},
           {"linear_value_head_dim", "unused"}});
      all.emplace_back(Name{"unused", "ssm.inner_size"}, own[2] * own[4]);
    }
    return all;
  }

  /// Small numbers in every type, unless they are to be NaN.
  std::string weights(std::size_t bytes) const {
    static const std::string pattern = [] {
      std::string made(max_bytes, '\x3C');
      for (std::size_t i = 0; i < max_bytes; i += 2) made[i] = static_cast<char>(i * i % 251);
      for (std::size_t i = 1; i < max_bytes; i += 4) made[i] = '\xBC';
      return made;
    }();
    std::string data = pattern.substr(0, bytes);
    if (has('n') && data.size() >= 4) data.replace(context % (data.size() / 4) * 4, 4, 4, '\xFF');
    return data;
  }
};

/// The tensors that a recipe calls for, as far as they fit in `Recipe::max_bytes`.
class TensorList {
 public:
  TensorList(const Recipe& recipe, bool gguf) : r_(recipe), gguf_(gguf) {
    add(Name{r_.is("gpt2") ? "wte" : "embed_tokens", "token_embd"} / "weight", {r_.vocabulary, r_.width});
    if (r_.has('h')) add({"lm_head.weight", "output.weight"}, {r_.vocabulary, r_.width});
    if (r_.is("gpt2")) {
      gpt2();
      return;
    }
    norm(r_.is("lfm2") ? Name{"embedding_norm", "token_embd_norm"} : Name{"norm", "output_norm"}, r_.width);
    for (std::size_t i = 0; i < r_.kinds.size(); ++i) layer(i, models::layer_name(i));
    if (!r_.is("gemma4") || r_.own[1] == 0) return;
    add({"embed_tokens_per_layer.weight", "per_layer_token_embd.weight"}, {r_.vocabulary, r_.layers * r_.own[1]});
    linear({"per_layer_model_projection", "per_layer_model_proj"}, r_.layers * r_.own[1], r_.width);
    norm({"per_layer_projection_norm", "per_layer_proj_norm"}, r_.own[1]);
  }

  void add(const Name& name, std::vector<std::size_t> shape, bool raw = false) {
    using formats::TensorType;
    TensorType type = shape.size() == 1 ? TensorType::f32 : formats::tensor_type_named(r_.type).value_or(TensorType());
    const std::size_t block = formats::type_info(type).block_values;
    if (shape.back() % block != 0 || (block > 1 && !gguf_)) type = TensorType::f16;
    const TensorSpec tensor = {name, std::move(shape), type, raw};
    if (bytes_ + tensor.bytes() + 32 > Recipe::max_bytes) return;
    bytes_ += tensor.bytes() + 32;
    tensors_.push_back(tensor);
  }

  const std::vector<TensorSpec>& all() const { return tensors_; }

 private:
  void norm(const Name& name, std::size_t size) {
    add(name / "weight", {size});
    if (r_.is("gpt2")) add(name / "bias", {size});
  }

  void linear(const Name& name, std::size_t outputs, std::size_t inputs, bool bias = false) {
    add(name / "weight", r_.is("gpt2") && !gguf_ ? std::vector{inputs, outputs} : std::vector{outputs, inputs});
    if (bias) add(name / "bias", {outputs});
  }

  void taps(const Name& name, std::size_t channels) {
    add(name / "weight", gguf_ ? std::vector{channels, r_.own[0]} : std::vector<std::size_t>{channels, 1, r_.own[0]});
  }

  void gpt2() {
    add({"wpe.weight", "position_embd.weight"}, {r_.context, r_.width});
    norm({"ln_f", "output_norm"}, r_.width);
    for (std::size_t i = 0; i < r_.kinds.size(); ++i) {
      const Name at = Name{"h", "blk"} / std::to_string(i).c_str();
      norm(at / Name{"ln_1", "attn_norm"}, r_.width);
      norm(at / Name{"ln_2", "ffn_norm"}, r_.width);
      linear(at / Name{"attn.c_attn", "attn_qkv"}, 3 * r_.width, r_.width, true);
      linear(at / Name{"attn.c_proj", "attn_output"}, r_.width, r_.width, true);
      linear(at / Name{"mlp.c_fc", "ffn_up"}, r_.hidden, r_.width, true);
      linear(at / Name{"mlp.c_proj", "ffn_down"}, r_.width, r_.hidden, true);
    }
  }

  void layer(std::size_t index, const Name& at) {
    const bool lfm2 = r_.is("lfm2");
    if (r_.kinds[index] == 'x' && lfm2) {
      linear(at / Name{"conv.in_proj", "shortconv.in_proj"}, 3 * r_.width, r_.width);
      linear(at / Name{"conv.out_proj", "shortconv.out_proj"}, r_.width, r_.width);
      taps(at / Name{"conv.conv", "shortconv.conv"}, r_.width);
    } else if (r_.kinds[index] == 'x' && r_.is("qwen3_5")) {
      delta_net(at);
    } else {
      attention(index, at);
    }
    norm(at / Name{lfm2 ? "operator_norm" : "input_layernorm", "attn_norm"}, r_.width);
    const char* second = r_.is("gemma") || r_.is("qwen3_5") || r_.is("gpt_oss") ? "post_attention_norm" : "ffn_norm";
    norm(at / Name{lfm2 ? "ffn_norm" : "post_attention_layernorm", second}, r_.width);
    if (r_.has_experts()) return r_.is("mixtral") ? mixtral_experts(at) : gpt_oss_experts(at);
    if (r_.is("phi3")) {
      linear(at / Name{"mlp.gate_up_proj", "ffn_up"}, 2 * r_.hidden, r_.width);
    } else {
      linear(at / Name{lfm2 ? "feed_forward.w1" : "mlp.gate_proj", "ffn_gate"}, r_.hidden, r_.width);
      linear(at / Name{lfm2 ? "feed_forward.w3" : "mlp.up_proj", "ffn_up"}, r_.hidden, r_.width);
    }
    linear(at / Name{lfm2 ? "feed_forward.w2" : "mlp.down_proj", "ffn_down"}, r_.width, r_.hidden);
    if (!r_.is("gemma")) return;
    norm(at / Name{"pre_feedforward_layernorm", "ffn_norm"}, r_.width);
    norm(at / Name{"post_feedforward_layernorm", "post_ffw_norm"}, r_.width);
    if (!r_.is("gemma4") || r_.own[1] == 0) return;
    add(at / Name{"layer_scalar", "layer_output_scale.weight"}, {1});
    linear(at / Name{"per_layer_input_gate", "inp_gate"}, r_.own[1], r_.width);
    linear(at / Name{"per_layer_projection", "proj"}, r_.width, r_.own[1]);
    norm(at / Name{"post_per_layer_input_norm", "post_norm"}, r_.width);
  }

  void mixtral_experts(const Name& at) {
    const std::size_t count = r_.own[0];
    linear(at / Name{"mlp.gate", "ffn_gate_inp"}, count, r_.width);
    for (std::size_t i = 0; i < std::min<std::size_t>(count, 64) && r_.has('s'); ++i) {
      const auto named = [&](const std::string& hf, const std::string& gguf) {
        return at / Name{"mlp.experts." + std::to_string(i) + "." + hf, gguf + "." + std::to_string(i)};
      };
      linear(named("w1", "ffn_gate"), r_.hidden, r_.width);
      linear(named("w3", "ffn_up"), r_.hidden, r_.width);
      linear(named("w2", "ffn_down"), r_.width, r_.hidden);
    }
    if (r_.has('s')) return;
    add(at / Name{"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"}, {count, 2 * r_.hidden, r_.width});
    add(at / Name{"mlp.experts.down_proj", "ffn_down_exps.weight"}, {count, r_.width, r_.hidden});
  }

  void gpt_oss_experts(const Name& at) {
    const std::size_t count = r_.own[0];
    add(at / Name{"self_attn.sinks", "attn_sinks.weight"}, {r_.heads});
    linear(at / Name{"mlp.router", "ffn_gate_inp"}, count, r_.width, true);
    const auto stack = [&](const std::string& hf, const std::string& gguf, std::size_t rows, std::size_t columns) {
      const auto named = [&](const char* hf_end, const char* gguf_end) {
        return at / Name{"mlp.experts." + hf + hf_end, gguf + gguf_end};
      };
      add(named("_bias", ".bias"), {count, rows});
      if (gguf_) return add(named("", ".weight"), {count, rows, columns});
      if (r_.type != "MXFP4") return add(named("", ""), {count, columns, rows});
      add(named("_blocks", ""), {count, rows, columns / 32, 16}, true);
      add(named("_scales", ""), {count, rows, columns / 32}, true);
    };
    stack("gate_up_proj", "ffn_gate_exps", (gguf_ ? 1 : 2) * r_.hidden, r_.width);
    if (gguf_) stack("", "ffn_up_exps", r_.hidden, r_.width);
    stack("down_proj", "ffn_down_exps", r_.width, r_.hidden);
  }

  void attention(std::size_t index, const Name& at) {
    const bool lfm2 = r_.is("lfm2");
    const bool bias = r_.has('b');
    const std::size_t head = r_.is("gemma4") && r_.kinds[index] != 'x' ? r_.own[0] : r_.head_width;
    const std::size_t queries = r_.heads * head * (r_.is("qwen3_5") ? 2 : 1);
    if (r_.is("phi3") || (gguf_ && r_.has('f'))) {
      linear(at / Name{"self_attn.qkv_proj", "attn_qkv"}, queries + 2 * r_.kv_heads * head, r_.width, bias);
    } else {
      linear(at / Name{"self_attn.q_proj", "attn_q"}, queries, r_.width, bias);
      linear(at / Name{"self_attn.k_proj", "attn_k"}, r_.kv_heads * head, r_.width, bias);
      linear(at / Name{"self_attn.v_proj", "attn_v"}, r_.kv_heads * head, r_.width, bias);
    }
    linear(at / Name{lfm2 ? "self_attn.out_proj" : "self_attn.o_proj", "attn_output"}, r_.width, r_.heads * head,
           bias && !r_.is("qwen2"));
    if (!lfm2 && !r_.is("gemma") && !r_.is("qwen3")) return;
    norm(at / Name{lfm2 ? "self_attn.q_layernorm" : "self_attn.q_norm", "attn_q_norm"}, head);
    norm(at / Name{lfm2 ? "self_attn.k_layernorm" : "self_attn.k_norm", "attn_k_norm"}, head);
  }

  void delta_net(const Name& at) {
    const auto named = [&](const std::string& hf, const char* gguf) { return at / Name{"linear_attn." + hf, gguf}; };
    const std::size_t heads = r_.own[2];
    const std::size_t values = heads * r_.own[4];
    const std::size_t channels = 2 * r_.own[1] * r_.own[3] + values;
    if (gguf_ && r_.has('f')) {
      linear(at / "attn_qkv_gate", channels + values, r_.width);
      linear(at / "ssm_beta_alpha", 2 * heads, r_.width);
    } else {
      linear(named("in_proj_qkv", "attn_qkv"), channels, r_.width);
      linear(named("in_proj_z", "attn_gate"), values, r_.width);
      linear(named("in_proj_b", "ssm_beta"), heads, r_.width);
      linear(named("in_proj_a", "ssm_alpha"), heads, r_.width);
    }
    taps(named("conv1d", "ssm_conv1d"), channels);
    add(named("dt_bias", "ssm_dt.bias"), {heads});
    add(named("A_log", "ssm_a"), {heads});
    norm(named("norm", "ssm_norm"), r_.own[4]);
    linear(named("out_proj", "ssm_out"), r_.width, values);
  }

  const Recipe& r_;
  bool gguf_;
  std::size_t bytes_ = 0;
  std::vector<TensorSpec> tensors_;
};

}  // namespace dunnock::fuzz
