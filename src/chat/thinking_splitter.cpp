#include "chat/thinking_splitter.h"

#include <utility>

namespace dunnock::chat {

ThinkingSplitter::ThinkingSplitter(ThinkingFormat format) : format_(std::move(format)) {
  if (!format_.close.empty()) phase_ = format_.started ? Phase::thinking : Phase::undecided;
  text_.has_text = format_.resumed;
}

void ThinkingSplitter::push(std::string_view bytes, Parts& parts) {
  for (const char byte : bytes) {
    if (phase_ == Phase::undecided) {
      decide(byte, parts);
    } else if (phase_ == Phase::thinking) {
      if (text_.seek(format_.close, byte, parts.thinking)) enter(format_.gap.empty() ? Phase::answer : Phase::gap);
    } else if (phase_ == Phase::gap && byte == rest_of_gap().front()) {
      text_.held += byte;
      if (rest_of_gap().empty()) enter(Phase::answer);
    } else {
      enter(Phase::answer);
      parts.answer += byte;
    }
  }
}

void ThinkingSplitter::finish(Parts& parts) {
  if (phase_ == Phase::undecided) parts.answer += text_.space + text_.held;
  if (phase_ == Phase::thinking) text_.release(text_.held, parts.thinking);
  enter(Phase::answer);
}

void ThinkingSplitter::decide(char byte, Parts& parts) {
  if (!text_.keeps_to(format_.open, byte)) {
    finish(parts);
  } else if (text_.held == format_.open) {
    enter(Phase::thinking);
  }
}

void ThinkingSplitter::enter(Phase phase) {
  phase_ = phase;
  text_.space.clear();
  text_.held.clear();
}

}  // namespace dunnock::chat
