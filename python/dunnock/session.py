"""A sequence of tokens, and the three tasks on it: prefill, decode and score."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

from . import _core
from ._async import run_async
from ._cache_owner import CacheOwner
from ._inputs import Input, Progress, as_list, native_input, native_path
from ._parsing import SchemaClass
from ._threads import check_process
from .errors import ClosedError, ContextOverflowError, ForkError
from .media import Prompt, native_prompt
from .model_base import ModelBase
from .options import DecodeOptions, native_options, schema_class
from .results import Candidate, Generation, Piece, Score
from .stream import AsyncStream, Pieces, Stream, finish

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Session(CacheOwner[_core.Session]):
    """Tokens with their KV cache. `Model.session` makes one.

    A call that raises, KeyboardInterrupt included, leaves the session as it was. Threads that share a session wait
    for one another. Sessions that run at the same time on different threads are batched, which changes no result.
    """

    _kind = "session"

    def __init__(self, model: ModelBase, native: _core.Session) -> None:
        super().__init__(native, model)
        self.context_limit: int = native.context_limit()

    def __repr__(self) -> str:
        return f"<dunnock.Session of {self.model.name}>"

    @property
    def position(self) -> int:
        """The number of tokens, the last generated one included."""
        with self._locked():
            return self._native.position()

    @property
    def tokens(self) -> list[int]:
        """A copy of the session's tokens."""
        with self._locked():
            return self._native.tokens()

    def prefill(self, prompt: Prompt, *, control_tokens: bool = True, progress: Progress | None = None) -> None:
        """Appends text, token ids, a `Media`, or a list of texts and `Media`.

        Text at position 0 gets a beginning-of-text token, if the model asks for one and the text lacks it. Without
        `control_tokens`, the spelling of a control token is ordinary text.
        """
        native = native_prompt(prompt)
        with self._changing() as cancellation:
            self._native.prefill(native, bool(control_tokens), progress, cancellation)

    def decode(self, **options: Unpack[DecodeOptions]) -> Generation[Candidate]:
        """Generates `n` candidates, and appends the tokens of the first. See `DecodeOptions`."""
        return finish(self._decode(options, streaming=False))

    def stream(self, **options: Unpack[DecodeOptions]) -> Stream[Piece, Candidate]:
        """Like `decode`, as an iterator of pieces.

        If it is closed early, the session keeps the tokens that were generated up to the last piece taken.
        """
        return Stream(self._decode(options, streaming=True))

    def choose(self, candidate: int) -> None:
        """Goes on from another candidate of the last decode."""
        with self._locked():
            self._native.choose(candidate)

    def score(
        self,
        targets: Iterable[Input],
        *,
        temperature: float = 1.0,
        control_tokens: bool = True,
        progress: Progress | None = None,
    ) -> list[Score]:
        """Scores each target, text or ids, as a continuation. The session stays as it is.

        Text is tokenized on its own, so a target that starts a word needs its leading space.
        """
        given = as_list(targets, "the targets")
        native = [native_input(target) for target in given]
        with self._locked() as cancellation:
            scores = self._native.score(native, temperature, bool(control_tokens), progress, cancellation)
        return [
            Score(text=target if isinstance(target, str) else None, **score)
            for target, score in zip(given, scores, strict=True)
        ]

    async def aprefill(self, prompt: Prompt, *, control_tokens: bool = True, progress: Progress | None = None) -> None:
        """`prefill` for asyncio. Cancelling the task stops this or any async call, and leaves the session as it was."""
        await run_async(lambda: self.prefill(prompt, control_tokens=control_tokens, progress=progress))

    async def adecode(self, **options: Unpack[DecodeOptions]) -> Generation[Candidate]:
        """`decode` for asyncio."""
        return await run_async(lambda: self.decode(**options))

    def astream(self, **options: Unpack[DecodeOptions]) -> AsyncStream[Piece, Candidate]:
        """`stream` for `async for`."""
        return AsyncStream(lambda: self.stream(**options))

    async def ascore(
        self,
        targets: Iterable[Input],
        *,
        temperature: float = 1.0,
        control_tokens: bool = True,
        progress: Progress | None = None,
    ) -> list[Score]:
        """`score` for asyncio."""
        return await run_async(
            lambda: self.score(targets, temperature=temperature, control_tokens=control_tokens, progress=progress)
        )

    def logits(self) -> "NDArray[np.float32]":
        """The model's logits for the next token. The session stays as it is."""
        rows = []

        def keep(logits: "NDArray[np.float32]", _: object) -> int:
            rows.append(logits)
            return int(logits.argmax())

        self.fork().decode(max_tokens=1, sampler=keep, logprobs=False)
        if not rows:
            raise ContextOverflowError(f"the session has reached its context limit of {self.context_limit}")
        return rows[0]

    def cancel(self) -> None:
        """Ends the call in progress, from any thread or from a callback.

        A decode returns what it has so far. A prefill or score raises `CancelledError`.
        """
        self._lock.cancel()

    def rewind(self, position: int) -> None:
        """Keeps the first `position` tokens."""
        with self._locked():
            self._native.rewind(position)

    def fork(self) -> "Session":
        """An independent copy, which shares KV memory until either side writes."""
        with self._locked():
            return Session(self.model, self._native.fork())

    def __copy__(self) -> "Session":
        return self.fork()

    def __deepcopy__(self, _: object) -> "Session":
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a session cannot be pickled: use save and load_session, or pass on its tokens")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the tokens and the KV cache for `Model.load_session`. The file appears only when it is whole."""
        with self._locked():
            self._native.save(native_path(path))

    def _decode(self, options: DecodeOptions, streaming: bool) -> Pieces[Piece, Candidate]:
        """Checks the options at once, and leaves the work to the first `next`."""
        native = native_options(options, DecodeOptions.__optional_keys__, self.model)
        return self._pieces(native, schema_class(options), streaming)

    def _pieces(self, options: _core.Options, schema: SchemaClass | None, streaming: bool) -> Pieces[Piece, Candidate]:
        with self._changing(streaming) as cancellation:
            taken = 0
            with contextlib.closing(self._native.stream(options, cancellation)) as stream:
                try:
                    while streaming and (piece := stream.next()):
                        self._check_open()
                        taken += len(piece["tokens"]) if piece["candidate"] == 0 else 0
                        yield Piece(**piece)
                except GeneratorExit:
                    with contextlib.suppress(ForkError, ClosedError):
                        cancellation.set()
                        end = stream.finish()["prompt_tokens"] + taken
                        if self._native.position() > end:  # One step may have given several pieces.
                            self._native.rewind(end)
                    raise
                result = stream.finish()
            return Generation((Candidate(**one) for one in result["candidates"]), result, schema)

    @contextlib.contextmanager
    def _changing(self, streaming: bool = False) -> Iterator[_core.Cancellation]:
        """The library undoes a call that fails, but Ctrl-C may also come just after one has succeeded."""
        with self._locked(streaming) as cancellation:
            native = self._native
            before = native.checkpoint()
            try:
                yield cancellation
                self._check_open()
                self._lock.commit(lambda: native.restore(before))
            except GeneratorExit:
                raise
            except BaseException:
                check_process()
                native.restore(before)
                raise
