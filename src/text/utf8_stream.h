#pragma once

#include <string>
#include <string_view>

namespace dunnock::text {

/// Turns bytes into valid UTF-8 as they arrive. The bytes of an unfinished character wait for the rest, and each
/// maximal subpart of an ill-formed sequence becomes one U+FFFD, so the text is the same however the bytes are cut.
class Utf8Stream {
 public:
  /// Takes `bytes`, and appends to `text` all that is now certain.
  void push(std::string_view bytes, std::string& text) {
    for (const char byte : bytes) push(byte, text);
  }

  void push(char byte, std::string& text) {
    const auto value = static_cast<unsigned char>(byte);
    if (waiting() && !continues(value)) finish(text);
    if (waiting()) {
      held_ += byte;
      if (held_.size() < length()) return;
      text += held_;
      held_.clear();
    } else if (value < 0x80) {
      text += byte;
    } else if (value >= 0xC2 && value <= 0xF4) {
      held_ += byte;
    } else {
      text += replacement;
    }
  }

  /// Ends the stream: an unfinished character becomes U+FFFD.
  void finish(std::string& text) {
    if (waiting()) text += replacement;
    held_.clear();
  }

  /// Whether the bytes of an unfinished character are held.
  bool waiting() const { return !held_.empty(); }

 private:
  static constexpr std::string_view replacement = "\xEF\xBF\xBD";

  unsigned char lead() const { return static_cast<unsigned char>(held_.front()); }

  std::size_t length() const {
    if (lead() < 0xE0) return 2;
    return lead() < 0xF0 ? 3 : 4;
  }

  /// The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  bool continues(unsigned char value) const {
    if (value < 0x80 || value > 0xBF) return false;
    if (held_.size() > 1) return true;
    switch (lead()) {
      case 0xE0:
        return value >= 0xA0;
      case 0xED:
        return value < 0xA0;
      case 0xF0:
        return value >= 0x90;
      case 0xF4:
        return value < 0x90;
      default:
        return true;
    }
  }

  std::string held_;
};

}  // namespace dunnock::text
