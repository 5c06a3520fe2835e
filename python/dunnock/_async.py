"""Runs blocking calls for asyncio, so that cancelling the task stops them.

asyncio is imported where it is used, since that takes longer than many a run of the command.
"""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._inputs import Progress
from ._threads import AsyncCall, check_process, this_thread

if TYPE_CHECKING:
    from asyncio import Future

T = TypeVar("T")

IDLE_SECONDS = 0.5


class _Pool:
    """The threads that all async calls share. Their number follows the jobs that are running.

    A fixed number would let long calls hold up others, and limit the batch. `ThreadPoolExecutor` never lets a thread
    go, and waits for its jobs at exit.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)  # Counts the threads that no job has been promised to.

    def submit(self, job: Callable[[], None], done: "Future[None]") -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="dunnock", daemon=True).start()
        self._jobs.put((job, done))

    def _serve(self) -> None:
        while True:
            try:
                job, done = self._jobs.get(timeout=IDLE_SECONDS)
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            job()
            del job  # Before the task goes on, so that a stream which it drops is closed at once.
            self._idle.release()
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                done.get_loop().call_soon_threadsafe(done.set_result, None)


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


async def run_async(
    work: Callable[[], T], call: AsyncCall | None = None, abandon: Callable[[], None] = lambda: None
) -> T:
    """If the task is cancelled, it goes on only once the work has stopped, `abandon` has run and all is undone.

    A stream gives the same `call` for each of its pieces.
    """
    import asyncio

    check_process()
    call = call or AsyncCall()
    context = contextvars.copy_context()
    outcome: dict[str, Any] = {}
    done = asyncio.get_running_loop().create_future()
    _pool.submit(lambda: context.run(_run_job, work, call, outcome), done)
    try:
        await asyncio.shield(done)
    except asyncio.CancelledError:
        call.cancel()
        while not done.done():
            with contextlib.suppress(asyncio.CancelledError):  # It may be cancelled again meanwhile.
                await asyncio.shield(done)
        outcome.clear()
        abandon()
        call.undo()
        raise
    except GeneratorExit:  # Its loop is gone.
        call.cancel()
        raise
    call.forget_undo()
    if "error" in outcome:
        raise outcome.pop("error")
    return cast(T, outcome["value"])


def _run_job(work: Callable[[], object], call: AsyncCall, outcome: dict[str, Any]) -> None:
    this_thread.call = call
    try:
        outcome["value"] = work()
    except BaseException as error:
        outcome["error"] = error
    finally:
        this_thread.call = None


def cancellable(progress: Progress | None) -> Progress:
    """For an async call that uses no session: it can only be stopped from its progress."""

    def report(done: int, total: int) -> None:
        if this_thread.call is not None:
            this_thread.call.check()
        if progress is not None:
            progress(done, total)

    return report
