#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/media.h"
#include "tasks/encoding.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// The pictures and sounds of a context, with the blocks of placeholders that an executor sees. Copies share the rows.
class PlacedMedia {
 public:
  const std::vector<MediaSpan>& spans() const { return spans_; }
  const Encodings& encodings() const { return encodings_; }  ///< One for each span.

  /// The position after the last span, or 0.
  std::size_t end() const { return spans_.empty() ? 0 : spans_.back().end(); }

  /// The memory of the files and of the rows.
  std::size_t bytes() const;

  /// Adds the media of `tokens`, which follow `offset` others. Throws unless each span holds its own placeholders.
  void append(const Runtime& runtime, std::span<const Token> tokens, std::span<const MediaSpan> spans,
              std::size_t offset = 0);

  /// Drops those that reach past `size` tokens.
  void truncate(std::size_t size);

  /// Takes those of `known` that are done in place of its own for the same media.
  void adopt(const Encodings& known);

  /// Replaces those that are not done by new ones, since a tower's work in progress may hold much memory.
  void forget_unfinished(const Runtime& runtime);

  /// Encodes the next tile that the tokens from `begin` up to `end` lack. Returns false if they lack none.
  bool encode(const Runtime& runtime, std::size_t begin, std::size_t end) const;

  /// The block that a run must not end inside at `position`, or null.
  const MediaBlock* unsplittable(std::size_t position) const;

  /// For `Run::media`, with the rows that are ready. Valid until spans are added or dropped.
  std::span<const MediaBlock> blocks();

 private:
  struct Source {
    std::size_t span = 0;
    std::size_t first_row = 0;
  };

  void add_blocks(std::span<const Token> tokens);

  std::vector<MediaSpan> spans_;
  Encodings encodings_;
  std::vector<MediaBlock> blocks_;  ///< Only `blocks()` gives them their rows and positions.
  std::vector<Source> sources_;     ///< One for each block.
};

/// The span that a cut at `position` would go through, or null.
const MediaSpan* span_across(std::span<const MediaSpan> spans, std::size_t position);

}  // namespace dunnock::tasks
