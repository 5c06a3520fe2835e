#include "base/os/memory.h"

#include "base/os/windows/system.h"
// It needs windows.h.
#include <psapi.h>

#include <algorithm>

namespace dunnock::base {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status = {};
  status.dwLength = sizeof status;
  GlobalMemoryStatusEx(&status);
  return status;
}

}  // namespace

std::size_t available_memory(const std::filesystem::path& /*root*/) {
  const MEMORYSTATUSEX status = memory_status();
  // The second is what may be committed, with or without a page file, within the limit of this process's job.
  return std::min(status.ullTotalPhys, status.ullTotalPageFile);
}

std::size_t free_memory(const std::filesystem::path& /*root*/) {
  const MEMORYSTATUSEX status = memory_status();
  return std::min(status.ullAvailPhys, status.ullAvailPageFile);
}

std::size_t peak_resident_memory() {
  PROCESS_MEMORY_COUNTERS counters = {};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

}  // namespace dunnock::base
