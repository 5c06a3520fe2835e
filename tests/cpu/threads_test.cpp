#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <ctime>
#include <fstream>
#include <string>

#ifdef _WIN32
#include <windows.h>
#endif

#include "base/os/cores.h"
#include "base/thread_pool.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::base {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceWithMoreThreadsThanCores) {
  ThreadPool pool(9);
  for (std::size_t count = 0; count < 300; ++count) {
    for (const Deal::Order order : {Deal::Order::stretches, Deal::Order::in_turns}) {
      std::vector<int> runs(count);
      pool.run(
          count, [&](std::size_t task, std::size_t thread) { runs[task] += thread < pool.size() ? 1 : 100; }, order);
      ASSERT_EQ(std::count(runs.begin(), runs.end(), 1), static_cast<long>(count));
    }
  }
}

TEST(ThreadPool, OthersStealTheTasksOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> ended = 0;
  pool.run(10, [&](std::size_t task, std::size_t /*thread*/) {
    while (task == 0 && ended < 9) std::this_thread::yield();
    ++ended;
  });
  EXPECT_EQ(ended, 10);
}

TEST(ThreadPool, ReservesWorkOnlyOnceTheyAreCalledUp) {
  ThreadPool pool(2, 2);
  std::atomic<int> by_reserves = 0;
  for (int job = 0; job < 100; ++job) {
    pool.run(8, [&](std::size_t /*task*/, std::size_t thread) { by_reserves += thread >= 2 ? 1 : 0; });
  }
  EXPECT_EQ(by_reserves, 0);
  pool.use_reserves(true);
  std::atomic<int> begun = 0;
  pool.run(4, [&](std::size_t /*task*/, std::size_t thread) {
    by_reserves += thread >= 2 ? 1 : 0;
    for (++begun; begun < 4;) std::this_thread::yield();
  });
  EXPECT_EQ(by_reserves, 2);
}

TEST(TaskRanges, OwnersTakeFromTheFrontAndThievesFromTheBack) {
  const Deal deal = {.count = 7, .threads = 2};
  TaskRanges ranges(3);
  ranges.fill(deal);
  const auto task = [&](std::optional<TaskRanges::Claim> claim) {
    return claim ? static_cast<int>(deal.task(claim->owner, claim->index)) : -1;
  };
  const std::vector<int> tasks = {task(ranges.take(1)), task(ranges.take(2)),  task(ranges.steal(1)),
                                  task(ranges.take(0)), task(ranges.steal(0)), task(ranges.steal(0)),
                                  task(ranges.take(1)), task(ranges.steal(0))};
  EXPECT_EQ(tasks, (std::vector{4, -1, 3, 0, 6, 5, -1, 2}));
}

TEST(ThreadPool, PassesOnAnExceptionAndKeepsWorking) {
  ThreadPool pool(3);
  const auto fail_one = [](std::size_t task, std::size_t /*thread*/) {
    if (task == 5) throw Error(ErrorKind::io, "task five");
  };
  EXPECT_ERROR(pool.run(9, fail_one), io, "task five");
  EXPECT_NO_THROW(pool.run(5, fail_one));
  EXPECT_ERROR(ThreadPool(5000), invalid_argument, "from 1 to 1024");
}

double processor_seconds() {
#ifdef _WIN32  // Its clock() tells the time on the wall.
  FILETIME created, exited, kernel, user;
  GetProcessTimes(GetCurrentProcess(), &created, &exited, &kernel, &user);
  return (std::bit_cast<std::uint64_t>(kernel) + std::bit_cast<std::uint64_t>(user)) * 1e-7;
#else
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
#endif
}

TEST(ThreadPool, SleepsWhenIdleAndWakesForWork) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const double before = processor_seconds();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(processor_seconds() - before, 0.02);
  // Each task waits for the other, so this ends only if the sleeping thread takes one.
  std::atomic<int> begun = 0;
  pool.run(2, [&](std::size_t /*task*/, std::size_t /*thread*/) {
    for (++begun; begun < 2;) std::this_thread::yield();
  });
}

class Cores : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root.path() / path).parent_path());
    std::ofstream(root.path() / path) << text << '\n';
  }
  void describe(int processor, const std::string& file, const std::string& text) const {
    write("sys/devices/system/cpu/cpu" + std::to_string(processor) + "/" + file, text);
  }
  std::size_t count(const std::vector<int>& processors = {0, 1, 2, 3, 4, 5}) const {
    return usable_cores(processors, root.path());
  }

  test::TempDir root;
};

TEST_F(Cores, FollowAffinityAndCountSiblingsOnce) {
  EXPECT_EQ(count(), 6U);
  for (int i = 0; i < 6; ++i)
    describe(i, "topology/thread_siblings_list", std::to_string(i % 3) + "," + std::to_string(i % 3 + 3));
  EXPECT_EQ(count(), 3U);
  EXPECT_EQ(count({0, 3, 4}), 2U);
}

TEST_F(Cores, LeaveOutIntelEfficiencyCoresUnlessThereAreNoOthers) {
  write("sys/devices/cpu_atom/cpus", "1,3-5");
  EXPECT_EQ(count(), 2U);
  EXPECT_EQ(count({3, 4, 5}), 3U);
}

TEST_F(Cores, KeepIntelEfficiencyCoresInReserveWhereThereAreMany) {
  EXPECT_EQ(reserve_cores({0, 1, 2, 3}, root.path()), 0U);
  write("sys/devices/cpu_atom/cpus", "2-5");
  EXPECT_EQ(reserve_cores({0, 1, 2, 3, 4, 5}, root.path()), 4U);
  EXPECT_EQ(reserve_cores({0, 1, 2}, root.path()), 0U);
  EXPECT_EQ(reserve_cores({2, 3}, root.path()), 0U);
  write("proc/self/cgroup", "0::/pod");
  write("sys/fs/cgroup/pod/cpu.max", "500000 100000");
  EXPECT_EQ(reserve_cores({0, 1, 2, 3, 4, 5}, root.path()), 3U);
}

TEST_F(Cores, LeaveOutLittleArmCores) {
  for (int i = 0; i < 6; ++i) describe(i, "cpu_capacity", i == 5 ? "1024" : i > 2 ? "850" : "380");
  EXPECT_EQ(count(), 3U);
}

TEST_F(Cores, StayWithinTheQuotaOfAnyEnclosingGroup) {
  write("proc/self/cgroup", "0::/pod/container");
  write("sys/fs/cgroup/pod/container/cpu.max", "max 100000");
  EXPECT_EQ(count(), 6U);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000");
  EXPECT_EQ(count(), 2U);

  write("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  EXPECT_EQ(count(), 1U);
}

}  // namespace
}  // namespace dunnock::base
