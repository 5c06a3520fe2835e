#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "dunnock/token.h"

namespace dunnock::tasks {

/// An earlier place where the last tokens stood too.
struct Repeat {
  static constexpr std::size_t longest = 32;  ///< Longer repeats count as this long.

  std::size_t length = 0;  ///< How many of the last tokens.
  Token next = 0;          ///< What followed them there.
};

/// The longest repeat and, among equals, the latest. One scan of the tokens costs next to nothing beside attention
/// over them, so there is no index to keep.
std::optional<Repeat> find_repeat(std::span<const Token> tokens);

}  // namespace dunnock::tasks
