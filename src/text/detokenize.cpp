#include "text/detokenize.h"

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::text {

std::string detokenize(const Tokenizer& tokenizer, std::span<const Token> tokens, bool at_start) {
  std::string text;
  bool prefix_space = at_start && tokenizer.has_prefix_space();
  for (const Token token : tokens) {
    if (token < 0) fail(ErrorKind::invalid_argument, "token id {} is negative", token);
    std::string_view bytes = tokenizer.bytes(token);
    if (prefix_space && !tokenizer.is_control(token)) {
      if (bytes.starts_with(' ')) bytes.remove_prefix(1);
      prefix_space = false;
    }
    text += bytes;
  }
  return base::repair_utf8(text);
}

}  // namespace dunnock::text
