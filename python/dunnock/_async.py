"""Runs blocking calls for asyncio, so that cancelling the task stops them.

asyncio is imported where it is used, since that takes longer than many a run of the command.
"""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._inputs import Progress
from ._threads import AsyncCall, check_process, this_thread

if TYPE_CHECKING:
    from asyncio import Future

T = TypeVar("T")


class Worker:
    """The thread of one async call or stream. A pool would let long calls hold up others, and limit the batch."""

    def __init__(self) -> None:
        self.call = AsyncCall()
        self._jobs: SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = SimpleQueue()
        self._started = False

    async def run(self, work: Callable[[], T], abandon: Callable[[], None] = lambda: None) -> T:
        """If the task is cancelled, it goes on only once the work has stopped, `abandon` has run and all is undone."""
        import asyncio

        outcome: dict[str, Any] = {}
        try:
            await self._submit(work, outcome)
        except asyncio.CancelledError:
            self.call.cancel()
            self._submit(abandon, {})
            stopped = self._submit(self.call.undo, {})
            while not stopped.done():
                with contextlib.suppress(asyncio.CancelledError):  # It may be cancelled again meanwhile.
                    await asyncio.shield(stopped)
            outcome.clear()
            raise
        except GeneratorExit:  # Its loop is gone.
            self.call.cancel()
            raise
        self.call.forget_undo()
        if "error" in outcome:
            raise outcome.pop("error")
        return cast(T, outcome["value"])

    def close(self) -> None:
        """The thread ends after the work that it has been given."""
        self._jobs.put(None)

    def _submit(self, work: Callable[[], object], outcome: dict[str, Any]) -> "Future[None]":
        import asyncio

        check_process()
        done = asyncio.get_running_loop().create_future()
        self._jobs.put((functools.partial(contextvars.copy_context().run, _run_job, work, outcome), done))
        if not self._started:
            threading.Thread(target=self._serve, name="dunnock", daemon=True).start()
            self._started = True
        return done

    def _serve(self) -> None:
        this_thread.call = self.call
        while item := self._jobs.get():
            job, done = item
            job()
            del item, job  # Before the task goes on, so that a stream which it drops is closed at once.
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                done.get_loop().call_soon_threadsafe(_finish, done)


def _run_job(work: Callable[[], object], outcome: dict[str, Any]) -> None:
    try:
        outcome["value"] = work()
    except BaseException as error:
        outcome["error"] = error


def _finish(done: "Future[None]") -> None:
    if not done.cancelled():
        done.set_result(None)


async def run_async(work: Callable[[], T]) -> T:
    with contextlib.closing(Worker()) as worker:
        return await worker.run(work)


def cancellable(progress: Progress | None) -> Progress:
    """For an async call that uses no session: it can only be stopped from its progress."""

    def report(done: int, total: int) -> None:
        if this_thread.call is not None:
            this_thread.call.check()
        if progress is not None:
            progress(done, total)

    return report
