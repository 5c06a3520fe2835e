#include "models/decoder.h"

namespace dunnock::models {

/// Llama with a norm on each head's query and key.
Description qwen3(Reader& reader) {
  reader.assume(R"({"head_dim": 128, "max_position_embeddings": 32768})");
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias, .output_bias = bias, .head_norms = true});
  read_upper_windows(reader, model);
  return model;
}

}  // namespace dunnock::models
