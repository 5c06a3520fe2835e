#include "chat/channels/reader.h"

#include <algorithm>
#include <utility>

#include "chat/channels/markers.h"

namespace dunnock::chat {
namespace {

constexpr std::string_view between_messages = "\n\n";

/// The word after the last `label`. Empty if there is none.
std::string_view field_of(std::string_view header, std::string_view label) {
  const std::size_t at = header.rfind(label);
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of(" <"));
}

std::string_view recipient_of(std::string_view header) {
  const std::string_view recipient = field_of(header, " to=");
  return recipient == "assistant" ? std::string_view() : recipient;
}

}  // namespace

ChannelReader::ChannelReader(const ReplyFormat& format)
    : is_enforced_(format.enforced),
      phase_(format.channel == Channel::analysis ? Phase::thinking
             : format.channel == Channel::final  ? Phase::text
                                                 : Phase::header),
      calls_(format, format.enforced) {
  thinking_.has_text = phase_ == Phase::thinking;
}

void ChannelReader::push_text(std::string_view text, ReplyPiece& out) {
  if (text.empty()) return;
  if (phase_ == Phase::header) {
    header_ += text;
  } else if (phase_ == Phase::thinking) {
    thinking_.release(text, out.thinking);
  } else if (phase_ == Phase::call) {
    calls_.push(text, out);
  } else {
    if (std::exchange(needs_break_, false)) out.text += between_messages;
    out.text += text;
    has_text_ = true;
  }
}

void ChannelReader::push_marker(std::string_view marker, ReplyPiece& out) {
  has_marker_ = true;
  if (marker == channels::message) {
    if (phase_ == Phase::header) begin_message(out);
    return;
  }
  // Any other marker ends a message, even where the model has left out the right one.
  if (std::exchange(phase_, Phase::header) != Phase::header || marker == channels::start) header_.clear();
  header_ += marker;
}

void ChannelReader::push_spelled(std::string_view text, ReplyPiece& out) {
  std::string certain;
  const auto starts_marker = [&](std::string_view marker) { return marker.starts_with(held_); };
  for (const char byte : text) {
    held_ += byte;
    for (; std::ranges::none_of(channels::markers, starts_marker); held_.erase(0, 1)) certain += held_.front();
    if (std::ranges::count(channels::markers, held_) == 0) continue;
    push_text(std::exchange(certain, {}), out);
    push_marker(std::exchange(held_, {}), out);
  }
  push_text(certain, out);
}

void ChannelReader::finish(ReplyPiece& out) {
  push_text(std::exchange(held_, {}), out);
  // A reply that has ignored the format is all answer.
  const bool may_be_header = std::string_view(" to=").starts_with(std::string_view(header_).substr(0, 4));
  if (!has_marker_ && !may_be_header) out.text += std::exchange(header_, {});
  calls_.finish(out);
}

bool ChannelReader::has_cut_call() const {
  return calls_.has_cut_call() || (is_enforced_ && phase_ == Phase::header && !recipient_of(header_).empty());
}

void ChannelReader::begin_message(ReplyPiece& out) {
  constexpr std::string_view functions = "functions.";
  if (std::string_view name = recipient_of(header_); !name.empty()) {
    phase_ = Phase::call;
    if (name.starts_with(functions)) name.remove_prefix(functions.size());
    calls_.push(std::string(harmony.open).append(name).append(channels::message), out);
  } else if (field_of(header_, channels::channel) == "analysis") {
    phase_ = Phase::thinking;
    thinking_.space = between_messages;
  } else {
    phase_ = Phase::text;
    needs_break_ = has_text_;
  }
}

}  // namespace dunnock::chat
