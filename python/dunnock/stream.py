"""Pieces as they are generated."""

from collections.abc import Generator
from typing import Generic, Self, TypeVar, cast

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
