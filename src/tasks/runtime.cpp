#include "tasks/runtime.h"

#include <algorithm>

#include "base/fail.h"

namespace dunnock::tasks {

bool Runtime::is_end(Token token) const {
  return std::find(end_tokens.begin(), end_tokens.end(), token) != end_tokens.end();
}

void Runtime::check_tokens(std::span<const Token> tokens, std::string_view what) const {
  for (const Token token : tokens) {
    if (!in_vocabulary(token)) {
      fail(ErrorKind::invalid_argument, "{} holds the token {}, but the model's ids run from 0 to {}", what, token,
           vocabulary_size() - 1);
    }
  }
}

const Tokenizer& Runtime::require_tokenizer() const {
  if (!tokenizer) fail(ErrorKind::unsupported, "the model has no tokenizer, so it takes token ids but no text");
  return *tokenizer;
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

}  // namespace dunnock::tasks
