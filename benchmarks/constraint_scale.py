"""Measures how the cost of constraints grows, from a tenth of a large job to all of it.

    python -m benchmarks.constraint_scale MODEL.gguf

Only the file's vocabulary is read. A job compiles its constraint and follows one text, with a mask for each token.
"""

import argparse
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

Request = dict[str, Any]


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
    return ("the dunnock sings in a hedge " * length)[:length]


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


def cost(program: Path, vocabulary: Path, request: Request) -> str:
    # The first request arranges the vocabulary.
    lines = "".join(json.dumps(line) + "\n" for line in ({"choices": ["a"], "texts": ["a"]}, request))
    with subprocess.Popen([program, vocabulary], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(lines)
        process.stdin.close()
        answer = json.loads(process.stdout.readlines()[-1])
        kilobytes = os.wait4(process.pid, 0)[2].ru_maxrss
    if answer.get("accepted") != [True]:
        return f"failed: {answer}"
    return f"{1000 * answer['seconds']:,.1f} ms, {kilobytes / 1024:.0f} MiB"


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
