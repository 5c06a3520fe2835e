"""What sessions and conversations share: a KV cache that one call at a time may use."""

import contextlib
from collections.abc import Iterator

from . import _core
from ._closing import Closable, N
from ._threads import CallLock
from .errors import CancelledError
from .model_base import ModelBase


class CacheOwner(Closable[N]):
    def __init__(self, native: N, model: ModelBase) -> None:
        self.model = model
        self._lock = CallLock()
        super().__init__(native, model)

    def close(self) -> None:
        """Frees the KV cache. A call in progress, an open stream and later calls raise `ClosedError`."""
        super().close()
        self._lock.cancel()

    @contextlib.contextmanager
    def _locked(self, streaming: bool = False) -> Iterator[_core.Cancellation]:
        self.model._runnable()
        self._check_open()
        try:
            with self._lock.hold(streaming) as cancellation:
                yield cancellation
        except CancelledError:
            self._check_open()
            raise
