"""Samplers and constraints written in Python, as the native module calls them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .constraints import ConstraintState
from .errors import BadOutputError


@dataclass(frozen=True)
class Draw:
    """Everything, beside the logits, that a sampler may want to know."""

    history: NDArray[np.int32]
    """Every token before the one to draw."""
    prompt_size: int
    """How many of those were given rather than generated."""
    seed: int
    candidate: int
    position: int


Sampler = Callable[[NDArray[np.float32], Draw], SupportsIndex]
"""Picks a token from the model's own logits, which have -inf where a constraint forbids one."""


def native_sampler(sampler: Sampler) -> Callable[..., int]:
    def pick(logits: bytearray, history: bytes, *numbers: int) -> int:
        token = sampler(np.frombuffer(logits, np.float32), Draw(np.frombuffer(history, np.int32), *numbers))
        try:
            return operator.index(token)
        except TypeError:
            raise BadOutputError(f"the sampler returned a {type(token).__name__}, not a token id") from None

    return pick


class NativeState:
    def __init__(self, state: ConstraintState, vocabulary_size: int) -> None:
        if not isinstance(state, ConstraintState):
            raise BadOutputError(f"the constraint gave a {type(state).__name__}, not a ConstraintState")
        self.mask = lambda: _packed(state.allowed(), vocabulary_size)
        self.complete = lambda: bool(state.complete())
        self.advance = state.advance
        self.copy = lambda: NativeState(state.copy(), vocabulary_size)


def _packed(allowed: Any, size: int) -> bytes:
    array = np.asarray(allowed if hasattr(allowed, "__array__") else list(allowed))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise BadOutputError(f"a constraint must allow ids or bools, not {array.dtype} of shape {array.shape}")
    if array.dtype.kind == "b":
        if len(array) > size:
            raise BadOutputError(f"the constraint's mask has {len(array)} entries, for a vocabulary of {size}")
        mask = array
    else:
        if (outside := array[(array < 0) | (array >= size)]).size:
            raise BadOutputError(f"the constraint allows the id {outside[0]}, outside the vocabulary of {size}")
        mask = np.zeros(size, bool)
        mask[array.astype(np.intp)] = True
    return np.packbits(mask, bitorder="little").tobytes()
