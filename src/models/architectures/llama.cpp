#include "models/decoder.h"

namespace dunnock::models {

/// Llama 2 and 3, and the many models of their shape, such as SmolLM2 and TinyLlama.
Description llama(Reader& reader) {
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias,
                                            .output_bias = bias,
                                            .feed_forward_bias = reader.flag({"mlp_bias"}, false),
                                            .interleaved_gguf = true});
  // Mistral's GGUFs call themselves Llama.
  if (reader.is_gguf()) read_windows(reader, model, [](std::size_t) { return true; });
  return model;
}

}  // namespace dunnock::models
