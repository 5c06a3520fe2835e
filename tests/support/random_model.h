#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "base/half.h"
#include "base/math.h"
#include "models/description.h"

// Small models with random weights, for tests that need a real executor and no file.
namespace dunnock::test {

/// Uniform in [-1, 1), and the same on every platform.
inline float random_unit(std::mt19937& random) { return static_cast<float>(random() >> 8) * 0x1p-23F - 1; }

inline std::vector<float> random_values(std::mt19937& random, std::size_t count, float centre, float spread) {
  std::vector<float> values(count);
  for (float& value : values) value = centre + spread * random_unit(random);
  return values;
}

/// A matrix that owns its bytes.
inline formats::Matrix matrix_of(formats::TensorType type, std::size_t rows, std::size_t columns,
                                 std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  return {type, rows, columns, owner->data(), formats::stored_bytes(type, columns), false, owner};
}

inline models::Linear random_linear(std::mt19937& random, std::size_t rows, std::size_t columns, bool bias = false) {
  const auto spread = static_cast<float>(2 / base::pow(static_cast<double>(columns), 0.5));
  const std::vector<float> values = random_values(random, rows * columns, 0, spread);
  std::vector<std::byte> bytes(values.size() * sizeof(float));
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return {matrix_of(formats::TensorType::f32, rows, columns, std::move(bytes)),
          random_values(random, bias ? rows : 0, 0, 0.2F)};
}

/// Where a stored block has its scales.
inline std::vector<std::size_t> scale_offsets(formats::TensorType type) {
  using enum formats::TensorType;
  if (type == q2_k) return {80, 82};
  if (type == q3_k) return {108};
  if (type == q6_k) return {208};
  if (type == iq1_m) return {48};
  if (type == tq1_0) return {52};
  if (type == tq2_0) return {64};
  if (type == q4_1 || type == q5_1 || type == q4_k || type == q5_k) return {0, 2};
  return {0};
}

/// Writes a scale at one of those places.
inline void put_scale(formats::TensorType type, float value, std::byte* place) {
  using enum formats::TensorType;
  if (type == bf16) {
    std::memcpy(place, reinterpret_cast<const std::byte*>(&value) + 2, 2);
  } else if (type == mxfp4) {
    *place = static_cast<std::byte>(std::bit_cast<std::uint32_t>(value) >> 23);
  } else if (type == iq1_m) {
    const unsigned bits = base::to_half(value).bits;
    for (std::size_t i = 0; i < 4; ++i)
      place[2 * i + 1] = (place[2 * i + 1] & std::byte{15}) | static_cast<std::byte>(bits >> (4 * i) << 4);
  } else {
    formats::quantize(type == f32 ? f32 : f16, &value, 1, place);
  }
}

/// Random bytes with sane scales. The first row has every other bit set, which gives the largest codes.
inline formats::Matrix random_matrix(std::mt19937& random, formats::TensorType type, std::size_t rows,
                                     std::size_t columns) {
  using formats::TensorType;
  const formats::TypeInfo& info = formats::type_info(type);
  const std::size_t stride = formats::stored_bytes(type, columns);
  std::vector<std::byte> bytes(rows * stride);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  std::fill_n(bytes.begin(), stride, type == TensorType::q8_0 ? std::byte{0x7F} : std::byte{0xFF});
  for (std::size_t block = 0; block < bytes.size(); block += info.block_bytes) {
    for (const std::size_t offset : scale_offsets(type)) put_scale(type, random_unit(random), &bytes[block + offset]);
  }
  return matrix_of(type, rows, columns, std::move(bytes));
}

struct RandomModel {
  std::size_t vocabulary = 259;
  std::size_t width = 64;
  std::size_t hidden = 96;
  std::size_t layers = 2;
  std::size_t heads = 4;
  std::size_t kv_heads = 2;
  std::size_t head_width = 16;
  std::size_t window = 0;  ///< Of every other layer, from the first.
  std::size_t context = 2048;
  unsigned seed = 1;
};

/// A Llama with tied embeddings.
inline models::Description random_model(const RandomModel& shape = {}) {
  std::mt19937 random(shape.seed);
  const auto norm = [&] {
    return models::Norm{.weight = random_values(random, shape.width, 1, 0.3F), .epsilon = 1e-5F};
  };
  models::Rope rope;
  for (std::size_t i = 0; i < shape.head_width / 2; ++i) {
    rope.frequencies.push_back(
        static_cast<float>(base::pow(1e4, -2.0 * static_cast<double>(i) / static_cast<double>(shape.head_width))));
  }
  models::Description model;
  model.trained_context = shape.context;
  model.embedding = random_linear(random, shape.vocabulary, shape.width).weight;
  model.final_norm = norm();
  for (std::size_t i = 0; i < shape.layers; ++i) {
    models::Layer& layer = model.layers.emplace_back();
    layer.before_mixer = norm();
    layer.mixer = models::Attention{
        .heads = shape.heads,
        .kv_heads = shape.kv_heads,
        .head_width = shape.head_width,
        .query = random_linear(random, shape.heads * shape.head_width, shape.width),
        .key = random_linear(random, shape.kv_heads * shape.head_width, shape.width),
        .value = random_linear(random, shape.kv_heads * shape.head_width, shape.width),
        .output = random_linear(random, shape.width, shape.heads * shape.head_width),
        .rope = rope,
        .scale = static_cast<float>(base::pow(static_cast<double>(shape.head_width), -0.5)),
        .window = i % 2 == 0 ? shape.window : 0,
    };
    layer.before_feed_forward = norm();
    layer.feed_forward = {random_linear(random, shape.hidden, shape.width),
                          random_linear(random, shape.hidden, shape.width),
                          random_linear(random, shape.width, shape.hidden)};
  }
  return model;
}

/// Post-norm layers with bidirectional attention and the exact GELU, under one dense layer of 24 outputs.
inline models::Description random_encoder(const RandomModel& shape = {}) {
  models::Description model = random_model(shape);
  std::mt19937 random(shape.seed + 1);
  model.bidirectional = model.post_norm = true;
  model.position_embedding = random_linear(random, shape.context, shape.width).weight;
  model.type_embedding = random_linear(random, 2, shape.width).weight;
  model.pooled = std::vector<models::Dense>{{random_linear(random, 24, shape.width, true), true}};
  for (models::Layer& layer : model.layers) {
    layer.before_mixer.kind = layer.before_feed_forward.kind = models::Norm::Kind::layer;
    layer.feed_forward.gate.reset();
    layer.feed_forward.activation = models::Activation::gelu;
  }
  return model;
}

/// Every kind of layer in one model: a DeltaNet, gated attention, a short convolution, and attention that shares the
/// second layer's keys and values. Each has an input of its own, and the logits are capped.
inline models::Description random_hybrid(RandomModel shape = {}) {
  shape.layers = 4;
  models::Description model = random_model(shape);
  std::mt19937 random(shape.seed + 1);
  const std::size_t width = shape.width;
  const auto linear = [&](std::size_t rows, std::size_t columns) { return random_linear(random, rows, columns); };
  const auto norm = [&](std::size_t size) {
    return models::Norm{.weight = random_values(random, size, 1, 0.3F), .epsilon = 1e-5F};
  };
  const auto convolution = [&](std::size_t size, std::size_t channels) {
    return models::Convolution{size, random_values(random, size * channels, 0, 0.7F)};
  };
  constexpr std::size_t key_width = 7;
  constexpr std::size_t value_width = 40;
  constexpr std::size_t channels = 4 * (key_width + value_width);
  model.layers[0].mixer = models::DeltaNet{
      .key_heads = 2,
      .value_heads = 4,
      .key_width = key_width,
      .value_width = value_width,
      .input = linear(channels, width),
      .gate = linear(4 * value_width, width),
      .strength = linear(4, width),
      .step = linear(4, width),
      .step_bias = random_values(random, 4, 0, 1),
      .rates = {-0.001F, -0.02F, -0.3F, -30},
      .convolution = convolution(4, channels),
      .norm = norm(value_width),
      .output = linear(width, 4 * value_width),
  };
  model.layers[2].mixer =
      models::ShortConvolution{linear(3 * width, width), convolution(3, width), linear(width, width)};
  auto& gated = std::get<models::Attention>(model.layers[1].mixer);
  auto& sharing = std::get<models::Attention>(model.layers[3].mixer);
  gated.gated = true;
  gated.query = linear(2 * shape.heads * shape.head_width, width);
  gated.value_norm = norm(shape.head_width);
  gated.window = sharing.window = shape.window;
  sharing.kv_source = 1;
  constexpr std::size_t part = 5;
  model.layer_embedding = {linear(shape.vocabulary, 4 * part).weight, linear(4 * part, width), norm(part)};
  for (models::Layer& layer : model.layers) {
    layer.own_input = {linear(part, width), linear(width, part), norm(width)};
    layer.output_scale = 0.9F;
  }
  model.logit_cap = 4;
  return model;
}

/// Every kind of mixture in one model: clamped experts with biases after attention with sinks, sigmoid routing beside a
/// gated shared expert, and weights that are not normalized among norms of their own. A token picks 3 of 7 experts.
inline models::Description random_mixture(RandomModel shape = {}) {
  shape.layers = 3;
  models::Description model = random_model(shape);
  std::mt19937 random(shape.seed + 1);
  constexpr std::size_t count = 7;
  const auto norm = [&] {
    return models::Norm{.weight = random_values(random, shape.width, 1, 0.3F), .epsilon = 1e-5F};
  };
  for (models::Layer& layer : model.layers) {
    const bool first = &layer == model.layers.data();
    const auto linear = [&](std::size_t rows, std::size_t columns) {
      return random_linear(random, rows, columns, first);
    };
    layer.experts = {
        {.linear = linear(count, shape.width), .chosen = 3, .scales = random_values(random, count, 1, 0.3F)}};
    while (layer.experts->networks.size() < count) {
      layer.experts->networks.push_back({linear(shape.hidden, shape.width), linear(shape.hidden, shape.width),
                                         linear(shape.width, shape.hidden),
                                         first ? models::Activation::clamped_silu : models::Activation::silu});
    }
  }
  model.layers[0].feed_forward = {};
  std::get<models::Attention>(model.layers[0].mixer).sinks = random_values(random, shape.heads, 1, 2);
  model.layers[1].experts->router.scoring = models::Router::Scoring::sigmoid;
  model.layers[1].experts->router.choice_bias = random_values(random, count, 0, 0.2F);
  model.layers[1].experts->shared_gate = random_linear(random, 1, shape.width);
  model.layers[2].experts->router.normalize = false;
  model.layers[2].experts->norms = {norm(), norm(), norm(), norm()};
  return model;
}

}  // namespace dunnock::test
