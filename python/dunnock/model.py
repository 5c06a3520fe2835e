"""Loading a model, and the calls that make a session of their own."""

import functools
import os
from collections.abc import Iterable
from typing import Literal, Unpack

from . import _core
from ._async import run_async
from ._download_bar import DownloadProgress, download_progress
from ._inputs import Adapters, Input, adapter_scales, lasting_name, native_adapters, native_json, native_path
from ._threads import run_interruptibly
from .conversation import Conversation, Messages, as_messages
from .embedding import Embedder
from .many import ManyInputs
from .media import Prompt
from .options import ChatOptions, DecodeOptions, TemplateOptions, native_options
from .results import Candidate, Generation, Piece, Reply, ReplyPiece, Score
from .session import Session
from .stream import AsyncStream, Pieces, Stream, finish


def load(
    name: str | os.PathLike[str],
    quantize: Literal["none", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "iq4_xs", "q4_0"] | None = None,
    threads: int | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    *,
    context: int | None = None,
    prefill_chunk: int | None = None,
    kv_budget: int | None = None,
    kv_type: Literal["f16", "q8_0"] = "f16",
    importance: str | None = None,
    lora: Adapters = None,
    mmproj: str | os.PathLike[str] | None = None,
    tokenizer: bool = True,
    progress: DownloadProgress | bool | None = None,
) -> "Model":
    """Loads a .gguf file, a Hugging Face model folder, "owner/name" on the Hub, or "owner/name:Q4_K_M".

    Args:
        quantize: Converts the weights while loading. By default they stay as they are stored.
        threads: By default, one for each fast core that the process may use.
        context: The most tokens in a session. By default, the model's trained length.
        prefill_chunk: The most tokens that a prefill runs at once, which bounds the time that cancelling takes.
        kv_budget: The most bytes of KV cache for all sessions together.
        kv_type: "q8_0" halves the KV cache, and is faster in a long context.
        importance: A sample text, not a file's name, which guides quantizing below 8 bits. A thousand tokens do.
        lora: See `Model.with_lora`.
        mmproj: The GGUF with the towers for pictures and sound. By default, one beside the model.
        tokenizer: False loads a model that takes and gives only ids.
        progress: Told the file, its bytes so far and its size during a download. By default, a terminal or a
            notebook shows a bar. True always shows it, and False never.
    """
    options = {
        "quantize": quantize.lower() if isinstance(quantize, str) else quantize or "none",
        "threads": threads or 0,
        "device": device or "cpu",
        "context": context or 0,
        "prefill_chunk": prefill_chunk or 0,
        "kv_budget": kv_budget or 0,
        "kv_type": kv_type.lower() if isinstance(kv_type, str) else kv_type or "f16",
        "importance": importance or "",
        "tokenizer": tokenizer,
        "mmproj": os.path.abspath(native_path(mmproj)) if mmproj else b"",
    }
    scales = adapter_scales(lora)
    start = functools.partial(_core.load, native_path(name), options | {"lora": native_adapters(scales)})
    with download_progress(progress) as report:
        native = run_interruptibly(start, report)
    return Model(native, functools.partial(load, lasting_name(name), lora=scales, **options))  # type: ignore[arg-type]


class Model(ManyInputs, Embedder):
    """A loaded model, from `load`. Every method is safe from any thread.

    A pickled model holds only its name and options, and is loaded again when it is unpickled.
    """

    def with_lora(self, lora: Adapters) -> "Model":
        """The same weights and threads, with these LoRA adapters in place of any others. Their terms add up.

        Args:
            lora: A PEFT folder, a .gguf adapter or "owner/name"; a list of those; a dict of their scales; or None.
        """
        scales = adapter_scales(lora)
        native = self._runnable().with_lora(native_adapters(scales))
        return Model(native, functools.partial(self._load_again, lora=scales))

    def session(self, *, context: int | None = None) -> Session:
        """An empty session. `context` lowers the model's context limit for it."""
        return Session(self, self._runnable().session(context or 0))

    def load_session(self, path: str | os.PathLike[str], *, context: int | None = None) -> Session:
        """Reads what `Session.save` wrote. A damaged file, or another model's, is refused."""
        return Session(self, self._runnable().load_session(native_path(path), context or 0))

    def generate(self, prompt: Prompt, **options: Unpack[DecodeOptions]) -> Generation[Candidate]:
        """Continues a raw prompt, text or ids, in a new session. See `DecodeOptions`."""
        return finish(self._generate(prompt, options, streaming=False))

    def stream(self, prompt: Prompt, **options: Unpack[DecodeOptions]) -> Stream[Piece, Candidate]:
        """Like `generate`, as an iterator of pieces."""
        return Stream(self._generate(prompt, options, streaming=True))

    def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """Answers `messages` through the model's chat template. See `ChatOptions`."""
        return self.conversation().send(messages, **options)

    def stream_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream[ReplyPiece, Reply]:
        """Like `chat`, as an iterator of pieces."""
        return self.conversation().stream(messages, **options)

    async def agenerate(self, prompt: Prompt, **options: Unpack[DecodeOptions]) -> Generation[Candidate]:
        """`generate` for asyncio. Cancelling the task stops this or any async call after the step that is running."""
        return await run_async(lambda: self.generate(prompt, **options))

    def astream(self, prompt: Prompt, **options: Unpack[DecodeOptions]) -> AsyncStream[Piece, Candidate]:
        """`stream` for `async for`."""
        return AsyncStream(lambda: self.stream(prompt, **options))

    async def achat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """`chat` for asyncio. Calls that run at the same time are batched."""
        return await run_async(lambda: self.chat(messages, **options))

    def astream_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> AsyncStream[ReplyPiece, Reply]:
        """`stream_chat` for `async for`."""
        return AsyncStream(lambda: self.stream_chat(messages, **options))

    def conversation(
        self,
        messages: Messages = (),
        *,
        system: str | None = None,
        template: str | None = None,
        drop_old_turns: bool = False,
    ) -> Conversation:
        """A chat of many turns, which starts with `messages`.

        Args:
            system: The system message, in place of any that `messages` start with.
            template: Jinja to use in place of the model's own chat template.
            drop_old_turns: Makes room in a full context by removing the oldest turns, but never system messages.
        """
        return Conversation(self.session(), messages, system=system, template=template, drop_old_turns=drop_old_turns)

    def render_chat(
        self,
        messages: Messages,
        *,
        open_reply: bool = True,
        template: str | None = None,
        **options: Unpack[TemplateOptions],
    ) -> str:
        """The prompt for `messages`, as text. With `open_reply`, it ends where the assistant starts to write."""
        text = native_json(as_messages(messages, options.get("system")))
        native = native_options(options, TemplateOptions.__optional_keys__, template=template)
        return self._native.render_chat(text, native, bool(open_reply))

    def score_chat(
        self,
        messages: Messages,
        targets: Iterable[Input],
        *,
        temperature: float = 1.0,
        template: str | None = None,
        **options: Unpack[TemplateOptions],
    ) -> list[Score]:
        """Scores each target as the start of the reply to `messages`. `decide` compares whole replies."""
        text = native_json(as_messages(messages, options.get("system")))
        native = native_options(options, TemplateOptions.__optional_keys__, template=template)
        session = self.session()
        with session._locked() as cancellation:
            session._native.prefill_chat(text, native, cancellation)
        return session.score(targets, temperature=temperature)

    def _generate(self, prompt: Prompt, options: DecodeOptions, streaming: bool) -> Pieces[Piece, Candidate]:
        session = self.session()
        pieces = session._decode(options, streaming)  # First, so that a misspelt option costs no prefill.
        session.prefill(prompt)
        return pieces
