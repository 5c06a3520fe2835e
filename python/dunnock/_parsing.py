"""Generated JSON as a Python value."""

import json
import pkgutil
from typing import Any, Self

from ._json_types import class_type
from .errors import BadOutputError


class SchemaClass:
    """The class that was given as a schema. It is pickled by name, so that a result can go where the class is not."""

    def __init__(self, kind: type | str) -> None:
        self._kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
        kind = self._kind
        return SchemaClass, (kind if isinstance(kind, str) else f"{kind.__module__}:{kind.__qualname__}",)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def instance(self, text: str) -> Any:
        kind: Any = self._kind
        if isinstance(kind, str):
            try:
                kind = pkgutil.resolve_name(kind)
            except (ImportError, AttributeError, ValueError):
                raise TypeError(f"this result was pickled, and its class {kind} cannot be imported") from None
        if hasattr(kind, "model_validate_json"):
            return kind.model_validate_json(text)
        return class_type(kind).convert(json.loads(text))


def parse(text: str, finish_reason: str, schema: SchemaClass | None) -> Any:
    cut = BadOutputError(f"the JSON is unfinished, since its finish_reason is {finish_reason!r}")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise (BadOutputError(f"the text is not JSON: {error}") if finish_reason == "stop" else cut) from None
    if finish_reason != "stop" and type(value) in (int, float):  # More digits might have followed.
        raise cut
    return value if schema is None else schema.instance(text)
