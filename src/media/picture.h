#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace dunnock::media {

struct Size {
  std::size_t width = 0;
  std::size_t height = 0;

  std::size_t area() const { return width * height; }
  bool operator==(const Size&) const = default;
};

/// An upright picture: rows from the top, and three bytes for each pixel.
struct Picture {
  Size size;
  std::vector<std::uint8_t> rgb;
};

/// From grey (1 channel), RGB (3) or RGBA (4), whose transparent parts are laid on white.
Picture to_rgb(std::span<const std::uint8_t> pixels, Size size, std::size_t channels);

/// `orientation` is EXIF's number, from 1 to 8.
Size upright_size(Size stored, int orientation);
Picture turn_upright(const Picture& stored, int orientation);

enum class Filter { bilinear, bicubic, lanczos };

/// Gives the bytes of torchvision's `resize` with antialiasing, which the processors of transformers call.
Picture resize(const Picture& picture, Size size, Filter filter);

}  // namespace dunnock::media
