#include "models/decoder.h"

namespace dunnock::models {

/// Llama in which every fourth layer has no rotation.
Description smollm3(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 4, "rope_theta": 2e6, "max_position_embeddings": 32768,
                    "tie_word_embeddings": true})");
  reader.assume_in_gguf("rope.freq_base", 2e6);
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias,
                                            .output_bias = bias,
                                            .feed_forward_bias = reader.flag({"mlp_bias"}, false),
                                            .interleaved_gguf = true});

  // Despite its name, no_rope_layers is 1 for the layers that rotate.
  const Name list = {"no_rope_layers", "attention.rope_pattern"};
  const std::size_t interval = reader.size({"no_rope_layer_interval"}, 4);
  std::vector<bool> rotates(model.layers.size());
  for (std::size_t i = 0; i < rotates.size(); ++i) rotates[i] = (i + 1) % interval != 0;
  rotates = reader.layer_flags(list, rotates.size()).value_or(rotates);
  reader.note_flags(list.gguf, rotates);
  for (std::size_t i = 0; i < rotates.size(); ++i) {
    if (!rotates[i]) attention(model.layers[i]).rope.reset();
  }

  const bool windows = reader.flag({"use_sliding_window"}, false);
  read_windows(reader, model, [&](std::size_t layer) { return windows && !rotates[layer]; });
  return model;
}

}  // namespace dunnock::models
