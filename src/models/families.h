#pragma once

#include <cstddef>
#include <optional>

#include "models/layer_reader.h"

// What a family's dense architecture and its mixture of experts take from each other.
namespace dunnock::models {

/// On the embedding, the scores, the residuals and the logits.
void read_granite_multipliers(Reader& reader, Description& model);

/// If the model has any.
void read_gemma4_experts(Reader& reader, const LayerReader& layers, Description& model);

/// Only the first `dense_layers` get a feed-forward network.
Description read_lfm2(Reader& reader, std::size_t dense_layers);

/// Without `hidden`, no layer gets a feed-forward network.
Description read_qwen3_5(Reader& reader, std::optional<std::size_t> hidden);

Description gemma4(Reader& reader);

/// Its GGUFs call themselves Llama.
Description mixtral(Reader& reader);

}  // namespace dunnock::models
