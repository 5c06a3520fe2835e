#include <cmath>

#include "base/fail.h"
#include "models/towers/tower_reader.h"

namespace dunnock::models {
namespace {

constexpr float epsilon = 1e-6F;
const Name root = {"visual", "v"};
const Name depth_name = {"depth", "block_count"};
const Name merge_name = {"spatial_merge_size", "spatial_merge_size"};
const Name frames_name = {"temporal_patch_size"};

/// The layers whose results also go into the text model, one after each of its first layers. Qwen3.5 has none.
std::vector<std::size_t> deep_stack(TowerReader& reader) {
  const std::size_t depth = read_layer_count(reader, depth_name);
  std::vector<std::size_t> layers;
  const auto flags = reader.layer_flags({.gguf = "is_deepstack_layers"}, depth).value_or(std::vector<bool>(depth));
  if (!reader.text().architecture.starts_with("qwen3vl")) return layers;
  for (std::size_t i = 0; i < depth; ++i) {
    if (flags[i]) layers.push_back(i);
  }
  if (const auto listed = reader.config("deepstack_visual_indexes")) {
    for (const base::Json& item : listed->items()) {
      const auto layer = item.as<std::size_t>();
      if (layer >= depth || (!layers.empty() && layer <= layers.back())) item.reject("must be a later layer's index");
      layers.push_back(layer);
    }
  }
  return layers;
}

/// The model takes a picture as a film of two equal frames. An mmproj file has a matrix for each.
Linear read_patch_embedding(TowerReader& reader, std::size_t width) {
  const Name at = root / Name{"patch_embed.proj", "patch_embd"};
  const std::size_t patch = reader.size(patch_name);
  const std::vector<float> bias = reader.vector(at / "bias", width);
  if (!reader.is_gguf()) {
    return {reader.reshaped(at / "weight", {width, 3, reader.size(frames_name, 2), patch, patch}), bias};
  }
  const auto first = reader.reshaped(at / "weight", {width, 3, patch, patch}).values();
  const auto second = reader.reshaped(at / "weight.1", {width, 3, patch, patch}).values();
  std::vector<float> both;
  for (std::size_t start = 0; start < first.size(); start += patch * patch) {
    for (const float* frame : {&first[start], &second[start]}) both.insert(both.end(), frame, frame + patch * patch);
  }
  return {matrix_of(std::move(both), 6 * patch * patch), bias};
}

grid::AddPositions read_positions(TowerReader& reader, std::size_t width) {
  const Name name = root / Name{"pos_embed.weight", "position_embd.weight"};
  const auto side = static_cast<std::size_t>(std::sqrt(static_cast<double>(reader.rows(name))));
  reader.accept(image_size_name);
  return {reader.matrix(name, side * side, width), side};
}

TowerLayer read_layer(TowerReader& reader, const Name& at, std::size_t width) {
  Attention attention = attention_with(read_even_heads(reader, {"num_heads", heads_name.gguf}, width));
  split_qkv(reader.linear(at / Name{"attn.qkv", "attn_qkv"}, 3 * width, width, {.bias = true}), attention);
  attention.output = reader.linear(at / Name{"attn.proj", "attn_out"}, width, width, {.bias = true});
  attention.rope = read_axial_rope(reader, attention.head_width, 10000, 1, 2);
  return {{{reader.layer_norm(at / Name{"norm1", "ln1"}, width, epsilon), attention},
           {reader.layer_norm(at / Name{"norm2", "ln2"}, width, epsilon),
            reader.plain_network(at, "mlp.linear_fc1", "mlp.linear_fc2", width)}}};
}

Tower read(TowerReader& reader) {
  const std::size_t width = reader.size(width_name);
  const std::size_t merge = reader.size(merge_name, 2);
  const std::size_t merged = width * merge * merge;
  const auto first = [&](const Name& name) { return reader.linear(name, merged, merged, {.bias = true}); };
  const auto second = [&](const Name& name) {
    return reader.linear(name, reader.text().width, merged, {.bias = true});
  };

  Tower tower = {width, {read_patch_embedding(reader, width), read_positions(reader, width)}};
  for (std::size_t i = 0, count = read_layer_count(reader, depth_name); i < count; ++i) {
    tower.layers.push_back(read_layer(reader, root / Name{"blocks", "blk"} / i, width));
  }
  tower.projectors = {
      {tower.layers.size() - 1,
       {reader.layer_norm(root / Name{"merger.norm", "post_ln"}, width, epsilon), grid::Gather{merge},
        first({"visual.merger.linear_fc1", "mm.0"}), grid::Gelu{}, second({"visual.merger.linear_fc2", "mm.2"})}}};
  for (const std::size_t layer : deep_stack(reader)) {
    const Name at = root / Name{fmt::format("deepstack_merger_list.{}", tower.projectors.size() - 1),
                                fmt::format("deepstack.{}", layer)};
    tower.projectors.push_back(
        {layer,
         {grid::Gather{merge}, reader.layer_norm(at / "norm", merged, epsilon), first(at / Name{"linear_fc1", "fc1"}),
          grid::Gelu{}, second(at / Name{"linear_fc2", "fc2"})}});
  }
  reader.check_tensors_read(root / "");
  reader.check_tensors_read({.gguf = "mm."});
  return tower;
}

media::FitArea read_area(TowerReader& reader) {
  if (reader.is_gguf()) {
    // Few files state bounds. The upper one is then llama.cpp's 4,096 tokens: the published settings give a phone's
    // photo three times as many, and attention in the tower nine times the work.
    return {reader.size({.gguf = "image_min_pixels"}, media::FitArea().min_pixels),
            reader.size({.gguf = "image_max_pixels"}, std::size_t{4096} * 32 * 32)};
  }
  const base::Json& processor = reader.processor();
  const base::Json size = processor.get("size").value_or(base::Json::parse("{}"));
  return {processor.get("min_pixels", size.get<std::size_t>("shortest_edge", 3136)),
          processor.get("max_pixels", size.get<std::size_t>("longest_edge", 1'003'520))};
}

}  // namespace

/// Qwen3-VL and Qwen3.5: the picture at nearly its own size, RoPE on two axes, and a network on squares of patches.
TowerSetup qwen3_vision(TowerReader& reader) {
  reader.assume(R"({"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "patch_size": 16,
                    "deepstack_visual_indexes": [8, 16, 24]})");
  const std::size_t merge = reader.size(merge_name, 2);
  const std::size_t frames = reader.size(frames_name, 2);
  for (const auto& [key, value] : {std::pair{"merge_size", merge}, {"temporal_patch_size", frames}}) {
    if (reader.processor().get(key, value) != value) reader.processor().at(key).reject("differs from config.json");
  }
  return {.input = reader.pictures({.fit = read_area(reader),
                                    .mean = {0.48145466F, 0.4578275F, 0.40821073F},
                                    .deviation = {0.26862954F, 0.26130258F, 0.27577711F},
                                    .merge_size = merge,
                                    .repeats = frames}),
          .marker = "<|vision_start|><|image_pad|><|vision_end|>",
          .placeholder = "<|image_pad|>",
          .write = between("<|vision_start|>", "<|vision_end|>"),
          .merge = merge,
          .parts = 1 + deep_stack(reader).size(),
          .has_positions = true,
          .read = read};
}

}  // namespace dunnock::models
