"""A chat that keeps its messages and its KV cache from turn to turn."""

import contextlib
import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from . import _core
from ._async import run_async
from ._cache_owner import CacheOwner
from ._inputs import as_list, checked_template, native_json, native_text
from ._parsing import SchemaClass
from .media import is_content, with_media_read
from .options import ChatOptions, native_options, schema_class
from .results import Generation, Message, Reply, ReplyPiece
from .session import Session
from .stream import AsyncStream, Pieces, Stream, finish

Messages = str | Iterable[Any]
"""Messages in the shape of OpenAI's chat API. A string, or a list of media and strings, is one message of the user."""


def as_messages(messages: Messages, system: str | None = None) -> list[Message]:
    if isinstance(messages, Mapping):
        raise TypeError("the messages must be a list, not one dict")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    given: list[Any] = as_list(messages, "the messages")
    if is_content(given):
        given = [{"role": "user", "content": given}]
    return with_system([with_media_read(message) for message in given], system)


def with_system(messages: list[Message], system: str | None) -> list[Message]:
    if system is None:
        return messages
    native_text(system, "system")
    first: object = messages[0] if messages else None
    role = first.get("role") if isinstance(first, Mapping) else getattr(first, "role", None)
    rest = messages[1:] if role == "system" else messages
    return [{"role": "system", "content": system}, *rest] if system else rest


class Conversation(CacheOwner[_core.Conversation]):
    """Messages in, replies out. `Model.conversation` makes one.

    Each reply renders all messages, and computes only what follows the tokens that are already in the cache. So
    `messages` may be edited freely between replies. A call that raises, or a stream that is closed early, leaves them
    as they were.
    """

    _kind = "conversation"

    def __init__(
        self,
        session: Session,
        messages: Messages = (),
        *,
        system: str | None = None,
        template: str | None = None,
        drop_old_turns: bool = False,
    ) -> None:
        """Reuses what it can of a copy of `session`, such as a saved one."""
        self.messages: list[Message] = as_messages(messages, system)
        self._template, self._drop_old_turns = checked_template(template), bool(drop_old_turns)
        super().__init__(_core.converse(session.fork()._native, self._template, self._drop_old_turns), session.model)

    def send(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """Appends the user's text or some messages, such as a tool's results, and then the assistant's reply."""
        return finish(self._reply(messages, options, streaming=False))

    def stream(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Stream[ReplyPiece, Reply]:
        """Like `send`, as an iterator of pieces."""
        return Stream(self._reply(messages, options, streaming=True))

    async def asend(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> Generation[Reply]:
        """`send` for asyncio. Cancelling the task stops the reply, and leaves the messages as they were."""
        return await run_async(lambda: self.send(messages, **options))

    def astream(self, messages: Messages = (), **options: Unpack[ChatOptions]) -> AsyncStream[ReplyPiece, Reply]:
        """`stream` for `async for`."""
        return AsyncStream(lambda: self.stream(messages, **options))

    def cancel(self) -> None:
        """Ends the reply in progress, from any thread, and keeps what there is of it."""
        self._lock.cancel()

    def session(self) -> Session:
        """A copy of the session behind the conversation, to save or to score."""
        with self._locked():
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

    def _reply(self, messages: Messages, options: ChatOptions, streaming: bool) -> Pieces[ReplyPiece, Reply]:
        """Checks its arguments at once, and leaves the work to the first `next`."""
        added, native = as_messages(messages), native_options(options, ChatOptions.__optional_keys__, self.model)
        return self._pieces(added, options.get("system"), native, schema_class(options), streaming)

    def _pieces(
        self,
        added: list[Message],
        system: str | None,
        options: _core.Options,
        schema: SchemaClass | None,
        streaming: bool,
    ) -> Pieces[ReplyPiece, Reply]:
        with self._locked(streaming) as cancellation:
            messages = with_system(as_messages(self.messages) + added, system)
            with contextlib.closing(self._native.stream(options, cancellation, native_json(messages))) as stream:
                while streaming and (piece := stream.next()):
                    self._check_open()
                    yield ReplyPiece(**piece | {"tool_calls": json.loads(piece["tool_calls"])})
                result = stream.finish()
            replies = as_replies(result, schema)
            kept = json.loads(self._native.messages())
            self._lock.commit(functools.partial(self.messages.__setitem__, slice(None), list(self.messages)))
            # The last one is new, or stands in place of a message that the reply has continued.
            self.messages[:] = kept if result["dropped_messages"] else [*messages[: len(kept) - 1], kept[-1]]
            return replies


def as_replies(result: dict[str, Any], schema: SchemaClass | None) -> Generation[Reply]:
    return Generation(map(_as_reply, result["candidates"], json.loads(result["replies"])), result, schema)


def _as_reply(candidate: dict[str, Any], message: Message) -> Reply:
    return Reply(
        **candidate | {"text": message["content"]},
        thinking=message.get("reasoning_content", ""),
        tool_calls=message.get("tool_calls", []),
        message=message,
    )
