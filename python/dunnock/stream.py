"""Pieces as they are generated."""

from collections.abc import Generator
from typing import Generic, Self, TypeVar

from .results import Candidate, Generation, Piece

P = TypeVar("P", bound=Piece)
C = TypeVar("C", bound=Candidate)


class Stream(Generic[P, C]):
    """An iterator of pieces. The model runs only while the next piece is being asked for.

    Closing it cancels the rest, and so does dropping it or leaving its `with` block.
    """

    def __init__(self, steps: Generator[P, None, Generation[C]]) -> None:
        self._steps = steps
        self.result: Generation[C] | None = None
        """What the blocking call would have returned, once the iterator has run to its end."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> P:
        try:
            return next(self._steps)
        except StopIteration as end:
            self.result = self.result or end.value
            raise StopIteration from None

    def close(self) -> None:
        """Cancels what has not been generated yet."""
        self._steps.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
