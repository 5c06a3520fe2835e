#include "models/decoder.h"

namespace dunnock::models {

/// Qwen2 and Qwen2.5: Llama with biases on query, key and value.
Description qwen2(Reader& reader) {
  reader.assume(R"({"max_position_embeddings": 32768})");
  Description model = read_decoder(reader, {.qkv_bias = true});
  read_upper_windows(reader, model);
  return model;
}

}  // namespace dunnock::models
