"""Samplers and constraints written in Python, as the native module calls them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._job import Job
from .constraints import ConstraintState
from .errors import BadOutputError
from .sampling import Draw, Sampler


def native_sampler(sampler: Sampler, job: Job) -> Callable[..., int]:
    def pick(logits: bytearray, history: bytes, *numbers: int) -> int:
        token = sampler(np.frombuffer(logits, np.float32), Draw(np.frombuffer(history, np.int32), *numbers))
        try:
            return operator.index(token)
        except TypeError:
            raise BadOutputError(f"the sampler returned a {type(token).__name__}, not a token id") from None

    return job.relay(pick)


def native_state(state: ConstraintState, vocabulary_size: int, job: Job) -> "NativeState":
    if not isinstance(state, ConstraintState):
        raise BadOutputError(f"the constraint gave a {type(state).__name__}, not a ConstraintState")
    return NativeState(state, vocabulary_size, job)


class NativeState:
    def __init__(self, state: ConstraintState, vocabulary_size: int, job: Job) -> None:
        self.mask = job.relay(lambda: _packed(state.allowed(), vocabulary_size))
        self.complete = job.relay(lambda: bool(state.complete()))
        self.advance = job.relay(state.advance)
        self.copy = job.relay(lambda: native_state(state.copy(), vocabulary_size, job))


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
