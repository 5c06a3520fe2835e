"""Shows a download on one line of stderr."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterator

DownloadProgress = Callable[[str, int, int], object]
"""Told the file, its bytes so far and its size."""

_BAR_WIDTH = 20


@contextlib.contextmanager
def download_progress(progress: DownloadProgress | bool | None) -> Iterator[DownloadProgress | None]:
    """The function to report to. None means a bar if a person is watching."""
    if progress is None:
        progress = _is_watched()
    if progress is True:
        with contextlib.closing(_Bar()) as bar:
            yield bar.show
    else:
        yield None if progress is False else progress


def _is_watched() -> bool:
    if type(sys.stderr).__module__.partition(".")[0] in ("ipykernel", "marimo"):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no stderr, or it is closed.
        return False


class _Bar:
    """It uses no escape sequences, which not every notebook understands."""

    def __init__(self) -> None:
        self._line = ""

    def show(self, file: str, done: int, total: int) -> None:
        # Reports also come between files, and the small ones are there at once.
        if not file or total < 1_000_000:
            return
        scale, unit = (1e9, "GB") if total >= 1e9 else (1e6, "MB")
        figures = f" {100 * done // total:3}% {done / scale:5.1f}/{total / scale:.1f} {unit}"
        room = max(shutil.get_terminal_size().columns - 1 - len(figures), 1)
        name = "".join(letter if letter.isprintable() else "?" for letter in file)[-room:]
        bar = f" [{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}]"
        line = name + (bar if len(name + bar) <= room else "") + figures
        if line != self._line:
            print("\r" + line.ljust(len(self._line)), end="", file=sys.stderr, flush=True)
            self._line = line
        if done == total:
            self.close()

    def close(self) -> None:
        if self._line:
            print(file=sys.stderr, flush=True)
            self._line = ""
