#pragma once

#include <cstddef>
#include <vector>

#include "base/memory.h"

namespace dunnock::cpu {

/// Hands out memory for packed weights for as long as the system can spare it. Places follow each other in the order
/// in which they are taken, so that no huge page is half used.
class WeightMemory {
 public:
  static constexpr std::size_t alignment = 64;

  /// It takes at most `budget` bytes, for so many threads to read.
  WeightMemory(std::size_t budget, std::size_t threads);

  /// How many more bytes there are, were nothing left for the KV cache and for working.
  std::size_t free() const;
  /// The same, less a margin for those.
  std::size_t spare() const;

  /// Makes room for the next places, with no check.
  void reserve(std::size_t bytes);

  /// Null if that would take more than is spare. `likely` is how many bytes may be asked for from now on.
  std::byte* take(std::size_t bytes, std::size_t likely);

 private:
  std::size_t budget_;
  std::size_t threads_;
  std::size_t margin_;
  std::vector<base::Memory> slabs_;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  std::size_t refusals_ = 0;
};

}  // namespace dunnock::cpu
