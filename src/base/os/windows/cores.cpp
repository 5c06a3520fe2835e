#include "base/os/cores.h"

#include <algorithm>

#include "base/os/windows/system.h"

namespace dunnock::base {

std::size_t reserve_cores() { return 0; }

std::size_t usable_cores() {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<std::byte> records(size);
  const auto record_at = [&](std::size_t offset) {
    return reinterpret_cast<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX*>(records.data() + offset);
  };
  if (GetLogicalProcessorInformationEx(RelationProcessorCore, record_at(0), &size) == 0) return 1;

  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  std::vector<BYTE> classes;  // The higher, the faster.
  for (std::size_t offset = 0; offset < size; offset += record_at(offset)->Size) {
    const PROCESSOR_RELATIONSHIP& core = record_at(offset)->Processor;
    if (allowed == present || (core.GroupMask[0].Mask & allowed) != 0) classes.push_back(core.EfficiencyClass);
  }
  return classes.empty() ? 1 : static_cast<std::size_t>(std::ranges::count(classes, std::ranges::max(classes)));
}

}  // namespace dunnock::base
