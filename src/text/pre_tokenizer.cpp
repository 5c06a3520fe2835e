#include "text/pre_tokenizer.h"

#include <string>

#include "text/spelling.h"
#include "text/unicode.h"

namespace dunnock::text {
namespace {

/// The steps that follow.
struct Next {
  std::span<const PreTokenizer> steps;
  Effort& effort;
  const std::function<void(std::string_view)>& found;

  void operator()(const Word& source, std::string_view text, bool first = true) const {
    pre_tokenize(steps, {text, source.first && first, source.prefix}, effort, found);
  }
};

/// Takes a word's matches and the gaps between them in order, and passes on the words that they form.
class Splitter {
 public:
  Splitter(const Split& split, const Word& word, const Next& next) : split_(split), word_(word), next_(next) {}

  void take(TextRange match) {
    take_gap(match.begin);
    take_part(match.end, !split_.invert);
  }

  void finish() {
    take_gap(word_.text.size());
    flush();
  }

 private:
  bool joins_held(bool is_match) const {
    switch (split_.behavior) {
      case SplitBehavior::merged_with_previous:
        return is_match && !after_match_;
      case SplitBehavior::merged_with_next:
        return !is_match && after_match_;
      case SplitBehavior::contiguous:
        return is_match == after_match_;
      default:
        return false;
    }
  }

  void take_gap(std::size_t end) {
    if (end > held_.end) take_part(end, split_.invert);
  }

  void take_part(std::size_t end, bool is_match) {
    if (!joins_held(is_match)) flush();
    held_.end = end;
    if (is_match && split_.behavior == SplitBehavior::removed) held_.begin = end;
    after_match_ = is_match;
  }

  void flush() {
    // A word whose space was removed needs a marker in its place, even in a text that continues another.
    const bool follows_removed = split_.behavior == SplitBehavior::removed && !split_.invert && held_.begin > 0;
    const Word source = {word_.text, word_.first, word_.prefix || follows_removed};
    next_(source, word_.text.substr(held_.begin, held_.end - held_.begin), held_.begin == 0);
    held_.begin = held_.end;
  }

  const Split& split_;
  const Word& word_;
  const Next& next_;
  TextRange held_;
  bool after_match_ = false;
};

void run(const Split& step, const Word& word, const Next& next) {
  Splitter splitter(step, word, next);
  step.pattern.find_all(word.text, next.effort, [&](TextRange match) { splitter.take(match); });
  splitter.finish();
}

void run(const Metaspace& step, const Word& word, const Next& next) {
  const bool wanted = step.scheme == PrependScheme::always || (step.scheme == PrependScheme::first && word.first);
  const bool present = word.text.starts_with(' ') || word.text.starts_with(word_marker);
  std::string text(word.prefix && wanted && !present ? word_marker : "");
  for (const char byte : word.text) {
    if (byte == ' ') {
      text += word_marker;
    } else {
      text += byte;
    }
  }
  next(word, text);
}

void run(PrefixSpace /*step*/, const Word& word, const Next& next) {
  std::string text(word.prefix && !word.text.starts_with(' ') ? " " : "");
  next(word, text.append(word.text));
}

void run(ByteLevel /*step*/, const Word& word, const Next& next) {
  std::string text;
  append_byte_level(text, word.text);
  next(word, text);
}

}  // namespace

Split whitespace_split() { return {Pattern::character(is_space), SplitBehavior::removed}; }

Split punctuation_split(SplitBehavior behavior) { return {Pattern::character(is_punctuation), behavior}; }

Split marker_split() { return {Pattern::literal(std::string(word_marker)), SplitBehavior::merged_with_next}; }

void pre_tokenize(std::span<const PreTokenizer> steps, const Word& word, Effort& effort,
                  const std::function<void(std::string_view)>& found) {
  if (word.text.empty()) return;
  effort.spend(word.text.size());
  if (steps.empty()) {
    found(word.text);
  } else {
    std::visit([&](const auto& step) { run(step, word, {steps.subspan(1), effort, found}); }, steps.front());
  }
}

}  // namespace dunnock::text
