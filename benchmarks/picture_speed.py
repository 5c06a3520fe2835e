"""Times SmolVLM-256M in Q8_0 from a picture to the first token, in dunnock and in llama.cpp, on the same files.

    PYTHONPATH=build/dev/python python -m benchmarks.picture_speed --threads 2

Both have loaded the model and wait for a message. dunnock's time includes loading the tower, which llama.cpp has done
by then. The engines take turns, and llama.cpp gets the better of its two kinds of attention.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from PIL import Image

import dunnock

from .compare.llama_source import build_llama_cpp, llama_source
from .compare.process import CompareError, run

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTIONS = ["What do you see?", "Which colour is there most of?"]


def make_files(folder: Path, source: Path | None) -> tuple[Path, Path]:
    """The model and its mmproj file, as llama.cpp's converter writes them."""
    files = folder / "SmolVLM-Q8_0.gguf", folder / "mmproj-SmolVLM-Q8_0.gguf"
    for file, flags in zip(files, ([], ["--mmproj"]), strict=True):
        if not file.exists():
            weights = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
            converter = (source or llama_source(folder.parent)) / "convert_hf_to_gguf.py"
            run(sys.executable, converter, weights, "--outtype", "q8_0", "--outfile", file, *flags)
    return files


def draw(path: Path, width: int, height: int) -> Path:
    blotches = np.random.default_rng(1).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(blotches).resize((width, height), Image.Resampling.BICUBIC).save(path, quality=90)
    return path


def time_dunnock(files: tuple[Path, Path], picture: Path, threads: int) -> list[float]:
    """The seconds until the first token of each answer."""
    chat = dunnock.load(files[0], threads=threads).conversation()
    seconds = []
    for message in ([picture, QUESTIONS[0]], QUESTIONS[1]):
        start = time.perf_counter()
        chat.send(message, max_tokens=1)
        seconds.append(time.perf_counter() - start)
    return seconds


def time_llama_cpp(program: Path, files: tuple[Path, Path], picture: Path, threads: int, flash: str) -> list[float]:
    flags = ["-m", files[0], "--mmproj", files[1], "-t", threads, "-tb", threads, "-n", 1, "-c", 2048, "-fa", flash]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(word) for word in (program, *flags)], bufsize=0, **pipes) as child:  # type: ignore

        def send(line: str) -> float:
            """The seconds until it asks for the next line."""
            start, output = time.perf_counter(), b""
            child.stdin.write(line.encode())
            while not output.endswith(b"\n> "):
                if not (chunk := os.read(child.stdout.fileno(), 4096)):
                    raise CompareError(f"{program} ended after: {output.decode(errors='replace')}")
                output += chunk
            return time.perf_counter() - start

        send("")
        seconds = [send(f"/image {picture}\n") + send(QUESTIONS[0] + "\n"), send(QUESTIONS[1] + "\n")]
        child.stdin.write(b"/quit\n")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", type=Path, help="an existing llama-mtmd-cli")
    parser.add_argument("--source", type=Path, help="an existing source tree of llama.cpp, for its converter")
    parser.add_argument("--folder", type=Path, default=Path("build/compare/pictures"))
    parser.add_argument("--size", type=int, nargs=2, default=[4032, 3024], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--flash", nargs="+", default=["on", "off"], help="llama.cpp's kinds of attention to try")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    files = make_files(options.folder, options.source)
    program = options.program or build_llama_cpp(options.folder.parent, ["llama-mtmd-cli"]) / "llama-mtmd-cli"
    picture = draw(options.folder / "picture.jpg", *options.size)

    rounds = []
    for _ in range(options.rounds):
        ours = time_dunnock(files, picture, options.threads)
        theirs = min(time_llama_cpp(program, files, picture, options.threads, flash) for flash in options.flash)
        rounds.append([*ours, *theirs, ours[0] / theirs[0], ours[0] / ours[1]])
    first, second, their_first, their_second, share, gain = map(statistics.median, zip(*rounds, strict=True))
    print("| Seconds to the first token | dunnock | llama.cpp |\n|---|---:|---:|")
    print(f"| The picture and a question | {first:.2f} | {their_first:.2f} |")
    print(f"| A second question | {second:.3f} | {their_second:.3f} |")
    print(f"\n{share:.2f} of llama.cpp's time (target: 0.5). The second starts {gain:.0f}x sooner (target: 10).")


if __name__ == "__main__":
    main()
