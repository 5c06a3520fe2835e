#include "base/os/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/cgroup.h"

namespace dunnock::base {
namespace {

/// The number after the word `field` in a file of Linux's, or its first number.
std::optional<std::size_t> number_in(const std::filesystem::path& path, std::string_view field = {}) {
  std::ifstream file(path);
  for (std::string word; word != field && file >> word;) {
  }
  std::size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// A size that Linux reports for this process, and 0 elsewhere.
std::size_t status_bytes(const std::filesystem::path& root, std::string_view field) {
  return number_in(root / "proc/self/status", field).value_or(0) * 1024;
}

std::size_t limit_of(const std::filesystem::path& group) {
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  // Past memory.high a process is not killed, but slowed to a crawl.
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    bytes = std::min(bytes, number_in(group / name).value_or(bytes));
  }
  return bytes;
}

/// Less the cache of files, which the system gives up before it kills.
std::size_t held_by(const std::filesystem::path& group) {
  const std::optional<std::size_t> current = number_in(group / "memory.current");
  std::size_t bytes = current ? *current : number_in(group / "memory.usage_in_bytes").value_or(0);
  for (const std::string cache : {"active_file", "inactive_file"}) {
    bytes -= std::min(bytes, number_in(group / "memory.stat", current ? cache : "total_" + cache).value_or(0));
  }
  return bytes;
}

std::size_t left_under(int resource, std::size_t used) {
  rlimit limit = {.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur > used ? limit.rlim_cur - used : 0;
}

}  // namespace

std::size_t available_memory(const std::filesystem::path& root) {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (const std::filesystem::path& group : control_groups(root)) bytes = std::min(bytes, limit_of(group));
  return std::min({bytes, left_under(RLIMIT_AS, status_bytes(root, "VmSize:")),
                   left_under(RLIMIT_DATA, status_bytes(root, "VmData:"))});
}

std::size_t free_memory(const std::filesystem::path& root) {
  std::size_t bytes = available_memory(root);
  if (const auto kilobytes = number_in(root / "proc/meminfo", "MemAvailable:"))
    bytes = std::min(bytes, *kilobytes * 1024);
  for (const std::filesystem::path& group : control_groups(root)) {
    const std::size_t limit = limit_of(group);
    if (limit != std::numeric_limits<std::size_t>::max())
      bytes = std::min(bytes, limit - std::min(limit, held_by(group)));
  }
  return bytes;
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
