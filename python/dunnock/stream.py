"""Pieces as they are generated."""

import contextlib
from collections.abc import Callable, Generator
from typing import Generic, Self, TypeVar, cast

from ._async import run_async
from ._threads import AsyncCall
from .errors import BusyError, CancelledError, ClosedError
from .results import Candidate, Generation, Piece

P = TypeVar("P", bound=Piece)
C = TypeVar("C", bound=Candidate)
Pieces = Generator[P, None, Generation[C]]


def finish(pieces: Pieces[P, C]) -> Generation[C]:
    while True:
        try:
            next(pieces)
        except StopIteration as end:
            return cast(Generation[C], end.value)


class Stream(Generic[P, C]):
    """An iterator of pieces. The model runs only while the next piece is being asked for.

    Closing it cancels the rest, and so does dropping it or leaving its `with` block.
    """

    def __init__(self, pieces: Pieces[P, C]) -> None:
        self._pieces = pieces
        self.result: Generation[C] | None = None
        """What the blocking call would have returned, once the iterator has run to its end."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> P:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self.result = self.result or end.value
            raise StopIteration from None

    def close(self) -> None:
        """Cancels what has not been generated yet."""
        self._pieces.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(Generic[P, C]):
    """A `Stream` for `async for`. Nothing is checked or run before the first piece is asked for.

    Cancelling the task that waits for a piece stops the model and ends the stream. So does `aclose`, dropping the
    stream, or leaving its `async with` block.
    """

    def __init__(self, start: Callable[[], Stream[P, C]]) -> None:
        self._start = start
        self._stream: Stream[P, C] | None = None
        self._call = AsyncCall()
        self._waiting = self._ended = False
        self.result: Generation[C] | None = None
        """What the blocking call would have returned, once the iterator has run to its end."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> P:
        if self._waiting:
            raise BusyError("another task is waiting for this stream's next piece")
        if self._ended:
            raise StopAsyncIteration
        self._waiting, piece = True, None
        try:
            piece = await run_async(self._pull, self._call, self._abandon)
        except CancelledError:
            if not self._ended:
                raise
        finally:
            self._waiting = False
            if self._ended:  # Another task has closed it, and this piece reaches nobody.
                self._abandon()
            if piece is None or self._ended:
                self._end()
        if piece is None or self._ended:
            raise StopAsyncIteration
        return piece

    async def aclose(self) -> None:
        """Cancels what has not been generated yet. A task that is waiting for a piece sees the stream end."""
        import asyncio

        if self._waiting:
            self._ended = True
            self._call.cancel()
        while self._waiting:
            await asyncio.sleep(0.001)
        self._end()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        self._end()

    def _pull(self) -> P | None:
        self._stream = self._stream or self._start()
        piece = next(self._stream, None)
        self.result = self._stream.result
        return piece

    def _abandon(self) -> None:
        """As an error would, this leaves the session as it was."""
        self.result = None
        if self._stream is not None:
            with contextlib.suppress(CancelledError, ClosedError):
                self._stream._pieces.throw(CancelledError("the call was cancelled"))

    def _end(self) -> None:
        """No step of the model is needed, so this need not leave the loop's thread."""
        self._ended = True
        stream, self._stream = self._stream, None
        if stream is not None:
            with contextlib.suppress(ValueError):  # It is still running if the loop was closed under its task.
                stream.close()
