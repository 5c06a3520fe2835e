#include "chat_files.h"

#include <algorithm>
#include <array>
#include <utility>

#include "attachments.h"
#include "base/ascii.h"
#include "base/fail.h"
#include "base/text_file.h"
#include "base/utf8.h"

namespace dunnock::cli {
namespace {

/// Longer than any in the text, which could otherwise end it.
std::string fence_around(std::string_view text) {
  std::size_t longest = 2;
  std::size_t run = 0;
  for (const char letter : text) {
    run = letter == '`' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return std::string(longest + 1, '`');
}

/// Then the error should say what is wrong with it as a picture or a sound, and not that it is no text.
bool is_named_as_media(const std::filesystem::path& path) {
  constexpr auto extensions =
      std::to_array<std::string_view>({".aac", ".avif", ".bmp", ".flac", ".gif", ".heic", ".jpeg", ".jpg", ".m4a",
                                       ".mp3", ".ogg", ".opus", ".png", ".tif", ".tiff", ".wav", ".webp"});
  const std::string extension = base::lower_case(path.extension().string());
  return std::ranges::count(extensions, std::string_view(extension)) != 0;
}

std::optional<Media> as_media(const std::string& bytes) {
  try {
    return Media::from_bytes(bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string WaitingFiles::add(const std::filesystem::path& path, std::optional<MediaKind> kind) {
  if (kind) {
    model_.require_media(*kind);
    return add_media(read_media(path, *kind));
  }
  const std::string bytes = base::read_file(path);
  if (bytes.starts_with("%PDF-") || bytes.starts_with("PK\x03\x04")) {
    fail(ErrorKind::bad_file, "{} is {}: save its content as plain text", path.string(),
         bytes[0] == '%' ? "a PDF" : "an archive or an office document");
  }
  std::string text;
  try {
    text = base::decode_text(bytes, path.string());
  } catch (const Error&) {
    if (is_named_as_media(path)) return add_media(Media::from_bytes(bytes, path.string()));
    if (std::optional<Media> media = as_media(bytes)) return add_media(std::move(*media));
    throw;
  }
  return add_text(path, std::move(text));
}

std::string WaitingFiles::add_media(Media media) {
  model_.require_media(media.kind());
  files_.push_back({.media = std::move(media)});
  return "It goes with your next message.";
}

std::string WaitingFiles::add_text(const std::filesystem::path& path, std::string text) {
  if (text.empty()) fail(ErrorKind::bad_file, "{} is empty", path.string());
  model_.refuse_if_far_too_long(text, path.string());
  const std::size_t tokens = model_.tokenize(text, {.control_tokens = false, .at_start = false}).size();
  if (tokens >= model_.context_limit()) {
    fail(ErrorKind::context_overflow, "{} has {} tokens, which pass the context limit of {}{}", path.string(), tokens,
         model_.context_limit(), model_.context_advice());
  }
  if (!text.ends_with('\n')) text += '\n';
  // The model has no use for the folder, which may hold the user's name.
  const std::string name = base::printable(path.filename().string(), 255);
  files_.push_back({.text = fmt::format("{0}:\n{1}\n{2}{1}\n\n", name, fence_around(text), text)});
  return fmt::format("Its {} tokens go with your next message.", tokens);
}

std::optional<std::string_view> WaitingFiles::take_back() {
  if (files_.empty()) return std::nullopt;
  const std::optional<Media> media = std::move(files_.back().media);
  files_.pop_back();
  if (!media) return "file";
  return media->kind() == MediaKind::image ? "picture" : "sound";
}

Message WaitingFiles::message(std::string_view text) const {
  Message message;
  for (const File& file : files_) {
    message.content += file.text;
    if (file.media) message.media.emplace_back(*file.media);
  }
  message.content += text;
  return message;
}

}  // namespace dunnock::cli
