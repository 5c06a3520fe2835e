#pragma once

#include <array>
#include <cstddef>
#include <variant>
#include <vector>

#include "media/picture.h"

// A picture into the input of a vision tower, as the model's processor in transformers makes it: first one or more
// views of a size that the tower takes, and then each view's patches.

namespace dunnock::media {

/// Idefics3 and SmolVLM: square tiles, row by row, and then the whole picture as one more.
struct FitTiles {
  std::size_t longest_edge = 2048;  ///< `size.longest_edge`, or 0 without `do_resize`.
  std::size_t tile = 512;           ///< `max_image_size.longest_edge`
  bool split = true;                ///< `do_image_splitting`
};

/// Gemma 3: one size, whatever the picture's shape.
struct FitSize {
  Size size = {896, 896};
};

/// Qwen: the nearest size whose sides are multiples of `patch_size * merge_size`, within bounds on its area.
struct FitArea {
  std::size_t min_pixels = 65'536;      ///< `size.shortest_edge`
  std::size_t max_pixels = 16'777'216;  ///< `size.longest_edge`
};

/// Gemma 4: the largest size of the same shape that gives at most so many tokens. Nothing is padded.
struct FitTokens {
  std::size_t max_tokens = 280;  ///< `max_soft_tokens`
  std::size_t pooling = 3;       ///< `pooling_kernel_size`
};

struct PictureSettings {
  std::variant<FitTiles, FitSize, FitArea, FitTokens> fit;
  Filter filter = Filter::bicubic;
  double rescale = 1.0 / 255;
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};
  std::size_t patch_size = 16;
  /// The tower merges squares of this many patches on a side, so `FitArea` makes whole squares (Qwen: 2).
  std::size_t merge_size = 1;
  /// A patch is [channel][repeat][y][x], like a convolution's weights. Qwen repeats it `temporal_patch_size` times.
  std::size_t repeats = 1;
  /// A patch is [y][x][channel] instead (Gemma 4).
  bool channels_last = false;

  std::size_t patch_values() const { return 3 * repeats * patch_size * patch_size; }
};

/// What a picture becomes. All its views have one size.
struct PictureLayout {
  Size view;                  ///< In pixels.
  Size grid;                  ///< The same in patches.
  std::size_t tile_rows = 0;  ///< 0 if the picture is not cut into tiles.
  std::size_t tile_columns = 0;
};

/// Throws for settings that make no sense or are absurdly large. They come from a model's files.
void validate(const PictureSettings& settings);

/// Needs no pixels, so a prompt's tokens are known before anything is decoded.
PictureLayout lay_out(Size picture, const PictureSettings& settings);

std::vector<Picture> make_views(const Picture& picture, const PictureSettings& settings);

/// A row of `patch_values()` normalized values for each whole patch of a view, row by row.
std::vector<float> make_patches(const Picture& view, const PictureSettings& settings);

}  // namespace dunnock::media
