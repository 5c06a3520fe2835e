"""What dunnock raises. Each error is an `Error`, and also the built-in exception that fits it."""


class Error(Exception):
    """The base of all of dunnock's errors. Its message is one line that names the cause."""


class InvalidArgumentError(Error, ValueError):
    """The caller asked for something that makes no sense."""


class ContextOverflowError(Error, ValueError):
    """The tokens do not fit the context limit."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file, folder or repository."""


class BadFileError(Error, ValueError):
    """A file is damaged, or is not what it should be."""


class UnsupportedError(Error, NotImplementedError):
    """The input is valid, but needs a feature that dunnock lacks."""


class TransferError(Error, OSError):
    """Reading, writing or downloading failed."""


class OutOfMemoryError(Error, MemoryError):
    """A memory budget is spent."""


class BadOutputError(Error, RuntimeError):
    """A model, sampler or constraint gave something unusable."""


class CancelledError(Error):
    """`cancel` ended work that has no partial result."""


class BusyError(Error, RuntimeError):
    """A session was used while its stream was open, or from one of its own callbacks."""


class ClosedError(Error, ValueError):
    """A model, session or conversation was used after `close`."""


class ForkError(Error, RuntimeError):
    """A forked process used something that only works in its parent."""
