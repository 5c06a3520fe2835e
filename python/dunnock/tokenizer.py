"""A model's vocabulary."""

from functools import cached_property

from . import _core


class Tokenizer:
    """What each token stands for. `Model.tokenize` and `Model.detokenize` convert whole texts."""

    def __init__(self, native: _core.Tokenizer) -> None:
        self._native = native
        self.begin_token: int | None = native.begin_token()
        """The beginning-of-text token, if there is one."""

    def __len__(self) -> int:
        return self._native.size()

    @cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        """By id, the bytes that a token stands for inside a text. Those of a control token are its spelling."""
        return tuple(self._native.bytes(token) for token in range(len(self)))

    def piece(self, token: int) -> str:
        """The token as the vocabulary spells it, such as "Ġthe" or "<0x0A>"."""
        return self._native.piece(token)

    def is_control(self, token: int) -> bool:
        """Whether it is a control token, which adds nothing to generated text."""
        return self._native.is_control(token)
