"""Gives dunnock's server large jobs and tenths of them, and prints the processor time and peak memory of each.

It reads /proc, and so needs Linux.
"""

import argparse
import os
import random
import shlex
import string
from collections.abc import Callable
from pathlib import Path

from benchmarks.memory import peak_bytes

from .launch import Server, launch
from .soak import COMPLETIONS, expect


def words(count: int, letters: int) -> list[str]:
    chance = random.Random(1)
    return ["".join(chance.choices(string.ascii_lowercase, k=letters)) for _ in range(count)]


def stops(server: Server, size: int) -> None:
    answer = server.json(COMPLETIONS, {"prompt": "Once", "seed": 1, "regex": "a{64}", "stop": words(size, 32)})
    expect(answer["choices"][0]["text"].startswith("aaaa"), answer)


def targets(server: Server, size: int) -> None:
    answer = server.json("/v1/score", {"prompt": "The bird is called a", "targets": words(size, 8)})
    expect(sum(target["logprob"] < 0 for target in answer["targets"]) == size, answer)


def prompt(server: Server, size: int) -> None:
    ids = random.Random(1).choices(range(100), k=size)
    answer = server.json(COMPLETIONS, {"prompt": ids, "max_tokens": 16, "ignore_eos": True})
    expect(answer["usage"]["total_tokens"] == size + 16, answer)


def refusal(server: Server, size: int) -> None:
    status, answer = server.request(COMPLETIONS, {"prompt": "The birds sang. " * (size // 16)})
    expect(status == 400 and b"context_length_exceeded" in answer, answer)


JOBS: dict[str, Callable[[Server, int], None]] = {job.__name__: job for job in (stops, targets, prompt, refusal)}
SIZES = {"stops": 1000, "targets": 1000, "prompt": 32000, "refusal": 7_900_000}


def processor_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(server: Server) -> float:
    return peak_bytes(server.process.pid) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving.scale", description=__doc__)
    parser.add_argument("command", help="starts dunnock on {port}")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    options = parser.parse_args()

    for name in options.jobs:
        for size in (SIZES[name] // 10, SIZES[name]):
            with launch(shlex.split(options.command)) as server:
                seconds, megabytes = processor_seconds(server), peak_megabytes(server)
                JOBS[name](server, size)
                seconds, megabytes = processor_seconds(server) - seconds, peak_megabytes(server) - megabytes
            print(f"{name:8}{size:9}: {seconds:6.2f} s, {megabytes:5.0f} MB above the idle server's peak")


if __name__ == "__main__":
    main()
