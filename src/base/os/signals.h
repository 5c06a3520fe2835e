#pragma once

// These change the whole process, so only the command line calls them.
namespace dunnock::base {

/// It may interrupt any code, so it may only set atomic flags or call `std::_Exit`.
using SignalHandler = void (*)(int signal);

/// For Ctrl-C.
void on_interrupt(SignalHandler handler);
/// For the request to stop that `kill`, systemd and Docker send.
void on_termination(SignalHandler handler);

/// A write to a closed pipe, or past the size that `ulimit -f` allows, then fails and does not end the process.
void ignore_write_signals();

}  // namespace dunnock::base
