"""Constraints on generated text: the built-in kinds, and the interface for your own.

Pass one as `constraint=` to any call that generates. The built-in kinds compile at once, and raise an error that names
the place of a fault.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from . import _core
from ._inputs import as_list, native_json, native_text
from ._parsing import SchemaClass
from .errors import UnsupportedError
from .tokenizer import Tokenizer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class ConstraintState(ABC):
    """Where one candidate stands in a constraint's language. Its methods run on the thread that decodes."""

    @abstractmethod
    def allowed(self) -> "ArrayLike | Iterable[int]":
        """The tokens that may come next: their ids, or one bool for each id. `complete` decides for end tokens."""

    @abstractmethod
    def complete(self) -> bool:
        """Whether the text so far is a whole sentence of the language, so that the candidate may end."""

    @abstractmethod
    def advance(self, token: int) -> None:
        """Takes a generated token that `allowed` permitted. It is never an end token."""

    def copy(self) -> Self:
        """An independent copy. Only speculation needs one, and does not take place without it."""
        raise UnsupportedError(f"{type(self).__name__} has no copy method")


class Constraint(ABC):
    """A language that generated text must belong to, written in Python."""

    @abstractmethod
    def start(self, tokenizer: Tokenizer) -> ConstraintState:
        """The state before any generated token. It is called once for each candidate."""


class CompiledConstraint:
    """A built-in constraint. One object may serve many models, sessions and threads."""

    def __init__(self, options: dict[str, Any], schema_class: SchemaClass | None = None) -> None:
        self._options = options
        self._schema_class = schema_class
        self._native = _core.Options({name: native_json(value) for name, value in options.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledConstraint, (self._options, self._schema_class)


def choice(choices: Iterable[str]) -> CompiledConstraint:
    """The text is exactly one of `choices`."""
    return CompiledConstraint({"choices": as_list(choices, "the choices")})


def regex(pattern: str) -> CompiledConstraint:
    """The whole text matches `pattern`, an ECMAScript regular expression."""
    return CompiledConstraint({"regex": native_text(pattern, "the pattern").decode()})


def grammar(source: str) -> CompiledConstraint:
    """The text is a sentence of a GBNF grammar, starting from its rule `root`."""
    return CompiledConstraint({"grammar": native_text(source, "the grammar").decode()})


def json_schema(
    schema: str | bool | Mapping[str, Any] | type, *, max_whitespace: int = 40, tidy: bool = True
) -> CompiledConstraint:
    """The text is one JSON value that is valid under `schema`: a dict, JSON text, or a class.

    The class may be a Pydantic model, a dataclass or a TypedDict, and a result's `parsed` is an instance of it.

    Between two JSON tokens there may be one line break and then `max_whitespace` spaces. With 0 there is neither.
    With `tidy`, objects get no keys that the schema does not name, numbers are short, and a misspelt keyword is an
    error. Without, the language is all that the standard calls valid.
    """
    text = schema if isinstance(schema, str) else native_json(schema)
    language = "tidy" if tidy else "full"
    options = {"json_schema": text, "max_whitespace": max_whitespace, "json_language": language}
    return CompiledConstraint(options, SchemaClass(schema) if isinstance(schema, type) else None)
