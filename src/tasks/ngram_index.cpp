#include "tasks/ngram_index.h"

#include <utility>

namespace dunnock::tasks {

void NgramIndex::extend(std::span<const Token> tokens) {
  for (std::size_t next = previous_.size(); next < tokens.size(); ++next) {
    previous_.push_back(none);
    if (next < n_) continue;
    std::size_t& latest = latest_.try_emplace(hash_of_end(tokens.first(next)), none).first->second;
    previous_.back() = std::exchange(latest, next);
  }
}

std::uint64_t NgramIndex::hash_of_end(std::span<const Token> tokens) const {
  constexpr std::size_t most_hashed = 32;
  std::uint64_t hash = 0;
  for (const Token token : tokens.last(std::min(n_, most_hashed))) hash = hash * 0x9E3779B97F4A7C15U + token;
  return hash;
}

std::optional<Repeat> find_repeat(const NgramIndex& index, std::span<const Token> tokens) {
  Repeat best;
  std::size_t tries_left = 256;
  index.for_each_match(tokens, [&](std::size_t next) {
    const std::size_t most = std::min(next, Repeat::longest);
    std::size_t length = 0;
    while (length < most && tokens[next - 1 - length] == tokens[tokens.size() - 1 - length]) ++length;
    if (length > best.length) best = {length, tokens[next]};
    return best.length < Repeat::longest && --tries_left > 0;
  });
  return best.length > 0 ? std::optional(best) : std::nullopt;
}

}  // namespace dunnock::tasks
