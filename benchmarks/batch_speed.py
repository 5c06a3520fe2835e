"""Times `dunnock batch` against a loop over `chat`, on short rows after an instruction of 300 tokens.

    PYTHONPATH=build/dev/python python -m benchmarks.batch_speed MODEL [--rows 1000]

The loop takes as long for each row, so it runs only the first 100, and must give the batch's answers for those. Loading
the model is left out of both times.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dunnock

INSTRUCTION_TOKENS = 300
THINGS = ["invoice", "parcel", "password", "refund", "screen", "battery", "account", "card"]
TROUBLES = ["has not arrived", "is wrong", "stopped working", "was charged twice", "cannot be found", "is late"]


def instruction(model: dunnock.Model) -> str:
    rules = [f"If the {thing} {trouble}, say who should see to it." for trouble in TROUBLES for thing in THINGS]
    text = " ".join(["You sort the tickets of a shop into billing, delivery and repair.", *rules])
    return model.detokenize(model.tokenize(text)[:INSTRUCTION_TOKENS]) + "\n\nTicket: "


def tickets(count: int) -> list[str]:
    draw = random.Random(0)
    return [
        f"Order {draw.randrange(10**5)}: my {draw.choice(THINGS)} {draw.choice(TROUBLES)}. Please help."
        for _ in range(count)
    ]


def time_batch(arguments: argparse.Namespace, start: str, rows: list[str]) -> tuple[float, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "rows.jsonl"), Path(folder, "results.jsonl")
        source.write_text("".join(json.dumps({"text": row}) + "\n" for row in rows))
        flags = ["--input", source, "--output", output, "--prompt", start + "{text}", "--json", "--temperature", 0]
        flags += ["--max-tokens", arguments.max_tokens, "--quantize", arguments.quantize]
        flags += ["--threads", arguments.threads]
        command = [sys.executable, "-m", "dunnock", "batch", arguments.model, *map(str, flags)]
        summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return summary["seconds"], [json.loads(line)["text"] for line in output.read_bytes().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--loop-rows", type=int, default=100)
    parser.add_argument("--max-tokens", type=int, default=8)
    parser.add_argument("--quantize", default="q8_0")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()

    model = dunnock.load(arguments.model, arguments.quantize, arguments.threads)
    start, rows = instruction(model), tickets(arguments.rows)
    batch_seconds, batch_answers = time_batch(arguments, start, rows)
    began = time.perf_counter()
    answers = [
        model.chat(start + row, max_tokens=arguments.max_tokens, temperature=0, logprobs=False)
        for row in rows[: arguments.loop_rows]
    ]
    loop, batch = len(answers) / (time.perf_counter() - began), len(rows) / batch_seconds
    if [answer.text for answer in answers] != batch_answers[: len(answers)]:
        sys.exit("the batch's answers differ from the loop's")
    print(f"{len(rows)} rows of {answers[0].prompt_tokens} prompt tokens and up to {arguments.max_tokens} of reply")
    print(f"loop {loop:.1f} rows/s, batch {batch:.1f} rows/s: {batch / loop:.1f} times as fast")


if __name__ == "__main__":
    main()
