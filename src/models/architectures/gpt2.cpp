#include "models/layer_reader.h"

namespace dunnock::models {
namespace {

struct Sizes {
  std::size_t width;
  std::size_t hidden;
  Heads heads;
  float epsilon;
};

Sizes read_sizes(Reader& reader) {
  const std::size_t width = reader.size({"n_embd", "embedding_length"});
  return {.width = width,
          .hidden = reader.size({"n_inner", "feed_forward_length"}, 4 * width),
          .heads = read_even_heads(reader, {"n_head", "attention.head_count"}, width),
          .epsilon = reader.number({"layer_norm_epsilon", "attention.layer_norm_epsilon"}, 1e-5F)};
}

Layer read_layer(Reader& reader, const Name& at, const Sizes& sizes) {
  const auto linear = [&](const Name& name, std::size_t outputs, std::size_t inputs) {
    return reader.linear(at / name, outputs, inputs, {.bias = true, .transposed = true});
  };
  const std::size_t width = sizes.width;
  Layer layer = {.mixer = attention_with(sizes.heads)};
  split_qkv(linear({"attn.c_attn", "attn_qkv"}, 3 * width, width), attention(layer));
  layer.before_mixer = reader.layer_norm(at / Name{"ln_1", "attn_norm"}, width, sizes.epsilon);
  attention(layer).output = linear({"attn.c_proj", "attn_output"}, width, width);
  layer.before_feed_forward = reader.layer_norm(at / Name{"ln_2", "ffn_norm"}, width, sizes.epsilon);
  layer.feed_forward.up = linear({"mlp.c_fc", "ffn_up"}, sizes.hidden, width);
  layer.feed_forward.down = linear({"mlp.c_proj", "ffn_down"}, width, sizes.hidden);
  layer.feed_forward.activation = Activation::gelu_tanh;
  return layer;
}

}  // namespace

/// Learned positions, layer norms, and a feed-forward network without a gate.
Description gpt2(Reader& reader) {
  reader.assume(R"({"n_positions": 1024, "tie_word_embeddings": true})");
  require_activation(reader, "activation_function", Activation::gelu_tanh);
  reader.refuse({"scale_attn_by_inverse_layer_idx"});
  if (const Name scaled = {"scale_attn_weights"}; !reader.flag(scaled, true)) {
    reader.unsupported(scaled, "is false");
  }

  const Sizes sizes = read_sizes(reader);
  Description model = {.trained_context = reader.size({"n_positions", "context_length"}),
                       .embedding = read_embedding(reader, "wte.weight", sizes.width)};
  model.position_embedding =
      reader.matrix({"wpe.weight", "position_embd.weight"}, model.trained_context, sizes.width, {.exact = true});
  const std::size_t count = read_layer_count(reader, {"n_layer", "block_count"});
  for (std::size_t i = 0; i < count; ++i) model.layers.push_back(read_layer(reader, Name{"h", "blk"} / i, sizes));
  model.final_norm = reader.layer_norm({"ln_f", "output_norm"}, sizes.width, sizes.epsilon);
  model.head = reader.head(model.embedding);
  return model;
}

}  // namespace dunnock::models
