#include "base/os/memory.h"

#include "backends/cuda/cuda.h"
#include "dunnock/limits.h"

namespace dunnock {

std::size_t available_memory(Device device) {
  return device == Device::cpu ? base::available_memory() : cuda::available_memory();
}

}  // namespace dunnock
