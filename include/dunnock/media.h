#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/token.h"

namespace dunnock {

enum class MediaKind : std::uint8_t { image, audio };

/// A picture or a sound. It holds the bytes of a file, which are decoded only when a model needs them. It never
/// changes, so copies are cheap and safe from any thread.
///
///     const auto photo = dunnock::Media::from_file("garden.jpg");
///     chat.messages().push_back({.content = "Which bird is this?", .media = {photo}});
class Media {
 public:
  using Hash = std::array<std::uint8_t, 32>;

  // These know a format by its content, and check its header against the limits. `name` is for errors.
  static Media from_file(const std::filesystem::path& path);
  static Media from_bytes(std::string bytes, std::string_view name = {});

  /// Rows from the top, with no padding. A pixel is grey (1 channel), RGB (3) or RGBA (4).
  static Media from_pixels(std::span<const std::uint8_t> pixels, std::size_t width, std::size_t height,
                           std::size_t channels = 3);

  /// Samples from -1 to 1, with the channels interleaved.
  static Media from_samples(std::span<const float> samples, std::size_t sample_rate, std::size_t channels = 1);

  MediaKind kind() const { return file_->kind; }

  /// A whole file, from which `from_bytes` makes an equal value. That holds for pixels and samples too.
  std::string_view bytes() const { return file_->bytes; }
  std::string_view mime_type() const { return file_->mime_type; }

  /// The SHA-256 of `bytes()`, by which caches know it.
  const Hash& hash() const { return file_->hash; }

  bool operator==(const Media& other) const { return hash() == other.hash(); }

 private:
  struct File {
    MediaKind kind = MediaKind::image;
    std::string bytes = {};
    std::string mime_type = {};
    Hash hash = {};
  };

  explicit Media(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  std::shared_ptr<const File> file_;
};

/// A picture or a sound at a place in a text. Those at one place keep their order.
struct Attachment {
  Attachment(Media attached, std::size_t before_byte = 0) : media(std::move(attached)), offset(before_byte) {}

  Media media;
  std::size_t offset;  ///< How many bytes of the text come before it.

  bool operator==(const Attachment&) const = default;
};

/// The tokens that stand for a picture or a sound: from its first placeholder to the marker that follows its last.
struct MediaSpan {
  std::size_t begin = 0;
  std::size_t size = 0;
  Media media;

  std::size_t end() const { return begin + size; }
  bool operator==(const MediaSpan&) const = default;
};

/// Tokens, and the media that some of them stand for. Two pictures may have the same tokens, so neither part means
/// anything alone.
struct MediaPrompt {
  std::vector<Token> tokens = {};
  std::vector<MediaSpan> media = {};  ///< In ascending order.

  bool operator==(const MediaPrompt&) const = default;
};

}  // namespace dunnock
