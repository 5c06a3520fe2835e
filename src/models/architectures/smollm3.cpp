#include "models/decoder.h"

namespace dunnock::models {

/// Llama in which every fourth layer has no rotation.
Description smollm3(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 4, "rope_theta": 2e6, "max_position_embeddings": 32768,
                    "tie_word_embeddings": true})");
  reader.assume_in_gguf("rope.freq_base", 2e6);
  Description model = read_llama_decoder(reader);

  // Despite its name, no_rope_layers is 1 for the layers that rotate.
  const Name list = {"no_rope_layers", "attention.rope_pattern"};
  const std::size_t interval = reader.size({"no_rope_layer_interval"}, 4);
  std::vector<bool> rotates = all_but_every(interval, model.layers.size());
  rotates = reader.layer_flags(list, rotates.size()).value_or(rotates);
  reader.note_list(list.gguf, rotates);
  std::vector<bool> sliding(rotates.size());
  for (std::size_t i = 0; i < rotates.size(); ++i) {
    if (rotates[i]) continue;
    attention(model.layers[i]).rope.reset();
    sliding[i] = reader.flag({"use_sliding_window"}, false);
  }
  read_windows(reader, model, sliding);
  return model;
}

}  // namespace dunnock::models
