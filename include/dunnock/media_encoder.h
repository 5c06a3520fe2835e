#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "dunnock/executor.h"
#include "dunnock/media.h"

namespace dunnock {

/// How one picture or sound is written in a prompt.
struct MediaLayout {
  /// What takes the marker's place. It is tokenized with the text around it, and has a marker after the last
  /// placeholder.
  std::string text = {};
  std::string placeholder = {};  ///< The spelling of the token that takes a row. `text` has it once for each row.
  MediaAttention attention = MediaAttention::causal;  ///< Within each run of placeholders.
  /// Empty, or each row's RoPE positions, counted from the position at which its run of placeholders starts.
  std::vector<RopePosition> positions = {};
};

/// A model's towers, which turn pictures and sound into rows that stand in place of tokens' embeddings.
class MediaEncoder {
 public:
  /// Each call gives the next one or more rows, such as those of a tile. Between calls, the model serves others and a
  /// caller may cancel. Calls overlap neither each other nor `Executor::forward`, so both may use the same threads.
  using NextRows = std::function<std::vector<float>()>;

  virtual ~MediaEncoder() = default;

  // The const methods are quick, load no weights, and are safe from any thread.

  virtual bool takes(MediaKind kind) const = 0;

  /// What the model's chat template writes for a part of this kind, such as `<image>`.
  virtual std::string marker(MediaKind kind) const = 0;

  virtual MediaLayout layout(const Media& media) const = 0;

  /// The values in a row: the text model's width, or a multiple of it. See `MediaBlock::rows`.
  virtual std::size_t row_width(MediaKind kind) const = 0;

  /// Equal for two encoders only if their rows hold the same bits. A saved session keeps it.
  virtual std::string revision() const = 0;

  /// Starts to encode. It runs under the same rule as what it returns, which is called until all rows are there.
  virtual NextRows encode(const Media& media) = 0;
};

}  // namespace dunnock
