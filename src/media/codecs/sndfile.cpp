// libsndfile takes a file that was cut short for a shorter sound, so each format has a check of its own.

#include <sndfile.h>

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/fail.h"
#include "media/codecs/codecs.h"
#include "media/codecs/memory_file.h"
#include "media/files.h"
#include "media/flac_frames.h"
#include "media/format.h"

namespace dunnock::media {
namespace {

class SoundDecoder {
 public:
  explicit SoundDecoder(const Source& source) : source_(source), memory_{after_id3(source.bytes)} {
    SF_VIRTUAL_IO calls = {.get_filelen = [](void* file) -> sf_count_t { return MemoryFile::of(file).size(); },
                           .seek = [](sf_count_t to, int whence, void* file) -> sf_count_t {
                             return MemoryFile::of(file).seek(to, whence);
                           },
                           .read = [](void* out, sf_count_t count, void* file) -> sf_count_t {
                             return MemoryFile::of(file).read(out, static_cast<std::size_t>(count));
                           },
                           .write = nullptr,
                           .tell = [](void* file) -> sf_count_t { return MemoryFile::of(file).position; }};
    static std::mutex opening;  // The reason for a failure is kept in a global.
    const std::scoped_lock lock(opening);
    file_.reset(sf_open_virtual(&calls, SFM_READ, &info_, &memory_));
    if (!file_) source.fail_damaged(sf_strerror(nullptr));
  }
  SoundDecoder(const SoundDecoder&) = delete;
  SoundDecoder& operator=(const SoundDecoder&) = delete;

  SoundFile read(Read read) {
    const auto channels = static_cast<std::size_t>(info_.channels);
    check_channels(channels, source_.name);
    SoundFile file = {.sound = {static_cast<std::size_t>(info_.samplerate), {}}, .length = length()};
    check_sound(file.length, file.sound.rate, source_.name);
    if (read == Read::header) return file;
    constexpr sf_count_t block_frames = 4096;
    std::vector<float> block(block_frames * channels);
    for (sf_count_t count = 0; (count = sf_readf_float(file_.get(), block.data(), block_frames)) > 0;) {
      if (sf_error(file_.get()) != 0) source_.fail_damaged(sf_strerror(file_.get()));
      append_mono(std::span(block).first(static_cast<std::size_t>(count) * channels), channels, file.sound.samples);
      if (file.sound.samples.size() > file.length) source_.fail_damaged("it has more samples than its headers say");
    }
    return file;
  }

  bool has_its_last_sample() {
    if (!states_length()) return true;
    std::vector<float> frame(static_cast<std::size_t>(info_.channels));
    return sf_seek(file_.get(), info_.frames - 1, SEEK_SET) >= 0 && sf_readf_float(file_.get(), frame.data(), 1) == 1;
  }

 private:
  /// A FLAC file that was written to a pipe does not.
  bool states_length() const { return info_.frames != SF_COUNT_MAX; }

  std::size_t length() const {
    if (states_length()) return static_cast<std::size_t>(info_.frames);
    if (!memory_.bytes.starts_with("fLaC")) source_.fail_damaged("it does not state its length");
    return count_flac_samples(memory_.bytes);
  }

  Source source_;
  MemoryFile memory_;
  SF_INFO info_ = {};
  std::unique_ptr<SNDFILE, decltype(&sf_close)> file_ = {nullptr, sf_close};
};

void check_wav_chunks(const Source& source) {
  // A program that writes to a pipe cannot know the length, and states one near the largest.
  constexpr std::size_t unknown_length = 0x7FFF'0000;
  constexpr std::size_t mp3_tag = 0x55;
  std::string_view rest = after_id3(source.bytes).substr(12);
  while (rest.size() >= 8 && !rest.starts_with("data")) {
    if (rest.starts_with("fmt ") && little_endian(rest.substr(8, 2)) == mp3_tag) {
      fail(ErrorKind::unsupported, "{} is a WAV file with MP3 inside: convert it to plain WAV or MP3", source.name);
    }
    const std::size_t length = little_endian(rest.substr(4, 4));
    if (8 + length + length % 2 > rest.size()) source.fail_cut();
    rest.remove_prefix(8 + length + length % 2);
  }
  if (rest.size() < 8) source.fail_cut();
  const std::size_t length = little_endian(rest.substr(4, 4));
  if (length < unknown_length && length > rest.size() - 8) source.fail_cut();
}

/// The file without any tag after its pages, which would keep libsndfile from finding the length.
Source ogg_pages(const Source& source) {
  constexpr std::size_t header_bytes = 27;
  bool begun = false;
  std::string_view rest = after_id3(source.bytes);
  while (rest.starts_with("OggS")) {
    if (rest.size() < header_bytes) source.fail_cut();
    const bool opens_a_stream = (rest[5] & 2) != 0;
    if (opens_a_stream && begun) {
      fail(ErrorKind::unsupported, "{} holds several Ogg streams: convert it to a file with one", source.name);
    }
    begun = true;
    const std::size_t segments = static_cast<unsigned char>(rest[header_bytes - 1]);
    std::size_t length = header_bytes + segments;
    for (const char segment : rest.substr(header_bytes, segments)) length += static_cast<unsigned char>(segment);
    if (length > rest.size()) source.fail_cut();
    rest.remove_prefix(length);
  }
  if (rest.find("OggS") != std::string_view::npos) source.fail_damaged("there is a gap between its pages");
  return {source.bytes.substr(0, source.bytes.size() - rest.size()), source.name};
}

/// Some programs end any sound with a tag of ID3's first version, which libFLAC takes for damage.
Source without_last_tag(Source source) {
  constexpr std::size_t tag_bytes = 128;
  if (source.bytes.size() > tag_bytes && source.bytes.substr(source.bytes.size() - tag_bytes).starts_with("TAG")) {
    source.bytes.remove_suffix(tag_bytes);
  }
  return source;
}

}  // namespace

SoundFile read_wav(const Source& source, Read read) {
  check_wav_chunks(source);
  return SoundDecoder(source).read(read);
}

SoundFile read_flac(const Source& source, Read read) {
  SoundDecoder decoder(without_last_tag(source));
  SoundFile file = decoder.read(read);
  if (read == Read::header && !decoder.has_its_last_sample()) source.fail_cut();
  return file;
}

SoundFile read_ogg(const Source& source, Read read) { return SoundDecoder(ogg_pages(source)).read(read); }

}  // namespace dunnock::media
