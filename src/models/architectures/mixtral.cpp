#include <string>

#include "models/experts.h"
#include "models/families.h"

namespace dunnock::models {

/// Mistral with experts.
Description mixtral(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
                    "rope_theta": 1e6, "num_experts": 8, "num_experts_per_tok": 2})");
  Description model = read_decoder(reader, {.interleaved_gguf = true, .routed = true});
  read_windows(reader, model);
  const std::string block = reader.has_tensor(layer_name(0) / Name{"mlp.gate.weight"}) ? "mlp" : "block_sparse_moe";
  const ExpertStyle style = {
      .hidden = hidden_name, .router = block + ".gate", .experts = block + ".experts", .parts = {"w1", "w3", "w2"}};
  ExpertReader(reader, style).read_all(model);
  return model;
}

}  // namespace dunnock::models
