"""Keeps calls safe among threads, across fork(), and at exit."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from . import _core
from .errors import BusyError, CancelledError, ForkError

T = TypeVar("T")
Report = Callable[..., object]

_lock_users: set[object] = set()
"""The calls that hold a lock or wait for one."""
_forked_during_call = False
_exiting_thread: int | None = None


def check_process() -> None:
    """Raises if this thread may not use the library."""
    if _forked_during_call:
        raise ForkError(
            "this process was forked during a call of dunnock, whose locks may stay held for ever: "
            "fork when no call is running and no stream is open, or use the start method 'spawn'"
        )
    if _exiting_thread not in (None, threading.get_ident()):
        raise SystemExit  # It ends a daemon thread silently.


class AsyncCall:
    """Lets a task stop the blocking call that a thread runs for it."""

    def __init__(self) -> None:
        self.cancelled = False
        self.cancellation: _core.Cancellation | None = None
        """That of the lock which the call holds."""
        self._undo: Callable[[], None] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if (cancellation := self.cancellation) is not None:
            cancellation.set()

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError("the call was cancelled")

    @contextlib.contextmanager
    def holding(self, lock: threading.Lock, cancellation: _core.Cancellation) -> Iterator[None]:
        """Takes `lock`, unless the call is cancelled while it waits."""
        while not lock.acquire(timeout=0.01):
            self.check()
        try:
            self.cancellation = cancellation
            self.check()
            yield
        finally:
            self.cancellation = None
            lock.release()

    def commit(self, undo: Callable[[], None]) -> None:
        """The task may yet be cancelled, between the end of the work and its own next turn."""
        self.check()
        self._undo = undo

    def undo(self) -> None:
        undo, self._undo = self._undo, None
        if undo is not None:
            undo()

    def forget_undo(self) -> None:
        self._undo = None


class _ThisThread(threading.local):
    call: AsyncCall | None = None


this_thread = _ThisThread()


class CallLock:
    """Lets one call at a time use a session or a conversation."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._streaming = False
        self._call: AsyncCall | None = None
        self._cancellation = _core.Cancellation()

    @contextlib.contextmanager
    def hold(self, streaming: bool = False) -> Iterator[_core.Cancellation]:
        """Waits for another thread's call, but raises where the wait might never end."""
        check_process()
        if self._streaming:
            raise BusyError("a stream is still open: finish or close it first")
        if self._thread == threading.get_ident():
            raise BusyError("a call is in progress: its callbacks may only cancel it")
        user, cancellation, call = object(), _core.Cancellation(), this_thread.call
        if call is not None and call.cancellation is not None:  # This is a call of its own, from a callback.
            call = None
        try:
            _lock_users.add(user)
            with self._lock if call is None else call.holding(self._lock, cancellation):
                try:
                    self._cancellation, self._call = cancellation, call
                    self._thread, self._streaming = threading.get_ident(), streaming
                    yield cancellation
                finally:
                    self._thread, self._streaming, self._call = None, False, None
        finally:
            _lock_users.discard(user)

    def cancel(self) -> None:
        self._cancellation.set()

    def commit(self, undo: Callable[[], None]) -> None:
        """Ends a call that has changed something. If its task is cancelled, this raises, or else `undo` runs later."""
        cancellation = self._cancellation

        def undo_if_last() -> None:
            if self._lock.acquire(blocking=False):
                try:
                    if self._cancellation is cancellation:  # No other call has seen the change.
                        undo()
                finally:
                    self._lock.release()

        if self._call is not None:
            self._call.commit(undo_if_last)


def run_interruptibly(work: Callable[[Report], T], progress: Report | None) -> T:
    """Runs `work`, which has no steps to stop between, on a thread, so that Ctrl-C reaches the caller at once.

    What it reports goes to `progress` on the caller's thread. Work whose caller has left ends at its next report.
    """
    events: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    may_go_on: SimpleQueue[bool] = SimpleQueue()

    def report(*arguments: object) -> None:
        events.put(("progress", arguments))
        if not may_go_on.get():
            may_go_on.put(False)
            raise CancelledError("the call was cancelled")

    def run() -> None:
        try:
            events.put(("result", work(report)))
        except BaseException as error:
            events.put(("error", error))

    check_process()
    thread = threading.Thread(target=run, daemon=True)
    try:
        _lock_users.add(thread)
        thread.start()
        kind, value = events.get()
        while kind == "progress":
            if progress is not None:
                progress(*value)
            may_go_on.put(True)
            kind, value = events.get()
        thread.join()
    finally:
        may_go_on.put(False)
        _lock_users.discard(thread)
    if kind == "error":
        raise value
    return cast(T, value)


@atexit.register
def _end_calls() -> None:
    """The library must not be running while the process destroys its static objects."""
    global _exiting_thread
    _exiting_thread = threading.get_ident()
    _core.set_entry_check(check_process)
    while not _forked_during_call and _core.running_calls():
        time.sleep(0.001)


def _after_fork() -> None:
    global _forked_during_call
    if _lock_users or _core.running_calls():
        _forked_during_call = True
        _core.set_entry_check(check_process)


os.register_at_fork(after_in_child=_after_fork)
