#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/token.h"

namespace dunnock::tasks {

/// Tokens, and what an executor has computed for a start of them.
///
/// Between steps the last token is pending: it is not computed until its logits are wanted. So the context can always
/// go on, also after a cut. Tasks work on a fork, which the caller keeps only if they succeed.
struct Context {
  std::vector<Token> tokens = {};
  std::unique_ptr<Sequence> sequence = {};

  std::size_t size() const { return tokens.size(); }

  /// The tokens not yet computed. Usually that is the pending one alone.
  std::span<const Token> backlog() const { return std::span(tokens).subspan(sequence->size()); }

  Context fork() const { return {tokens, sequence->fork()}; }

  void append(std::span<const Token> more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

  /// Keeps the first `size` tokens, the last of them pending.
  void truncate(std::size_t size) {
    tokens.resize(size);
    const std::size_t settled = size == 0 ? 0 : size - 1;
    if (sequence->size() > settled) sequence->truncate(settled);
  }
};

}  // namespace dunnock::tasks
