#include "models/decoder.h"
#include "models/experts.h"

namespace dunnock::models {

/// Qwen3 with experts.
Description qwen3_moe(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 4, "max_position_embeddings": 32768, "sliding_window": 4096,
                    "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})");
  reader.refuse({"mlp_only_layers"});
  if (const Name step = {"decoder_sparse_step"}; reader.size(step, 1) != 1) {
    reader.unsupported(step, "leaves layers without experts");
  }
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model = read_decoder(reader, {.qkv_bias = bias, .output_bias = bias, .head_norms = true, .routed = true});
  if (reader.flag({"use_sliding_window"}, reader.is_gguf())) read_windows(reader, model);
  ExpertReader(reader, {.normalize = reader.flag({"norm_topk_prob"}, false)}).read_all(model);
  return model;
}

}  // namespace dunnock::models
