"""The keyword arguments of the calls that generate. None is the same as leaving one out."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import constraints
from ._inputs import Ids, as_list, native_json
from ._job import Job
from .errors import InvalidArgumentError

if TYPE_CHECKING:
    from .model import Model
    from .sampling import Sampler


class PenaltyOptions(TypedDict, total=False):
    """What changes logits before the temperature does."""

    logit_bias: Mapping[int, float] | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    no_repeat_ngram: int | None
    """Bans any token that would repeat an n-gram of this length."""


class DecodeOptions(PenaltyOptions, total=False):
    """Filters and penalties that are left out come from the model's own generation settings."""

    max_tokens: int | None
    """For each candidate. By default only a stop or a full context ends it."""
    n: int | None
    """How many candidates to generate from the one prefix."""
    seed: int | None
    """Random by default. The result reports it."""
    stop: str | Iterable[str] | None
    stop_tokens: Iterable[Ids] | None
    """Sequences of ids that end a candidate, beside the model's end tokens."""
    ignore_stops: bool | None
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
    sampler: "Sampler | None"
    """Picks each token in place of the filters and the draw."""
    speculate: Literal["off", "lookup"] | None
    draft: "Model | None"
    """A smaller model with the same vocabulary, to speculate with."""


class TemplateOptions(TypedDict, total=False):
    """What shapes a chat's prompt, beside the messages."""

    tools: Sequence[Mapping[str, Any]] | None
    """In the shape of OpenAI's chat API."""
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any] | None
    """Also `{"type": "function", "function": {"name": ...}}`, for one call of that tool."""
    thinking: bool | None
    thinking_budget: int | None
    """After this many tokens of thinking, the answer starts."""
    variables: Mapping[str, Any] | None
    """More variables for the chat template."""


class ChatOptions(DecodeOptions, TemplateOptions, total=False):
    """The options of a reply."""


_SHORTHANDS: dict[str, Callable[[Any], constraints.CompiledConstraint]] = {
    "json_schema": constraints.json_schema,
    "regex": constraints.regex,
    "grammar": constraints.grammar,
    "choice": constraints.choice,
}


def _given(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    for name in options:
        if name not in known:
            hint = "".join(f": did you mean {close!r}?" for close in difflib.get_close_matches(name, known, 1))
            raise TypeError(f"unknown option {name!r}{hint}")
    return {name: value for name, value in options.items() if value is not None}


def native_filters(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    native = _given(options, known)
    if "logit_bias" in native:
        bias = native["logit_bias"]
        if isinstance(bias, str) or not isinstance(bias, Iterable):
            raise TypeError(f"logit_bias must be a dict, not {type(bias).__name__}")
        native["logit_bias"] = list(dict(bias).items())
    return native


def native_decode(options: Mapping[str, Any], known: Collection[str], model: "Model", job: Job) -> dict[str, Any]:
    native = native_filters(options, known)
    if "stop" in native:
        native["stop"] = [native["stop"]] if isinstance(native["stop"], str) else as_list(native["stop"], "stop")
    if "stop_tokens" in native:
        native["stop_tokens"] = [
            as_list(stop, "each of stop_tokens") for stop in as_list(native["stop_tokens"], "stop_tokens")
        ]
    if "draft" in native:
        if not isinstance(native["draft"], type(model)):
            raise TypeError(f"draft must be a loaded Model, not {type(native['draft']).__name__}")
        native["draft"] = native["draft"]._runnable()
    if "sampler" in native:
        filters = ("temperature", "top_k", "top_p", "min_p", *PenaltyOptions.__annotations__)
        if unused := [name for name in filters if name in native]:
            raise InvalidArgumentError(f"a sampler replaces the filters, so {unused[0]} would have no effect")
        from ._hooks import native_sampler  # It needs NumPy, which is slow to import.

        native["sampler"] = native_sampler(native["sampler"], job)

    kinds = [name for name in ("constraint", *_SHORTHANDS) if name in native]
    if len(kinds) > 1:
        raise InvalidArgumentError(f"only one constraint can apply, but {' and '.join(kinds)} were given")
    for kind in kinds:
        constraint = _SHORTHANDS[kind](native[kind]) if kind in _SHORTHANDS else native[kind]
        native["constraint"] = _native_constraint(constraint, model, job)
    return native


def _native_constraint(constraint: object, model: "Model", job: Job) -> object:
    if isinstance(constraint, constraints.CompiledConstraint):
        return constraint._native
    if not isinstance(constraint, constraints.Constraint):
        raise TypeError(f"constraint must come from dunnock.constraints, not be a {type(constraint).__name__}")
    from ._hooks import native_state

    size = max(model.vocabulary_size, len(model.tokenizer))
    return job.relay(lambda: native_state(constraint.start(model.tokenizer), size, job))


def native_template(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    native = {name: value for name, value in _given(options, known).items() if name in TemplateOptions.__annotations__}
    for name in native.keys() & {"tools", "variables"}:
        native[name] = native_json(native[name])
    if isinstance(choice := native.get("tool_choice"), Mapping):
        function = choice.get("function", choice)
        if not (tool := isinstance(function, Mapping) and function.get("name")):
            raise InvalidArgumentError('tool_choice names no function, as {"function": {"name": ...}} does')
        native |= {"tool_choice": "required", "required_tool": tool}
    return native
