#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/token.h"

namespace dunnock::tasks {

/// How many tokens the two start with alike.
inline std::size_t common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<std::size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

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

  /// Frees the KV, and returns how many tokens it held.
  std::size_t evict() {
    const std::size_t computed = sequence->size();
    sequence->truncate(0);
    return computed;
  }

  /// Keeps the first `size` tokens, the last of them pending.
  void truncate(std::size_t size) {
    tokens.resize(size);
    const std::size_t settled = size == 0 ? 0 : size - 1;
    if (sequence->size() > settled) sequence->truncate(settled);
  }
};

}  // namespace dunnock::tasks
