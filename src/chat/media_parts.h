#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/jinja/text.h"
#include "dunnock/chat.h"
#include "dunnock/media_encoder.h"

// How the pictures and sounds of messages get through a template.
namespace dunnock::chat {

/// Throws if the messages have too many pictures and sounds, one that `encoder` does not take, or one of the assistant.
/// The encoder may be null.
void check_media(std::span<const Message> messages, const MediaEncoder* encoder);

/// Stands for each picture and sound by a tag in its message's text, so that any edit of the text takes it along.
class MediaTags {
 public:
  /// Turns the messages' attachments into tags. Throws if one is out of place.
  explicit MediaTags(std::vector<Message>& messages);

  bool empty() const { return media_.empty(); }

  /// Turns the tags of one message into attachments again.
  void restore(Message& message) const;

  struct Rendered {
    jinja::Text text = {};
    std::vector<Attachment> media = {};  ///< Each with the offset of its marker.
  };

  /// The prompt with a marker for each picture and sound. The template gets the user's as parts, and writes their
  /// markers itself. Where it would not, and in other messages, the tags go through it and are replaced afterwards.
  /// Throws if it leaves one out.
  Rendered render(const std::vector<Message>& messages, const MediaEncoder& encoder,
                  const std::function<jinja::Text(std::span<const Message>)>& run_template) const;

 private:
  struct Tag {
    TextRange range = {};
    std::size_t index = 0;
  };

  std::vector<Tag> tags_in(std::string_view text) const;
  std::optional<Rendered> find_media(const jinja::Text& text, std::span<const Message> messages,
                                     const MediaEncoder& encoder) const;

  std::string key_;  ///< Starts each tag. It is random, so that no message can spell it.
  std::vector<Media> media_;
};

}  // namespace dunnock::chat
