#include "interrupt.h"

#include <atomic>
#include <cstdlib>

#include "base/os/signals.h"

namespace dunnock::cli {
namespace {

std::atomic<int> cancellable_depth = 0;
std::atomic<bool> cancel_requested = false;
std::atomic<bool> interrupt_seen = false;

void on_interrupt(int /*signal*/) {
  if (cancellable_depth == 0 || interrupt_seen.exchange(true)) std::_Exit(interrupted_status);
  cancel_requested = true;
}

}  // namespace

void handle_signals() {
  base::on_interrupt(on_interrupt);
  base::ignore_write_signals();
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
