"""A chat that keeps its messages and its KV cache from turn to turn."""

import json
from collections.abc import Generator, Iterable, Mapping
from typing import Any, Unpack

from . import _core
from ._inputs import as_list, checked_template, native_json
from ._job import Job, finish
from ._turns import Turns
from .options import ChatOptions, native_decode, native_template
from .results import Generation, Message, Reply, ReplyPiece
from .session import Session
from .stream import Stream

Messages = str | Iterable[Message]
"""Messages in the shape of OpenAI's chat API. A string is one message of the user."""


def as_messages(messages: Messages) -> list[Message]:
    if isinstance(messages, Mapping):
        raise TypeError("the messages must be a list, not one dict")
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else as_list(messages, "the messages")


class Conversation:
    """Messages in, replies out. `Model.conversation` makes one.

    Each reply renders all messages, and computes only what follows the tokens that are already in the cache. So
    `messages` may be edited freely between replies. A call that raises, or a stream that is closed early, leaves them
    as they were.
    """

    def __init__(
        self, session: Session, messages: Messages = (), *, template: str | None = None, drop_old_turns: bool = False
    ) -> None:
        """Reuses what it can of a copy of `session`, such as a saved one."""
        self.model = session.model
        self.messages: list[Message] = as_messages(messages)
        self._template, self._drop_old_turns = checked_template(template), bool(drop_old_turns)
        self._native = _core.converse(session.fork()._native, self._template, self._drop_old_turns)
        self._turns = Turns()

    def send(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """Appends the user's text or some messages, such as a tool's results, and then the assistant's reply."""
        return finish(self._reply(as_messages(messages), options, streaming=False))

    def stream(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Stream[ReplyPiece, Reply]:
        """Like `send`, as an iterator of pieces."""
        return Stream(self._reply(as_messages(messages), options, streaming=True))

    def cancel(self) -> None:
        """Ends the reply in progress, from any thread, and keeps what there is of it."""
        self._turns.cancel()

    def session(self) -> Session:
        """A copy of the session behind the conversation, to save or to score."""
        self.model._runnable()
        with self._turns.take():
            return Session(self.model, self._native.fork_session())

    def fork(self) -> "Conversation":
        """An independent copy, which shares KV memory until either side writes."""
        messages = json.loads(native_json(self.messages))
        return Conversation(self.session(), messages, template=self._template, drop_old_turns=self._drop_old_turns)

    def __copy__(self) -> "Conversation":
        return self.fork()

    def __deepcopy__(self, _: object) -> "Conversation":
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a conversation cannot be pickled: pass on its messages")

    def _reply(
        self, added: list[Message], options: ChatOptions, streaming: bool
    ) -> Generator[ReplyPiece, None, Generation[Reply]]:
        job, known = Job(), ChatOptions.__optional_keys__
        native = native_decode(options, known, self.model, job) | native_template(options, known)

        def emit(piece: dict[str, Any]) -> None:
            job.emit(ReplyPiece(**piece | {"tool_calls": json.loads(piece["tool_calls"])}))

        def steps() -> Generator[ReplyPiece, None, Generation[Reply]]:
            self.model._runnable()
            with self._turns.take(job, streaming):
                messages = self.messages + added
                text, on_piece = native_json(messages), emit if streaming else None
                result = yield from job.steps(lambda: self._native.reply(text, native, on_piece, job.flag))
                replies = Generation(map(_as_reply, result["candidates"], json.loads(result["replies"])), result)
                self.messages[:] = json.loads(result["kept"]) if "kept" in result else [*messages, replies[0].message]
                return replies

        return steps()


def _as_reply(candidate: dict[str, Any], message: Message) -> Reply:
    return Reply(
        **candidate | {"text": message["content"]},
        thinking=message.get("reasoning_content", ""),
        tool_calls=message.get("tool_calls", []),
        message=message,
    )
