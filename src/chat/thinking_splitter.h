#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/markers.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Tells a reply's thinking from its answer, byte by byte. Thinking loses the whitespace around it, and the answer
/// loses only the format's gap. The parser and the constraint both follow a reply with this, so they always agree.
class ThinkingSplitter {
 public:
  enum class Phase : std::uint8_t { undecided, thinking, gap, answer };

  struct Parts {
    std::string thinking;
    std::string answer;
  };

  explicit ThinkingSplitter(ThinkingFormat format);

  /// Appends what is now certain to `parts`.
  void push(std::string_view bytes, Parts& parts);
  void finish(Parts& parts);

  Phase phase() const { return phase_; }

  /// Whether the thinking ends with a part of the closing marker.
  bool may_be_closing() const { return !text_.held.empty(); }

  /// In the gap, what is left of it.
  std::string_view rest_of_gap() const { return std::string_view(format_.gap).substr(text_.held.size()); }

 private:
  void decide(char byte, Parts& parts);
  void enter(Phase phase);

  ThinkingFormat format_;
  Phase phase_ = Phase::answer;
  HeldText text_ = {.follows_marker = true};  ///< It holds the start of a marker, or of the gap.
};

}  // namespace dunnock::chat
