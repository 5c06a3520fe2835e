#include "base/os/cores.h"

#include <algorithm>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace dunnock::base {
namespace {

/// Empty where the system does not say.
std::vector<int> allowed_processors() {
  std::vector<int> processors;
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &allowed)) processors.push_back(processor);
  }
#endif
  return processors;
}

}  // namespace

std::size_t reserve_cores() { return reserve_cores(allowed_processors(), "/"); }

std::size_t usable_cores() {
  if (const std::vector<int> processors = allowed_processors(); !processors.empty())
    return usable_cores(processors, "/");
#if defined(__APPLE__)
  for (const char* name : {"hw.perflevel0.physicalcpu", "hw.physicalcpu"}) {
    int cores = 0;
    std::size_t size = sizeof cores;
    if (sysctlbyname(name, &cores, &size, nullptr, 0) == 0 && cores > 0) return static_cast<std::size_t>(cores);
  }
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

}  // namespace dunnock::base
