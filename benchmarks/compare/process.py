"""Runs other programs."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


class CompareError(Exception):
    """Ends the comparison with one message."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    seconds_to_text: float | None
    """From the start until the first output that is not white space."""
    peak_bytes: int


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: object, check: bool = True) -> Finished:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
        except OSError as error:
            raise CompareError(f"cannot run {words[0]}: {error.strerror}") from error
        assert child.stdout is not None
        output, seconds_to_text = b"", None
        with child.stdout:
            while chunk := os.read(child.stdout.fileno(), 1 << 16):
                output += chunk
                if seconds_to_text is None and chunk.strip():
                    seconds_to_text = time.perf_counter() - start
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        stdout, stderr = output.decode(errors="replace"), log.read().decode(errors="replace")
    if check and child.returncode != 0:
        raise CompareError(f"`{' '.join(words)}` ended with status {child.returncode}:\n{(stdout + stderr)[-2000:]}")
    return Finished(stdout, stderr, seconds_to_text, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
