#include <sys/mman.h>

#include <cstdint>

#include "base/fail.h"
#include "base/memory.h"

namespace dunnock::base {

Memory::Memory(std::size_t bytes, Pages pages) {
  if (bytes == 0) return;
  const std::size_t alignment = pages == Pages::huge ? std::size_t{2} << 20 : 1;
  const std::size_t mapped = bytes + alignment - 1;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(ErrorKind::out_of_memory, "the system has no room for {} more bytes", bytes);
  mapping_ = {start, Unmap{mapped}};
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  data_ = static_cast<std::byte*>(start) + (round_up(address, alignment) - address);
#if defined(MADV_HUGEPAGE)
  if (pages == Pages::huge) madvise(data_, bytes, MADV_HUGEPAGE);
#endif
}

void Memory::Unmap::operator()(void* mapping) const { munmap(mapping, bytes); }

}  // namespace dunnock::base
