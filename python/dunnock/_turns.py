"""Lets threads take turns at one session or conversation."""

import contextlib
import threading
from collections.abc import Iterator

from ._job import Job, callers, check_process
from .errors import BusyError


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: int | None = None
        self._streaming = False
        self._job: Job | None = None

    @contextlib.contextmanager
    def take(self, job: Job | None = None, streaming: bool = False) -> Iterator[None]:
        """Waits for another thread's call, but raises where the wait might never end."""
        check_process()
        if self._streaming:
            raise BusyError("a stream is still open: finish or close it first")
        if self._thread == threading.get_ident():
            raise BusyError("a call is in progress: its callbacks may only cancel it")
        caller = object()
        try:
            callers.add(caller)
            with self._lock:
                try:
                    self._thread, self._streaming, self._job = threading.get_ident(), streaming, job
                    yield
                finally:
                    self._thread, self._streaming, self._job = None, False, None
        finally:
            callers.discard(caller)

    def cancel(self) -> None:
        if job := self._job:
            job.flag.set()
