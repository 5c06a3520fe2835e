"""Text, ids, paths and JSON as the native module takes them."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

Ids = Iterable[SupportsIndex]
"""Token ids: a list, a NumPy array, or any other iterable of integers."""
Input = str | Ids
Progress = Callable[[int, int], object]
"""Told how many tokens of how many are done."""


def native_text(text: str, name: str = "the text") -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    return text.encode()


def native_ids(ids: Ids) -> list[SupportsIndex]:
    if isinstance(ids, str | bytes | bytearray) or not isinstance(ids, Iterable):
        raise TypeError(f"expected token ids, not {type(ids).__name__}")
    return list(ids.tolist() if hasattr(ids, "tolist") else ids)


def native_input(given: Input) -> bytes | list[SupportsIndex]:
    return native_text(given) if isinstance(given, str) else native_ids(given)


def native_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a null character")
    return encoded


def native_json(value: Any) -> str:
    """Pydantic objects, such as the messages that the openai package returns, count as their dicts."""

    def as_dict(item: Any) -> Any:
        if not hasattr(item, "model_dump"):
            raise TypeError(f"{type(item).__name__} cannot be written as JSON")
        return item.model_dump(exclude_none=True)

    return json.dumps(value, default=as_dict, allow_nan=False)
