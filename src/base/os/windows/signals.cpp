#include "base/os/signals.h"

#include <atomic>
#include <csignal>

#include "base/os/windows/system.h"

namespace dunnock::base {
namespace {

std::atomic<SignalHandler> interrupt_handler = nullptr;
std::atomic<SignalHandler> termination_handler = nullptr;

// Windows calls these on a new thread, the latest first, until one of them takes the event.
BOOL WINAPI take_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT) return FALSE;
  interrupt_handler.load()(SIGINT);
  return TRUE;
}

BOOL WINAPI take_termination(DWORD event) {
  if (event == CTRL_C_EVENT) return FALSE;
  termination_handler.load()(SIGTERM);
  // Once the console is closing, a return would end the program before it has finished.
  if (event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

void on_interrupt(SignalHandler handler) {
  if (interrupt_handler.exchange(handler) == nullptr) SetConsoleCtrlHandler(take_interrupt, TRUE);
}

void on_termination(SignalHandler handler) {
  if (termination_handler.exchange(handler) == nullptr) SetConsoleCtrlHandler(take_termination, TRUE);
}

// Here such a write just fails.
void ignore_write_signals() {}

}  // namespace dunnock::base
