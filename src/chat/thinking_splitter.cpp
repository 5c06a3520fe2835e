#include "chat/thinking_splitter.h"

#include <utility>

#include "chat/markers.h"

namespace dunnock::chat {

ThinkingSplitter::ThinkingSplitter(ThinkingFormat format) : format_(std::move(format)) {
  if (!format_.close.empty()) phase_ = format_.started ? Phase::thinking : Phase::undecided;
}

void ThinkingSplitter::push(std::string_view bytes, Parts& parts) {
  for (const char byte : bytes) {
    if (phase_ == Phase::undecided) {
      decide(byte, parts);
    } else if (phase_ == Phase::thinking) {
      think(byte, parts);
    } else if (phase_ == Phase::gap && byte == rest_of_gap().front()) {
      held_ += byte;
      if (rest_of_gap().empty()) enter(Phase::answer);
    } else {
      enter(Phase::answer);
      parts.answer += byte;
    }
  }
}

void ThinkingSplitter::finish(Parts& parts) {
  if (phase_ == Phase::undecided) parts.answer += space_ + held_;
  if (phase_ == Phase::thinking) release_thinking(held_, parts);
  enter(Phase::answer);
}

void ThinkingSplitter::decide(char byte, Parts& parts) {
  (held_.empty() && is_space(byte) ? space_ : held_) += byte;
  if (!format_.open.starts_with(held_)) {
    finish(parts);
  } else if (held_ == format_.open) {
    enter(Phase::thinking);
  }
}

void ThinkingSplitter::think(char byte, Parts& parts) {
  release_thinking(hold_back(held_, byte, format_.close), parts);
  if (held_ == format_.close) enter(format_.gap.empty() ? Phase::answer : Phase::gap);
}

void ThinkingSplitter::release_thinking(std::string_view bytes, Parts& parts) {
  for (const char byte : bytes) {
    if (!is_space(byte)) {
      parts.thinking += std::exchange(space_, {}) + byte;
      has_thought_ = true;
    } else if (has_thought_) {
      space_ += byte;
    }
  }
}

void ThinkingSplitter::enter(Phase phase) {
  phase_ = phase;
  space_.clear();
  held_.clear();
}

}  // namespace dunnock::chat
