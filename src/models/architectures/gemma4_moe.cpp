#include <utility>
#include <vector>

#include "models/experts.h"
#include "models/families.h"

namespace dunnock::models {

/// Gemma 4 26B-A4B: experts beside each feed-forward network, with norms of their own.
void read_gemma4_experts(Reader& reader, const LayerReader& layers, Description& model) {
  if (!reader.flag({"enable_moe_block"}, reader.size({.gguf = experts_name.gguf}, 0) != 0)) return;
  const ExpertReader experts(
      reader,
      {.chosen = "top_k_experts", .router = "router.proj", .experts = "experts", .activation = Activation::gelu_tanh});
  const std::size_t width = layers.width();
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Name at = layer_name(i);
    Experts& own = model.layers[i].experts.emplace(experts.read(i));
    const auto scales = reader.vector(at / Name{"router.per_expert_scale", "ffn_down_exps.scale"}, experts.count());
    for (std::size_t expert = 0; expert < scales.size(); ++expert) own.router.scales[expert] *= scales[expert];
    std::vector<float> factors = reader.vector(at / Name{"router.scale", "ffn_gate_inp.scale"}, width);
    for (float& factor : factors) factor *= inverse_root(static_cast<double>(width));
    own.norms = {{.weight = std::move(factors), .epsilon = layers.epsilon()},
                 layers.norm(at / Name{"pre_feedforward_layernorm_2", "pre_ffw_norm_2"}, width),
                 layers.norm(at / Name{"post_feedforward_layernorm_2", "post_ffw_norm_2"}, width),
                 layers.norm(at / Name{"post_feedforward_layernorm_1", "post_ffw_norm_1"}, width)};
  }
}

}  // namespace dunnock::models
