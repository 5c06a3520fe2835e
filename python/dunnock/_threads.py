"""Keeps calls safe among threads, across fork(), and at exit."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Iterator

from . import _core
from .errors import BusyError, ForkError

_lock_users: set[object] = set()
"""The calls that hold a CallLock or wait for one."""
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


class CallLock:
    """Lets one call at a time use a session or a conversation."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._streaming = False
        self._cancellation = _core.Cancellation()

    @contextlib.contextmanager
    def hold(self, streaming: bool = False) -> Iterator[_core.Cancellation]:
        """Waits for another thread's call, but raises where the wait might never end."""
        check_process()
        if self._streaming:
            raise BusyError("a stream is still open: finish or close it first")
        if self._thread == threading.get_ident():
            raise BusyError("a call is in progress: its callbacks may only cancel it")
        user = object()
        try:
            _lock_users.add(user)
            with self._lock:
                try:
                    self._cancellation = _core.Cancellation()
                    self._thread, self._streaming = threading.get_ident(), streaming
                    yield self._cancellation
                finally:
                    self._thread, self._streaming = None, False
        finally:
            _lock_users.discard(user)

    def cancel(self) -> None:
        self._cancellation.set()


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
