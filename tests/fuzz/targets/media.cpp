// Files of pictures and sound: what the header promises is what decoding gives, and preprocessing takes it.

#include "dunnock/media.h"

#include <algorithm>
#include <cmath>

#include "fuzz/fuzz.h"
#include "media/files.h"
#include "media/mel.h"
#include "media/patches.h"

namespace dunnock::fuzz {
namespace {

using namespace media;

// Larger ones are within the limits, and only slow.
constexpr std::size_t most_pixels = 100'000;
constexpr std::size_t most_samples = 4'000;

void check_picture_file(std::string_view bytes) {
  const Size size = picture_size(bytes, "it");
  if (size.area() > most_pixels) return;
  const Picture picture = decode_picture(bytes, "it");
  require(picture.size == size && picture.rgb.size() == size.area() * 3, "the header gave another size");
  for (const PictureSettings& settings : {PictureSettings{.fit = FitTiles{16, 8}, .patch_size = 4},
                                          PictureSettings{.fit = FitTokens{6, 2}, .patch_size = 2},
                                          PictureSettings{.fit = FitArea{16, 256}, .patch_size = 2, .merge_size = 2}}) {
    const PictureLayout layout = lay_out(size, settings);
    const std::vector<Picture> views = make_views(picture, settings);
    require(views.size() == layout.tile_rows * layout.tile_columns + 1 && layout.grid.area() > 0,
            "the layout has other views");
    require(make_patches(views.back(), settings).size() == layout.grid.area() * settings.patch_values(),
            "the layout has other patches");
  }
}

void check_sound_file(std::string_view bytes) {
  const auto [samples, rate] = sound_length(bytes, "it");
  if (samples > 100 * most_samples) return;
  const Sound sound = decode_sound(bytes, "it");
  require(sound.samples.size() == samples && sound.rate == rate, "the header gave another length");
  if (samples > most_samples) return;
  const MelSettings settings = {
      .rate = 1000, .bins = 4, .frame_length = 8, .hop_length = 8, .fft_length = 8, .max_frequency = 500};
  const std::vector<float> features = mel_features(sound, settings);
  require(features.size() == count_frames(samples, rate, settings) * settings.bins, "the frames were miscounted");
  require(std::ranges::all_of(features, [](float value) { return std::isfinite(value); }), "a feature is not finite");
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> files = {
      std::string(Media::from_pixels(std::vector<std::uint8_t>(24, 99), 3, 2, 4).bytes()),
      std::string(Media::from_samples(std::vector<float>(40, 0.5F), 2000).bytes()),
  };
  for (const char* name : {"turned.jpg", "cmyk.jpg", "palette.png", "deep.png", "lossy.webp", "lossless.webp",
                           "stereo.wav", "tone.flac", "tone.mp3", "tone.opus"}) {
    files.emplace_back(Media::from_file(std::filesystem::path(DUNNOCK_MEDIA_SEEDS) / name).bytes());
    // The same without its length, as from a pipe.
    if (files.back().starts_with("fLaC")) files.push_back(std::string(files.back()).replace(22, 4, 4, '\0'));
  }
  return files;
}

void run(std::string_view input) {
  const Media file = Media::from_bytes(std::string(input));
  (file.kind() == MediaKind::image ? check_picture_file : check_sound_file)(file.bytes());
}

}  // namespace dunnock::fuzz
