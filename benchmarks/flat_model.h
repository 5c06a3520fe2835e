#pragma once

// Models in the shapes of SmolLM2-135M and Llama-3.2-1B, for timing the CPU executor with no file.

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>

#include "dunnock/executor.h"
#include "support/random_model.h"
#include "timing.h"

namespace dunnock {

using formats::TensorType;

inline TensorType type_named(std::string_view name) {
  if (const auto type = formats::tensor_type_named(name)) return *type;
  throw std::invalid_argument(fmt::format("there is no type {}", name));
}

/// Every row is the same few small values, which keeps activations finite and costs nothing to make.
inline formats::Matrix flat_matrix(TensorType type, std::size_t rows, std::size_t columns) {
  std::byte fill = formats::type_info(type).block_values > 1 ? std::byte{0x04} : std::byte{0x34};
  if (type == TensorType::mxfp4) fill = std::byte{0x71};
  if (type == TensorType::iq1_m) fill = std::byte{0x11};
  formats::Matrix matrix =
      test::matrix_of(type, rows, columns, std::vector(formats::stored_bytes(type, columns), fill));
  matrix.stride = 0;
  return matrix;
}

inline models::Description describe(bool large, TensorType type) {
  const std::size_t width = large ? 2048 : 576;
  const std::size_t hidden = large ? 8192 : 1536;
  const std::size_t kv_heads = large ? 8 : 3;
  if (width % formats::type_info(type).block_values != 0) throw std::invalid_argument("the type needs wider rows");
  models::Description model = test::random_model(
      {.vocabulary = 1, .width = width, .hidden = 1, .layers = 1, .heads = 1, .kv_heads = 1, .head_width = 64});
  model.embedding = flat_matrix(type, large ? 128256 : 49152, width);
  models::Layer layer = model.layers[0];
  auto& attention = std::get<models::Attention>(layer.mixer);
  attention.heads = width / 64;
  attention.kv_heads = kv_heads;
  attention.query.weight = attention.output.weight = flat_matrix(type, width, width);
  attention.key.weight = attention.value.weight = flat_matrix(type, 64 * kv_heads, width);
  layer.feed_forward.up.weight = flat_matrix(type, hidden, width);
  layer.feed_forward.gate = layer.feed_forward.up;
  layer.feed_forward.down.weight = flat_matrix(type, width, hidden);
  model.layers.assign(large ? 16 : 30, layer);
  return model;
}

/// Appends `count` tokens to each sequence in one batch, and asks for the logits after the last.
inline double seconds_to_append(Executor& executor, std::span<const std::unique_ptr<Sequence>> sequences,
                                std::size_t count) {
  const std::vector<Token> tokens(count, 1);
  std::vector<Query> queries(sequences.size(), {.index = count - 1, .logits = true});
  std::vector<Run> batch;
  for (const auto& sequence : sequences) batch.push_back({sequence.get(), tokens, {&queries[batch.size()], 1}});
  return seconds_of([&] { executor.forward(batch); });
}

}  // namespace dunnock
