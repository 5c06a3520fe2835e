#include "models/families.h"

namespace dunnock::models {

/// Gemma 4 12B's language model: Gemma 4 without an embedding for each layer.
Description gemma4_unified(Reader& reader) {
  reader.assume(R"({"hidden_size_per_layer_input": 0, "sliding_window": 1024, "max_position_embeddings": 262144,
                    "use_bidirectional_attention": "vision"})");
  reader.skip({"vision_embedder."});
  return gemma4(reader);
}

}  // namespace dunnock::models
