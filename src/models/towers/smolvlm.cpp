#include "base/fail.h"
#include "models/towers/siglip.h"

namespace dunnock::models {
namespace {

std::size_t merge_of(TowerReader& reader) {
  return read_merge(reader, reader.model_config().get<std::size_t>("scale_factor", 2));
}

Tower read(TowerReader& reader) {
  Tower tower = read_siglip(reader, "vision_model");
  const std::size_t merge = merge_of(reader);
  std::vector<grid::Step>& steps = tower.projectors[0].steps;
  steps.emplace_back(grid::Gather{merge});
  steps.emplace_back(reader.linear({"connector.modality_projection.proj", "mm.model.fc"}, reader.text().width,
                                   tower.width * merge * merge));
  reader.check_tensors_read({"connector.", "mm."});
  return tower;
}

std::string write(const std::string& view, const media::PictureLayout& layout) {
  constexpr std::string_view around = "<fake_token_around_image>";
  std::string text;
  for (std::size_t row = 1; row <= layout.tile_rows; ++row) {
    for (std::size_t column = 1; column <= layout.tile_columns; ++column) {
      text += fmt::format("{}<row_{}_col_{}>{}", around, row, column, view);
    }
    text += row < layout.tile_rows ? "\n" : "\n\n";
  }
  return text + fmt::format("{0}<global-img>{1}{0}", around, view);
}

media::FitTiles read_tiles(TowerReader& reader) {
  const base::Json& processor = reader.processor();
  const std::size_t tile = reader.size(image_size_name);
  // Files from before this key was written are of models that all take four tiles on a side.
  if (reader.is_gguf()) return {reader.size({.gguf = "preproc_image_size"}, 4 * tile), tile};
  const auto edge = [&](const char* key, std::size_t usual) {
    const auto stated = processor.get(key);
    return stated ? stated->at("longest_edge").as<std::size_t>() : usual;
  };
  if (edge("max_image_size", 364) != tile)
    reader.reject(image_size_name, "differs from the processor's max_image_size");
  return {processor.get("do_resize", true) ? edge("size", 1456) : 0, tile, processor.get("do_image_splitting", true)};
}

}  // namespace

/// SmolVLM and Idefics3: SigLIP on each tile and on the whole picture, and one matrix on squares of its patches.
TowerSetup smolvlm_vision(TowerReader& reader) {
  reader.assume(R"({"hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12,
                    "num_attention_heads": 16, "image_size": 224, "patch_size": 32})");
  return {.input = reader.pictures({.fit = read_tiles(reader),
                                    .filter = media::Filter::lanczos,
                                    .mean = {0.5, 0.5, 0.5},
                                    .deviation = {0.5, 0.5, 0.5}}),
          .marker = "<image>",
          .placeholder = "<image>",
          .write = write,
          .merge = merge_of(reader),
          .read = read};
}

}  // namespace dunnock::models
