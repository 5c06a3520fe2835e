#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "backends/shared/pages.h"
#include "dunnock/executor.h"

namespace dunnock::backends {

/// One sequence's recurrent state, now and at some earlier sizes. Such state cannot be cut, so a sequence that is cut
/// falls back to a snapshot. None is changed once it is whole, and copies share them.
class Snapshots {
 public:
  /// The bytes that a sequence's snapshots may take, unless that is too few for three.
  static constexpr std::size_t byte_limit = std::size_t{128} << 20;

  Snapshots() = default;
  Snapshots(std::size_t size, Page state) : snapshots_{{size, std::move(state), true}} {}

  /// Takes pages for the end of a run that follows `size` tokens, and for the place in it where a cut is most likely.
  void reserve(PagePool& pool, std::size_t size, const Run& run);

  /// The first snapshot of at least `size` tokens.
  float* state(std::size_t size) const;

  /// Drops those that are no longer worth their memory, after a run that followed `size` tokens.
  void thin(std::size_t size, std::size_t state_bytes) noexcept;

  /// Drops those past `size` tokens, and returns the size of the last that is left, or 0.
  std::size_t truncate(std::size_t size) noexcept;

 private:
  struct Snapshot {
    std::size_t size;
    Page state;
    bool in_prompt;  ///< Callers come back to prompts far more often than to the steps of a reply.
  };

  std::size_t gap_before(std::size_t index) const;

  std::vector<Snapshot> snapshots_;
};

}  // namespace dunnock::backends
