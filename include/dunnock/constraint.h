#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

namespace dunnock {

/// Where one candidate stands in a constraint's language.
class ConstraintState {
 public:
  virtual ~ConstraintState() = default;

  /// Sets the bit of each token that may come next: bit `id % 32` of word `id / 32`. The mask arrives cleared, and
  /// covers at least the tokenizer's ids. The bits of end tokens are then overwritten with `complete()`.
  virtual void allow(std::span<std::uint32_t> mask) = 0;

  /// Whether the text so far is a whole sentence of the language, so that the candidate may end.
  virtual bool complete() = 0;

  /// Takes a generated token that `allow` permitted. Never an end token.
  virtual void advance(Token token) = 0;

  virtual std::unique_ptr<ConstraintState> clone() const = 0;

  /// Bytes that must or very likely will come next. Only a hint for speculation: it never changes the result.
  virtual std::string forced_text() { return {}; }
};

/// A language that generated text must belong to. One object may serve many sessions and threads.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// The state before any generated token.
  virtual std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& tokenizer) const = 0;
};

}  // namespace dunnock
