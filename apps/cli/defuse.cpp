#include "defuse.h"

#include <fmt/core.h>

#include "base/utf8.h"

namespace dunnock::cli {

std::string defused(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const base::Utf8Char next = base::decode_utf8(text);
    text.remove_prefix(next.length);
    const bool control = next.code < 0x20 || (next.code >= 0x7F && next.code < 0xA0);
    if (!control || next.code == '\n' || next.code == '\t') {
      base::append_utf8(shown, next.code);
    } else if (next.code != '\r') {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned>(next.code));
    }
  }
  return shown;
}

}  // namespace dunnock::cli
