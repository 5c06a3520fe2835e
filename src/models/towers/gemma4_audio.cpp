#include <bit>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/math.h"
#include "models/towers/tower_reader.h"

namespace dunnock::models {
namespace {

using base::Json;

const Name root = {"audio_tower", "a"};
constexpr float fixed_epsilon = 1e-6F;  // Most of its norms ignore the setting.

media::MelSettings read_mel(TowerReader& reader) {
  const Json& processor = reader.processor();
  media::MelSettings mel;
  mel.rate = processor.get("sampling_rate", mel.rate);
  mel.bins = reader.size({.gguf = "num_mel_bins"}, processor.get("feature_size", mel.bins));
  const auto samples = [&](const char* key, double usual) {
    const double count = std::nearbyint(static_cast<double>(mel.rate) * processor.get(key, usual) / 1000);
    if (count >= 1 && count <= Reader::max_size) return static_cast<std::size_t>(count);
    processor.reject(fmt::format("{} and sampling_rate make no sense", key));
  };
  mel.frame_length = samples("frame_length_ms", 20);
  mel.hop_length = samples("hop_length_ms", 10);
  mel.fft_length = std::bit_ceil(mel.frame_length) * (processor.get("fft_overdrive", false) ? 2 : 1);
  // A saved processor has the three lengths in samples, and transformers takes those as they are.
  mel.frame_length = processor.get("frame_length", mel.frame_length);
  mel.hop_length = processor.get("hop_length", mel.hop_length);
  mel.fft_length = processor.get("fft_length", mel.fft_length);
  mel.min_frequency = processor.get("min_frequency", mel.min_frequency);
  mel.max_frequency = processor.get("max_frequency", mel.max_frequency);
  mel.preemphasis = processor.get("preemphasis", mel.preemphasis);
  mel.htk_preemphasis = processor.get("preemphasis_htk_flavor", mel.htk_preemphasis);
  mel.input_scale = processor.get("input_scale_factor", mel.input_scale);
  mel.floor = processor.get("mel_floor", mel.floor);
  for (const auto& [key, values] : {std::pair{"per_bin_mean", &mel.mean}, {"per_bin_stddev", &mel.deviation}}) {
    const Json listed = processor.get(key).value_or(Json::parse("[]"));
    for (const Json& item : listed.items()) values->push_back(item.as<float>());
  }
  if (processor.get("dither", 0.0) != 0) processor.at("dither").reject("is not supported", ErrorKind::unsupported);
  return mel;
}

/// Two convolutions, each of which halves the frames and the bins.
std::vector<grid::Step> read_stem(TowerReader& reader, std::size_t width, float epsilon) {
  std::vector<grid::Step> steps;
  std::size_t inputs = 1;
  for (const std::string layer : {"0", "1"}) {
    const Name at = root / Name{"subsample_conv_projection.layer" + layer, "conv1d." + layer};
    const Name name = at / Name{"conv.weight", "weight"};
    const std::size_t outputs = reader.rows(name);
    // From [input][y][x] to the order of `Gather`.
    const std::vector<float> stored = reader.reshaped(name, {outputs, inputs, 3, 3}).values();
    std::vector<float> weights(stored.size());
    for (std::size_t i = 0; i < stored.size(); ++i) {
      weights[(i / (9 * inputs) * 9 + i % 9) * inputs + i / 9 % inputs] = stored[i];
    }
    const Norm norm = {
        .kind = Norm::Kind::layer, .weight = reader.vector(at / "norm.weight", outputs), .epsilon = epsilon};
    steps.insert(steps.end(), {grid::Gather{3, 2, 1}, Linear{matrix_of(weights, 9 * inputs)}, norm, grid::Relu{}});
    inputs = outputs;
  }
  const Name last = root / Name{"subsample_conv_projection.input_proj_linear", "input_projection"};
  const std::size_t bins = (read_mel(reader).bins + 3) / 4;
  steps.insert(steps.end(), {grid::JoinLines{}, reader.linear(last, width, bins * inputs)});
  return steps;
}

/// transformers works in chunks, which comes to a plain window where they are as long as it and see nothing ahead.
std::size_t read_window(TowerReader& reader) {
  const Name left = {"attention_context_left"};
  const std::size_t window = reader.size(left, 13) - 1;
  reader.refuse({"attention_context_right"});
  if (window <= 1024 && reader.size({"attention_chunk_size", "chunk_size"}, 12) == window) return window;
  reader.reject(left, "must be one more than attention_chunk_size, and at most 1025", ErrorKind::unsupported);
}

Branch read_attention(TowerReader& reader, const Name& at, std::size_t width) {
  const auto square = [&](const Name& name) { return reader.clipped(at / name, width, width); };
  const Heads heads = read_even_heads(reader, heads_name, width);
  std::vector<float> scales = reader.vector(at / Name{"self_attn.per_dim_scale", "per_dim_scale.weight"}, heads.width);
  for (float& scale : scales) {
    // llama.cpp's converter has applied the softplus.
    const double positive = reader.is_gguf() ? scale : base::log(1 + base::exp(scale));
    scale = static_cast<float>(positive / std::sqrt(static_cast<double>(heads.width)) / std::numbers::ln2);
  }
  const LocalAttention attention = {
      .heads = heads.count,
      .window = read_window(reader),
      .query = square({"self_attn.q_proj", "attn_q"}),
      .key = square({"self_attn.k_proj", "attn_k"}),
      .value = square({"self_attn.v_proj", "attn_v"}),
      .output = square({"self_attn.post", "attn_out"}),
      .distance_key = reader.linear(at / Name{"self_attn.relative_k_proj", "attn_k_rel"}, width, width),
      .query_scales = scales,
      .key_scale = static_cast<float>(base::log(1 + std::numbers::e) / std::numbers::ln2),
      .cap = reader.number({"attention_logit_cap"}, 50)};
  return {reader.rms_norm(at / Name{"norm_pre_attn", "attn_pre_norm"}, width, fixed_epsilon), attention,
          reader.rms_norm(at / Name{"norm_post_attn", "attn_post_norm"}, width, fixed_epsilon)};
}

Branch read_light_convolution(TowerReader& reader, const Name& at, std::size_t width, float epsilon) {
  const Name size = {"conv_kernel_size", "conv_kernel_size"};
  reader.assume_in_gguf(size.gguf, 5);
  // A GGUF's names for the two norms are each what the other would be expected to have.
  return {reader.rms_norm(at / Name{"lconv1d.pre_layer_norm", "conv_norm"}, width, epsilon),
          GatedConvolution{reader.clipped(at / Name{"lconv1d.linear_start", "conv_pw1"}, 2 * width, width),
                           read_convolution(reader, at / Name{"lconv1d.depthwise_conv1d", "conv_dw"}, size, width),
                           reader.rms_norm(at / Name{"lconv1d.conv_norm", "norm_conv"}, width, epsilon),
                           reader.clipped(at / Name{"lconv1d.linear_end", "conv_pw2"}, width, width)}};
}

/// A layer has two. `gguf_suffix` ends the names of the second.
Branch read_network(TowerReader& reader, const Name& at, const std::string& gguf_suffix, std::size_t width) {
  const auto name = [&](const char* hf, const char* gguf) {
    return at / Name{fmt::format("feed_forward{}.{}", gguf_suffix.empty() ? 1 : 2, hf), gguf + gguf_suffix};
  };
  const std::size_t hidden = reader.size({.gguf = hidden_name.gguf}, 4 * width);
  return {reader.rms_norm(name("pre_layer_norm", "ffn_norm"), width, fixed_epsilon),
          FeedForward{.up = reader.clipped(name("ffw_layer_1", "ffn_up"), hidden, width),
                      .down = reader.clipped(name("ffw_layer_2", "ffn_down"), width, hidden)},
          reader.rms_norm(name("post_layer_norm", "ffn_post_norm"), width, fixed_epsilon),
          reader.number({"residual_weight"}, 0.5)};
}

Tower read(TowerReader& reader) {
  require_activation(reader, "hidden_act", Activation::silu);
  if (const Name clipping = {"gradient_clipping"}; reader.number(clipping, 1e10F) < 1e10F) {
    reader.unsupported(clipping, "is low enough to change results");
  }
  const std::size_t width = reader.size(width_name);
  if (width % 2 != 0) reader.reject(width_name, "must be even");
  // llama.cpp's converter has written 1e-5 here, which was not the model's.
  reader.accept({.gguf = "attention.layer_norm_epsilon"});
  const float epsilon = reader.number({"rms_norm_eps"}, fixed_epsilon);
  Tower tower = {width, read_stem(reader, width, epsilon)};
  for (std::size_t i = 0, count = read_layer_count(reader); i < count; ++i) {
    const Name at = root / layer_name(i);
    tower.layers.push_back({{read_network(reader, at, "", width), read_attention(reader, at, width),
                             read_light_convolution(reader, at, width, epsilon), read_network(reader, at, "_1", width)},
                            reader.rms_norm(at / Name{"norm_out", "ln2"}, width, fixed_epsilon)});
  }
  const Name output = root / Name{"output_proj", "pre_encode.out"};
  const std::size_t outputs = reader.rows(output / "weight");
  tower.projectors = {
      {tower.layers.size() - 1,
       {reader.linear(output, outputs, width, {.bias = true}), reader.rms_norm({}, outputs, epsilon),
        reader.linear({"embed_audio.embedding_projection", "mm.a.input_projection"}, reader.text().width, outputs)}}};
  reader.check_tensors_read(root / "");
  reader.check_tensors_read({"embed_audio.", "mm.a."});
  return tower;
}

}  // namespace

/// A conformer on mel features, which gives a row for every four frames.
TowerSetup gemma4_audio(TowerReader& reader) {
  reader.assume(R"({"hidden_size": 1024, "num_hidden_layers": 12, "num_attention_heads": 8, "conv_kernel_size": 5,
                    "use_clipped_linears": true})");
  return {.input = read_mel(reader),
          .marker = "<|audio|>",
          .placeholder = "<|audio|>",
          .write = between("<|audio>", "<audio|>"),
          .merge = 4,
          .read = read};
}

}  // namespace dunnock::models
