#include "media/raw.h"

#include <fmt/core.h>

#include <charconv>
#include <cstring>
#include <optional>

#include "media/files.h"
#include "media/format.h"

namespace dunnock::media {
namespace {

constexpr std::size_t wav_header_bytes = 44;

std::string ppm_header(Size size) { return fmt::format("P6\n{} {}\n255\n", size.width, size.height); }

std::optional<Size> ppm_size(std::string_view bytes) {
  if (!bytes.starts_with("P6\n")) return std::nullopt;
  Size size;
  const char* end = bytes.data() + bytes.size();
  const char* space = std::from_chars(bytes.data() + 3, end, size.width).ptr;
  if (space != end) std::from_chars(space + 1, end, size.height);
  return bytes.starts_with(ppm_header(size)) ? std::optional(size) : std::nullopt;
}

std::string wav_header(std::size_t rate, std::size_t samples) {
  const auto number = [](std::size_t value, std::size_t width) {
    std::string bytes;
    for (std::size_t i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
    return bytes;
  };
  constexpr std::size_t float_tag = 3;
  const std::string format =
      number(float_tag, 2) + number(1, 2) + number(rate, 4) + number(rate * 4, 4) + number(4, 2) + number(32, 2);
  return fmt::format("RIFF{}WAVEfmt {}{}data{}", number(wav_header_bytes - 8 + samples * 4, 4),
                     number(format.size(), 4), format, number(samples * 4, 4));
}

std::size_t wav_rate(std::string_view bytes) { return little_endian(bytes.substr(24, 4)); }
std::size_t wav_samples(std::string_view bytes) { return (bytes.size() - wav_header_bytes) / sizeof(float); }

}  // namespace

std::string write_ppm(const Picture& picture) {
  return ppm_header(picture.size).append(reinterpret_cast<const char*>(picture.rgb.data()), picture.rgb.size());
}

bool is_ppm(std::string_view bytes) { return ppm_size(bytes).has_value(); }

PictureFile read_ppm(const Source& source, Read read) {
  const Size size = ppm_size(source.bytes).value_or(Size{});
  check_picture(size, source.name);
  const std::string_view pixels = source.bytes.substr(ppm_header(size).size());
  if (pixels.size() < size.area() * 3) source.fail_cut();
  if (pixels.size() > size.area() * 3) source.fail_damaged("it goes on after its last pixel");
  PictureFile file = {.stored = {size, {}}};
  if (read == Read::all) file.stored.rgb.assign(pixels.begin(), pixels.end());
  return file;
}

std::string write_float_wav(const Sound& sound) {
  return wav_header(sound.rate, sound.samples.size())
      .append(reinterpret_cast<const char*>(sound.samples.data()), sound.samples.size() * sizeof(float));
}

bool is_float_wav(std::string_view bytes) {
  return bytes.size() >= wav_header_bytes && bytes.starts_with(wav_header(wav_rate(bytes), wav_samples(bytes)));
}

SoundFile read_float_wav(const Source& source, Read read) {
  SoundFile file = {.sound = {wav_rate(source.bytes), {}}, .length = wav_samples(source.bytes)};
  check_sound(file.length, file.sound.rate, source.name);
  if (read == Read::header) return file;
  file.sound.samples.resize(file.length);
  std::memcpy(file.sound.samples.data(), source.data() + wav_header_bytes, file.length * sizeof(float));
  return file;
}

}  // namespace dunnock::media
