"""Python's type annotations as JSON Schemas, and JSON values as instances of those types."""

import collections.abc
import dataclasses
import datetime
import enum
import inspect
import json
import pathlib
import types
import typing
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Union

Schema = dict[str, Any]


class JsonType(NamedTuple):
    schema: Schema
    convert: Callable[[Any], Any] = lambda value: value
    """Makes the Python value of a JSON value that fits the schema."""


_SIMPLE: dict[object, JsonType] = {
    Any: JsonType({}),
    object: JsonType({}),
    types.NoneType: JsonType({"type": "null"}),
    bool: JsonType({"type": "boolean"}),
    int: JsonType({"type": "integer"}, int),
    float: JsonType({"type": "number"}, float),
    str: JsonType({"type": "string"}),
    pathlib.Path: JsonType({"type": "string"}, pathlib.Path),
    uuid.UUID: JsonType({"type": "string", "format": "uuid"}, uuid.UUID),
    datetime.date: JsonType({"type": "string", "format": "date"}, datetime.date.fromisoformat),
    datetime.datetime: JsonType({"type": "string", "format": "date-time"}, datetime.datetime.fromisoformat),
}
_SEQUENCES = (list, collections.abc.Sequence, collections.abc.Collection, collections.abc.Iterable)


def class_type(kind: type) -> JsonType:
    """For a Pydantic model, a dataclass, a TypedDict, or any other class that may be an annotation."""
    if hasattr(kind, "model_json_schema"):
        return _pydantic_type(kind)
    reader = _Reader()
    return reader.with_definitions(reader.read(kind, kind.__name__))


def object_type(name: str, annotations: Mapping[str, Any], required: Collection[str]) -> JsonType:
    """An object with these keys, which converts to a dict. `name` is for errors."""
    reader = _Reader()
    return reader.with_definitions(reader.read_object(name, annotations, required))


def _pydantic_type(kind: Any) -> JsonType:
    return JsonType(kind.model_json_schema(), lambda value: kind.model_validate_json(json.dumps(value)))


class _Reader:
    def __init__(self) -> None:
        self._definitions: Schema = {}
        self._open_classes: list[type] = []

    def with_definitions(self, root: JsonType) -> JsonType:
        return root._replace(schema=root.schema | {"$defs": self._definitions}) if self._definitions else root

    def read(self, annotation: Any, place: str) -> JsonType:
        kind, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if kind in (typing.Required, typing.NotRequired):
            return self.read(arguments[0], place)
        if isinstance(kind, typing.NewType):
            return self.read(kind.__supertype__, place)
        if kind is Annotated and all(isinstance(note, str) for note in arguments[1:]):
            inner = self.read(arguments[0], place)
            return inner._replace(schema=inner.schema | {"description": " ".join(arguments[1:])})
        if kind is Literal:
            return _one_of(arguments)
        if kind in (Union, types.UnionType):
            return self._read_union(arguments, place)
        if kind in _SIMPLE:
            return _SIMPLE[kind]
        if kind is tuple and arguments and arguments[-1] is not ...:
            return self._read_tuple(arguments, place)
        if kind in (*_SEQUENCES, tuple, set, frozenset):
            item, make = self.read(arguments[0] if arguments else Any, place), list if kind in _SEQUENCES else kind
            unique = {"uniqueItems": True} if kind in (set, frozenset) else {}
            return JsonType({"type": "array", "items": item.schema} | unique, lambda v: make(map(item.convert, v)))
        if kind in (dict, collections.abc.Mapping) and arguments[:1] in ((), (str,), (Any,)):
            item = self.read(arguments[1] if arguments else Any, place)
            schema = {"type": "object", "additionalProperties": item.schema or True}
            return JsonType(schema, lambda value: {key: item.convert(one) for key, one in value.items()})
        if isinstance(kind, enum.EnumMeta):
            return _one_of(list(kind))
        if hasattr(kind, "model_json_schema"):
            return self._read_pydantic(kind, place)
        if isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__")):
            return self._read_class(kind, place)
        raise _refusal(place, f"has the type {inspect.formatannotation(annotation)}")

    def read_object(self, name: str, annotations: Mapping[str, Any], required: Collection[str]) -> JsonType:
        members = {key: self.read(annotation, f"{key!r} of {name}") for key, annotation in annotations.items()}
        schema = {
            "type": "object",
            "properties": {key: dict(member.schema) for key, member in members.items()},
            "required": [key for key in members if key in required],
        }
        return JsonType(schema, lambda given: {k: one.convert(given[k]) for k, one in members.items() if k in given})

    def _read_class(self, kind: Any, place: str) -> JsonType:
        if kind in self._open_classes:
            raise _refusal(place, f"holds a {kind.__name__} inside another")
        hints = typing.get_type_hints(kind, include_extras=True)
        if dataclasses.is_dataclass(kind):
            fields = [field for field in dataclasses.fields(kind) if field.init]
            hints = {field.name: hints[field.name] for field in fields}
            required = [one.name for one in fields if one.default is one.default_factory is dataclasses.MISSING]
        else:
            # The class itself overlooks these marks in annotations that are strings.
            marks = {key: typing.get_origin(hint) for key, hint in hints.items()}
            required = [key for key in kind.__required_keys__ if marks[key] is not typing.NotRequired]
            required += [key for key, mark in marks.items() if mark is typing.Required]
        self._open_classes.append(kind)
        members = self.read_object(kind.__name__, hints, required)
        self._open_classes.pop()
        make: Any = kind
        return JsonType(members.schema, lambda value: make(**members.convert(value)))

    def _read_pydantic(self, kind: type, place: str) -> JsonType:
        """Its references start from the root, so its definitions move there."""
        model = _pydantic_type(kind)
        for name, schema in model.schema.get("$defs", {}).items():
            if self._definitions.setdefault(name, schema) != schema:
                raise _refusal(place, f"uses a second class named {name}")
        return model._replace(schema={key: value for key, value in model.schema.items() if key != "$defs"})

    def _read_tuple(self, arguments: tuple[Any, ...], place: str) -> JsonType:
        items = [self.read(argument, place) for argument in arguments]
        size = {"minItems": len(items), "maxItems": len(items)}
        schema = {"type": "array", "prefixItems": [item.schema for item in items]} | size
        return JsonType(schema, lambda values: tuple(i.convert(v) for i, v in zip(items, values, strict=True)))

    def _read_union(self, arguments: tuple[Any, ...], place: str) -> JsonType:
        members = [self.read(argument, place) for argument in arguments]
        # A value's JSON type, or the value itself, has to tell which member it is.
        open_types = [member.schema.get("type", "object") for member in members if "enum" not in member.schema]
        if len(set(open_types)) < len(open_types):
            raise _refusal(place, "is a union whose members look alike in JSON")
        ordered = sorted(members, key=lambda one: ("enum" not in one.schema, one.schema.get("type") != "integer"))

        def convert(value: Any) -> Any:
            fitting = (member for member in ordered if _may_be(member.schema, value))
            return next(fitting, JsonType({})).convert(value)

        return JsonType({"anyOf": [member.schema for member in members]}, convert)


def _one_of(choices: Collection[Any]) -> JsonType:
    choices = list(choices)
    values = [choice.value if isinstance(choice, enum.Enum) else choice for choice in choices]
    kinds = {_type_name(value) for value in values}
    schema = {"type": kinds.pop()} if len(kinds) == 1 else {}
    return JsonType(schema | {"enum": values}, lambda value: choices[values.index(value)])


def _type_name(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        return "object" if isinstance(value, dict) else "array"
    return str(_SIMPLE.get(type(value), _SIMPLE[str]).schema["type"])


def _may_be(schema: Schema, value: object) -> bool:
    if "enum" in schema:
        return value in schema["enum"]
    wanted, found = schema.get("type", "object"), _type_name(value)
    return bool(wanted == found or (wanted, found) == ("number", "integer"))


def _refusal(place: str, fault: str) -> TypeError:
    return TypeError(f"{place} {fault}, which dunnock cannot make a JSON Schema of: use a Pydantic class or a schema")
