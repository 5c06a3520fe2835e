#pragma once

#include "dunnock/options.h"

namespace dunnock::cli {

inline constexpr int interrupted_status = 130;

/// From now on Ctrl-C ends the program at once, except inside a Cancellable. A closed pipe, or a file past the
/// size that `ulimit -f` allows, fails the write and is no signal.
void handle_signals();

/// While one lives, Ctrl-C sets `cancel_flag` instead, so that work can end with what it has. A second Ctrl-C still
/// ends the program.
class Cancellable {
 public:
  Cancellable();
  ~Cancellable();
  Cancellable(const Cancellable&) = delete;
  Cancellable& operator=(const Cancellable&) = delete;
};

/// True after Ctrl-C, and once nobody reads the output.
CancelFlag cancel_flag();

/// Sets `cancel_flag`, though not `interrupted`.
void request_cancel();

/// Whether Ctrl-C was pressed. If it is so when a command returns, the exit status is 130.
bool interrupted();

/// Forgets a Ctrl-C that has been dealt with.
void clear_interrupt();

}  // namespace dunnock::cli
