#include "media/format.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text_file.h"
#include "media/files.h"
#include "media/raw.h"

namespace dunnock::media {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view bytes, std::size_t offset, std::string_view mark) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(mark);
}

/// Eleven bits of sync, and a layer that is not AAC's.
bool starts_mp3_frame(std::string_view bytes) {
  const std::size_t start = little_endian(bytes.substr(0, 2));
  return (start & 0xE0FF) == 0xE0FF && (start & 0x0600) != 0 && !bytes.starts_with("\xFF\xFE");  // That is UTF-16.
}

struct Foreign {
  std::size_t offset;
  std::string_view mark;
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view to_picture = "convert it to JPEG, PNG or WebP";
constexpr std::string_view to_sound = "convert it to WAV, FLAC, MP3 or Ogg";
constexpr std::string_view from_video = "save its frames as JPEG or PNG, or its sound as WAV";

constexpr auto foreign_formats = std::to_array<Foreign>({
    {4, "ftyphei", "a HEIC picture", to_picture},
    {4, "ftyphev", "a HEIC picture", to_picture},
    {4, "ftypmif1", "a HEIC picture", to_picture},
    {4, "ftypavi", "an AVIF picture", to_picture},
    {4, "ftypM4A", "an M4A sound", to_sound},
    {4, "ftyp", "an MP4 or QuickTime file", from_video},
    {0, "\x1A\x45\xDF\xA3", "a WebM or Matroska file", from_video},
    {8, "AVI ", "an AVI video", from_video},
    {0, "%PDF", "a PDF document", "save its pages as PNG"},
    {0, "GIF8", "a GIF picture", to_picture},
    {0, "II*\0"sv, "a TIFF or raw picture", to_picture},
    {0, "MM\0*"sv, "a TIFF or raw picture", to_picture},
    {0, "BM", "a BMP picture", to_picture},
    {0, "\xFF\x0A", "a JPEG XL picture", to_picture},
    {4, "JXL ", "a JPEG XL picture", to_picture},
    {4, "jP  ", "a JPEG 2000 picture", to_picture},
    {0, "<svg", "an SVG drawing", to_picture},
    {0, "<?xml", "an SVG drawing or other XML", to_picture},
    {0, "version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` in its folder"},
    {8, "AIF", "an AIFF sound", to_sound},
    {0, "caff", "a CAF sound", to_sound},
    {0, "#!AMR", "an AMR sound", to_sound},
    {0, "\xFF\xF1", "an AAC sound", to_sound},
    {0, "\xFF\xF9", "an AAC sound", to_sound},
});

[[noreturn]] void refuse(const Source& source) {
  if (source.bytes.empty()) fail(ErrorKind::invalid_argument, "{} is empty", source.name);
  const std::string_view bytes = after_id3(source.bytes);
  if (bytes.empty()) source.fail_cut();
  for (const Foreign& format : foreign_formats) {
    if (!has_at(bytes, format.offset, format.mark)) continue;
    fail(ErrorKind::unsupported, "{} is {}, which dunnock does not read: {}", source.name, format.what, format.remedy);
  }
  if (base::is_web_page(bytes)) {
    fail(ErrorKind::invalid_argument, "{} is an HTML page: download the file itself, by its raw link", source.name);
  }
  fail(ErrorKind::invalid_argument, "{} is neither a picture (JPEG, PNG, WebP) nor a sound (WAV, FLAC, MP3, Ogg)",
       source.name);
}

}  // namespace

Format identify(const Source& source) {
  const std::string_view bytes = source.bytes;
  // The limits on pixels and samples bound these two.
  if (is_ppm(bytes)) return {"image/x-portable-pixmap", read_ppm};
  if (is_float_wav(bytes)) return {"audio/wav", nullptr, read_float_wav};
  if (bytes.size() > max_file_bytes) {
    fail(ErrorKind::invalid_argument, "{} is larger than the limit of {} bytes", source.name, max_file_bytes);
  }
  if (bytes.starts_with("\xFF\xD8\xFF")) return {"image/jpeg", read_jpeg};
  if (bytes.starts_with("\x89PNG")) return {"image/png", read_png};
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return {"image/webp", read_webp};

  const std::string_view sound = after_id3(bytes);
  if ((sound.starts_with("RIFF") || sound.starts_with("RF64")) && has_at(sound, 8, "WAVE")) {
    return {"audio/wav", nullptr, read_wav};
  }
  if (sound.starts_with("fLaC")) return {"audio/flac", nullptr, read_flac};
  if (sound.starts_with("OggS")) return {"audio/ogg", nullptr, read_ogg};
  if (starts_mp3_frame(sound)) return {"audio/mpeg", nullptr, read_mp3};
  refuse(source);
}

std::string_view after_id3(std::string_view bytes) {
  constexpr std::size_t header_bytes = 10;
  while (bytes.starts_with("ID3") && bytes.size() >= header_bytes) {
    std::size_t length = 0;
    for (const char digit : bytes.substr(6, 4)) length = length * 128 + static_cast<std::size_t>(digit & 0x7F);
    const bool has_footer = (bytes[5] & 0x10) != 0;
    bytes.remove_prefix(std::min(bytes.size(), length + header_bytes * (has_footer ? 2 : 1)));
    bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of('\0')));  // Padding that the tag does not count.
  }
  return bytes;
}

std::size_t little_endian(std::string_view bytes) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) value |= std::size_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return value;
}

}  // namespace dunnock::media
