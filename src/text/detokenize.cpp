#include "text/detokenize.h"

#include "base/fail.h"
#include "text/utf8_stream.h"

namespace dunnock::text {

std::string detokenize(const Tokenizer& tokenizer, std::span<const Token> tokens, const DetokenizeOptions& options) {
  std::string text;
  Utf8Stream stream;
  bool prefix_space = options.at_start && tokenizer.has_prefix_space();
  for (const Token token : tokens) {
    if (token < 0) fail(ErrorKind::invalid_argument, "token id {} is negative", token);
    std::string_view bytes = tokenizer.bytes(token);
    if (tokenizer.is_control(token)) {
      if (options.control_tokens) stream.push(bytes, text);
      continue;
    }
    if (prefix_space && bytes.starts_with(' ')) bytes.remove_prefix(1);
    prefix_space = false;
    stream.push(bytes, text);
  }
  stream.finish(text);
  return text;
}

}  // namespace dunnock::text
