#pragma once

// The ways into the library, which runs without the GIL, and out of it into Python's callbacks.

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace dunnock::python {

namespace nb = nanobind;

/// How many threads are running the library's code.
inline std::atomic<int> running_calls = 0;

/// Set at exit and after an unsafe fork. It raises in a thread that may not go on into the library.
inline nb::handle entry_check;

/// A KeyboardInterrupt or SystemExit from a callback. It is kept since the library excuses errors while it speculates.
inline thread_local std::exception_ptr pending_interrupt;

/// Before 3.14, an interpreter that is exiting ends a daemon thread by unwinding it, which C++ would turn into an
/// abort.
[[noreturn]] inline void sleep_forever() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

/// Releases the GIL while it lives.
class Unlocked {
 public:
  Unlocked() {
    if (entry_check.is_valid()) entry_check();
    ++running_calls;
    state_ = PyEval_SaveThread();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  ~Unlocked() {
    --running_calls;
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      sleep_forever();
    }
    pending_interrupt = nullptr;
  }

 private:
  PyThreadState* state_ = nullptr;
};

/// Holds the GIL while it lives.
class Locked {
 public:
  Locked() {
    try {
      state_ = PyGILState_Ensure();
    } catch (...) {
      sleep_forever();
    }
    if (state_ == PyGILState_UNLOCKED) --running_calls;
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

  ~Locked() {
    if (state_ == PyGILState_UNLOCKED) ++running_calls;
    PyGILState_Release(state_);
  }

 private:
  PyGILState_STATE state_ = PyGILState_LOCKED;
};

template <class Work>
auto unlocked(const Work& work) {
  const Unlocked guard;
  return work();
}

/// Runs Python's signal handlers and then `work`, from code that runs without the GIL.
template <class Work>
void locked(const Work& work) {
  if (pending_interrupt) std::rethrow_exception(pending_interrupt);
  const Locked guard;
  try {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    work();
    if (entry_check.is_valid()) entry_check();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) pending_interrupt = std::current_exception();
    throw;
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    sleep_forever();
  }
}

}  // namespace dunnock::python
