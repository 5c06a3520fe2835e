#include "models/decoder.h"

namespace dunnock::models {

/// Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llama with fused projections, often with LongRoPE on a part of each head.
Description phi3(Reader& reader) {
  reader.assume(R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096})");
  Description model = read_decoder(reader, {.fused = true, .partial_rope = true});
  read_windows(reader, model);
  return model;
}

}  // namespace dunnock::models
