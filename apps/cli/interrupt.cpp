#include "interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace dunnock::cli {
namespace {

std::atomic<int> cancellable_depth = 0;
std::atomic<bool> cancel_requested = false;
std::atomic<bool> interrupt_seen = false;

void on_interrupt(int /*signal*/) {
  if (cancellable_depth == 0 || interrupt_seen.exchange(true)) _exit(interrupted_status);
  cancel_requested = true;
}

}  // namespace

void handle_signals() {
  struct sigaction action = {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

Cancellable::Cancellable() { ++cancellable_depth; }
Cancellable::~Cancellable() { --cancellable_depth; }

CancelFlag cancel_flag() { return &cancel_requested; }
void request_cancel() { cancel_requested = true; }
bool interrupted() { return interrupt_seen; }

void clear_interrupt() {
  if (interrupt_seen.exchange(false)) cancel_requested = false;
}

}  // namespace dunnock::cli
