#include "models/decoder.h"

namespace dunnock::models {

/// Llama with a sliding window.
Description mistral(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 8, "sliding_window": 4096, "max_position_embeddings": 131072})");
  Description model = read_decoder(reader, {.interleaved_gguf = true});
  read_windows(reader, model);
  return model;
}

}  // namespace dunnock::models
