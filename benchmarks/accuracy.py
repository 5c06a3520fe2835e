"""Compares perplexity with llama.cpp's, on the same tokens of the same GGUF files of a real model.

Run it as `python -m benchmarks.accuracy`. It exits with 1 if dunnock's is more than 0.5% above on any file.
"""

import argparse
import re
import sys
from pathlib import Path

from benchmarks.compare.llama_source import find_programs
from benchmarks.compare.process import CompareError, run

ROOT = Path(__file__).resolve().parents[1]
LIMIT = 0.005


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text file, such as WikiText-2's wiki.test.raw")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="a build of llama.cpp")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--types", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M"])
    parser.add_argument("--window", type=int, default=512, help="tokens in a window")
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--threads", type=int, default=0, help="0 is each program's own choice")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "dev", help="dunnock's build folder")
    parser.add_argument("--files", type=Path, default=ROOT / "build" / "files", help="where the GGUF files are kept")
    return parser.parse_args()


def make_file(options: argparse.Namespace, kind: str) -> Path:
    """dunnock writes the F16 file, and llama-quantize makes the others from it."""
    path: Path = options.files / f"{Path(options.model).name}-{kind}.gguf"
    if path.exists():
        return path
    options.files.mkdir(parents=True, exist_ok=True)
    if kind == "F16":
        run(options.build / "dunnock", "quantize", options.model, path, "--type", "f16")
    else:
        partial = path.with_suffix(".partial")
        run(options.llama_cpp / "llama-quantize", make_file(options, "F16"), partial, kind)
        partial.rename(path)
    return path


def their_perplexity(options: argparse.Namespace, model: Path) -> float:
    """The running figure after our last window. One more is run, since the program may exit with output unprinted."""
    flags = ["-c", options.window, "-b", options.window, "--chunks", options.windows + 1, "--no-escape", "--no-warmup"]
    flags += ["-t", options.threads] if options.threads else []
    done = run(options.llama_cpp / "llama-perplexity", "-m", model, "-f", options.text, *flags)
    output = done.stdout + done.stderr
    found = re.search(rf"\[{options.windows}\]([0-9.]+),", output)
    if not found:
        raise CompareError(f"llama-perplexity gave no result: {output[-2000:]}")
    return float(found[1])


def our_perplexity(options: argparse.Namespace, model: Path) -> float:
    program = options.build / "benchmarks" / "window_perplexity_benchmark"
    return float(run(program, model, options.text, options.window, options.windows, options.threads).stdout)


def main() -> int:
    options = parse_arguments()
    options.llama_cpp = find_programs(options.llama_cpp)
    print("| File | dunnock | llama.cpp | Difference |\n|---|---|---|---|")
    differences = []
    for kind in options.types:
        model = make_file(options, kind)
        ours, theirs = our_perplexity(options, model), their_perplexity(options, model)
        differences.append(ours / theirs - 1)
        print(f"| {kind} | {ours:.4f} | {theirs:.4f} | {differences[-1]:+.2%} |", flush=True)
    return 0 if max(differences) <= LIMIT else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CompareError as error:
        sys.exit(str(error))
