#pragma once

#include <cstddef>
#include <cstdint>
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

enum class Filter { bilinear, bicubic, lanczos };

/// Gives the bytes of torchvision's `resize` with antialiasing, which the processors of transformers call.
Picture resize(const Picture& picture, Size size, Filter filter);

}  // namespace dunnock::media
