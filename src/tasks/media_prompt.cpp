#include "tasks/media_prompt.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "media/files.h"

namespace dunnock::tasks {

LaidOutText::LaidOutText(const Runtime& runtime, std::string_view text, std::span<const TextRange> plain,
                         std::span<const Attachment> media, Markers markers) {
  media::check_count(media.size());
  for (const Attachment& attached : media) {
    const Encoding& encoding = *encodings_.emplace_back(std::make_shared<Encoding>(runtime, attached.media));
    for (const std::string& spelling :
         {encoding.layout().placeholder, runtime.media_encoder->marker(attached.media.kind())}) {
      if (!spelling.empty() && std::ranges::count(spellings_, spelling) == 0) spellings_.push_back(spelling);
    }
  }
  std::size_t done = 0;
  for (std::size_t i = 0; i < media.size(); ++i) {
    const std::size_t offset = media[i].offset;
    if (offset < done || offset > text.size() || (offset < text.size() && base::is_utf8_continuation(text[offset]))) {
      fail(ErrorKind::invalid_argument,
           "the offset {} of a picture or sound is out of order, inside a character, or past the text's {} bytes",
           offset, text.size());
    }
    const std::string marker = markers == Markers::absent ? "" : runtime.media_encoder->marker(media[i].media.kind());
    if (!text.substr(offset).starts_with(marker)) {
      fail(ErrorKind::invalid_argument, "the prompt lacks the marker {} at byte {}: make it with ChatTemplate::apply",
           base::printable(marker), offset);
    }
    append_text(text, {done, offset}, plain);
    text_ += encodings_[i]->layout().text;
    done = offset + marker.size();
  }
  append_text(text, {done, text.size()}, plain);
}

void LaidOutText::append_text(std::string_view text, TextRange part, std::span<const TextRange> plain) {
  const std::string_view own = text.substr(part.begin, part.end - part.begin);
  std::vector<TextRange> ranges;  // Counted from the start of `own`.
  for (const TextRange& range : plain) {
    const std::size_t begin = std::max(range.begin, part.begin);
    const std::size_t end = std::min(range.end, part.end);
    if (begin < end) ranges.push_back({begin - part.begin, end - part.begin});
  }
  for (const std::string& spelling : spellings_) {
    for (auto at = own.find(spelling); at != std::string_view::npos; at = own.find(spelling, at + 1)) {
      ranges.push_back({at, at + spelling.size()});
    }
  }
  std::ranges::sort(ranges, {}, &TextRange::begin);
  for (const TextRange& range : ranges) {
    if (plain_.empty() || plain_.back().end < text_.size() + range.begin) {
      plain_.push_back({text_.size() + range.begin, text_.size() + range.end});
    }
    plain_.back().end = std::max(plain_.back().end, text_.size() + range.end);
  }
  text_ += own;
}

MediaPrompt LaidOutText::prompt(std::vector<Token> tokens) const {
  std::vector<MediaSpan> spans;
  std::size_t at = 0;
  for (const auto& encoding : encodings_) {
    while (at < tokens.size() && tokens[at] != encoding->placeholder()) ++at;
    const std::size_t begin = at;
    std::size_t rows = 0;
    for (; at < tokens.size() && rows < encoding->size(); ++at) rows += tokens[at] == encoding->placeholder() ? 1 : 0;
    if (at == tokens.size() || tokens[at] == encoding->placeholder()) {
      fail(ErrorKind::unsupported, "the tokenizer does not keep the {} placeholders {} and the marker after them apart",
           encoding->size(), base::printable(encoding->layout().placeholder));
    }
    spans.push_back({begin, ++at - begin, encoding->media()});
  }
  return {std::move(tokens), std::move(spans)};
}

}  // namespace dunnock::tasks
