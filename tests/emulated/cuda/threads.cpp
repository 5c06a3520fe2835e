#include "emulated/cuda/threads.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <stdexcept>

#include "base/memory.h"

namespace dunnock::emulated {
namespace {

constexpr int lanes = 32;
constexpr int max_threads = 1024;
// Not a power of two, so that the stacks' tops fall on different sets of the cache.
constexpr std::size_t stack_bytes = (std::size_t{64} << 10) + 320;

// What a thread waits for, beside an operation of its warp.
constexpr int ended = -1;
constexpr int at_barrier = -2;

struct Fiber {
  std::jmp_buf place;
  bool started = false;
  int waiting = ended;
  unsigned exchanges = 0;
};

std::array<Fiber, max_threads> fibers;
std::jmp_buf scheduler;
const std::function<void()>* body = nullptr;
bool backwards = false;

// `swapcontext` would make a system call each time.
// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
void wait(int reason) {
  Fiber& own = fibers[thread_index.x];
  own.waiting = reason;
  if (_setjmp(own.place) == 0) _longjmp(scheduler, 1);
}

[[noreturn]] void serve() {
  while (true) {
    (*body)();
    wait(ended);
  }
}

[[gnu::noinline]] void start(int thread) {
  static const base::Memory stacks(max_threads * stack_bytes);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks.data() + thread * stack_bytes;
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, serve, 0);
  fibers[thread].started = true;
  setcontext(&context);
}

[[gnu::noinline]] void resume(int thread) {
  thread_index.x = thread;
  if (_setjmp(scheduler) != 0) return;
  if (!fibers[thread].started) start(thread);
  _longjmp(fibers[thread].place, 1);
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

/// Runs a warp up to the next barrier, and says whether it reached one.
bool advance(int warp) {
  const int first = warp * lanes;
  do {
    for (int lane = 0; lane < lanes; ++lane) resume(first + (backwards ? lanes - 1 - lane : lane));
    for (int lane = 1; lane < lanes; ++lane) {
      if (fibers[first + lane].waiting != fibers[first].waiting) throw std::logic_error("a warp's lanes have diverged");
    }
  } while (fibers[first].waiting >= 0);
  return fibers[first].waiting == at_barrier;
}

void run_block(int warps) {
  for (int waiting = warps; waiting > 0;) {
    waiting = 0;
    for (int warp = 0; warp < warps; ++warp) waiting += advance(backwards ? warps - 1 - warp : warp) ? 1 : 0;
    if (waiting != 0 && waiting != warps) throw std::logic_error("some warps have ended while others wait for them");
  }
}

}  // namespace

Index thread_index;
Index block_index;

void run_grid(Index blocks, int threads, const std::function<void()>& kernel) {
  if (std::min(blocks.x, blocks.y) == 0 || blocks.y > 65535 || threads > max_threads || threads % lanes != 0) {
    throw std::logic_error("no GPU takes a grid of this shape");
  }
  body = &kernel;
  backwards = !backwards;
  const unsigned count = blocks.x * blocks.y;
  for (unsigned i = 0; i < count; ++i) {
    const unsigned block = backwards ? count - 1 - i : i;
    block_index = {block % blocks.x, block / blocks.x};
    run_block(threads / lanes);
  }
}

void wait_for_block() { wait(at_barrier); }

// A lane may be one operation ahead of those that are still reading, so two take turns.
Exchange& next_exchange() {
  static std::array<Exchange, 2> exchanges;
  return exchanges[fibers[thread_index.x].exchanges++ % 2];
}

void wait_for_warp(int operation) { wait(operation); }

}  // namespace dunnock::emulated
