"""Loading a model, and the calls that need no session of their own."""

import functools
import os
import weakref
from collections.abc import Callable, Generator
from typing import Any, Literal, Unpack

from . import _core
from ._inputs import Ids, Input, Progress, checked_template, native_ids, native_json, native_path, native_text
from ._job import Job, check_process, finish
from .conversation import Conversation, Messages, as_messages
from .errors import ForkError, UnsupportedError
from .options import ChatOptions, DecodeOptions, TemplateOptions, native_template
from .results import Candidate, Generation, Perplexity, Piece, Reply, ReplyPiece
from .session import Session
from .stream import Stream
from .tokenizer import Tokenizer

_models: "weakref.WeakSet[Model]" = weakref.WeakSet()


def load(
    name: str | os.PathLike[str],
    quantize: Literal["none", "q8_0", "q4_0"] | None = None,
    threads: int | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    *,
    context: int | None = None,
    prefill_chunk: int | None = None,
    kv_budget: int | None = None,
    tokenizer: bool = True,
    progress: Callable[[str, int, int], object] | None = None,
) -> "Model":
    """Loads a .gguf file, a Hugging Face model folder, "owner/name" on the Hub, or "owner/name:Q4_K_M".

    Args:
        quantize: Converts the weights while loading. By default they stay as they are stored.
        threads: By default, one for each fast core that the process may use.
        context: The most tokens in a session. By default, the model's trained length.
        prefill_chunk: The most tokens that a prefill runs at once, which bounds the time that cancelling takes.
        kv_budget: The most bytes of KV cache for all sessions together.
        tokenizer: False loads a model that takes and gives only ids.
        progress: Told the file, its bytes so far and its size during a download.
    """
    options = {
        "quantize": quantize.lower() if isinstance(quantize, str) else quantize,
        "threads": threads,
        "device": device,
        "context": context,
        "prefill_chunk": prefill_chunk,
        "kv_budget": kv_budget,
        "tokenizer": tokenizer,
    }
    source, job = native_path(name), Job(awaited=False)
    native = job.run(lambda: _core.load(source, options, job.report(progress)))
    lasting_name = os.path.abspath(name) if os.path.exists(name) else name
    return Model(native, functools.partial(load, lasting_name, **options))  # type: ignore[arg-type]


class Model:
    """A loaded model, from `load`. Every method is safe from any thread.

    A pickled model holds only its name and options, and is loaded again when it is unpickled.
    """

    def __init__(self, native: _core.Model, load_again: Callable[[], "Model"]) -> None:
        description = native.describe()
        self.name: str = description["name"]
        self.facts: dict[str, str] = description["facts"]
        """For people to read: the architecture, the number of parameters, and so on."""
        self.chat_templates: dict[str, str] = description["chat_templates"]
        """Jinja sources by name, such as "default". Empty for a base model."""
        self.context_limit: int = description["context_limit"]
        self.end_tokens: list[int] = description["end_tokens"]
        """The tokens that end a generation, the main one first."""
        self.vocabulary_size: int = description["vocabulary_size"]
        """The length of a row of logits."""
        self.threads: int = description["threads"]
        self.isa: str = description["isa"]
        """The kernel set in use."""
        self._native = native
        self._load_again = load_again
        self._lost_threads = False
        _models.add(self)

    def __repr__(self) -> str:
        return f"<dunnock.Model {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._load_again, ()

    def __deepcopy__(self, _: object) -> "Model":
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

    def session(self, *, context: int | None = None) -> Session:
        """An empty session. `context` lowers the model's context limit for it."""
        return Session(self, self._runnable().session(context or 0))

    def load_session(self, path: str | os.PathLike[str], *, context: int | None = None) -> Session:
        """Reads what `Session.save` wrote. A damaged file, or another model's, is refused."""
        native, file = self._runnable(), native_path(path)
        return Session(self, Job().run(lambda: native.load_session(file, context or 0)))

    def tokenize(
        self, text: str, *, control_tokens: bool = True, at_start: bool = True, add_begin: bool = False
    ) -> list[int]:
        """The ids of `text`, with nothing added.

        Args:
            control_tokens: Whether the spelling of a control token counts as that token.
            at_start: Whether the text starts a sequence. If not, SentencePiece adds no space before it.
            add_begin: Adds the beginning-of-text token where `Session.prefill` would.
        """
        check_process()
        return self._native.tokenize(native_text(text), bool(control_tokens), bool(at_start), bool(add_begin))

    def detokenize(self, ids: Ids) -> str:
        """The text of `ids`, with control tokens spelled out, and U+FFFD for bytes that form no character."""
        check_process()
        return self._native.detokenize(native_ids(ids))

    def generate(self, prompt: Input, **options: Unpack[DecodeOptions]) -> Generation[Candidate]:
        """Continues a raw prompt, text or ids, in a new session. See `DecodeOptions`."""
        return finish(self._generate(prompt, options, streaming=False))

    def stream(self, prompt: Input, **options: Unpack[DecodeOptions]) -> Stream[Piece, Candidate]:
        """Like `generate`, as an iterator of pieces."""
        return Stream(self._generate(prompt, options, streaming=True))

    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """Answers `messages` through the model's chat template. See `ChatOptions`."""
        return self.conversation().send(messages, **options)

    def stream_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream[ReplyPiece, Reply]:
        """Like `chat`, as an iterator of pieces."""
        return self.conversation().stream(messages, **options)

    def conversation(
        self, messages: Messages = (), *, template: str | None = None, drop_old_turns: bool = False
    ) -> Conversation:
        """A chat of many turns, which starts with `messages`.

        Args:
            template: Jinja to use in place of the model's own chat template.
            drop_old_turns: Makes room in a full context by removing the oldest turns, but never system messages.
        """
        return Conversation(self.session(), messages, template=template, drop_old_turns=drop_old_turns)

    def render_chat(
        self,
        messages: Messages,
        *,
        open_reply: bool = True,
        template: str | None = None,
        **options: Unpack[TemplateOptions],
    ) -> str:
        """The prompt for `messages`, as text. With `open_reply`, it ends where the assistant starts to write."""
        text, native = native_json(as_messages(messages)), native_template(options, TemplateOptions.__optional_keys__)
        source = checked_template(template)
        return Job(awaited=False).run(lambda: self._native.render_chat(text, native, source, bool(open_reply)))

    def perplexity(self, text: Input, *, window: int | None = None, progress: Progress | None = None) -> Perplexity:
        """Scores text or ids in windows that do not overlap. By default a window is as long as the context limit."""
        native, job = self._runnable(), Job()
        ids = native_ids(self.tokenize(text) if isinstance(text, str) else text)
        return Perplexity(*job.run(lambda: native.perplexity(ids, window or 0, job.report(progress), job.flag)))

    def _generate(
        self, prompt: Input, options: DecodeOptions, streaming: bool
    ) -> Generator[Piece, None, Generation[Candidate]]:
        session = self.session()
        steps = session._decode(options, streaming)  # First, so that a misspelt option costs no prefill.
        session.prefill(prompt)
        return steps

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
        model._native.keep_forever()


os.register_at_fork(after_in_child=_after_fork)
