"""Runs language models on this machine.

>>> model = dunnock.load("HuggingFaceTB/SmolLM2-135M-Instruct")
>>> session = model.session()
>>> session.prefill("The capital of France is")
>>> paris, lyon = session.score([" Paris", " Lyon"])
>>> session.decode(max_tokens=32, stop=["\\n"]).text
"""

import importlib
from typing import TYPE_CHECKING

from . import constraints
from ._core import version as __version__
from .constraints import Constraint, ConstraintState
from .conversation import Conversation
from .errors import (
    BadFileError,
    BadOutputError,
    BusyError,
    CancelledError,
    ClosedError,
    ContextOverflowError,
    Error,
    ForkError,
    InvalidArgumentError,
    NotFoundError,
    OutOfMemoryError,
    TransferError,
    UnsupportedError,
)
from .media import Media
from .model import Model, load
from .options import ChatOptions, DecodeOptions
from .results import (
    Candidate,
    Choice,
    Comparison,
    Decision,
    Generation,
    Perplexity,
    Piece,
    Relevance,
    Reply,
    ReplyPiece,
    Score,
    Timing,
)
from .session import Session
from .stream import AsyncStream, Stream
from .tokenizer import Tokenizer
from .tools import declare_tool, run_tools

__all__ = [
    "AsyncStream", "BadFileError", "BadOutputError", "BusyError", "CancelledError", "Candidate", "ChatOptions",
    "Choice", "ClosedError", "Comparison", "Constraint", "ConstraintState", "ContextOverflowError", "Conversation",
    "Decision", "DecodeOptions", "Error", "ForkError", "Generation", "InvalidArgumentError", "Media", "Model",
    "NotFoundError", "OutOfMemoryError", "Perplexity", "Piece", "Relevance", "Reply", "ReplyPiece", "Score", "Session",
    "Stream", "Timing", "Tokenizer", "TransferError", "UnsupportedError", "__version__", "constraints", "declare_tool",
    "load", "run_tools", "sampling",
]  # fmt: skip

if TYPE_CHECKING:
    from . import sampling
else:
    # Importing NumPy would take longer than many a run of the command.
    def __getattr__(name: str) -> object:
        if name != "sampling":
            raise AttributeError(f"module 'dunnock' has no attribute {name!r}")
        return importlib.import_module(".sampling", __name__)
