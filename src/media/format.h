#pragma once

#include <cstddef>
#include <string_view>

#include "media/codecs/codecs.h"

namespace dunnock::media {

/// A kind of file that dunnock reads. It has one of the two readers.
struct Format {
  std::string_view mime_type;
  PictureFile (*read_picture)(const Source&, Read) = nullptr;
  SoundFile (*read_sound)(const Source&, Read) = nullptr;
};

/// Knows a file by its content. For one that it cannot read, the error says what the file is.
Format identify(const Source& source);

/// The rest of a file that may start with ID3 tags.
std::string_view after_id3(std::string_view bytes);

std::size_t little_endian(std::string_view bytes);

}  // namespace dunnock::media
