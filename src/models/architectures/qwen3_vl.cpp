#include "models/decoder.h"
#include "models/rope.h"

namespace dunnock::models {

/// The language model of Qwen3-VL, whose rotation follows a picture's lines and columns.
Description qwen3_vl(Reader& reader) {
  reader.assume(R"({"head_dim": 128, "max_position_embeddings": 128000, "rope_theta": 500000})");
  reader.skip({"visual."});
  reader.accept({.gguf = "n_deepstack_layers"});  // The tower says how many parts its rows have.
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias, .output_bias = bias, .head_norms = true});
  const auto axes = read_rope_axes(reader, attention(model.layers[0]).rope->frequencies.size(), {24, 20, 20});
  for (Layer& layer : model.layers) attention(layer).rope->axes = axes;
  return model;
}

}  // namespace dunnock::models
