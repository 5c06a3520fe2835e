#include "models/experts.h"
#include "models/families.h"

namespace dunnock::models {

/// LFM2 with experts in all but the first layers, which sigmoids and a bias choose.
Description lfm2_moe(Reader& reader) {
  reader.assume(R"({"block_auto_adjust_ff_dim": false, "intermediate_size": 7168, "moe_intermediate_size": 1792,
                    "num_dense_layers": 2, "num_experts": 32, "num_experts_per_tok": 4})");
  const std::size_t dense_layers = reader.size({"num_dense_layers", "leading_dense_block_count"}, 0);
  Description model = read_lfm2(reader, dense_layers);
  const ExpertReader experts(reader, {.router = "feed_forward.gate",
                                      .experts = "feed_forward.experts",
                                      .parts = {"w1", "w3", "w2"},
                                      .scoring = Router::Scoring::sigmoid,
                                      .normalize = reader.flag({"norm_topk_prob"}, true),
                                      .scale = reader.number({"routed_scaling_factor"}, 1)});
  for (std::size_t i = dense_layers; i < model.layers.size(); ++i) {
    Router& router = model.layers[i].experts.emplace(experts.read(i)).router;
    const Name bias = layer_name(i) / Name{"feed_forward.expert_bias", "exp_probs_b.bias"};
    if (reader.flag({"use_expert_bias"}, !reader.is_gguf() || reader.has_tensor(bias))) {
      router.choice_bias = reader.vector(bias, experts.count());
    }
  }
  return model;
}

}  // namespace dunnock::models
