"""Runs a long native call on a thread of its own, as a coroutine of its caller.

The caller only ever waits in Python, so signals reach it. Callbacks are sent back to run on the caller's thread, and
the native call stands still until they return. The same hand-over turns a callback for pieces into an iterator.
"""

import _thread
import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Generator
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar, cast

from . import _core
from .errors import CancelledError, ForkError

P = ParamSpec("P")
T = TypeVar("T")

_running: set["Job"] = set()
callers: set[object] = set()
"""Those who hold a lock of the package or wait for one. That outlasts their jobs at both ends."""
_forked_during_call = False
_exiting = False


def check_process() -> None:
    if _forked_during_call:
        raise ForkError(
            "this process was forked during a call of dunnock, whose locks may stay held for ever: "
            "fork when no call is running and no stream is open, or use the start method 'spawn'"
        )


def _leave_if_exiting() -> None:
    """Ends a daemon thread silently, where it would report its cancelled call or start another."""
    if _exiting and threading.current_thread() is not threading.main_thread():
        raise SystemExit


class Job:
    """One native call. Unless `awaited`, a caller who gives up leaves it to end in the background."""

    def __init__(self, awaited: bool = True) -> None:
        self.flag = _core.Flag()
        self._awaited = awaited
        self._abandoned = False
        self._working = threading.RLock()
        self._requests: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self._answers: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def relay(self, function: Callable[P, T]) -> Callable[P, T]:
        """Returns what the worker calls to have `function` run on the caller's thread."""

        def relayed(*arguments: P.args, **keywords: P.kwargs) -> T:
            return cast(T, self._ask("call", lambda: function(*arguments, **keywords)))

        return relayed

    def report(self, progress: Callable[..., object] | None) -> Callable[..., object]:
        """Like `relay`, for a callback that the user may have left out."""
        return self.relay(progress or (lambda *_: None))

    def emit(self, item: Any) -> None:
        """Has `steps` yield the item, and returns once the next one is wanted, or none."""
        with contextlib.suppress(CancelledError):
            self._ask("yield", item)

    def steps(self, work: Callable[[], T]) -> Generator[Any, None, T]:
        """Runs `work`, and yields what it emits. Leaving in any way before its end cancels it."""
        check_process()
        _leave_if_exiting()
        try:
            # Unlike Thread.start, this has no wait in which an interrupt could leave things half done.
            _thread.start_new_thread(self._work, (work,))
            while True:
                check_process()
                kind, value = self._requests.get()
                _leave_if_exiting()
                if kind == "return":
                    return cast(T, value)
                if kind == "raise":
                    raise value
                if kind == "yield":
                    yield value
                self._answers.put(_outcome(value) if kind == "call" else (None, None))
        finally:
            value = None  # An error's traceback holds this frame.
            self._abandon()
            if self._awaited and not _forked_during_call:
                self._wait()

    def run(self, work: Callable[[], T]) -> T:
        return finish(self.steps(work))

    def _ask(self, kind: str, value: Any) -> Any:
        if not self._abandoned:
            self._requests.put((kind, value))
            answer, error = self._answers.get()
            if error is not None:
                raise error
            if not self._abandoned:
                return answer
        raise CancelledError("the call was cancelled")

    def _work(self, work: Callable[[], object]) -> None:
        with self._working:
            if self._abandoned:
                return
            _running.add(self)
            try:
                ending = ("return", work())
            except BaseException as error:
                ending = ("raise", error)
            _running.discard(self)
        self._requests.put(ending)
        del ending

    def _abandon(self) -> None:
        self.flag.set()
        self._abandoned = True
        self._answers.put((None, None))

    def _wait(self) -> None:
        """Outlasts further interrupts, since the worker still uses the caller's session."""
        interrupt = None
        while True:
            try:
                with self._working:
                    break
            except BaseException as error:
                interrupt = error
        if interrupt is not None:
            raise interrupt


def finish(steps: Generator[Any, None, T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(T, end.value)


def _outcome(call: Callable[[], object]) -> tuple[object, Exception | None]:
    # An ordinary error goes back through the native call, which may excuse one that a mere guess has caused.
    try:
        return call(), None
    except Exception as error:
        return None, error


@atexit.register
def _end_all() -> None:
    """Native code must not be running while the process destroys its static objects."""
    global _exiting
    _exiting = True
    for job in list(_running):
        job._abandon()
        with job._working:
            pass


def _after_fork() -> None:
    global _forked_during_call
    _forked_during_call |= bool(_running or callers)
    _running.clear()


os.register_at_fork(after_in_child=_after_fork)
