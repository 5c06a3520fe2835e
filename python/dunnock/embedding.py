"""Embedding and reranking."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict, Unpack

from . import _core
from ._async import cancellable, run_async
from ._inputs import Progress, as_list, native_text
from .model_base import ModelBase
from .results import Relevance

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class _RerankOptions(TypedDict, total=False):
    instruction: str | None
    truncate: bool


class _EmbedOptions(TypedDict, total=False):
    prompt_name: str | None
    prompt: str | None
    dimensions: int | None
    normalize: bool | None
    truncate: bool
    control_tokens: bool


class Embedder(ModelBase):
    """The part of `Model` that embeds and reranks. A result has the same bits alone and in any list."""

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        prompt: str | None = None,
        dimensions: int | None = None,
        normalize: bool | None = None,
        truncate: bool = False,
        control_tokens: bool = True,
        progress: Progress | None = None,
    ) -> "NDArray[np.float32]":
        """An array with a row for each text. One string gives one vector.

        Args:
            prompt_name: Which of the model's prompts goes before each text. "query" and "document" suit every model.
            prompt: Your own prompt, in place of a named one.
            dimensions: Keeps this many first values, before normalizing.
            normalize: Whether each embedding is scaled to length 1. By default the model's files decide.
            truncate: Cuts the end off a text that is too long, which otherwise raises `ContextOverflowError`.
            control_tokens: Whether the spelling of a control token counts as that token.
        """
        import numpy as np  # Importing it would take longer than many a run of the command.

        given = [texts] if isinstance(texts, str) else as_list(texts, "the texts")
        width, values = _core.embed(
            self._runnable(),
            [native_text(text, "a text") for text in given],
            _optional_text(prompt_name, "prompt_name"),
            _optional_text(prompt, "the prompt"),
            dimensions,
            None if normalize is None else bool(normalize),
            bool(truncate),
            bool(control_tokens),
            progress,
        )
        vectors = np.frombuffer(values, np.float32)
        return vectors if isinstance(texts, str) else vectors.reshape(len(given), width)

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        instruction: str | None = None,
        truncate: bool = False,
        progress: Progress | None = None,
    ) -> list[Relevance]:
        """How well each document answers the query, in the order given.

        Args:
            instruction: What counts as relevant, for a model that takes an instruction.
            truncate: Cuts the longer of the query and a document until they fit, which is otherwise an error.
        """
        results = _core.rerank(
            self._runnable(),
            native_text(query, "the query"),
            [native_text(document, "a document") for document in as_list(documents, "the documents")],
            _optional_text(instruction, "the instruction"),
            bool(truncate),
            progress,
        )
        return [Relevance(index, logit, score) for index, (logit, score) in enumerate(results)]

    async def aembed(
        self, texts: str | Iterable[str], *, progress: Progress | None = None, **options: Unpack[_EmbedOptions]
    ) -> "NDArray[np.float32]":
        """`embed` for asyncio. Cancelling the task stops it after the batch of texts that is running."""
        return await run_async(lambda: self.embed(texts, progress=cancellable(progress), **options))

    async def arerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        progress: Progress | None = None,
        **options: Unpack[_RerankOptions],
    ) -> list[Relevance]:
        """`rerank` for asyncio, which stops as `aembed` does."""
        return await run_async(lambda: self.rerank(query, documents, progress=cancellable(progress), **options))


def _optional_text(text: str | None, name: str) -> bytes | None:
    return None if text is None else native_text(text, name)
