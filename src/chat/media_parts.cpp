#include "chat/media_parts.h"

#include <algorithm>
#include <charconv>
#include <random>
#include <set>
#include <utility>

#include "base/fail.h"
#include "chat/messages.h"
#include "media/files.h"

namespace dunnock::chat {
namespace {

/// Where the template itself has written `marker`, from `at` on.
std::size_t find_marker(const jinja::Text& text, std::string_view marker, std::size_t at) {
  for (at = text.view().find(marker, at); at != jinja::Text::npos; at = text.view().find(marker, at + 1)) {
    std::size_t size = 0;
    while (size < marker.size() && !text.is_plain(at + size)) ++size;
    if (size == marker.size()) break;
  }
  return at;
}

}  // namespace

void check_media(std::span<const Message> messages, const MediaEncoder* encoder) {
  std::size_t count = 0;
  for (const Message& message : messages) {
    count += message.media.size();
    if (message.role == "assistant" && !message.media.empty()) {
      fail(ErrorKind::unsupported, "a message of the assistant cannot hold pictures or sounds");
    }
    for (const Attachment& attached : message.media) {
      if (encoder != nullptr && encoder->takes(attached.media.kind())) continue;
      fail(ErrorKind::unsupported, "a message has {}, and there is no tower to take it",
           attached.media.kind() == MediaKind::image ? "a picture" : "a sound");
    }
  }
  media::check_count(count);
}

MediaTags::MediaTags(std::vector<Message>& messages) {
  for (Message& message : messages) {
    if (message.media.empty()) continue;
    if (key_.empty()) {
      std::random_device random;
      key_ = fmt::format("_{:010}{:010}", random(), random());  // No usual filter changes digits.
    }
    std::string tagged;
    for (const ContentPart& part : content_parts(message)) {
      tagged += part.media != nullptr ? fmt::format("{}{}_", key_, media_.size()) : std::string(part.text);
      if (part.media != nullptr) media_.push_back(*part.media);
    }
    message.content = std::move(tagged);
    message.media.clear();
  }
}

std::vector<MediaTags::Tag> MediaTags::tags_in(std::string_view text) const {
  std::vector<Tag> tags;
  for (auto at = empty() ? std::string_view::npos : text.find(key_); at != std::string_view::npos;
       at = text.find(key_, at + 1)) {
    std::size_t index = media_.size();
    const char* last = std::from_chars(text.data() + at + key_.size(), text.data() + text.size(), index).ptr;
    const auto end = static_cast<std::size_t>(last - text.data());
    if (index >= media_.size() || !text.substr(end).starts_with('_')) continue;
    tags.push_back({{at, end + 1}, index});
    at = end;
  }
  return tags;
}

void MediaTags::restore(Message& message) const {
  const std::string tagged = std::exchange(message.content, {});
  std::size_t done = 0;
  for (const Tag& tag : tags_in(tagged)) {
    message.content.append(tagged, done, tag.range.begin - done);
    message.media.emplace_back(media_[tag.index], message.content.size());
    done = tag.range.end;
  }
  message.content.append(tagged, done);
}

MediaTags::Rendered MediaTags::render(const std::vector<Message>& messages, const MediaEncoder& encoder,
                                      const std::function<jinja::Text(std::span<const Message>)>& run_template) const {
  std::vector<Message> with_parts = messages;
  for (Message& message : with_parts) {
    if (message.role == "user") restore(message);
  }
  std::optional<Rendered> rendered;
  try {
    rendered = find_media(run_template(with_parts), with_parts, encoder);
  } catch (const Error& error) {
    // It may take only strings. Any other fault comes up again below, except that a limit is not run into twice.
    if (error.kind() == ErrorKind::unsupported) throw;
  }
  if (!rendered) rendered = find_media(run_template(messages), messages, encoder);
  if (!rendered) fail(ErrorKind::invalid_argument, "the chat template leaves out a picture or a sound");
  return *std::move(rendered);
}

/// Nothing unless `text` has a marker for each attachment of the messages and no more, and each of their tags.
std::optional<MediaTags::Rendered> MediaTags::find_media(const jinja::Text& text, std::span<const Message> messages,
                                                         const MediaEncoder& encoder) const {
  std::vector<std::pair<TextRange, const Media*>> places;
  std::set<std::size_t> missing;
  std::size_t at = 0;
  for (const Message& message : messages) {
    for (const Tag& tag : tags_in(message.content)) missing.insert(tag.index);
    for (const Attachment& attached : message.media) {
      const std::string marker = encoder.marker(attached.media.kind());
      const std::size_t begin = find_marker(text, marker, at);
      if (begin == jinja::Text::npos) return {};
      at = begin + marker.size();
      places.push_back({{begin, at}, &attached.media});
    }
  }
  const auto is_written_again = [&](const auto& place) {
    return find_marker(text, encoder.marker(place.second->kind()), at) != jinja::Text::npos;
  };
  if (std::ranges::any_of(places, is_written_again)) return {};
  for (const Tag& tag : tags_in(text.view())) {
    missing.erase(tag.index);
    places.emplace_back(tag.range, &media_[tag.index]);
  }
  if (!missing.empty()) return {};

  std::ranges::sort(places, {}, [](const auto& place) { return place.first.begin; });
  Rendered rendered;
  std::size_t done = 0;
  for (const auto& [range, media] : places) {
    rendered.text.append(text, done, range.begin);
    rendered.media.emplace_back(*media, rendered.text.size());
    rendered.text.append(encoder.marker(media->kind()));
    done = range.end;
  }
  rendered.text.append(text, done);
  return rendered;
}

}  // namespace dunnock::chat
