#include "base/os/cgroup.h"

#include <fstream>
#include <string>

namespace dunnock::base {

std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // NUMBER:CONTROLLERS:PATH
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1));
    for (const auto& part : std::filesystem::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace dunnock::base
