"""The filters and the draw on their own, for logits from any source, and what a sampler of your own is given.

Logits are one row or a batch of rows. float16 is read as it is, and any other type as float32. -inf marks a banned
token. A NaN, a +inf or a row with no token left is an error.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._hooks import Draw, Sampler
from ._inputs import native_ids
from .errors import InvalidArgumentError
from .options import PenaltyOptions, native_options

__all__ = ["Draw", "Sampler", "Samples", "filter", "sample"]


class Samples(NamedTuple):
    """One entry for each row of a batch, or scalars for a single row."""

    ids: NDArray[np.int32]
    probabilities: NDArray[np.float32]
    """Among the tokens that the filters kept."""


def filter(
    logits: ArrayLike,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    *,
    history: Iterable[Any] = (),
    prompt_size: int = 0,
    **penalties: Unpack[PenaltyOptions],
) -> NDArray[np.float32]:
    """Returns the logits after bias, penalties and temperature, with -inf for each dropped token.

    The penalties look at `history`: ids for all rows, or a list of ids for each. Its first `prompt_size` tokens count
    only for `repetition_penalty` and `no_repeat_ngram`.
    """
    rows, shape = _rows(logits)
    options = _options(penalties, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p)
    place = {"candidate": 0, "position": 0, "prompt_size": prompt_size}
    filtered = np.empty(shape, np.float32)
    if len(rows):
        _core.filter(rows, options, place, _histories(history, len(rows)), filtered)
    return filtered


def sample(
    logits: ArrayLike,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    min_p: float = 0.0,
    *,
    seed: int | None = None,
    candidate: int = 0,
    position: int = 0,
    history: Iterable[Any] = (),
    prompt_size: int = 0,
    **penalties: Unpack[PenaltyOptions],
) -> Samples:
    """Filters each row as `filter` does, and draws a token from it.

    The random number is a function of `seed`, `position` and the candidate alone, and row `i` draws as candidate
    `candidate + i`. With no seed, or with -1, a random one is used.
    """
    rows, shape = _rows(logits)
    options = _options(penalties, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p, seed=seed)
    place = {"candidate": candidate, "position": position, "prompt_size": prompt_size}
    ids, probabilities = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
    if len(rows):
        _core.sample(rows, options, place, _histories(history, len(rows)), ids, probabilities)
    return Samples(ids.reshape(shape[:-1])[()], probabilities.reshape(shape[:-1])[()])


def _rows(logits: ArrayLike) -> tuple[NDArray[Any], tuple[int, ...]]:
    array = np.asarray(logits)
    if array.ndim == 0 or array.shape[-1] == 0 or array.dtype.kind not in "fiu":
        raise InvalidArgumentError(f"logits must be rows of numbers, not {array.dtype} of shape {array.shape}")
    rows = np.require(array, np.float16 if array.dtype == np.float16 else np.float32, ["C", "A"])
    return rows.reshape(-1, array.shape[-1]), array.shape


def _options(penalties: PenaltyOptions, **filters: float | None) -> _core.Options:
    return native_options({**penalties, **filters}, [*PenaltyOptions.__optional_keys__, *filters])


def _histories(history: Iterable[Any], rows: int) -> list[list[SupportsIndex]]:
    given: list[Any] = native_ids(history)
    if not given or not isinstance(given[0], Iterable):
        return [given] * rows
    if len(given) != rows:
        raise InvalidArgumentError(f"there are {len(given)} histories for {rows} rows of logits")
    return [native_ids(one) for one in given]
