#pragma once

#include <cstddef>

#include "dunnock/model.h"

namespace dunnock {

/// What this machine can do at most, to set a model's speed against.
struct Limits {
  double read_bytes_per_s = 0;  ///< Reading memory, in the fastest of several patterns. This bounds decode.
  double int8_ops_per_s = 0;    ///< Products and sums of full bytes, in the cache. This bounds prefill in Q8_0.
  double int4_ops_per_s = 0;    ///< The same with codes of four bits, which some processors sum faster.
};

/// Takes about two seconds and 512 MB. 0 threads is as many as a model would use.
Limits measure_limits(std::size_t threads = 0);

/// The bytes that weights and KV may take on a device. For the CPU that is the memory that the process may use, and for
/// a GPU what is free at the moment. Throws if there is no such device.
std::size_t available_memory(Device device);

}  // namespace dunnock
