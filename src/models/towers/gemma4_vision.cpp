#include <cmath>

#include "models/towers/tower_reader.h"

namespace dunnock::models {
namespace {

const Name root = {"vision_tower", "v"};
const Name merge_name = {"pooling_kernel_size", "projector.scale_factor"};
const Name rms_epsilon_name = {"rms_norm_eps", "attention.layer_norm_epsilon"};

std::vector<grid::Step> read_stem(TowerReader& reader, std::size_t width) {
  const std::size_t patch = reader.size(patch_name);
  const Name pixels = root / Name{"patch_embedder.input_proj.weight", "patch_embd.weight"};
  const Name positions = root / Name{"patch_embedder.position_embedding_table", "position_embd.weight"};
  const std::size_t count = reader.size({"position_embedding_size"}, reader.values(positions) / (2 * width));
  const formats::Matrix table = reader.reshaped(positions, {2, count, width}, 2);
  reader.accept(image_size_name);
  return {Linear{reader.is_gguf() ? reader.reshaped(pixels, {width, 3, patch, patch})
                                  : reader.matrix(pixels, width, 3 * patch * patch)},
          grid::AddAxisPositions{table.slice(0, count), table.slice(count, count)}};
}

Attention read_attention(TowerReader& reader, const Name& at, std::size_t width, float epsilon) {
  const std::size_t heads = reader.size(heads_name);
  const std::size_t kv_heads = reader.size(kv_heads_name, heads);
  if (heads % kv_heads != 0) reader.reject(kv_heads_name, "does not divide the number of heads");
  const std::size_t head_width = reader.size({"head_dim", "attention.head_dim"}, width / heads);
  Attention attention = {
      .heads = heads,
      .kv_heads = kv_heads,
      .head_width = head_width,
      .query = reader.clipped(at / Name{"self_attn.q_proj", "attn_q"}, heads * head_width, width),
      .key = reader.clipped(at / Name{"self_attn.k_proj", "attn_k"}, kv_heads * head_width, width),
      .value = reader.clipped(at / Name{"self_attn.v_proj", "attn_v"}, kv_heads * head_width, width),
      .output = reader.clipped(at / Name{"self_attn.o_proj", "attn_out"}, width, heads * head_width),
      .query_norm = reader.rms_norm(at / Name{"self_attn.q_norm", "attn_q_norm"}, head_width, epsilon),
      .key_norm = reader.rms_norm(at / Name{"self_attn.k_norm", "attn_k_norm"}, head_width, epsilon),
      .rope = read_axial_rope(reader, head_width, 100, 2, 1),
      .value_norm = reader.rms_norm({}, head_width, epsilon)};
  attention.rope->pairing = Rope::Pairing::quarters;
  return attention;
}

TowerLayer read_layer(TowerReader& reader, const Name& at, std::size_t width, float epsilon) {
  const std::size_t hidden = reader.size(hidden_name);
  const auto norm = [&](const Name& name) { return reader.rms_norm(at / name, width, epsilon); };
  const FeedForward network = {reader.clipped(at / Name{"mlp.gate_proj", "ffn_gate"}, hidden, width),
                               reader.clipped(at / Name{"mlp.up_proj", "ffn_up"}, hidden, width),
                               reader.clipped(at / Name{"mlp.down_proj", "ffn_down"}, width, hidden),
                               Activation::gelu_tanh};
  return {
      {{norm({"input_layernorm", "ln1"}), read_attention(reader, at, width, epsilon),
        norm({"post_attention_layernorm", "attn_post_norm"})},
       {norm({"pre_feedforward_layernorm", "ln2"}), network, norm({"post_feedforward_layernorm", "ffn_post_norm"})}}};
}

/// (x * sqrt(width) - bias) * scale. Only the larger models have the last two.
grid::Affine read_standardization(TowerReader& reader, std::size_t width) {
  grid::Affine step = {std::vector(width, std::sqrt(static_cast<float>(width))), std::vector<float>(width)};
  if (!reader.flag({"standardize"}, reader.is_gguf() && reader.has_tensor(root / "std_bias"))) return step;
  const std::vector<float> bias = reader.vector(root / "std_bias", width);
  const std::vector<float> scale = reader.vector(root / "std_scale", width);
  for (std::size_t i = 0; i < width; ++i) {
    step.factors[i] *= scale[i];
    step.offsets[i] = -bias[i] * scale[i];
  }
  return step;
}

Tower read(TowerReader& reader) {
  require_activation(reader, "hidden_activation", Activation::gelu_tanh);
  const std::size_t width = reader.size(width_name);
  const float epsilon = reader.number(rms_epsilon_name, 1e-6F);
  Tower tower = {width, read_stem(reader, width)};
  for (std::size_t i = 0, count = read_layer_count(reader); i < count; ++i) {
    tower.layers.push_back(read_layer(reader, root / Name{"encoder.layers", "blk"} / i, width, epsilon));
  }
  tower.projectors = {
      {tower.layers.size() - 1,
       {grid::Average{reader.size(merge_name, 3)}, read_standardization(reader, width),
        reader.rms_norm({}, width, epsilon),
        reader.linear({"embed_vision.embedding_projection", "mm.input_projection"}, reader.text().width, width)}}};
  reader.check_tensors_read(root / "");
  reader.check_tensors_read({"embed_vision."});
  return tower;
}

/// No GGUF says it. Of Google's models, those with an embedding for each layer see a picture causally.
bool sees_both_ways(const TowerReader& reader) {
  if (reader.is_gguf()) return !reader.text().has_layer_embedding;
  return reader.model_config().at("text_config").get(bidirectional_name.hf, "") == "vision";
}

}  // namespace

/// The picture in its own shape, Gemma's layers with RoPE on two axes, and one matrix on the means of squares.
TowerSetup gemma4_vision(TowerReader& reader) {
  reader.assume(R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16, "num_attention_heads": 12,
                    "num_key_value_heads": 12, "head_dim": 64, "patch_size": 16, "use_clipped_linears": false})");
  const std::size_t merge = reader.size(merge_name, 3);
  const base::Json& processor = reader.processor();
  if (processor.get(merge_name.hf, merge) != merge) processor.at(merge_name.hf).reject("differs from config.json");
  // llama.cpp's converter turns the first matrix into a convolution's.
  media::PictureSettings pictures =
      reader.pictures({.fit = media::FitTokens{processor.get<std::size_t>("max_soft_tokens", 280), merge},
                       .channels_last = !reader.is_gguf()});
  // The model itself starts with 2 * (x - 0.5).
  for (std::size_t colour = 0; colour < 3; ++colour) {
    pictures.deviation[colour] /= 2;
    pictures.mean[colour] += pictures.deviation[colour];
  }
  return {.input = pictures,
          .marker = "<|image|>",
          .placeholder = "<|image|>",
          .write = between("<|image>", "<image|>"),
          .merge = merge,
          .attention = sees_both_ways(reader) ? MediaAttention::bidirectional_in_windows : MediaAttention::causal,
          .read = read};
}

}  // namespace dunnock::models
