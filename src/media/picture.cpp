#include "media/picture.h"

#include <algorithm>

namespace dunnock::media {

Picture to_rgb(std::span<const std::uint8_t> pixels, Size size, std::size_t channels) {
  if (channels == 3) return {size, {pixels.begin(), pixels.end()}};
  Picture picture = {size, std::vector<std::uint8_t>(size.area() * 3)};
  for (std::size_t i = 0; i < size.area(); ++i) {
    const std::uint8_t* pixel = &pixels[i * channels];
    const int alpha = channels == 4 ? pixel[3] : 255;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      const int value = pixel[channels == 1 ? 0 : channel];
      picture.rgb[i * 3 + channel] = static_cast<std::uint8_t>((value * alpha + 255 * (255 - alpha) + 127) / 255);
    }
  }
  return picture;
}

Size upright_size(Size stored, int orientation) {
  return orientation >= 5 ? Size{stored.height, stored.width} : stored;
}

Picture turn_upright(const Picture& stored, int orientation) {
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture upright = {upright_size(stored.size, orientation), std::vector<std::uint8_t>(stored.rgb.size())};
  std::uint8_t* out = upright.rgb.data();
  for (std::size_t y = 0; y < upright.size.height; ++y) {
    for (std::size_t x = 0; x < upright.size.width; ++x) {
      std::size_t column = transposed ? y : x;
      std::size_t row = transposed ? x : y;
      if (from_right) column = stored.size.width - 1 - column;
      if (from_bottom) row = stored.size.height - 1 - row;
      out = std::copy_n(&stored.rgb[(row * stored.size.width + column) * 3], 3, out);
    }
  }
  return upright;
}

}  // namespace dunnock::media
