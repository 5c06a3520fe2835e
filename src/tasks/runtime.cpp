#include "tasks/runtime.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"
#include "tasks/media_prompt.h"

namespace dunnock::tasks {
namespace {

std::size_t longest_token(const Tokenizer& tokenizer) {
  std::size_t bytes = 0;
  for (Token id = 0; std::cmp_less(id, tokenizer.size()); ++id) bytes = std::max(bytes, tokenizer.bytes(id).size());
  return bytes;
}

}  // namespace

void Runtime::check_tokens(std::span<const Token> tokens, std::string_view what) const {
  for (const Token token : tokens) {
    if (!in_vocabulary(token)) {
      fail(ErrorKind::invalid_argument, "{} holds the token {}, but the model's ids run from 0 to {}", what, token,
           vocabulary_size() - 1);
    }
  }
}

void Runtime::require_same_vocabulary(const Runtime& other, std::string_view role) const {
  // Models of one family pad their logits differently, so the tokenizers decide where there are any.
  const bool have_text = other.tokenizer && tokenizer;
  const std::size_t other_size = have_text ? other.tokenizer->size() : other.vocabulary_size();
  const std::size_t size = have_text ? tokenizer->size() : vocabulary_size();
  if (other_size != size) {
    fail(ErrorKind::invalid_argument, "the {}'s vocabulary has {} tokens, but the model's has {}", role, other_size,
         size);
  }
  for (Token token = 0; have_text && std::cmp_less(token, size); ++token) {
    if (other.tokenizer->bytes(token) != tokenizer->bytes(token)) {
      fail(ErrorKind::invalid_argument, R"(the {}'s vocabulary has "{}" as token {}, but the model's has "{}")", role,
           base::printable(other.tokenizer->bytes(token)), token, base::printable(tokenizer->bytes(token)));
    }
  }
}

const Tokenizer& Runtime::require_tokenizer() const {
  if (!tokenizer) fail(ErrorKind::unsupported, "the model has no tokenizer, so it takes token ids but no text");
  return *tokenizer;
}

void Runtime::require_media(MediaKind kind) const {
  const std::string_view what = kind == MediaKind::image ? "pictures" : "sound";
  if (!media_encoder || !media_encoder->takes(kind)) {
    fail(ErrorKind::unsupported, "this model takes no {}: {}", what,
         why_no_media.empty() ? fmt::format("it has no {} tower", kind == MediaKind::image ? "vision" : "audio")
                              : why_no_media);
  }
  if (!executor->info().takes_media) {
    fail(ErrorKind::unsupported, "this model's executor takes no {}: use the device cpu, since CUDA takes only text",
         what);
  }
}

std::optional<Token> Runtime::wanted_begin() const {
  return tokenizer && tokenizer->special().add_begin ? tokenizer->special().begin : std::nullopt;
}

std::vector<Token> Runtime::encode_prompt(std::string_view text, const EncodeOptions& options) const {
  std::vector<Token> tokens = require_tokenizer().encode(text, options);
  const std::optional<Token> begin = options.at_start ? wanted_begin() : std::nullopt;
  if (begin && !text.empty() && (tokens.empty() || tokens.front() != *begin)) tokens.insert(tokens.begin(), *begin);
  return tokens;
}

MediaPrompt Runtime::encode_prompt(std::string_view text, std::span<const Attachment> media,
                                   const EncodeOptions& options) const {
  if (media.empty()) return {encode_prompt(text, options)};
  // The layouts are made of control tokens, whatever the text's own spellings of them mean.
  const TextRange all = {0, text.size()};
  const LaidOutText whole(*this, text, options.control_tokens ? options.plain : std::span(&all, 1), media,
                          LaidOutText::Markers::absent);
  return whole.prompt(encode_prompt(whole.text(), {.at_start = options.at_start, .plain = whole.plain()}));
}

void Runtime::refuse_if_far_too_long(std::string_view text, std::string_view what, std::size_t position) const {
  // Text that fits is seldom this long, so it is seldom tokenized twice.
  constexpr std::size_t least_bytes = 512 << 10;
  constexpr std::size_t least_bytes_per_token = 8;
  constexpr std::size_t slice_bytes = 64 << 10;
  if (text.size() < least_bytes || text.size() / least_bytes_per_token < context_limit) return;

  // At worst, the tokens at both ends of a slice fall apart into bytes.
  const std::size_t added_by_cuts = 2 * longest_token(require_tokenizer());
  std::size_t tokens = 0;
  while (!text.empty() && tokens <= context_limit) {
    std::size_t size = std::min(text.size(), slice_bytes);
    while (size < text.size() && base::is_utf8_continuation(text[size])) ++size;
    const std::string_view slice = text.substr(0, size);
    if (base::valid_utf8_prefix(slice) < size) return;  // Encoding the whole gives the right offset.
    const std::size_t count = tokenizer->encode(slice, {.at_start = false}).size();
    tokens += count - std::min(count, added_by_cuts);
    text.remove_prefix(size);
  }
  if (tokens > context_limit) {
    fail(ErrorKind::context_overflow, "{} has at least {} tokens, which {}pass the context limit of {}{}", what, tokens,
         position == 0 ? "" : fmt::format("after the {} before it ", position), context_limit, context_advice);
  }
}

}  // namespace dunnock::tasks
