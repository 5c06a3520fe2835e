"""Measures how the cost of `dunnock tokenize` grows, from a tenth of a large job to all of it.

    python -m benchmarks.tokenizer_scale MODEL TEXT.txt

The text is repeated as far as needed. The figures include loading the vocabulary and printing the tokens.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path


def cost(program: Path, model: str, unit: bytes, size: int) -> str:
    with tempfile.NamedTemporaryFile() as file:
        # In pieces, since Linux counts this process's peak memory towards the program's.
        for start in range(0, size, len(unit)):
            file.write(unit[: size - start].decode(errors="ignore").encode())
        file.flush()
        process = subprocess.Popen([program, "tokenize", model, "--prompt-file", file.name], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode != 0:
        return "failed"
    return f"{1000 * (usage.ru_utime + usage.ru_stime):,.0f} ms, {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--dunnock", type=Path, default=Path("build/dev/dunnock"))
    options = parser.parse_args()
    text = options.text.read_bytes()
    print("| Job | Size | A tenth | All |\n|---|---:|---:|---:|")
    for name, size, unit in [("Bytes of text", 10_000_000, text), ("Bytes of one word", 1_000_000, b"dunnock" * 1000)]:
        tenth, whole = (cost(options.dunnock, options.model, unit, n) for n in (size // 10, size))
        print(f"| {name} | {size:,} | {tenth} | {whole} |", flush=True)


if __name__ == "__main__":
    main()
