#include "media/files.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "media/format.h"

namespace dunnock::media {
namespace {

PictureFile read_picture(const Source& source, Read read) {
  const Format format = identify(source);
  if (format.read_picture == nullptr) fail(ErrorKind::invalid_argument, "{} is a sound, not a picture", source.name);
  return format.read_picture(source, read);
}

SoundFile read_sound(const Source& source, Read read) {
  const Format format = identify(source);
  if (format.read_sound == nullptr) fail(ErrorKind::invalid_argument, "{} is a picture, not a sound", source.name);
  return format.read_sound(source, read);
}

}  // namespace

void Source::fail_cut() const { fail(ErrorKind::invalid_argument, "{} is cut short: copy or download it again", name); }

void Source::fail_damaged(std::string_view reason) const {
  fail(ErrorKind::invalid_argument, "{} is damaged: {}", name, base::printable(reason));
}

void check_picture(Size size, std::string_view name) {
  if (size.width == 0 || size.height == 0) fail(ErrorKind::invalid_argument, "{} has no pixels", name);
  if (size.width > max_side || size.height > max_side || size.area() > max_pixels) {
    fail(ErrorKind::invalid_argument, "{} has {} x {} pixels, and the limit is {} million, or {} on a side", name,
         size.width, size.height, max_pixels / 1'000'000, max_side);
  }
}

void check_count(std::size_t files) {
  if (files <= max_files) return;
  fail(ErrorKind::invalid_argument, "the prompt has {} pictures and sounds, more than the limit of {}", files,
       max_files);
}

void check_sound(std::size_t samples, std::size_t rate, std::string_view name) {
  if (rate < min_rate || rate > max_rate) {
    fail(ErrorKind::invalid_argument, "{} has a sample rate of {} Hz, which is not from {} to {}", name, rate, min_rate,
         max_rate);
  }
  if (samples == 0) fail(ErrorKind::invalid_argument, "{} has no samples", name);
  if (const std::size_t most = std::min(max_seconds * rate, max_samples); samples > most) {
    fail(ErrorKind::invalid_argument, "{} is longer than the limit of {} seconds", name, most / rate);
  }
}

void check_channels(std::size_t channels, std::string_view name) {
  if (channels >= 1 && channels <= max_channels) return;
  fail(ErrorKind::invalid_argument, "{} has {} channels, which is not from 1 to {}", name, channels, max_channels);
}

void check_levels(std::span<const float> samples, std::string_view name) {
  // Recordings in floats may go well past full scale, but not as far as integers that nobody scaled.
  constexpr float loudest = 1000;
  const auto wild = std::ranges::find_if_not(samples, [](float sample) { return std::abs(sample) <= loudest; });
  if (wild == samples.end()) return;
  fail(ErrorKind::invalid_argument, "{} has the sample {}, where full scale is from -1 to 1", name, *wild);
}

Size picture_size(std::string_view bytes, std::string_view name) {
  const PictureFile file = read_picture({bytes, name}, Read::header);
  return upright_size(file.stored.size, file.orientation);
}

Picture decode_picture(std::string_view bytes, std::string_view name) {
  PictureFile file = read_picture({bytes, name}, Read::all);
  return file.orientation == 1 ? std::move(file.stored) : turn_upright(file.stored, file.orientation);
}

SoundLength sound_length(std::string_view bytes, std::string_view name) {
  const SoundFile file = read_sound({bytes, name}, Read::header);
  return {file.length, file.sound.rate};
}

Sound decode_sound(std::string_view bytes, std::string_view name) {
  const Source source = {bytes, name};
  SoundFile file = read_sound(source, Read::all);
  // The header has already decided the number of tokens. A lossy file may hold up to a frame less than it says.
  if (file.sound.samples.size() + file.sound.rate / 10 < file.length) source.fail_damaged("some samples are missing");
  file.sound.samples.resize(file.length);
  check_levels(file.sound.samples, name);
  return std::move(file.sound);
}

}  // namespace dunnock::media
