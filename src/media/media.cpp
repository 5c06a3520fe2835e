#include "dunnock/media.h"

#include "base/fail.h"
#include "base/sha256.h"
#include "base/text_file.h"
#include "media/files.h"
#include "media/format.h"
#include "media/raw.h"

namespace dunnock {

Media Media::from_file(const std::filesystem::path& path) {
  return from_bytes(base::read_file(path, media::max_file_bytes), path == "-" ? "standard input" : path.string());
}

Media Media::from_bytes(std::string bytes, std::string_view name) {
  const media::Source source = {bytes, name.empty() ? "the file" : name};
  const media::Format format = media::identify(source);
  File file = {.mime_type = std::string(format.mime_type)};
  if (format.read_picture != nullptr) {
    format.read_picture(source, media::Read::header);
  } else {
    format.read_sound(source, media::Read::header);
    file.kind = MediaKind::audio;
  }
  file.hash = base::sha256(bytes);
  file.bytes = std::move(bytes);
  return Media(std::make_shared<const File>(std::move(file)));
}

Media Media::from_pixels(std::span<const std::uint8_t> pixels, std::size_t width, std::size_t height,
                         std::size_t channels) {
  const media::Size size = {width, height};
  media::check_picture(size, "the picture");
  if (channels != 1 && channels != 3 && channels != 4) {
    fail(ErrorKind::invalid_argument, "a pixel has 1, 3 or 4 channels, not {}", channels);
  }
  if (pixels.size() != size.area() * channels) {
    fail(ErrorKind::invalid_argument, "{} x {} pixels of {} channels are {} bytes, not {}", width, height, channels,
         size.area() * channels, pixels.size());
  }
  return from_bytes(media::write_ppm(media::to_rgb(pixels, size, channels)));
}

Media Media::from_samples(std::span<const float> samples, std::size_t sample_rate, std::size_t channels) {
  constexpr std::string_view name = "the sound";
  media::check_channels(channels, name);
  if (samples.size() % channels != 0) {
    fail(ErrorKind::invalid_argument, "{} samples do not divide among {} channels", samples.size(), channels);
  }
  media::check_sound(samples.size() / channels, sample_rate, name);
  media::check_levels(samples, name);
  media::Sound sound = {sample_rate, {}};
  media::append_mono(samples, channels, sound.samples);
  return from_bytes(media::write_float_wav(sound));
}

}  // namespace dunnock
