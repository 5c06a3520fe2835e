#include "base/os/cores.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>
#include <string>

#include "base/os/cgroup.h"

namespace dunnock::base {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

std::string first_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

long number_in(const std::string& text) { return std::strtol(text.c_str(), nullptr, 10); }

/// Whether a list such as "0-3,8" holds `processor`.
bool lists(const std::string& list, int processor) {
  for (const char* next = list.c_str(); *next != '\0';) {
    char* end = nullptr;
    const long first = std::strtol(next, &end, 10);
    const long last = *end == '-' ? std::strtol(end + 1, &end, 10) : first;
    if (first <= processor && processor <= last) return true;
    if (*end != ',') break;
    next = end + 1;
  }
  return false;
}

std::string intel_efficiency_cores(const fs::path& root) { return first_line(root / "sys/devices/cpu_atom/cpus"); }

/// Threads that share a core compete for its vector units, and a step waits for its slowest core.
std::size_t fast_physical_cores(const std::vector<int>& processors, const fs::path& root) {
  const auto folder = [&](int processor) {
    return root / "sys/devices/system/cpu" / ("cpu" + std::to_string(processor));
  };
  const std::string efficient = intel_efficiency_cores(root);
  std::vector<long> capacities;
  capacities.reserve(processors.size());
  for (const int processor : processors) {
    capacities.push_back(lists(efficient, processor) ? -1 : number_in(first_line(folder(processor) / "cpu_capacity")));
  }
  const long best = *std::max_element(capacities.begin(), capacities.end());
  std::set<std::string> cores;
  for (std::size_t i = 0; i < processors.size(); ++i) {
    if (capacities[i] != best && capacities[i] * 10 < best * 6) continue;
    const std::string siblings = first_line(folder(processors[i]) / "topology/thread_siblings_list");
    cores.insert(siblings.empty() ? std::to_string(processors[i]) : siblings);
  }
  return cores.size();
}

std::size_t quota_of(const fs::path& group) {
  const std::string both = first_line(group / "cpu.max");
  const bool version_2 = !both.empty();
  const long quota = number_in(version_2 ? both : first_line(group / "cpu.cfs_quota_us"));
  const long period = number_in(version_2 ? both.substr(both.find(' ') + 1) : first_line(group / "cpu.cfs_period_us"));
  // Rounded down: a thread too many gets them all throttled.
  return quota > 0 && period > 0 ? static_cast<std::size_t>(std::max(1L, quota / period)) : unlimited;
}

std::size_t within_quota(std::size_t cores, const fs::path& root) {
  for (const fs::path& group : control_groups(root)) cores = std::min(cores, quota_of(group));
  return cores;
}

}  // namespace

std::size_t usable_cores(const std::vector<int>& processors, const fs::path& root) {
  return processors.empty() ? 1 : within_quota(fast_physical_cores(processors, root), root);
}

// Intel's have about half the speed of the others. A job ends with its slowest task, so only many of them gain more
// than they cost. Arm's little cores are slower still, and never do.
std::size_t reserve_cores(const std::vector<int>& processors, const fs::path& root) {
  const std::string list = intel_efficiency_cores(root);
  const auto efficient =
      static_cast<std::size_t>(std::ranges::count_if(processors, [&](int one) { return lists(list, one); }));
  if (efficient == 0 || efficient == processors.size()) return 0;
  const std::size_t fast = usable_cores(processors, root);
  const std::size_t allowed = within_quota(fast + efficient, root) - fast;
  return allowed >= fast ? allowed : 0;
}

}  // namespace dunnock::base
