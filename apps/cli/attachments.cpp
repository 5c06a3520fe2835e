#include "attachments.h"

#include <algorithm>

#include "base/fail.h"
#include "setters.h"

namespace dunnock::cli {

FlagGroup media_flags(MediaFlags& flags) {
  return {"Pictures and sound (they go before the text)",
          {
              {"--image", "FILE", texts(flags.images), "JPEG, PNG or WebP; - is standard input. Repeatable"},
              {"--audio", "FILE", texts(flags.sounds), "WAV, FLAC, MP3 or Ogg; - is standard input. Repeatable"},
          }};
}

Media read_media(const std::filesystem::path& path, MediaKind kind) {
  if (path.string().starts_with("http://") || path.string().starts_with("https://")) {
    fail(ErrorKind::invalid_argument, "{} is a URL: download the file, and give its path", path.string());
  }
  Media media = Media::from_file(path);
  if (media.kind() == kind) return media;
  fail(ErrorKind::invalid_argument, "{} is {}", path == "-" ? "standard input" : path.string(),
       kind == MediaKind::image ? "a sound, not a picture" : "a picture, not a sound");
}

std::vector<Attachment> read_attachments(const MediaFlags& flags) {
  std::vector<Attachment> media;
  media.reserve(flags.images.size() + flags.sounds.size());
  for (const std::string& path : flags.images) media.emplace_back(read_media(path, MediaKind::image));
  for (const std::string& path : flags.sounds) media.emplace_back(read_media(path, MediaKind::audio));
  return media;
}

void attach_to_last_question(std::span<const Attachment> media, std::vector<Message>& messages) {
  if (media.empty()) return;
  const auto last =
      std::find_if(messages.rbegin(), messages.rend(), [](const Message& one) { return one.role == "user"; });
  if (last == messages.rend()) fail(ErrorKind::invalid_argument, "--image and --audio need a message of the user");
  last->media.insert(last->media.begin(), media.begin(), media.end());
}

}  // namespace dunnock::cli
