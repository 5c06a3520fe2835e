#pragma once

#include <cstddef>
#include <functional>

// A GPU's threads as fibers of one thread of the host. A warp runs until it reaches a barrier before the next one
// starts, and successive kernels take their warps and blocks in opposite orders. So a missing barrier shows.
namespace dunnock::emulated {

struct Index {
  unsigned x = 0;
  unsigned y = 0;
};

extern Index thread_index;
extern Index block_index;

/// Runs `kernel` as each thread of each block. Lanes of one warp that wait at different places are a fault.
void run_grid(Index blocks, int threads, const std::function<void()>& kernel);

void wait_for_block();

/// Memory that the lanes of a warp share. Fill in the lane's part, wait for the warp, and then read all of it.
struct alignas(64) Exchange {
  std::byte bytes[2048];
};
Exchange& next_exchange();
void wait_for_warp(int operation);

}  // namespace dunnock::emulated
