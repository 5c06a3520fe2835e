#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "models/families.h"
#include "models/layer_reader.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

std::vector<bool> sliding_layers(Reader& reader, std::size_t count) {
  std::vector<bool> sliding = all_but_every(6, count);
  sliding = reader.layer_flags(window_layers_name, count, "full_attention", "sliding_attention").value_or(sliding);
  if (!reader.is_gguf()) sliding.back() = false;  // As transformers insists.
  reader.note_list(window_layers_name.gguf, sliding);
  return sliding;
}

/// The number of layers if there is none of that kind.
std::size_t first_layer(const std::vector<bool>& sliding, bool slides) {
  return static_cast<std::size_t>(std::ranges::find(sliding, slides) - sliding.begin());
}

/// The heads of the layers that see everything. Newer configs list those of each such layer.
Heads global_heads(Reader& reader, const std::vector<bool>& sliding, std::size_t kv_count) {
  const std::size_t first = first_layer(sliding, false);
  const bool keys_are_values = reader.is_gguf() ? !reader.has_tensor(layer_name(first) / "attn_v.weight")
                                                : reader.flag({"attention_k_eq_v"}, false);
  std::size_t width = reader.size({"global_head_dim", "attention.key_length"}, 512);
  if (keys_are_values) kv_count = reader.size({"num_global_key_value_heads"}, kv_count);
  reader.accept(per_layer_name);
  if (const auto listed = reader.config(per_layer_name.hf)) {
    width = reader.size({"head_dim"});
    for (const auto& [index, own] : listed->members()) {
      for (const auto& [key, value] : own.members()) {
        const std::size_t layer = std::strtoul(std::string(index).c_str(), nullptr, 10);
        if (layer >= sliding.size() || sliding[layer] || (key != "head_dim" && key != "num_key_value_heads")) {
          value.reject("cannot be set for this layer alone", ErrorKind::unsupported);
        }
        (key == "head_dim" ? width : kv_count) = std::min(value.as<std::size_t>(), Reader::max_size);
      }
    }
  }
  const std::size_t count = reader.size(heads_name);
  if (kv_count == 0 || count % kv_count != 0) reader.reject(kv_heads_name, "does not divide the global layers' heads");
  reader.size({.gguf = "attention.key_length"}, width);
  reader.size({.gguf = "attention.value_length"}, width);
  return {count, kv_count, width, keys_are_values};
}

void read_layer_inputs(Reader& reader, const LayerReader& layers, Description& model) {
  const Name part_name = {"hidden_size_per_layer_input", "embedding_length_per_layer_input"};
  const std::size_t part = reader.size(part_name, 0);
  reader.note(part_name.gguf, static_cast<std::uint32_t>(part));
  if (part == 0) return;
  const std::size_t all = part * model.layers.size();
  model.layer_embedding = {
      reader.matrix({"embed_tokens_per_layer.weight", "per_layer_token_embd.weight"}, model.embedding.rows, all),
      reader.linear({"per_layer_model_projection", "per_layer_model_proj"}, all, layers.width()),
      layers.norm({"per_layer_projection_norm", "per_layer_proj_norm"}, part)};
  if (const auto pad = reader.config("pad_token_id")) {
    model.layer_embedding->media_row = pad->as<std::size_t>();
    if (model.layer_embedding->media_row >= model.embedding.rows) pad->reject("is not in the vocabulary");
  }
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Name at = layer_name(i);
    model.layers[i].own_input = {reader.linear(at / Name{"per_layer_input_gate", "inp_gate"}, part, layers.width()),
                                 reader.linear(at / Name{"per_layer_projection", "proj"}, layers.width(), part),
                                 layers.norm(at / Name{"post_per_layer_input_norm", "post_norm"}, layers.width())};
  }
}

void skip_all_but_text(Reader& reader) {
  reader.require_one_of(bidirectional_name.hf, {"vision"});
  reader.accept(bidirectional_name);
  for (const char* tower : {"audio_tower.", "embed_audio.", "embed_vision."}) reader.skip({tower});
}

}  // namespace

/// Gemma 3 with wider global heads, an embedding for each layer, and upper layers that keep no keys and values.
Description gemma4(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 4, "head_dim": 256, "sliding_window": 512, "tie_word_embeddings": true,
                    "hidden_size_per_layer_input": 256, "max_position_embeddings": 131072, "rope_parameters": {
                    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})");
  reader.assume_in_gguf("rope.freq_base", 1e6);
  skip_all_but_text(reader);
  const bool bias = reader.flag({"attention_bias"}, false);
  const LayerReader layers(reader, {.qkv_bias = bias,
                                    .output_bias = bias,
                                    .head_norms = true,
                                    .after_norms = true,
                                    .activation = Activation::gelu_tanh});
  const std::size_t count = read_layer_count(reader);
  const std::vector<bool> sliding = sliding_layers(reader, count);
  const std::size_t window = reader.size(window_name);
  const Name shared_name = {"num_kv_shared_layers", "attention.shared_kv_layers"};
  const std::size_t shared = reader.size(shared_name, 0);
  const bool double_wide = reader.flag({"use_double_wide_mlp"}, false);
  std::vector<std::size_t> hidden = reader.layer_sizes(hidden_name, count);
  std::vector<std::size_t> kv_heads = reader.layer_sizes(kv_heads_name, count);
  const auto kv_heads_where = [&](bool slides) { return kv_heads[first_layer(sliding, slides) % count]; };
  // Each pair is for a global layer, and for a sliding one.
  const std::array heads = {global_heads(reader, sliding, kv_heads_where(false)),
                            read_heads(reader, kv_heads_where(true), "_swa")};
  const ScaledRope global = read_rope(reader, {heads[0].width, reader.size(context_name, 0), true, true});
  const std::array ropes = {global.rope, read_window_rope(reader, heads[1].width)};
  if (const Name rotated = {.gguf = "rope.dimension_count_swa"};
      reader.size(rotated, heads[1].width) != heads[1].width) {
    reader.unsupported(rotated, "differs from the key length");
  }

  Description model = layers.ends();
  std::array<std::optional<std::size_t>, 2> last_with_kv;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t kind = sliding[i] ? 1 : 0;
    const bool shares = i + shared >= count;
    if (shares && !last_with_kv[kind]) reader.reject(shared_name, "leaves a layer with none of its kind to share with");
    if (!shares) last_with_kv[kind] = i;
    if (shares && double_wide) hidden[i] *= 2;
    kv_heads[i] = heads[kind].kv_count;
    const Name at = layer_name(i);
    // Some checkpoints still hold the unused weights of a layer that shares.
    for (const Name& unused : {Name{"self_attn.k_", "attn_k"}, Name{"self_attn.v_", "attn_v"}}) {
      if (shares) reader.skip(at / unused);
    }
    Attention mixer = layers.attention(i, heads[kind], shares ? last_with_kv[kind] : std::nullopt);
    mixer.rope = ropes[kind];
    mixer.scale = 1;
    mixer.window = kind * window;
    mixer.value_norm = layers.norm({}, mixer.head_width);
    Layer& layer = model.layers.emplace_back(layers.layer(i, std::move(mixer), hidden[i]));
    if (const Name scale = at / Name{"layer_scalar", "layer_output_scale.weight"}; reader.has_tensor(scale)) {
      layer.output_scale = reader.vector(scale, 1)[0];
    }
  }
  reader.note_list(hidden_name.gguf, hidden);
  reader.note_list(kv_heads_name.gguf, kv_heads);
  read_layer_inputs(reader, layers, model);
  read_gemma4_experts(reader, layers, model);
  model.trained_context = global.context;
  model.embedding_scale = std::sqrt(static_cast<float>(layers.width()));
  reader.accept(logit_cap_name);
  if (reader.config(logit_cap_name.hf) || reader.metadata(logit_cap_name.gguf) != nullptr) {
    model.logit_cap = reader.number(logit_cap_name);
  }
  return model;
}

}  // namespace dunnock::models
