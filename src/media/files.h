#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "media/picture.h"
#include "media/sound.h"

// Files of pictures and sound, known by their content. In each function `name` is what an error calls the file, such
// as "photo.jpg" or "the picture". A bad one is an `invalid_argument`, as a bad prompt is: `bad_file` would blame a
// server's model.

namespace dunnock::media {

inline constexpr std::size_t max_file_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_pixels = 120'000'000;  // Phones take up to 108 million by default.
inline constexpr std::size_t max_side = 65'535;
inline constexpr std::size_t max_seconds = 600;
inline constexpr std::size_t min_rate = 1'000;
inline constexpr std::size_t max_rate = 384'000;
inline constexpr std::size_t max_samples = max_seconds * 96'000;
inline constexpr std::size_t max_channels = 8;
/// In one prompt.
inline constexpr std::size_t max_files = 64;

/// Throw if a picture or a sound is empty or past the limits. The functions below call them before they decode.
void check_picture(Size size, std::string_view name);
void check_sound(std::size_t samples, std::size_t rate, std::string_view name);
void check_channels(std::size_t channels, std::string_view name);

/// Throws for a sample that is not a number, or absurdly loud.
void check_levels(std::span<const float> samples, std::string_view name);

/// Throws if one prompt may not have this many pictures and sounds.
void check_count(std::size_t files);

/// The size of the upright picture, from the file's header alone.
Size picture_size(std::string_view bytes, std::string_view name);

/// Reads JPEG, PNG and WebP. It turns the picture as its EXIF says, and lays transparent parts on white.
Picture decode_picture(std::string_view bytes, std::string_view name);

struct SoundLength {
  std::size_t samples = 0;
  std::size_t rate = 0;
};

/// What `decode_sound` gives, from the file's header wherever that says it.
SoundLength sound_length(std::string_view bytes, std::string_view name);

/// Reads WAV, FLAC, MP3 and Ogg, and takes the mean of the channels.
Sound decode_sound(std::string_view bytes, std::string_view name);

}  // namespace dunnock::media
