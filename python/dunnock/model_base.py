"""What a loaded model is and does without a session."""

import functools
import os
import weakref
from collections.abc import Callable
from typing import Any, Self

from . import _core
from ._closing import Closable
from ._inputs import Ids, Input, Progress, native_ids, native_text
from ._threads import check_process
from .errors import ForkError, UnsupportedError
from .results import Comparison, Perplexity
from .tokenizer import Tokenizer

_models: "weakref.WeakSet[ModelBase]" = weakref.WeakSet()


class ModelBase(Closable[_core.Model]):
    """The base class of `Model`: its description and its tokenizer, which is all that sessions need of it."""

    _kind = "model"

    def __init__(self, native: _core.Model, load_again: Callable[..., Self]) -> None:
        super().__init__(native)
        description = native.describe()
        self.name: str = description["name"]
        self.adapter: str | None = description["adapter"]
        """The name of its LoRA adapter, or of several with plus signs between them."""
        self.facts: dict[str, str] = description["facts"]
        """For people to read: the architecture, the number of parameters, and so on."""
        self.chat_templates: dict[str, str] = description["chat_templates"]
        """Jinja sources by name, such as "default". Empty for a base model."""
        self.context_limit: int = description["context_limit"]
        self.end_tokens: list[int] = description["end_tokens"]
        """The tokens that end a generation, the main one first."""
        self.vocabulary_size: int = description["vocabulary_size"]
        """The length of a row of logits."""
        self.modalities: list[str] = description["modalities"]
        """What a prompt may hold: "text", and perhaps "image" and "audio"."""
        self.threads: int = description["threads"]
        self.isa: str = description["isa"]
        """The kernel set in use."""
        self._load_again = load_again
        self._lost_threads = False
        _models.add(self)

    def __repr__(self) -> str:
        return f"<dunnock.Model {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._load_again, ()

    def __deepcopy__(self, _: object) -> Self:
        return self

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The vocabulary."""
        if (native := self._native.tokenizer()) is None:
            raise UnsupportedError(f"{self.name} was loaded without a tokenizer")
        return Tokenizer(native)

    @property
    def kv_bytes(self) -> int:
        """The memory that the KV caches of all sessions hold together."""
        return self._native.kv_bytes()

    def tokenize(
        self, text: str, *, control_tokens: bool = True, at_start: bool = True, add_begin: bool = False
    ) -> list[int]:
        """The ids of `text`, with nothing added.

        Args:
            control_tokens: Whether the spelling of a control token counts as that token.
            at_start: Whether the text starts a sequence. If not, SentencePiece adds no space before it.
            add_begin: Adds the beginning-of-text token where `Session.prefill` would.
        """
        return self._native.tokenize(native_text(text), bool(control_tokens), bool(at_start), bool(add_begin))

    def detokenize(self, ids: Ids) -> str:
        """The text of `ids`, with control tokens spelled out, and U+FFFD for bytes that form no character."""
        check_process()
        return self._native.detokenize(native_ids(ids))

    def perplexity(self, text: Input, *, window: int | None = None, progress: Progress | None = None) -> Perplexity:
        """Scores text or ids in windows that do not overlap. By default a window is as long as the context limit."""
        ids = native_ids(self.tokenize(text, control_tokens=False) if isinstance(text, str) else text)
        return Perplexity(*self._runnable().perplexity(ids, window or 0, progress))

    def perplexity_against(
        self, reference: "ModelBase", text: Input, *, window: int | None = None, progress: Progress | None = None
    ) -> Comparison:
        """The same, and how far the predictions are from those of a model with the same vocabulary."""
        if not isinstance(reference, ModelBase):
            raise TypeError(f"the reference must be a loaded model, not {type(reference).__name__}")
        ids = native_ids(self.tokenize(text, control_tokens=False) if isinstance(text, str) else text)
        return Comparison(*self._runnable().perplexity_against(reference._runnable(), ids, window or 0, progress))

    def _runnable(self) -> _core.Model:
        check_process()
        if self._lost_threads:
            raise ForkError(
                f"the threads of {self.name} stayed in the parent of this forked process: "
                "load the model here, or with threads=1 before the fork"
            )
        return self._native


def _after_fork() -> None:
    for model in _models:
        model._lost_threads = model.threads > 1
        if not model.closed:
            model._native.keep_forever()


os.register_at_fork(after_in_child=_after_fork)
