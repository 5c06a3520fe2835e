#include <cstdint>
#include <random>

#include "dunnock/testing.h"

namespace dunnock::testing {

MediaLayout ScriptedEncoder::layout(const Media& /*media*/) const {
  MediaLayout layout = {.placeholder = "<row>", .attention = options_.attention};
  for (std::size_t tile = 0; tile < options_.tiles; ++tile) {
    layout.text += tile == 0 ? "<media>" : "<tile>";
    for (std::uint32_t row = 0; row < options_.tile_rows; ++row) {
      layout.text += layout.placeholder;
      if (options_.grid) layout.positions.push_back({0, row / 2, row % 2});
    }
  }
  layout.text += "</media>";
  return layout;
}

MediaEncoder::NextRows ScriptedEncoder::encode(const Media& media) {
  std::seed_seq seed(media.hash().begin(), media.hash().end());
  return [this, random = std::mt19937(seed)]() mutable {
    if (options_.before_tile) options_.before_tile();
    std::vector<float> rows(options_.tile_rows * options_.row_width);
    for (float& value : rows) value = static_cast<float>(random() >> 8) * 0x1p-23F - 1;
    ++tiles_encoded_;
    return rows;
  };
}

}  // namespace dunnock::testing
