#include <cmath>
#include <utility>

#include "models/towers/siglip.h"

namespace dunnock::models {
namespace {

std::size_t merge_of(TowerReader& reader) {
  if (reader.is_gguf()) return read_merge(reader, 4);
  const auto tokens = reader.model_config().get<std::uint32_t>("mm_tokens_per_image", 256);
  const auto side = static_cast<std::size_t>(std::sqrt(tokens));
  if (side == 0 || side * side != tokens || grid_side(reader) % side != 0) {
    reader.reject({"mm_tokens_per_image"}, "must be a square whose side divides that of the patches");
  }
  return read_merge(reader, grid_side(reader) / side);
}

Tower read(TowerReader& reader) {
  // Version 5 of transformers may save it without the inner name.
  const bool nested = reader.has_tensor({"vision_tower.vision_model.post_layernorm.weight"});
  Tower tower = read_siglip(reader, nested ? "vision_tower.vision_model" : "vision_tower");
  const Name at = {"multi_modal_projector", "mm"};
  const float epsilon = reader.number(epsilon_name, 1e-6F);
  const Norm norm = reader.rms_norm(at / Name{"mm_soft_emb_norm", "soft_emb_norm"}, tower.width, epsilon, 1);
  // Both kinds of checkpoint store it as [inputs, outputs].
  const Name stored = at / Name{"mm_input_projection_weight", "input_projection.weight"};
  formats::Matrix projection = reader.matrix(stored, tower.width, reader.text().width);
  if (formats::type_info(projection.type).block_values > 1) {
    projection = matrix_of(projection.values(), projection.columns);
  }
  std::swap(projection.rows, projection.columns);
  projection.transposed = true;
  std::vector<grid::Step>& steps = tower.projectors[0].steps;
  steps.insert(steps.end(), {grid::Average{merge_of(reader)}, norm, Linear{projection}});
  reader.check_tensors_read(at / "");
  return tower;
}

}  // namespace

/// SigLIP on the picture squeezed into a square, and one matrix on the means of squares of its patches.
TowerSetup gemma3_vision(TowerReader& reader) {
  reader.assume(R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
                    "num_attention_heads": 12, "image_size": 224, "patch_size": 16})");
  const std::size_t side = reader.size(image_size_name);
  if (const auto size = reader.processor().get("size")) {
    if (size->at("height").as<std::size_t>() != side || size->at("width").as<std::size_t>() != side) {
      size->reject("differs from the image_size of config.json");
    }
  }
  return {.input = reader.pictures({.fit = media::FitSize{{side, side}},
                                    .filter = media::Filter::bilinear,
                                    .mean = {0.5, 0.5, 0.5},
                                    .deviation = {0.5, 0.5, 0.5}}),
          .marker = "<start_of_image>",
          .placeholder = "<image_soft_token>",
          .write = between("\n\n<start_of_image>", "<end_of_image>\n\n"),
          .merge = merge_of(reader),
          .attention = MediaAttention::bidirectional,
          .spare_placeholder = "<pad>",  // Google's own GGUFs end their vocabulary just before the usual one.
          .read = read};
}

}  // namespace dunnock::models
