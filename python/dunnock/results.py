"""What calls return. The fields are those of the command's JSON, and `result["text"]` is `result.text`."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Generic, Literal, SupportsIndex, TypeVar, overload

from ._parsing import SchemaClass, parse

FinishReason = Literal["stop", "length", "context", "cancelled"]
Message = dict[str, Any]
"""A message in the shape of OpenAI's chat API."""


@dataclass(frozen=True)
class _Record:
    def keys(self) -> list[str]:
        return [one.name for one in fields(self)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise KeyError(name)
        return getattr(self, name)


@dataclass(frozen=True)
class _Text(_Record):
    """It prints as its text. Its repr leaves out what is empty, and the numbers for each token."""

    def __str__(self) -> str:
        return str(self["text"])

    def __repr__(self) -> str:
        shown = [name for name in ("text", "thinking", "tool_calls", "finish_reason") if getattr(self, name, None)]
        return f"{type(self).__name__}({', '.join(f'{name}={self[name]!r}' for name in shown or ['text'])})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """For IPython and notebooks. Inside a list, bare texts would run together."""
        is_alone = len(printer.stack) == 1
        printer.text(str(self) if is_alone and str(self) and not getattr(self, "tool_calls", None) else repr(self))


@dataclass(frozen=True, repr=False)
class Candidate(_Text):
    """One generated continuation."""

    text: str
    """Without the stop."""
    tokens: list[int]
    """Every generated token, the one that completed a stop included."""
    logprobs: list[float]
    """One for each token, under the model's own distribution: temperature 1, before masks and filters."""
    top_logprobs: list[dict[int, float]]
    """If asked for, the most probable tokens at each place, in order."""
    score: float
    """The mean of `logprobs`, or -inf if there are none."""
    finish_reason: FinishReason

    @functools.cached_property
    def parsed(self) -> Any:
        """The text as an instance of the class that was the `json_schema`, or else as plain JSON values.

        It is None for a reply that only calls tools. Text that is cut off, or is not JSON, raises `BadOutputError`.
        """
        if getattr(self, "tool_calls", None) and not self.text.strip():
            return None
        return parse(self.text, self.finish_reason, vars(self).get("_schema"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "parsed"}


@dataclass(frozen=True, repr=False)
class Piece(_Text):
    """A part of a candidate. Joined, its pieces give the candidate's text and tokens."""

    candidate: int
    text: str
    tokens: list[int]
    logprobs: list[float]
    top_logprobs: list[dict[int, float]]
    finish_reason: FinishReason | None
    """Set in a candidate's last piece."""


@dataclass(frozen=True, repr=False)
class Reply(Candidate):
    """A candidate of a chat. `text` is the answer alone."""

    thinking: str
    tool_calls: list[dict[str, Any]]
    """In OpenAI's shape, so the arguments are JSON text."""
    message: Message
    """All of it as the assistant's message."""


@dataclass(frozen=True, repr=False)
class ReplyPiece(Piece):
    """A part of a reply. Each tool call comes whole."""

    thinking: str
    tool_calls: list[dict[str, Any]]


@dataclass(frozen=True)
class Score(_Record):
    """How probable one target is as a continuation."""

    text: str | None
    """None for a target that was given as ids."""
    tokens: list[int]
    logprobs: list[float]
    logprob: float
    """The sum of `logprobs`."""
    greedy: bool
    """Whether every token was the model's first choice."""


@dataclass(frozen=True)
class Relevance(_Record):
    """How well the document at `index` answers a query."""

    index: int
    logit: float
    score: float
    """The sigmoid of the logit, from 0 to 1."""


@dataclass(frozen=True)
class Choice(_Record):
    """How probable it is that the whole reply is this text, given that it is one of the choices."""

    text: str
    probability: float


@dataclass(frozen=True)
class Decision(_Record):
    """The most probable choice, and all of them in the order given."""

    choice: str
    choices: list[Choice]

    def __str__(self) -> str:
        return self.choice

    @property
    def probabilities(self) -> dict[str, float]:
        """Each choice's, by its text."""
        return {one.text: one.probability for one in self.choices}


@dataclass(frozen=True)
class Perplexity(_Record):
    """The perplexity of a text, and how many of its tokens were scored."""

    perplexity: float
    tokens: int


@dataclass(frozen=True)
class Comparison(Perplexity):
    """A model beside a reference. The KL divergence is a mean in nats, and `same_top_token` a share of 1."""

    reference_perplexity: float
    kl_divergence: float
    same_top_token: float


@dataclass(frozen=True)
class Timing(_Record):
    """One turn: the prefills since the last decode, and a decode."""

    prefill_tokens: int
    prefill_seconds: float
    prefill_tokens_per_s: float
    decode_tokens: int
    decode_seconds: float
    decode_tokens_per_s: float
    first_token_seconds: float
    model_seconds: float
    sampling_seconds: float
    constraint_seconds: float
    draft_seconds: float
    drafted_tokens: int
    accepted_tokens: int


C = TypeVar("C", bound=Candidate)


class Generation(list[C], Generic[C]):
    """The list of candidates of one decode. It also has the fields of the first one, such as `text`."""

    text: str
    tokens: list[int]
    logprobs: list[float]
    top_logprobs: list[dict[int, float]]
    score: float
    finish_reason: FinishReason
    # Only a chat's candidates have these.
    thinking: str
    tool_calls: list[dict[str, Any]]
    message: Message

    def __init__(self, candidates: Iterable[C], native: dict[str, Any], schema: SchemaClass | None = None) -> None:
        super().__init__(candidates)
        if schema is not None:
            for candidate in self:
                vars(candidate)["_schema"] = schema  # No field, so that the fields stay plain JSON.
        self.prompt_tokens: int = native["prompt_tokens"]
        self.reused_tokens: int = native.get("reused_tokens", 0)
        """In a chat, how many of the prompt's tokens had been computed before."""
        self.seed: int = native["seed"]
        self.sampling: dict[str, Any] = json.loads(native["sampling"])
        """The temperature, filters and penalties that the built-in sampler used, under the names of their options."""
        self.timing = Timing(**json.loads(native["timing"]))

    @property
    def candidates(self) -> list[C]:
        return list(self)

    @property
    def parsed(self) -> Any:
        """See `Candidate.parsed`."""
        return self[0].parsed

    def __str__(self) -> str:
        return self[0].text if self else ""

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        if len(self) == 1 and len(printer.stack) == 1:
            self[0]._repr_pretty_(printer, False)
        else:
            printer.pretty(list(self))

    def keys(self) -> list[str]:
        return [*self[0], *vars(self), "candidates"]

    @overload
    def __getitem__(self, key: SupportsIndex) -> C: ...
    @overload
    def __getitem__(self, key: slice) -> list[C]: ...
    @overload
    def __getitem__(self, key: str) -> Any: ...

    def __getitem__(self, key: SupportsIndex | slice | str) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.keys():
            raise KeyError(key)
        return getattr(self, key)

    if not TYPE_CHECKING:  # A type checker would let any misspelt field pass.

        def __getattr__(self, name: str) -> Any:
            if not self or name not in self[0]:
                raise AttributeError(f"a result has no field {name!r}")
            return self[0][name]
