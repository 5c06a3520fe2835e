"""Text, ids, paths and JSON as the native module takes them."""

import dataclasses
import datetime
import enum
import json
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsIndex, TypeVar

from ._json_types import class_type

T = TypeVar("T")

Ids = Iterable[SupportsIndex]
"""Token ids: a list, a NumPy array, or any other iterable of integers."""
Input = str | Ids
Progress = Callable[[int, int], object]
"""Told how many tokens of how many are done."""
Name = str | os.PathLike[str]
Adapters = Name | Iterable[Name] | Mapping[str, float] | Mapping[os.PathLike[str], float] | None
"""A PEFT folder, a .gguf adapter or "owner/name" on the Hub; a list of those; or a dict from each to its scale."""


def native_text(text: str, name: str = "the text") -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    return text.encode()


def checked_template(template: str | None) -> str | None:
    if template is not None:
        native_text(template, "the template")
    return template


def as_list(items: Iterable[T], name: str) -> list[T]:
    """Refuses what is iterable only by accident: a string would give its letters, and bytes their values."""
    given = items.tolist() if hasattr(items, "tolist") else items
    if isinstance(given, str):
        raise TypeError(f"{name} must be a list, not one string")
    # A torch Dataset can be iterated by its indexes, and is no Iterable.
    if isinstance(given, bytes | bytearray) or not (isinstance(given, Iterable) or hasattr(given, "__getitem__")):
        raise TypeError(f"{name} must be a list, not {type(given).__name__}")
    return list(given)


def native_ids(ids: Ids) -> list[SupportsIndex]:
    return as_list(ids, "token ids")


def native_input(given: Input) -> bytes | list[SupportsIndex]:
    return native_text(given) if isinstance(given, str) else as_list(given, "an input that is not a str")


def native_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a null character")
    return encoded


def lasting_name(name: Name) -> Name:
    """It means the same in another folder."""
    return os.path.abspath(name) if os.path.exists(name) else name


def adapter_scales(adapters: Adapters) -> dict[Any, float]:
    if isinstance(adapters, Mapping):
        return {lasting_name(name): scale for name, scale in adapters.items()}
    names = [adapters] if isinstance(adapters, str | os.PathLike) else as_list(adapters or (), "lora")
    return dict(Counter(map(lasting_name, names)))


def native_adapters(scales: Mapping[Any, float]) -> list[tuple[bytes, float]]:
    return [(native_path(name), scale) for name, scale in scales.items()]


def native_json(value: Any, for_model: bool = False) -> str:
    """Pydantic objects, such as the openai package's messages, count as their dicts, and classes as their schemas.

    A text `for_model` to read has no escapes for letters.
    """

    def as_plain(item: Any) -> Any:
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, type):
            return class_type(item).schema
        if hasattr(item, "model_dump"):
            return item.model_dump(exclude_none=True)
        if hasattr(item, "tolist"):
            return item.tolist()
        if dataclasses.is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        if for_model and isinstance(item, datetime.date | os.PathLike | uuid.UUID):
            return str(item)
        if for_model and isinstance(item, set | frozenset):
            return sorted(item, key=repr)
        if isinstance(item, enum.Enum):
            return item.value
        raise TypeError(f"{type(item).__name__} cannot be written as JSON")

    return json.dumps(value, default=as_plain, ensure_ascii=not for_model)
