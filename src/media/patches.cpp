#include "media/patches.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <variant>

#include "base/fail.h"
#include "base/memory.h"

// The sizes are worked out in doubles, in the order of transformers, since its roundings decide the number of tokens.

namespace dunnock::media {
namespace {

constexpr std::size_t max_tiled_side = 4096;  // Idefics3's own bound.
constexpr std::size_t max_view_pixels = std::size_t{1} << 26;
constexpr std::size_t max_aspect_ratio = 200;  // Qwen's own bound.

double real(std::size_t n) { return static_cast<double>(n); }
std::size_t whole(double x) { return static_cast<std::size_t>(x); }

/// The same shape with a new longer side. The other side is rounded down, and then up to a multiple of `step`.
Size with_longer_side(Size size, std::size_t side, std::size_t step) {
  const double aspect = real(size.width) / real(size.height);
  const auto shorter = [&](double exact) { return std::max<std::size_t>(base::round_up(whole(exact), step), 1); };
  if (size.width >= size.height) return {side, shorter(real(side) / aspect)};
  return {shorter(real(side) * aspect), side};
}

Size scaled_for_tiles(Size size, const FitTiles& fit) {
  if (fit.longest_edge > 0) size = with_longer_side(size, fit.longest_edge, 2);
  const bool too_large = std::max(size.width, size.height) > max_tiled_side;
  return too_large ? with_longer_side(size, max_tiled_side, 1) : size;
}

Size in_whole_tiles(Size size, std::size_t tile) {
  size = with_longer_side(size, base::round_up(std::max(size.width, size.height), tile), tile);
  return {base::round_up(size.width, tile), base::round_up(size.height, tile)};
}

Size view_size(Size /*picture*/, const FitTiles& fit, const PictureSettings& /*settings*/) {
  return {fit.tile, fit.tile};
}

Size view_size(Size /*picture*/, const FitSize& fit, const PictureSettings& /*settings*/) { return fit.size; }

Size view_size(Size picture, const FitArea& fit, const PictureSettings& settings) {
  if (std::max(picture.width, picture.height) > max_aspect_ratio * std::min(picture.width, picture.height)) {
    fail(ErrorKind::invalid_argument,
         "a picture of {} x {} pixels is too narrow: this model takes one side up to {} times the other", picture.width,
         picture.height, max_aspect_ratio);
  }
  const std::size_t step = settings.patch_size * settings.merge_size;
  const auto each_side = [&](const auto& steps) {
    return Size{whole(steps(real(picture.width))) * step, whole(steps(real(picture.height))) * step};
  };
  const Size nearest = each_side([&](double side) { return std::nearbyint(side / real(step)); });
  if (nearest.area() > fit.max_pixels) {
    const double shrink = std::sqrt(real(picture.area()) / real(fit.max_pixels));
    return each_side([&](double side) { return std::max(1.0, std::floor(side / shrink / real(step))); });
  }
  if (nearest.area() < fit.min_pixels) {
    const double grow = std::sqrt(real(fit.min_pixels) / real(picture.area()));
    return each_side([&](double side) { return std::ceil(side * grow / real(step)); });
  }
  return nearest;
}

Size view_size(Size picture, const FitTokens& fit, const PictureSettings& settings) {
  const std::size_t step = settings.patch_size * fit.pooling;
  const double scale = std::sqrt(real(fit.max_tokens * step * step) / real(picture.area()));
  Size tokens = {whole(scale * real(picture.width) / real(step)), whole(scale * real(picture.height) / real(step))};
  if (tokens.height == 0) tokens = {std::min(picture.width / picture.height, fit.max_tokens), 1};
  if (tokens.width == 0) tokens = {1, std::min(picture.height / picture.width, fit.max_tokens)};
  return {tokens.width * step, tokens.height * step};
}

bool within(std::size_t value, std::size_t least, std::size_t most) { return value >= least && value <= most; }

bool is_sane(const FitTiles& fit, std::size_t step) {
  return fit.longest_edge <= 65'536 && within(fit.tile, step, max_tiled_side);
}

bool is_sane(const FitSize& fit, std::size_t step) {
  const auto fits = [&](std::size_t side) { return within(side, step, 8192); };
  return fits(fit.size.width) && fits(fit.size.height);
}

bool is_sane(const FitArea& fit, std::size_t /*step*/) {
  return within(fit.min_pixels, 1, fit.max_pixels) && fit.max_pixels <= max_view_pixels;
}

bool is_sane(const FitTokens& fit, std::size_t step) {
  return within(fit.pooling, 1, 64) && within(fit.max_tokens, 1, 65'536) &&
         fit.max_tokens * fit.pooling * fit.pooling * step * step <= max_view_pixels;
}

Picture crop(const Picture& picture, std::size_t left, std::size_t top, Size size) {
  Picture part{size, std::vector<std::uint8_t>(size.area() * 3)};
  for (std::size_t y = 0; y < size.height; ++y) {
    std::copy_n(&picture.rgb[((top + y) * picture.size.width + left) * 3], size.width * 3,
                &part.rgb[y * size.width * 3]);
  }
  return part;
}

using Levels = std::array<std::array<float, 256>, 3>;

/// The normalized value of each byte in each channel.
Levels make_levels(const PictureSettings& settings) {
  const bool normalizes = settings.mean != std::array<float, 3>{} || settings.deviation != std::array{1.F, 1.F, 1.F};
  const auto full_scale = static_cast<float>(1 / settings.rescale);
  Levels levels{};
  for (std::size_t channel = 0; channel < 3; ++channel) {
    for (std::size_t byte = 0; byte < 256; ++byte) {
      const auto value = static_cast<float>(byte);
      levels[channel][byte] =
          normalizes ? (value - settings.mean[channel] * full_scale) / (settings.deviation[channel] * full_scale)
                     : value * static_cast<float>(settings.rescale);
    }
  }
  return levels;
}

void write_patch(const std::uint8_t* corner, std::size_t stride, const PictureSettings& settings, const Levels& levels,
                 float* out) {
  const std::size_t side = settings.patch_size;
  const std::size_t pixel_step = settings.channels_last ? 3 : 1;
  const std::size_t channel_step = settings.channels_last ? 1 : settings.repeats * side * side;
  for (std::size_t channel = 0; channel < 3; ++channel) {
    float* next = out + channel * channel_step;
    for (std::size_t repeat = 0; repeat < settings.repeats; ++repeat) {
      for (std::size_t y = 0; y < side; ++y) {
        const std::uint8_t* row = corner + y * stride + channel;
        for (std::size_t x = 0; x < side; ++x, next += pixel_step) *next = levels[channel][row[x * 3]];
      }
    }
  }
}

}  // namespace

void validate(const PictureSettings& settings) {
  const bool patches = within(settings.patch_size, 1, 256) && within(settings.merge_size, 1, 16) &&
                       within(settings.repeats, 1, settings.channels_last ? 1 : 8) &&
                       (settings.merge_size == 1 || !std::holds_alternative<FitTokens>(settings.fit));
  const auto sane_fit = [&](const auto& fit) { return is_sane(fit, settings.patch_size * settings.merge_size); };
  if (!patches || !std::visit(sane_fit, settings.fit)) {
    fail(ErrorKind::bad_file, "the model's sizes for pictures and their patches make no sense");
  }
  for (const auto& channel : make_levels(settings)) {
    if (!std::ranges::all_of(channel, [](float level) { return std::isfinite(level); })) {
      fail(ErrorKind::bad_file, "the model's mean, deviation or scale for pictures makes no sense");
    }
  }
}

PictureLayout lay_out(Size picture, const PictureSettings& settings) {
  validate(settings);
  if (picture.area() == 0) fail(ErrorKind::invalid_argument, "the picture has no pixels");
  PictureLayout layout;
  layout.view = std::visit([&](const auto& fit) { return view_size(picture, fit, settings); }, settings.fit);
  layout.grid = {layout.view.width / settings.patch_size, layout.view.height / settings.patch_size};
  if (const auto* fit = std::get_if<FitTiles>(&settings.fit); fit != nullptr && fit->split) {
    if (const Size all = in_whole_tiles(scaled_for_tiles(picture, *fit), fit->tile); all != layout.view) {
      layout.tile_rows = all.height / fit->tile;
      layout.tile_columns = all.width / fit->tile;
    }
  }
  return layout;
}

std::vector<Picture> make_views(const Picture& picture, const PictureSettings& settings) {
  const PictureLayout layout = lay_out(picture.size, settings);
  std::vector<Picture> views;
  const auto* fit = std::get_if<FitTiles>(&settings.fit);
  if (fit == nullptr) {
    views.push_back(resize(picture, layout.view, settings.filter));
    return views;
  }
  Picture all = resize(picture, scaled_for_tiles(picture.size, *fit), settings.filter);
  if (const Size tiled = in_whole_tiles(all.size, fit->tile); fit->split && tiled != all.size) {
    all = resize(all, tiled, settings.filter);
  }
  for (std::size_t row = 0; row < layout.tile_rows; ++row) {
    for (std::size_t column = 0; column < layout.tile_columns; ++column) {
      views.push_back(crop(all, column * fit->tile, row * fit->tile, layout.view));
    }
  }
  views.push_back(resize(all, layout.view, settings.filter));
  return views;
}

std::vector<float> make_patches(const Picture& view, const PictureSettings& settings) {
  const Levels levels = make_levels(settings);
  const std::size_t side = settings.patch_size;
  const std::size_t stride = view.size.width * 3;
  const Size grid = {view.size.width / side, view.size.height / side};
  std::vector<float> patches(grid.area() * settings.patch_values());
  for (std::size_t i = 0; i < grid.area(); ++i) {
    const std::uint8_t* corner = &view.rgb[i / grid.width * side * stride + i % grid.width * side * 3];
    write_patch(corner, stride, settings, levels, &patches[i * settings.patch_values()]);
  }
  return patches;
}

}  // namespace dunnock::media
