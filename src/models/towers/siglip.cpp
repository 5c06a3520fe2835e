#include "models/towers/siglip.h"

#include "base/fail.h"

namespace dunnock::models {
namespace {

TowerLayer read_layer(TowerReader& reader, const Name& at, std::size_t width) {
  const float epsilon = reader.number(epsilon_name, 1e-6F);
  const auto square = [&](const Name& name) { return reader.linear(at / name, width, width, {.bias = true}); };
  Attention attention = attention_with(read_even_heads(reader, heads_name, width));
  attention.query = square({"self_attn.q_proj", "attn_q"});
  attention.key = square({"self_attn.k_proj", "attn_k"});
  attention.value = square({"self_attn.v_proj", "attn_v"});
  attention.output = square({"self_attn.out_proj", "attn_out"});
  return {{{reader.layer_norm(at / Name{"layer_norm1", "ln1"}, width, epsilon), attention},
           {reader.layer_norm(at / Name{"layer_norm2", "ln2"}, width, epsilon),
            reader.plain_network(at, "mlp.fc1", "mlp.fc2", width)}}};
}

}  // namespace

std::size_t grid_side(TowerReader& reader) { return reader.size(image_size_name) / reader.size(patch_name); }

std::size_t read_merge(TowerReader& reader, std::size_t in_folder) {
  const std::size_t merge = reader.size({.gguf = "projector.scale_factor"}, in_folder);
  if (merge != 0 && merge <= grid_side(reader) && grid_side(reader) % merge == 0) return merge;
  reader.reject(image_size_name, fmt::format("gives patches that do not make whole squares of {}", merge));
}

Tower read_siglip(TowerReader& reader, const std::string& at) {
  const Name root = {at, "v"};
  const std::size_t width = reader.size(width_name);
  const std::size_t patch = reader.size(patch_name);
  const std::size_t side = grid_side(reader);
  const Name patches = root / Name{"embeddings.patch_embedding", "patch_embd"};
  const Name positions = root / Name{"embeddings.position_embedding.weight", "position_embd.weight"};
  Tower tower = {.width = width};
  tower.stem = {
      Linear{reader.reshaped(patches / "weight", {width, 3, patch, patch}), reader.vector(patches / "bias", width)},
      grid::AddPositions{reader.matrix(positions, side * side, width), side}};
  for (std::size_t i = 0, count = read_layer_count(reader); i < count; ++i) {
    tower.layers.push_back(read_layer(reader, root / Name{"encoder.layers", "blk"} / i, width));
  }
  const Norm last =
      reader.layer_norm(root / Name{"post_layernorm", "post_ln"}, width, reader.number(epsilon_name, 1e-6F));
  tower.projectors = {{tower.layers.size() - 1, {last}}};
  reader.skip({at + ".head."});  // It pools a picture for SigLIP's own training.
  reader.skip({at + ".embeddings.position_ids"});
  reader.check_tensors_read({at + ".", "v."});
  return tower;
}

}  // namespace dunnock::models
