"""Measures how the cost of constraints grows, from a tenth of a large job to all of it.

    python -m benchmarks.constraint_scale MODEL.gguf

Only the file's vocabulary is read. A job compiles its constraint and follows one text, with a mask for each token.
It reads /proc, and so needs Linux.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .memory import peak_bytes

Request = dict[str, Any]
RUNS = 7


def names(count: int) -> list[str]:
    return [f"field_{7919 * i % 1_000_003}" for i in range(count)]


def under_schema(schema: Any, value: Any) -> Request:
    return {"schema": json.dumps(schema), "texts": [json.dumps(value)]}


def properties(count: int, required: bool) -> Request:
    members = {name: {"type": "integer"} for name in names(count)}
    schema = {"type": "object", "properties": members, "required": names(count) if required else []}
    return under_schema(schema, dict.fromkeys(members, 1))


def nested_schema(depth: int) -> Request:
    schema = '{"type": "array", "items": ' * depth + '{"type": "null"}' + "}" * depth
    return {"schema": schema, "texts": ["[" * depth + "null" + "]" * depth]}


def prose(length: int) -> str:
    """Words in no fixed order, since a string that repeats one phrase is ended."""
    words = ["the", "dunnock", "sings", "in", "a", "hedge"]
    return " ".join(random.Random(1).choices(words, k=length))[:length]


def arithmetic(terms: int) -> Request:
    grammar = 'root ::= root "+" term | term\nterm ::= [0-9]+ | "(" root ")"'
    return {"grammar": grammar, "texts": ["+".join(["(12+3)"] * terms)]}


JOBS: list[tuple[str, int, Callable[[int], Request]]] = [
    ("Values of an enum", 10_000, lambda n: under_schema({"enum": names(n)}, names(n)[-1])),
    ("Choices", 10_000, lambda n: {"choices": names(n), "texts": names(n)[-1:]}),
    ("Required properties", 1_000, lambda n: properties(n, required=True)),
    ("Optional properties, all written", 1_000, lambda n: properties(n, required=False)),
    ("Levels of a schema", 190, nested_schema),
    ("Levels of a text", 20_000, lambda n: {"schema": "{}", "texts": ["[" * n + "]" * n]}),
    ("Objects in a list", 10_000, lambda n: under_schema({}, [{"name": name} for name in names(n)])),
    ("Characters under maxLength", 100_000, lambda n: under_schema({"maxLength": n}, prose(n))),
    ("The same with a pattern", 100_000, lambda n: under_schema({"maxLength": n, "pattern": "^[a-z ]+$"}, prose(n))),
    ("Terms under a grammar", 10_000, arithmetic),
]


def seconds_and_peak(program: Path, vocabulary: Path, request: Request) -> tuple[float, int]:
    with subprocess.Popen([program, vocabulary], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin
        assert process.stdout
        # The first request arranges the vocabulary.
        for line in ({"choices": ["a"], "texts": ["a"]}, request):
            print(json.dumps(line), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
        peak = peak_bytes(process.pid)
    if answer.get("accepted") != [True]:
        sys.exit(f"a job failed: {answer}")
    return answer["seconds"], peak


def cost(program: Path, vocabulary: Path, request: Request) -> str:
    seconds, peak = statistics.median_low(seconds_and_peak(program, vocabulary, request) for _ in range(RUNS))
    return f"{1000 * seconds:,.1f} ms, {peak / 2**20:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vocabulary", type=Path)
    parser.add_argument("--driver", type=Path, default=Path("build/dev/tests/constraint/constraint_driver"))
    options = parser.parse_args()
    print("| Job | Size | A tenth | All |\n|---|---:|---:|---:|")
    for name, size, make in JOBS:
        tenth, whole = (cost(options.driver, options.vocabulary, make(n)) for n in (size // 10, size))
        print(f"| {name} | {size:,} | {tenth} | {whole} |", flush=True)


if __name__ == "__main__":
    main()
