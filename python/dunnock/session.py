"""A sequence of tokens, and the three tasks on it: prefill, decode and score."""

import contextlib
import os
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

from . import _core
from ._inputs import Input, Progress, as_list, native_input, native_path
from ._job import Job, check_process, finish
from ._turns import Turns
from .errors import ContextOverflowError
from .options import DecodeOptions, native_decode
from .results import Candidate, Generation, Piece, Score
from .stream import Stream

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .model import Model


class Session:
    """Tokens with their KV cache. `Model.session` makes one.

    A call that raises, KeyboardInterrupt included, leaves the session as it was. Threads that share a session take
    turns. Sessions that run at the same time on different threads are batched, which never changes their results.
    """

    def __init__(self, model: "Model", native: _core.Session) -> None:
        self.model = model
        self.context_limit: int = native.context_limit()
        self._native = native
        self._turns = Turns()

    def __repr__(self) -> str:
        return f"<dunnock.Session of {self.model.name}>"

    @property
    def position(self) -> int:
        """The number of tokens, the last generated one included."""
        with self._turn():
            return self._native.position()

    @property
    def tokens(self) -> list[int]:
        """A copy of the session's tokens."""
        with self._turn():
            return self._native.tokens()

    def prefill(self, prompt: Input, *, control_tokens: bool = True, progress: Progress | None = None) -> None:
        """Appends text or token ids.

        Text at position 0 gets a beginning-of-text token, if the model asks for one and the text lacks it. Without
        `control_tokens`, the spelling of a control token is ordinary text.
        """
        native, job = native_input(prompt), Job()
        with self._change(job):
            job.run(lambda: self._native.prefill(native, bool(control_tokens), job.report(progress), job.flag))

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
        with self._turn():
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
        native, job = [native_input(target) for target in given], Job()
        with self._turn(job):
            scores = job.run(
                lambda: self._native.score(native, temperature, bool(control_tokens), job.report(progress), job.flag)
            )
        return [
            Score(text=target if isinstance(target, str) else None, **score)
            for target, score in zip(given, scores, strict=True)
        ]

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
        self._turns.cancel()

    def rewind(self, position: int) -> None:
        """Keeps the first `position` tokens."""
        with self._turn():
            self._native.rewind(position)

    def fork(self) -> "Session":
        """An independent copy, which shares KV memory until either side writes."""
        with self._turn():
            return Session(self.model, self._native.fork())

    def __copy__(self) -> "Session":
        return self.fork()

    def __deepcopy__(self, _: object) -> "Session":
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a session cannot be pickled: use save and load_session, or pass on its tokens")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the tokens and the KV cache for `Model.load_session`. The file appears only when it is whole."""
        file = native_path(path)
        with self._turn():
            Job().run(lambda: self._native.save(file))

    def _decode(self, options: DecodeOptions, streaming: bool) -> Generator[Piece, None, Generation[Candidate]]:
        job = Job()
        native = native_decode(options, DecodeOptions.__optional_keys__, self.model, job)
        on_piece = (lambda piece: job.emit(Piece(**piece))) if streaming else None

        def steps() -> Generator[Piece, None, Generation[Candidate]]:
            with self._change(job, streaming):
                result = yield from job.steps(lambda: self._native.decode(native, on_piece, job.flag))
                return Generation((Candidate(**one) for one in result["candidates"]), result)

        return steps()

    def _turn(self, job: Job | None = None, streaming: bool = False) -> contextlib.AbstractContextManager[None]:
        self.model._runnable()
        return self._turns.take(job, streaming)

    @contextlib.contextmanager
    def _change(self, job: Job, streaming: bool = False) -> Iterator[None]:
        with self._turn(job, streaming):
            position = self._native.position()
            try:
                yield
            except GeneratorExit:
                raise
            except BaseException:
                # To the native call, an interrupt is a cancel, after which it keeps its tokens.
                check_process()
                if self._native.position() > position:
                    self._native.rewind(position)
                raise
