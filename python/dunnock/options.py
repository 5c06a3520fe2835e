"""The keyword arguments of the calls that generate. None is the same as leaving one out."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _core, constraints
from ._inputs import Ids, as_list, checked_template, native_json
from ._parsing import SchemaClass
from .model_base import ModelBase
from .tools import Tool, declare_tool, tool_name

if TYPE_CHECKING:
    from ._hooks import Sampler


class PenaltyOptions(TypedDict, total=False):
    """What changes logits before the temperature does."""

    logit_bias: Mapping[int, float] | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    no_repeat_ngram: int | None
    """Bans any token that would repeat an n-gram of this length."""


class DecodeOptions(PenaltyOptions, total=False):
    """Filters and penalties that are left out come from the model's own generation settings.

    Where neither sets a temperature or a filter, the temperature is 0.7 and min-p is 0.05.
    """

    max_tokens: int | None
    """For each candidate. By default only a stop or a full context ends it."""
    n: int | None
    """How many candidates to generate from the one prefix."""
    seed: int | None
    """Random by default, and at -1. The result reports it."""
    stop: str | Iterable[str] | None
    stop_tokens: Iterable[Ids] | None
    """Sequences of ids that end a candidate, beside the model's end tokens."""
    ignore_stops: bool | None
    token_healing: bool | None
    """Goes on well from a prompt that ends in a space or inside a word."""
    temperature: float | None
    """0 is greedy."""
    top_k: int | None
    top_p: float | None
    min_p: float | None
    logprobs: bool | None
    """False skips the work of computing them."""
    top_logprobs: int | None
    constraint: constraints.Constraint | constraints.CompiledConstraint | None
    json_schema: str | bool | Mapping[str, Any] | type | None
    """This and the next three are short for `constraint=dunnock.constraints.json_schema(...)`, and so on."""
    regex: str | None
    grammar: str | None
    choice: Iterable[str] | None
    json_language: Literal["tidy", "full"] | None
    """With "full", `json_schema` allows all valid JSON: also keys that it does not name, and very long numbers."""
    max_whitespace: int | None
    """The most spaces between two tokens of `json_schema`'s JSON. With 0 there is no line break either."""
    sampler: "Sampler | None"
    """Picks each token in place of the filters and the draw."""
    speculate: Literal["off", "lookup"] | None
    draft: ModelBase | None
    """A smaller model with the same vocabulary, to speculate with."""


class TemplateOptions(TypedDict, total=False):
    """What shapes a chat's prompt, beside the messages."""

    system: str | None
    """The system message, in place of any that the messages start with. An empty one removes that."""
    tools: Sequence[Tool] | None
    """Functions, classes, or declarations in the shape of OpenAI's chat API."""
    tool_choice: str | Mapping[str, Any] | Callable[..., Any] | None
    """One of "auto", "none" and "required", the tool to call or its name, or any shape of OpenAI's chat API."""
    parallel_calls: bool | None
    """If false, the reply ends after its first call."""
    continue_final_message: bool | None
    """Whether the reply goes on with the last message. By default it does if that is the assistant's text."""
    thinking: bool | None
    thinking_budget: int | None
    """After this many tokens of thinking, the answer starts."""
    variables: Mapping[str, Any] | None
    """More variables for the chat template."""


class ChatOptions(DecodeOptions, TemplateOptions, total=False):
    """The options of a reply."""


def native_options(
    options: Mapping[str, Any], known: Collection[str], model: ModelBase | None = None, template: str | None = None
) -> _core.Options:
    """Has the library's table of options check them. A constraint in Python needs the `model`."""
    for name in options:
        if name not in known:
            hint = "".join(f": did you mean {close!r}?" for close in difflib.get_close_matches(name, known, 1))
            raise TypeError(f"unknown option {name!r}{hint}")
    given = {"choices" if name == "choice" else name: value for name, value in options.items() if value is not None}

    given.pop("system", None)  # It goes into the messages.
    if callable(tools := given.get("tools")):
        raise TypeError("tools must be a list, not one function or class")
    if isinstance(tools, list | tuple):
        given["tools"] = [declare_tool(tool) if callable(tool) else tool for tool in tools]
    if callable(chosen := given.get("tool_choice")):
        given["tool_choice"] = {"type": "function", "function": {"name": tool_name(chosen)}}

    sampler, constraint, draft = (given.pop(name, None) for name in ("sampler", "constraint", "draft"))
    if sampler is not None:
        from ._hooks import native_sampler  # It needs NumPy, which is slow to import.

        sampler = native_sampler(sampler)
    if constraint is not None and model is not None:
        constraint = _native_constraint(constraint, model)
    if draft is not None:
        if not isinstance(draft, ModelBase):
            raise TypeError(f"draft must be a loaded Model, not {type(draft).__name__}")
        draft = draft._runnable()
    values = {name: native_json(_with_lists(name, value)) for name, value in given.items()}
    return _core.Options(values, sampler, constraint, draft, checked_template(template))


def schema_class(options: Mapping[str, Any]) -> SchemaClass | None:
    """The class of a result's `parsed`, if the options give one."""
    if isinstance(constraint := options.get("constraint"), constraints.CompiledConstraint):
        return constraint._schema_class
    return SchemaClass(schema) if isinstance(schema := options.get("json_schema"), type) else None


def _with_lists(name: str, value: Any) -> Any:
    """JSON has lists where Python takes any iterable, and no integers as keys."""
    if name == "logit_bias" and isinstance(value, Iterable) and not isinstance(value, str):
        return list(dict(value).items())
    if name == "stop_tokens":
        return [as_list(stop, "each of stop_tokens") for stop in as_list(value, name)]
    return as_list(value, name) if name in ("stop", "choices") and not isinstance(value, str) else value


def _native_constraint(constraint: object, model: ModelBase) -> object:
    if isinstance(constraint, constraints.CompiledConstraint):
        return constraint._native
    if not isinstance(constraint, constraints.Constraint):
        raise TypeError(f"constraint must come from dunnock.constraints, not be a {type(constraint).__name__}")
    from ._hooks import NativeState

    size = max(model.vocabulary_size, len(model.tokenizer))
    return lambda: NativeState(constraint.start(model.tokenizer), size)
