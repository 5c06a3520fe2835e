#include "pieces.h"

#include <fmt/core.h>

#include <string_view>

#include "base/utf8.h"

namespace dunnock::cli {

std::string spell(const Tokenizer& tokenizer, Token token) {
  std::string text;
  std::string_view bytes = tokenizer.bytes(token);
  while (true) {
    const std::size_t valid = base::valid_utf8_prefix(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += fmt::format("<0x{:02X}>", static_cast<unsigned char>(bytes[valid]));
    bytes.remove_prefix(valid + 1);
  }
}

}  // namespace dunnock::cli
