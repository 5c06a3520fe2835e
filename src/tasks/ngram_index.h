#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "dunnock/token.h"

namespace dunnock::tasks {

/// Finds where the last `n` tokens of a growing history stood before, without a pass over all of it.
class NgramIndex {
 public:
  explicit NgramIndex(std::size_t n) : n_(n) {}

  /// `tokens` starts with those of the last call.
  void extend(std::span<const Token> tokens);

  /// Calls `visit` with the position after each earlier match, latest first, until it returns false. `tokens` may go on
  /// past what is indexed.
  template <class Visit>
  void for_each_match(std::span<const Token> tokens, const Visit& visit) const {
    if (tokens.size() <= n_) return;
    const auto stops_at = [&](std::size_t next) {
      return std::ranges::equal(tokens.first(next).last(n_), tokens.last(n_)) && !visit(next);
    };
    for (std::size_t next = tokens.size(); next-- > std::max(previous_.size(), n_);) {
      if (stops_at(next)) return;
    }
    const auto latest = latest_.find(hash_of_end(tokens));
    if (latest == latest_.end()) return;
    for (std::size_t next = latest->second; next != none && !stops_at(next);) next = previous_[next];
  }

 private:
  static constexpr std::size_t none = SIZE_MAX;

  std::uint64_t hash_of_end(std::span<const Token> tokens) const;

  std::size_t n_;
  std::unordered_map<std::uint64_t, std::size_t> latest_;  ///< By the hash of the n-gram before a position.
  std::vector<std::size_t> previous_;                      ///< For each position, the last one with the same hash.
};

/// An earlier place where the last tokens stood too.
struct Repeat {
  static constexpr std::size_t longest = 32;  ///< Longer repeats count as this long.

  std::size_t length = 0;  ///< How many of the last tokens.
  Token next = 0;          ///< What followed them there.
};

/// The longest repeat and, among equals, the latest. It tries a bounded number of the matches in `index`.
std::optional<Repeat> find_repeat(const NgramIndex& index, std::span<const Token> tokens);

}  // namespace dunnock::tasks
