#pragma once

#include <string>
#include <string_view>

#include "base/utf8.h"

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
    held_ += byte;
    while (waiting()) {
      const base::Utf8Char next = base::decode_utf8(held_);
      if (next.status == base::Utf8Status::unfinished) return;
      text += next.status == base::Utf8Status::valid ? std::string_view(held_) : base::replacement_utf8;
      held_.erase(0, next.length);
    }
  }

  /// Ends the stream: an unfinished character becomes U+FFFD.
  void finish(std::string& text) {
    if (waiting()) text += base::replacement_utf8;
    held_.clear();
  }

  /// Whether the bytes of an unfinished character are held.
  bool waiting() const { return !held_.empty(); }

 private:
  std::string held_;
};

}  // namespace dunnock::text
