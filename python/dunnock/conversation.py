"""A chat that keeps its messages and its KV cache from turn to turn."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from . import _core
from ._inputs import as_list, checked_template, native_json
from ._threads import CallLock
from .media import is_content, with_media_read
from .options import ChatOptions, native_options
from .results import Generation, Message, Reply, ReplyPiece
from .session import Session
from .stream import Pieces, Stream, finish

Messages = str | Iterable[Any]
"""Messages in the shape of OpenAI's chat API. A string, or a list of media and strings, is one message of the user."""


def as_messages(messages: Messages) -> list[Message]:
    if isinstance(messages, Mapping):
        raise TypeError("the messages must be a list, not one dict")
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    given: list[Any] = as_list(messages, "the messages")
    if is_content(given):
        given = [{"role": "user", "content": given}]
    return [with_media_read(message) for message in given]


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
        self._lock = CallLock()

    def send(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """Appends the user's text or some messages, such as a tool's results, and then the assistant's reply."""
        return finish(self._pieces(as_messages(messages), self._checked(options), streaming=False))

    def stream(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Stream[ReplyPiece, Reply]:
        """Like `send`, as an iterator of pieces."""
        return Stream(self._pieces(as_messages(messages), self._checked(options), streaming=True))

    def cancel(self) -> None:
        """Ends the reply in progress, from any thread, and keeps what there is of it."""
        self._lock.cancel()

    def session(self) -> Session:
        """A copy of the session behind the conversation, to save or to score."""
        self.model._runnable()
        with self._lock.hold():
            return Session(self.model, self._native.fork_session())

    def fork(self) -> "Conversation":
        """An independent copy, which shares KV memory until either side writes."""
        messages = json.loads(native_json(as_messages(self.messages)))
        return Conversation(self.session(), messages, template=self._template, drop_old_turns=self._drop_old_turns)

    def __copy__(self) -> "Conversation":
        return self.fork()

    def __deepcopy__(self, _: object) -> "Conversation":
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a conversation cannot be pickled: pass on its messages")

    def _checked(self, options: ChatOptions) -> _core.Options:
        return native_options(options, ChatOptions.__optional_keys__, self.model)

    def _pieces(self, added: list[Message], options: _core.Options, streaming: bool) -> Pieces[ReplyPiece, Reply]:
        self.model._runnable()
        with self._lock.hold(streaming) as cancellation:
            messages = as_messages(self.messages) + added
            with contextlib.closing(self._native.stream(options, cancellation, native_json(messages))) as stream:
                while streaming and (piece := stream.next()):
                    yield ReplyPiece(**piece | {"tool_calls": json.loads(piece["tool_calls"])})
                result = stream.finish()
            replies = as_replies(result)
            kept = json.loads(self._native.messages())
            # The last one is new, or stands in place of a message that the reply has continued.
            self.messages[:] = kept if result["dropped_messages"] else [*messages[: len(kept) - 1], kept[-1]]
            return replies


def as_replies(result: dict[str, Any]) -> Generation[Reply]:
    return Generation(map(_as_reply, result["candidates"], json.loads(result["replies"])), result)


def _as_reply(candidate: dict[str, Any], message: Message) -> Reply:
    return Reply(
        **candidate | {"text": message["content"]},
        thinking=message.get("reasoning_content", ""),
        tool_calls=message.get("tool_calls", []),
        message=message,
    )
