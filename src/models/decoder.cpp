#include "models/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "dunnock/token.h"
#include "models/layer_reader.h"
#include "models/rope.h"

namespace dunnock::models {

Description read_decoder(Reader& reader, const DecoderStyle& style) {
  const LayerReader layers(reader, style);
  const Heads heads = read_heads(reader, reader.size(kv_heads_name, reader.size(heads_name)));
  const auto hidden = style.routed ? std::nullopt : std::optional(reader.size(hidden_name));
  Description model = layers.ends();
  for (std::size_t i = 0, count = read_layer_count(reader); i < count; ++i) {
    model.layers.push_back(layers.layer(i, layers.attention(i, heads), hidden));
  }

  auto [rope, context] = read_rope(reader, {.head_width = heads.width,
                                            .trained_context = reader.size(context_name, 0),
                                            .partial = style.partial_rope,
                                            .by_layer_type = style.rope_by_layer_type,
                                            .unstated_factor = style.unstated_rope_factor});
  if (style.interleaved_gguf && reader.is_gguf()) rope.pairing = Rope::Pairing::adjacent;
  for (Layer& layer : model.layers) attention(layer).rope = rope;
  model.trained_context = context;
  return model;
}

Description read_llama_decoder(Reader& reader) {
  const bool bias = reader.flag({"attention_bias"}, false);
  const bool mlp_bias = reader.flag({"mlp_bias"}, false);
  return read_decoder(reader,
                      {.qkv_bias = bias, .output_bias = bias, .feed_forward_bias = mlp_bias, .interleaved_gguf = true});
}

std::vector<bool> all_but_every(std::size_t period, std::size_t layers) {
  std::vector<bool> flags(layers);
  for (std::size_t i = 0; i < layers; ++i) flags[i] = (i + 1) % period != 0;
  return flags;
}

void read_windows(Reader& reader, Description& model, std::vector<bool> usual) {
  const std::size_t count = model.layers.size();
  usual.resize(count, true);
  const auto sliding =
      reader.layer_flags(window_layers_name, count, "full_attention", "sliding_attention").value_or(usual);
  if (std::find(sliding.begin(), sliding.end(), true) == sliding.end()) return;

  const std::size_t window = reader.size(window_name, 0);
  if (window == 0) return;
  reader.note_list(window_layers_name.gguf, sliding);
  for (std::size_t i = 0; i < count; ++i) attention(model.layers[i]).window = sliding[i] ? window : 0;
}

void read_upper_windows(Reader& reader, Description& model) {
  reader.assume(R"({"sliding_window": 4096, "max_window_layers": 28})");
  const bool used = reader.flag({"use_sliding_window"}, false);
  const std::size_t first = reader.size({"max_window_layers"}, 0);
  std::vector<bool> upper(model.layers.size());
  for (std::size_t i = first; i < upper.size(); ++i) upper[i] = used;
  read_windows(reader, model, upper);
  if (!reader.is_gguf()) return;

  // llama.cpp's converter drops the windows. None of Qwen's own models has any, and their widths tell them.
  constexpr auto published = std::to_array<std::size_t>({896, 1024, 1536, 2048, 2560, 3584, 4096, 5120, 8192});
  const bool is_published = std::ranges::find(published, model.embedding.columns) != published.end();
  if (is_published && reader.metadata("rope.freq_base") == nullptr) {
    reader.reject({.gguf = "rope.freq_base"}, "is missing, and Qwen's models differ in it; convert the model again");
  }
  const auto* stated = reader.metadata(window_name.gguf);
  if (stated == nullptr && !is_published) limit_to_lost_window(reader, model, 4096);
  if (stated != nullptr && !reader.layer_flags(window_layers_name, model.layers.size())) {
    limit_to_lost_window(reader, model, stated->as<std::size_t>());
  }
}

void limit_to_lost_window(const Reader& reader, Description& model, std::size_t window) {
  if (window != 0 && reader.context() <= window) model.trained_context = std::min(model.trained_context, window);
}

formats::Matrix read_embedding(Reader& reader, const char* name, std::size_t width) {
  Name tensor = {name, "token_embd.weight"};
  // Of two tied tensors, safetensors' own save_model keeps the one whose name sorts first.
  if (const Name head = {"lm_head.weight", tensor.gguf};
      !reader.has_tensor(tensor) && reader.has_tensor(head) && reader.flag({"tie_word_embeddings"}, false)) {
    tensor = head;
  }
  // A GGUF's own vocab_size may count rows that its converter cut off.
  const std::size_t rows = reader.is_gguf() ? reader.rows(tensor) : reader.size({"vocab_size"}, reader.rows(tensor));
  if (rows == 0 || rows > std::numeric_limits<Token>::max()) {
    reader.reject({"vocab_size", "vocab_size"}, fmt::format("cannot be {}", rows));
  }
  return reader.matrix(tensor, rows, width);
}

void require_activation(const Reader& reader, std::string_view key, Activation activation) {
  if (activation == Activation::silu) {
    reader.require_one_of(key, {"silu", "swish"});
  } else {
    reader.require_one_of(key, {"gelu_pytorch_tanh", "gelu_new", "gelu_fast"});
  }
}

float inverse_root(double width) { return static_cast<float>(1 / std::sqrt(width)); }

}  // namespace dunnock::models
