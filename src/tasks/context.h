#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/token.h"
#include "tasks/placed_media.h"

namespace dunnock::tasks {

/// How many tokens the two start with alike.
inline std::size_t common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<std::size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

/// The same where tokens may stand for media, since two pictures can have the same tokens. It never ends inside a span.
inline std::size_t common_prefix(std::span<const Token> a, std::span<const MediaSpan> a_media, std::span<const Token> b,
                                 std::span<const MediaSpan> b_media) {
  std::size_t common = common_prefix(a, b);
  const auto [a_other, b_other] = std::ranges::mismatch(a_media, b_media);
  if (a_other != a_media.end()) common = std::min(common, a_other->begin);
  if (b_other != b_media.end()) common = std::min(common, b_other->begin);
  const MediaSpan* cut = span_across(a_media, common);
  return cut != nullptr ? cut->begin : common;
}

/// Tokens with their media, and what an executor has computed for a start of them.
///
/// Between steps the last token is pending: it is not computed until its logits are wanted. So the context can always
/// go on, also after a cut. Tasks work on a fork, which the caller keeps only if they succeed.
struct Context {
  std::vector<Token> tokens = {};
  std::unique_ptr<Sequence> sequence = {};
  PlacedMedia media = {};

  std::size_t size() const { return tokens.size(); }

  /// The tokens not yet computed. Usually that is the pending one alone.
  std::span<const Token> backlog() const { return std::span(tokens).subspan(sequence->size()); }

  Context fork() const { return {tokens, sequence->fork(), media}; }

  std::size_t common_prefix(const Context& other) const {
    return tasks::common_prefix(tokens, media.spans(), other.tokens, other.media.spans());
  }

  /// Encodes the next tile that a run of a whole chunk would lack. Returns false if it would lack none.
  bool encode(const Runtime& runtime) const {
    return media.encode(runtime, sequence->size(), sequence->size() + std::min(runtime.chunk, size()));
  }

  /// `count`, or more where a run of that many tokens would end inside a bidirectional block.
  std::size_t run_size(std::size_t count) const {
    const MediaBlock* block = media.unsplittable(sequence->size() + count);
    return block != nullptr ? block->end() - sequence->size() : count;
  }

  /// The run that computes the next `count` tokens.
  Run run(std::size_t count, std::span<Query> queries = {}) {
    return {.sequence = sequence.get(), .tokens = backlog().first(count), .queries = queries, .media = media.blocks()};
  }

  void append(std::span<const Token> more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

  /// Frees the KV, and returns how many tokens it held.
  std::size_t evict() {
    const std::size_t computed = sequence->size();
    sequence->truncate(0);
    return computed;
  }

  /// Keeps the first `size` tokens, the last of them pending. The cut must not go through a span of media.
  void truncate(std::size_t size) {
    tokens.resize(size);
    media.truncate(size);
    keep_computed(size == 0 ? 0 : size - 1);
  }

  /// Keeps the KV of at most `size` tokens, and never that of a part of a bidirectional block.
  void keep_computed(std::size_t size) {
    if (sequence->size() > size) sequence->truncate(size);
    while (const MediaBlock* block = media.unsplittable(sequence->size())) sequence->truncate(block->begin);
  }
};

}  // namespace dunnock::tasks
