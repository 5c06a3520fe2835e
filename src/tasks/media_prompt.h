#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/media.h"
#include "dunnock/tokenizer.h"
#include "tasks/encoding.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// A text with the layout of each picture and sound written into it, to be tokenized as a whole.
class LaidOutText {
 public:
  enum class Markers : bool { absent, at_offsets };

  /// A layout takes the place of its marker, if the text has those. Any other spelling of a marker or of a placeholder
  /// becomes plain. Throws if the model cannot take the media.
  LaidOutText(const Runtime& runtime, std::string_view text, std::span<const TextRange> plain,
              std::span<const Attachment> media, Markers markers);

  const std::string& text() const { return text_; }
  const std::vector<TextRange>& plain() const { return plain_; }

  /// Finds the media in the tokens of `text()`.
  MediaPrompt prompt(std::vector<Token> tokens) const;

 private:
  void append_text(std::string_view text, TextRange part, std::span<const TextRange> plain);

  Encodings encodings_;
  std::vector<std::string> spellings_;  ///< Of the markers and the placeholders.
  std::string text_;
  std::vector<TextRange> plain_;
};

}  // namespace dunnock::tasks
