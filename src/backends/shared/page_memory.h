#pragma once

#include <cstddef>
#include <memory>

#include "backends/shared/page_shape.h"
#include "dunnock/token.h"
#include "models/description.h"

namespace dunnock::backends {

/// Where a backend keeps its pages, and how it lays them out. Safe from any thread.
class PageMemory {
 public:
  virtual ~PageMemory() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) const = 0;

  /// Either side may be a page, or the host's memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;

  /// The values that a page keeps for each key of a head.
  virtual std::size_t padded_width(std::size_t head_width) const = 0;

  /// The size of one head's part of a page, in units of 16 bits.
  virtual std::size_t head_values(std::size_t padded_width) const { return head_page_values(padded_width); }

  /// Zeroes the positions from `first` on, in the host's copy of one head's part of a page.
  virtual void clear_positions(Half* head_page, std::size_t padded_width, std::size_t first) const = 0;

  /// The floats of a recurrent layer's state. A backend that refuses such layers keeps none.
  virtual std::size_t state_floats(const models::Mixer& /*mixer*/) const { return 0; }
};

}  // namespace dunnock::backends
