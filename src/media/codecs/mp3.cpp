// libsndfile reads MP3 through the same library, but lets it print its complaints.

#include <mpg123.h>

#include <array>
#include <memory>
#include <new>
#include <span>

#include "base/fail.h"
#include "media/codecs/codecs.h"
#include "media/codecs/memory_file.h"
#include "media/files.h"
#include "media/format.h"

namespace dunnock::media {
namespace {

/// Most encoders state the length in the first frame. Without that, any whole frames are a whole file.
bool states_length(std::string_view bytes) {
  const std::string_view frame = after_id3(bytes).substr(0, 48);
  return frame.find("Xing") != std::string_view::npos || frame.find("Info") != std::string_view::npos;
}

}  // namespace

SoundFile read_mp3(const Source& source, Read read) {
  MemoryFile memory = {after_id3(source.bytes)};
  const std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> owner(mpg123_new(nullptr, nullptr), mpg123_delete);
  mpg123_handle* mp3 = owner.get();
  if (mp3 == nullptr) throw std::bad_alloc();
  const auto require = [&](int status) {
    if (status == MPG123_DONE) source.fail_cut();
    if (status != MPG123_OK) source.fail_damaged(mpg123_strerror(mp3));
  };
  require(mpg123_param(mp3, MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_SKIP_ID3V2, 0));
  require(mpg123_param(mp3, MPG123_RESYNC_LIMIT, -1, 0));  // Tags of any size may follow the frames.
  require(mpg123_replace_reader_handle(
      mp3, [](void* file, void* out, std::size_t count) -> ssize_t { return MemoryFile::of(file).read(out, count); },
      [](void* file, off_t offset, int whence) -> off_t { return MemoryFile::of(file).seek(offset, whence); },
      nullptr));
  require(mpg123_open_handle(mp3, &memory));

  long rate = 0;
  int channels = 0;
  int encoding = 0;
  require(mpg123_getformat(mp3, &rate, &channels, &encoding));
  const off_t stated = mpg123_length(mp3);
  require(mpg123_scan(mp3));
  const off_t length = mpg123_length(mp3);
  if (length < 0 || (states_length(source.bytes) && length + mpg123_spf(mp3) < stated)) source.fail_cut();
  SoundFile file = {.sound = {static_cast<std::size_t>(rate), {}}, .length = static_cast<std::size_t>(length)};
  check_sound(file.length, file.sound.rate, source.name);
  if (read == Read::header) return file;

  std::array<float, 4608> block = {};
  for (int status = MPG123_OK; status != MPG123_DONE && file.sound.samples.size() < file.length;) {
    std::size_t bytes = 0;
    status = mpg123_read(mp3, block.data(), sizeof block, &bytes);
    append_mono(std::span(block).first(bytes / sizeof(float)), static_cast<std::size_t>(channels), file.sound.samples);
    if (status == MPG123_NEW_FORMAT) {
      require(mpg123_getformat(mp3, &rate, &channels, &encoding));
      if (static_cast<std::size_t>(rate) != file.sound.rate) {
        fail(ErrorKind::unsupported, "{} changes its sample rate: convert it to WAV or FLAC", source.name);
      }
    } else if (status != MPG123_DONE) {
      require(status);
    }
  }
  return file;
}

}  // namespace dunnock::media
