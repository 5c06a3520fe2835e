#pragma once

// Pictures and sounds that the user names.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/media.h"
#include "syntax.h"

namespace dunnock::cli {

struct MediaFlags {
  std::vector<std::string> images = {};
  std::vector<std::string> sounds = {};
};

FlagGroup media_flags(MediaFlags& flags);

/// Throws if the file is of the other kind.
Media read_media(const std::filesystem::path& path, MediaKind kind);

/// The pictures and then the sounds, all at the start of a text.
std::vector<Attachment> read_attachments(const MediaFlags& flags);

/// Puts the media at the start of the user's last message.
void attach_to_last_question(std::span<const Attachment> media, std::vector<Message>& messages);

}  // namespace dunnock::cli
