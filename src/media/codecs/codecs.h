#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "media/picture.h"
#include "media/sound.h"

// The readers of each format. They check the limits before they decode, and let no library print or end the process.

namespace dunnock::media {

/// A file's bytes, and what errors call it.
struct Source {
  std::string_view bytes;
  std::string_view name;

  const unsigned char* data() const { return reinterpret_cast<const unsigned char*>(bytes.data()); }

  [[noreturn]] void fail_cut() const;
  [[noreturn]] void fail_damaged(std::string_view reason) const;
};

/// With `header` there are no pixels or samples, but a file that was cut short is still noticed.
enum class Read : std::uint8_t { header, all };

struct PictureFile {
  Picture stored = {};
  int orientation = 1;  ///< EXIF's number for how it must be turned.
};

struct SoundFile {
  Sound sound = {};
  std::size_t length = 0;
};

PictureFile read_jpeg(const Source& source, Read read);
PictureFile read_png(const Source& source, Read read);
PictureFile read_webp(const Source& source, Read read);

SoundFile read_wav(const Source& source, Read read);
SoundFile read_flac(const Source& source, Read read);
SoundFile read_ogg(const Source& source, Read read);
SoundFile read_mp3(const Source& source, Read read);

/// 1 if the data is damaged or does not say.
int exif_orientation(std::string_view exif);

}  // namespace dunnock::media
