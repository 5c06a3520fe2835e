#include "base/os/memory.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "support/files.h"

namespace dunnock::base {
namespace {

class AvailableMemory : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const { root.write(path, text + '\n'); }
  std::size_t bytes() const { return available_memory(root.path()); }

  test::TempDir root;
};

TEST_F(AvailableMemory, IsAtMostThatOfTheMachine) {
  write("proc/self/cgroup", "4:memory:/");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_LE(bytes(), static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
  EXPECT_GT(available_memory(), 0U);
}

TEST_F(AvailableMemory, IsTheLowestLimitAboveTheOwnGroup) {
  write("proc/self/cgroup", "0::/system.slice/dunnock.service");
  write("sys/fs/cgroup/user.slice/memory.max", "1000");
  write("sys/fs/cgroup/system.slice/memory.max", "max");
  write("sys/fs/cgroup/system.slice/dunnock.service/memory.max", "9000000");
  EXPECT_EQ(bytes(), 9'000'000U);
  write("sys/fs/cgroup/system.slice/memory.high", "8000000");
  EXPECT_EQ(bytes(), 8'000'000U);
  write("sys/fs/cgroup/memory.max", "7000000");
  EXPECT_EQ(bytes(), 7'000'000U);
}

TEST_F(AvailableMemory, FollowsGroupsOfVersion1) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/");
  write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1000");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000000");  // A container sees its own group as the root.
  EXPECT_EQ(bytes(), 9'000'000U);
  write("sys/fs/cgroup/memory/docker/abc/memory.limit_in_bytes", "8000000");
  EXPECT_EQ(bytes(), 8'000'000U);
}

TEST_F(AvailableMemory, IsWhatAResourceLimitLeaves) {
  constexpr rlim_t kilobytes = rlim_t{1} << 40;  // Far more than this process, or a sanitizer, maps.
  for (const auto& [resource, field] : {std::pair{RLIMIT_AS, "VmSize:\t"}, {RLIMIT_DATA, "VmData:\t"}}) {
    rlimit usual = {};
    getrlimit(resource, &usual);
    const rlimit limit = {kilobytes * 1024, usual.rlim_max};
    if (setrlimit(resource, &limit) != 0) GTEST_SKIP() << "this process has a limit of its own";
    write("proc/self/status", "Name:\tdunnock\n" + (field + std::to_string(kilobytes - 3)) + " kB");
    EXPECT_EQ(bytes(), 3072U);
    write("proc/self/status", field + std::to_string(kilobytes + 3) + " kB");
    EXPECT_EQ(bytes(), 0U);
    setrlimit(resource, &usual);
  }
}

TEST_F(AvailableMemory, IsFreeUnlessItIsHeldForMoreThanACacheOfFiles) {
  write("proc/meminfo", "MemFree: 1000 kB\nMemAvailable: 8000 kB");
  EXPECT_EQ(free_memory(root.path()), 8'192'000U);
  write("proc/self/cgroup", "4:memory:/\n0::/");
  write("sys/fs/cgroup/memory.max", "9000000");
  write("sys/fs/cgroup/memory.current", "8000000");
  write("sys/fs/cgroup/memory.stat", "anon 2000000\ninactive_file 4000000\nactive_file 2000000");
  EXPECT_EQ(free_memory(root.path()), 7'000'000U);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000000");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "9500000");
  EXPECT_EQ(free_memory(root.path()), 0U);
  write("sys/fs/cgroup/memory/memory.stat", "active_file 1\ntotal_inactive_file 1000000\ntotal_active_file 500000");
  EXPECT_EQ(free_memory(root.path()), 1'000'000U);
}

}  // namespace
}  // namespace dunnock::base
