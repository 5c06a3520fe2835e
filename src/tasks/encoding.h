#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "dunnock/media_encoder.h"
#include "tasks/runtime.h"

namespace dunnock::tasks {

/// A picture or a sound as one model takes it: its layout, and the rows that the tower has made so far. Forks and
/// cached prompts share one, so it is safe from any thread.
class Encoding {
 public:
  /// Encodes nothing yet. Throws if the model cannot take `media`.
  Encoding(const Runtime& runtime, Media media);

  const Media& media() const { return media_; }
  const MediaLayout& layout() const { return layout_; }
  Token placeholder() const { return placeholder_; }

  /// In rows, one for each placeholder.
  std::size_t size() const { return size_; }
  std::size_t bytes() const { return size_ * width_ * sizeof(float); }
  bool done() const { return ready_ == size_; }

  /// Empty until all of these are there.
  std::span<const float> rows(std::size_t first, std::size_t count) const;

  /// Makes the next rows, such as those of a tile.
  void advance(const Runtime& runtime);

 private:
  void take_next_rows();

  std::shared_ptr<MediaEncoder> encoder_;
  Media media_;
  MediaLayout layout_;
  Token placeholder_ = 0;
  std::size_t size_ = 0;
  std::size_t width_ = 0;
  std::atomic<std::size_t> ready_ = 0;

  // These change only within `Runtime::exclusively`, and a row never does once it is ready.
  std::vector<float> values_;
  MediaEncoder::NextRows next_rows_;
  std::size_t given_ = 0;  ///< The rows that `next_rows_` has given. After an error it starts again, behind `ready_`.
};

using Encodings = std::vector<std::shared_ptr<Encoding>>;

}  // namespace dunnock::tasks
