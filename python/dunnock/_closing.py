"""What models, sessions and conversations share: memory that `close` gives back."""

from typing import Any, Generic, Self, TypeVar
from weakref import WeakValueDictionary

from .errors import ClosedError

N = TypeVar("N")


class Closable(Generic[N]):
    """Owns a native object. A call that is running has its own reference, so closing never frees what is in use."""

    _kind: str

    def __init__(self, native: N, owner: "Closable[Any] | None" = None) -> None:
        self._held: N | None = native
        self._dependents: WeakValueDictionary[int, Closable[Any]] = WeakValueDictionary()
        if owner is not None:
            owner._dependents[id(self)] = self

    @property
    def closed(self) -> bool:
        """Whether `close` has been called, on it or on its model."""
        return self._held is None

    def close(self) -> None:
        """Frees its memory. A model also closes its sessions and conversations. Later calls raise `ClosedError`."""
        self._held = None
        for reference in self._dependents.valuerefs():
            if (dependent := reference()) is not None:
                dependent.close()

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _native(self) -> N:
        if (native := self._held) is None:
            raise ClosedError(f"the {self._kind} is closed")
        return native

    def _check_open(self) -> None:
        _ = self._native
