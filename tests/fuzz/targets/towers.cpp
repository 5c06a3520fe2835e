// An input is a text architecture, a space, a config.json, "#" with a new line, and a preprocessor_config.json.

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fuzz/fuzz.h"
#include "models/towers/setup.h"

namespace dunnock::fuzz {

std::vector<std::string> seeds() {
  return {
      R"(llama {"model_type":"idefics3","scale_factor":4,"vision_config":{"image_size":512,"patch_size":16}}#
{"max_image_size":{"longest_edge":512},"size":{"longest_edge":2048},"resample":1,"image_mean":[0.5,0.5,0.5]})",
      R"(gemma3 {"model_type":"gemma3","mm_tokens_per_image":256,"vision_config":{"image_size":896,"patch_size":14}}#
{"size":{"height":896,"width":896},"do_pan_and_scan":null,"image_std":0.5,"rescale_factor":0.004})",
      R"(qwen3vl {"model_type":"qwen3_vl","vision_config":{"depth":4,"deepstack_visual_indexes":[0,2]}}#
{"size":{"shortest_edge":65536,"longest_edge":16777216},"patch_size":16,"merge_size":2,"temporal_patch_size":2})",
      R"(gemma4 {"model_type":"gemma4","text_config":{},"vision_config":{"pooling_kernel_size":3},"audio_config":{}}#
{"max_soft_tokens":280,"sampling_rate":16000,"frame_length_ms":20,"fft_length":512,"per_bin_mean":null,"dither":0})",
  };
}

void run(std::string_view input) {
  const auto take = [&](std::string_view end) {
    const std::string_view text = input.substr(0, input.find(end));
    input.remove_prefix(std::min(input.size(), text.size() + end.size()));
    return text;
  };
  const models::TextModel text = {std::string(take(" ")), 64};
  scratch_file("model/config.json", take("#\n"));
  scratch_file("model/preprocessor_config.json", input);
  scratch_file("model/model.safetensors", std::string("\2\0\0\0\0\0\0\0{}", 10));
  const models::Checkpoint files(scratch_folder() / "model");
  for (const MediaKind kind : {MediaKind::image, MediaKind::audio}) {
    if (!models::has_tower(files, kind)) continue;
    const models::TowerSetup setup = models::set_up_tower(files, kind, text);
    const auto* pictures = std::get_if<media::PictureSettings>(&setup.input);
    require((pictures != nullptr) == (kind == MediaKind::image), "a tower takes another kind of media");
    if (pictures == nullptr) continue;
    for (const media::Size size : {media::Size{1, 1}, {4032, 3024}, {30, 5000}}) {
      const media::Size grid = media::lay_out(size, *pictures).grid;
      require(grid.area() != 0 && grid.width % setup.merge == 0 && grid.height % setup.merge == 0,
              "the patches do not make whole placeholders");
    }
  }
}

}  // namespace dunnock::fuzz
