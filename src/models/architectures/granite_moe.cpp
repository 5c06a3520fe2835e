#include "models/experts.h"
#include "models/families.h"

namespace dunnock::models {

/// Granite with experts.
Description granite_moe(Reader& reader) {
  reader.assume(R"({"num_experts": 8, "num_experts_per_tok": 2, "max_position_embeddings": 2048})");
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model =
      read_decoder(reader, {.qkv_bias = bias, .output_bias = bias, .interleaved_gguf = true, .routed = true});
  read_granite_multipliers(reader, model);
  ExpertStyle style = {
      .hidden = hidden_name, .router = "block_sparse_moe.router", .experts = "block_sparse_moe.experts"};
  // The published checkpoints have older names than transformers has now.
  if (!reader.has_tensor(layer_name(0) / Name{style.down})) {
    style.router += ".layer";
    style.gate_up = "block_sparse_moe.input_linear.weight";
    style.down = "block_sparse_moe.output_linear.weight";
  }
  ExpertReader(reader, style).read_all(model);
  return model;
}

}  // namespace dunnock::models
