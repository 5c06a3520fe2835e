#include "base/fail.h"
#include "base/memory.h"
#include "base/os/windows/system.h"

namespace dunnock::base {

// Huge pages need a privilege that users do not have.
Memory::Memory(std::size_t bytes, Pages /*pages*/) {
  if (bytes == 0) return;
  void* start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (start == nullptr) fail(ErrorKind::out_of_memory, "the system has no room for {} more bytes", bytes);
  mapping_ = {start, Unmap{bytes}};
  data_ = static_cast<std::byte*>(start);
}

void Memory::Unmap::operator()(void* mapping) const { VirtualFree(mapping, 0, MEM_RELEASE); }

}  // namespace dunnock::base
