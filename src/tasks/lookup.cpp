#include "tasks/lookup.h"

#include <algorithm>

namespace dunnock::tasks {

std::optional<Repeat> find_repeat(std::span<const Token> tokens) {
  Repeat best;
  for (std::size_t next = tokens.size(); next-- > 1 && best.length < Repeat::longest;) {
    const std::size_t most = std::min(next, Repeat::longest);
    std::size_t length = 0;
    while (length < most && tokens[next - 1 - length] == tokens[tokens.size() - 1 - length]) ++length;
    if (length > best.length) best = {length, tokens[next]};
  }
  return best.length > 0 ? std::optional(best) : std::nullopt;
}

}  // namespace dunnock::tasks
