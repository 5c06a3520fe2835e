#include "inputs.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

std::size_t longest_token(const Tokenizer& tokenizer) {
  std::size_t bytes = 0;
  for (Token id = 0; std::cmp_less(id, tokenizer.size()); ++id) bytes = std::max(bytes, tokenizer.bytes(id).size());
  return bytes;
}

}  // namespace

std::vector<Token> read_ids(const base::Json& list) {
  std::vector<Token> ids;
  for (const base::Json& id : list.items()) ids.push_back(id.as<Token>());
  return ids;
}

Input read_input(const base::Json& value) {
  if (value.is_array()) return read_ids(value);
  return value.as<std::string>();
}

void refuse_if_far_too_long(const Model& model, std::string_view text, std::string_view what) {
  // Text that fits is seldom this long, so it is seldom tokenized twice.
  constexpr std::size_t least_bytes = 512 << 10;
  constexpr std::size_t least_bytes_per_token = 8;
  constexpr std::size_t slice_bytes = 64 << 10;
  const std::size_t limit = model.context_limit();
  if (text.size() < least_bytes || text.size() / least_bytes_per_token < limit) return;

  // At worst, the tokens at both ends of a slice fall apart into bytes.
  const std::size_t added_by_cuts = 2 * longest_token(*model.tokenizer());
  std::size_t tokens = 0;
  while (!text.empty() && tokens <= limit) {
    std::size_t size = std::min(text.size(), slice_bytes);
    while (size < text.size() && base::is_utf8_continuation(text[size])) ++size;
    const std::size_t count = model.tokenize(text.substr(0, size), {.at_start = false}).size();
    tokens += count - std::min(count, added_by_cuts);
    text.remove_prefix(size);
  }
  if (tokens > limit) {
    fail(ErrorKind::context_overflow, "{} has at least {} tokens, which pass the context limit of {}", what, tokens,
         limit);
  }
}

std::vector<Token> prompt_tokens(const Model& model, const Input& prompt) {
  const auto* text = std::get_if<std::string>(&prompt);
  if (text == nullptr) return std::get<std::vector<Token>>(prompt);
  refuse_if_far_too_long(model, *text, "the prompt");
  return model.tokenize_prompt(*text);
}

std::string Speller::text_of(const Input& input) {
  constexpr std::size_t most_bytes = 32'000'000;
  const auto* tokens = std::get_if<std::vector<Token>>(&input);
  if (tokens == nullptr) return std::get<std::string>(input);
  for (const Token token : *tokens) bytes_ += model_.tokenizer()->bytes(token).size();
  if (bytes_ > most_bytes) fail(ErrorKind::invalid_argument, "the ids spell more than {} bytes of text", most_bytes);
  return model_.detokenize(*tokens);
}

}  // namespace dunnock::server
