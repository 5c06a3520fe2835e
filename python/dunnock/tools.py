"""Functions and classes as tools: their declarations, and running the calls that a model makes."""

import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._inputs import as_list, native_json
from ._json_types import JsonType, class_type, object_type
from .errors import BadOutputError
from .results import Message

Tool = Mapping[str, Any] | Callable[..., Any]
"""A declaration in the shape of OpenAI's chat API, a function, or a Pydantic class, dataclass or TypedDict."""


def declare_tool(tool: Callable[..., Any]) -> dict[str, Any]:
    """What the model is told of a function or class, in OpenAI's shape, from its annotations and its docstring."""
    description, notes = _read_docstring(_docstring(tool))
    parameters = _parameters(tool).schema
    parameters = {key: value for key, value in parameters.items() if key not in ("title", "description")}
    for name, schema in parameters.get("properties", {}).items():
        if name in notes:
            schema.setdefault("description", notes[name])
    function = {"name": tool_name(tool), "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def run_tools(tool_calls: Iterable[Mapping[str, Any]], tools: Iterable[Tool]) -> list[Message]:
    """Calls the function that each of a reply's `tool_calls` names, and returns the results as messages to send.

    Arguments get the types that the function declares. A result that is no string is written as JSON. An exception in a
    function comes out of this call.
    """
    functions = {tool_name(tool): tool for tool in as_list(tools, "tools") if callable(tool)}
    calls = as_list(tool_calls, "tool_calls")
    bound = [_bind(call["function"], functions) for call in calls]  # First, so that a bad call runs none.
    messages = []
    for call, run in zip(calls, bound, strict=True):
        content = result if isinstance(result := run(), str) else native_json(result, for_model=True)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return messages


def tool_name(tool: Callable[..., Any]) -> str:
    name: str = getattr(_unwrapped(tool), "__name__", "")
    if not name.isidentifier():
        raise TypeError(f"a tool needs a name, which {name or type(tool).__name__} lacks: write it with def")
    return name


def _unwrapped(tool: Callable[..., Any]) -> Callable[..., Any]:
    return tool.func if isinstance(tool, functools.partial) else tool


def _parameters(tool: Callable[..., Any]) -> JsonType:
    if isinstance(tool, type):
        return class_type(tool)
    name = tool_name(tool)
    fixed = tool.keywords if isinstance(tool, functools.partial) else {}
    annotations, required = {}, []
    for key, parameter in inspect.signature(tool).parameters.items():
        if key in fixed or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if type(parameter.default).__name__ == "FieldInfo":
            raise TypeError(f"{key!r} of {name} has a Pydantic Field as its default: use a Pydantic class")
        annotations[key] = Any if parameter.annotation is parameter.empty else parameter.annotation
        if parameter.default is parameter.empty:
            required.append(key)
    # Only these are resolved, since the others may name what is imported for type checkers alone.
    holder = type(name, (), {"__annotations__": annotations})
    scope = getattr(inspect.unwrap(_unwrapped(tool)), "__globals__", {})
    try:
        return object_type(name, typing.get_type_hints(holder, scope, include_extras=True), required)
    except NameError as error:
        raise TypeError(f"an annotation of {name} cannot be resolved: {error}") from None


def _bind(call: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]) -> Callable[[], Any]:
    name = call["name"]
    if (function := functions.get(name)) is None:
        raise BadOutputError(f"the model called {name!r}, which is no function among the tools")
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{name} is async, so run_tools cannot wait for it: await it yourself")
    parameters = _parameters(function)
    try:
        given = json.loads(call["arguments"])
        if missing := [key for key in parameters.schema.get("required", ()) if key not in given]:
            raise ValueError(f"{missing[0]!r} is missing")
        if "properties" in parameters.schema and (extra := given.keys() - parameters.schema["properties"].keys()):
            raise ValueError(f"{min(extra)!r} is unknown")
        arguments = parameters.convert(given)
    except (ValueError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())
        raise BadOutputError(f"the model's arguments do not fit {name}: {cause}") from error
    if isinstance(function, type):
        return lambda: arguments
    by_position = [one for one in inspect.signature(function).parameters.values() if one.kind is one.POSITIONAL_ONLY]
    return functools.partial(function, *[arguments.pop(one.name, one.default) for one in by_position], **arguments)


def _docstring(tool: Callable[..., Any]) -> str:
    if not isinstance(tool, type):
        return inspect.getdoc(_unwrapped(tool)) or ""
    # A base class's would describe Pydantic, and a dataclass without one gets its signature.
    text = vars(tool).get("__doc__") or ""
    return "" if text.startswith(f"{tool.__name__}(") else inspect.cleandoc(text)


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """Takes out the notes on parameters, in Google's or Sphinx's style. All else stays in the description."""
    notes = {}

    def take(match: re.Match[str]) -> str:
        notes[match["name"]] = " ".join(match["note"].split())
        return ""

    def take_section(match: re.Match[str]) -> str:
        entry = r"^( +)(?P<name>\w+)(?: *\(.*?\))?:(?P<note>.*(?:\n\1 +.*)*)\n?"
        rest = re.sub(entry, take, match[2], flags=re.MULTILINE)
        return match[1] + rest if rest.strip() else ""

    text = re.sub(r"^((?:Args|Arguments|Parameters): *\n)((?: +.*\n?|\n)*)", take_section, text, flags=re.MULTILINE)
    text = re.sub(r"^:param (?:[^:\n]* )?(?P<name>\w+):(?P<note>.*(?:\n +.*)*)\n?", take, text, flags=re.MULTILINE)
    return text.strip(), notes
