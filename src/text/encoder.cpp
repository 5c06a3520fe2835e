#include <algorithm>
#include <optional>
#include <variant>

#include "base/fail.h"
#include "base/utf8.h"
#include "text/definition.h"

namespace dunnock::text {
namespace {

constexpr std::size_t max_text_bytes = std::size_t{256} << 20;

void check_text(std::string_view text) {
  if (text.size() > max_text_bytes) {
    fail(ErrorKind::invalid_argument, "the text has {} bytes, and the limit is {}", text.size(), max_text_bytes);
  }
  if (const std::size_t valid = base::valid_utf8_prefix(text); valid < text.size()) {
    fail(ErrorKind::invalid_argument, "the text is not valid UTF-8: byte 0x{:02X} at offset {}",
         static_cast<unsigned char>(text[valid]), valid);
  }
}

/// `ranges` with none that is empty and none that overlaps another.
std::vector<TextRange> disjoint(std::span<const TextRange> ranges, std::size_t size) {
  std::vector<TextRange> result;
  for (const TextRange range : ranges) {
    if (range.begin > range.end || range.end > size || (!result.empty() && range.begin < result.back().begin)) {
      fail(ErrorKind::invalid_argument, "the plain range {}-{} is out of order or outside the text of {} bytes",
           range.begin, range.end, size);
    }
    if (!result.empty() && range.begin <= result.back().end) {
      result.back().end = std::max(result.back().end, range.end);
    } else if (range.begin < range.end) {
      result.push_back(range);
    }
  }
  return result;
}

/// The parts of `ranges` that lie in `window`, counted from its start.
std::vector<TextRange> clipped(std::span<const TextRange> ranges, TextRange window) {
  std::vector<TextRange> result;
  auto range = std::partition_point(ranges.begin(), ranges.end(), [&](TextRange r) { return r.end <= window.begin; });
  for (; range != ranges.end() && range->begin < window.end; ++range) {
    result.push_back(
        {std::max(range->begin, window.begin) - window.begin, std::min(range->end, window.end) - window.begin});
  }
  return result;
}

/// Appends the tokens of `matches`, and calls `between` for the text before, between and after them.
template <class Between>
void interleave(const std::vector<AddedMatch>& matches, std::size_t size, std::vector<Token>& tokens,
                const Between& between) {
  std::size_t at = 0;
  for (const AddedMatch& match : matches) {
    if (at < match.range.begin) between(TextRange{at, match.range.begin});
    tokens.push_back(match.token);
    at = match.range.end;
  }
  if (at < size) between(TextRange{at, size});
}

std::string_view slice(std::string_view text, TextRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

AddedTokenFinder finder_for(const Definition& definition, bool normalized, bool prefix) {
  std::size_t bytes = 0;
  for (const AddedToken& token : definition.added) bytes += token.content.size();
  Effort effort(bytes);
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : definition.added) {
    if (token.normalized != normalized) continue;
    tokens.push_back(token);
    if (normalized) tokens.back().content = normalize(definition.normalizers, token.content, prefix, effort);
  }
  return AddedTokenFinder(std::move(tokens));
}

/// What grows while one text is encoded.
class Output {
 public:
  Output(const WordModel& model, std::size_t text_bytes) : effort(text_bytes), model_(model) {
    if (const auto* bpe = std::get_if<Bpe>(&model)) merger_.emplace(*bpe, tokens);
  }

  void add_word(std::string_view word) {
    if (merger_) {
      merger_->encode(word);
    } else if (const auto* unigram = std::get_if<Unigram>(&model_)) {
      unigram->encode(word, effort, tokens);
    } else {
      std::get<WordPiece>(model_).encode(word, effort, tokens);
    }
  }

  std::vector<Token> tokens;
  Effort effort;

 private:
  const WordModel& model_;
  std::optional<WordEncoder> merger_;
};

class DefinedTokenizer final : public Tokenizer {
 public:
  explicit DefinedTokenizer(Definition definition)
      : definition_(std::move(definition)),
        raw_(finder_for(definition_, false, false)),
        normalized_(finder_for(definition_, true, false)),
        normalized_with_prefix_(finder_for(definition_, true, true)) {}

  std::size_t size() const override { return vocabulary().size(); }

  std::vector<Token> encode(std::string_view text, const EncodeOptions& options) const override {
    check_text(text);
    const std::vector<TextRange> plain = disjoint(options.plain, text.size());
    Output out(definition_.model, text.size());
    const auto matches = raw_.find_all(text, {.control_tokens = options.control_tokens, .plain = plain}, out.effort);
    interleave(matches, text.size(), out.tokens, [&](TextRange part) {
      const Word stretch = {slice(text, part), part.begin == 0, options.at_start};
      encode_stretch(stretch, options.control_tokens, clipped(plain, part), out);
    });
    return std::move(out.tokens);
  }

  std::string_view bytes(Token token) const override {
    return vocabulary().contains(token) ? vocabulary().bytes(token) : "";
  }

  bool is_control(Token token) const override {
    return vocabulary().contains(token) && vocabulary().kind(token) == TokenKind::control;
  }

  const SpecialTokens& special() const override { return definition_.special; }

  std::string piece(Token token) const override {
    return base::repair_utf8(vocabulary().contains(token) ? vocabulary().piece(token) : "");
  }

  bool has_prefix_space() const override { return definition_.has_prefix_space(); }

  WrappedTokens wrap(std::span<const Token> first, std::optional<std::span<const Token>> second) const override {
    WrappedTokens wrapped;
    for (const Slot& slot : second ? definition_.wrapping.pair : definition_.wrapping.single) {
      std::span<const Token> part(&slot.token, 1);
      if (slot.token == Slot::first_text) part = first;
      if (slot.token == Slot::second_text && second) part = *second;
      wrapped.tokens.insert(wrapped.tokens.end(), part.begin(), part.end());
      wrapped.types.resize(wrapped.tokens.size(), slot.type);
    }
    return wrapped;
  }

 private:
  const Vocabulary& vocabulary() const { return definition_.vocabulary(); }

  /// Encodes text that holds no added token as it stands, but may once it is normalized.
  void encode_stretch(const Word& stretch, bool control_tokens, std::vector<TextRange> plain, Output& out) const {
    const std::string text = normalize(definition_.normalizers, stretch.text, stretch.prefix, out.effort, plain);
    const AddedTokenFinder& finder = stretch.prefix ? normalized_with_prefix_ : normalized_;
    const auto matches = finder.find_all(text, {.control_tokens = control_tokens, .plain = plain}, out.effort);
    interleave(matches, text.size(), out.tokens, [&](TextRange part) {
      pre_tokenize(definition_.pre_tokenizers, {slice(text, part), stretch.first && part.begin == 0, stretch.prefix},
                   out.effort, [&](std::string_view word) { out.add_word(word); });
    });
  }

  Definition definition_;
  AddedTokenFinder raw_;
  AddedTokenFinder normalized_;
  AddedTokenFinder normalized_with_prefix_;
};

}  // namespace

std::shared_ptr<const Tokenizer> make_tokenizer(Definition definition) {
  return std::make_shared<DefinedTokenizer>(std::move(definition));
}

}  // namespace dunnock::text
