#include "models/experts.h"
#include "models/families.h"

namespace dunnock::models {

/// Qwen3.5 with experts, and a shared expert behind a gate.
Description qwen3_5_moe(Reader& reader) {
  reader.assume(R"({"num_key_value_heads": 2, "num_experts": 256, "num_experts_per_tok": 8,
                    "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})");
  Description model = read_qwen3_5(reader, std::nullopt);
  const ExpertReader experts(reader, {});
  const std::size_t width = experts.width();
  const std::size_t hidden = reader.size({"shared_expert_intermediate_size", "expert_shared_feed_forward_length"});
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Name at = layer_name(i);
    Layer& layer = model.layers[i];
    layer.feed_forward = {reader.linear(at / Name{"mlp.shared_expert.gate_proj", "ffn_gate_shexp"}, hidden, width),
                          reader.linear(at / Name{"mlp.shared_expert.up_proj", "ffn_up_shexp"}, hidden, width),
                          reader.linear(at / Name{"mlp.shared_expert.down_proj", "ffn_down_shexp"}, width, hidden)};
    layer.experts.emplace(experts.read(i)).shared_gate =
        reader.linear(at / Name{"mlp.shared_expert_gate", "ffn_gate_inp_shexp"}, 1, width, {.exact = true});
  }
  return model;
}

}  // namespace dunnock::models
