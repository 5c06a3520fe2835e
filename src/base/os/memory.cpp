#include "base/os/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>

#include "base/os/cgroup.h"

namespace dunnock::base {
namespace {

/// A size that Linux reports for this process, and 0 elsewhere.
std::size_t status_bytes(const std::filesystem::path& root, std::string_view field) {
  std::ifstream status(root / "proc/self/status");
  std::size_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field && status >> kilobytes) break;
  }
  return kilobytes * 1024;
}

std::size_t left_under(int resource, std::size_t used) {
  rlimit limit = {.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur > used ? limit.rlim_cur - used : 0;
}

}  // namespace

std::size_t available_memory(const std::filesystem::path& root) {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (const std::filesystem::path& group : control_groups(root)) {
    // Past memory.high a process is not killed, but slowed to a crawl.
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      std::ifstream file(group / name);
      if (std::size_t limit = 0; file >> limit) bytes = std::min(bytes, limit);
    }
  }
  return std::min({bytes, left_under(RLIMIT_AS, status_bytes(root, "VmSize:")),
                   left_under(RLIMIT_DATA, status_bytes(root, "VmData:"))});
}

std::size_t peak_resident_memory() {
#ifdef __APPLE__
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::size_t>(usage.ru_maxrss);
#else
  return status_bytes("/", "VmHWM:");  // Linux's getrusage also counts the peak of the process that started this one.
#endif
}

}  // namespace dunnock::base
