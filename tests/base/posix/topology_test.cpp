#include "base/os/topology.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/memory.h"
#include "base/os/cores.h"

namespace dunnock::base {
namespace {

/// A topology is read once, so each made-up one needs a process of its own.
[[noreturn]] void check_made_up_machine(const char* machine, std::size_t cache_bytes, bool has_nodes) {
  setenv("HWLOC_SYNTHETIC", machine, 1);
  const Memory memory(1 << 20);
  const bool right = core_cache_bytes() == cache_bytes && !interleave_over_nodes(memory.data(), 1 << 20, 1) &&
                     interleave_over_nodes(memory.data(), 1 << 20, 1000) == has_nodes;
  memory.data()[5000] = {};
  std::_Exit(right ? 0 : 1);
}

TEST(Topology, WeightsAreInterleavedOnlyWhereThreadsNeedSeveralNodes) {
  if (!DUNNOCK_HWLOC || usable_cores() < 2) GTEST_SKIP() << "it needs hwloc and two cores";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(check_made_up_machine("numa:256 l2:1(size=262144) core:1 pu:1", 262144, true), testing::ExitedWithCode(0),
              "");
  EXPECT_EXIT(check_made_up_machine("numa:1 l2:256(size=1048576) core:1 pu:1", 1048576, false),
              testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace dunnock::base
