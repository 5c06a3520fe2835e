#include "base/os/signals.h"

#include <csignal>

namespace dunnock::base {
namespace {

void handle(int signal, SignalHandler handler) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void on_interrupt(SignalHandler handler) { handle(SIGINT, handler); }
void on_termination(SignalHandler handler) { handle(SIGTERM, handler); }

void ignore_write_signals() {
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
}

}  // namespace dunnock::base
