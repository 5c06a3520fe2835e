"""Times dunnock's masks and llguidance's, in one run on the same schemas, texts and vocabulary.

    python -m benchmarks.compare.masks SCHEMAS.jsonl

A line of the file is {"schema": ..., "tests": [{"data": ...}, ...]}, as in MaskBench. The exit status is 1 if dunnock's
mean or 99th percentile of the masks, or its median compile time, is higher than llguidance's.
"""

import argparse
import gc
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter_ns

import gguf
import llguidance
import numpy as np
import tokenizers

from .llama_source import llama_source

LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class Case:
    schema: str
    texts: list[list[int]]


@dataclass(frozen=True)
class Times:
    """In microseconds. A mask's time includes the step past the token."""

    compile: float
    masks: list[list[float]]


def llama_3_tokenizer(work: Path, llama_cpp: Path | None) -> Path:
    """A folder with Llama 3's tokenizer.json, made once from the vocabulary that comes with llama.cpp."""
    folder = work / "llama-3-tokenizer"
    if (folder / "tokenizer.json").exists():
        return folder
    fields = gguf.GGUFReader((llama_cpp or llama_source(work)) / "models" / "ggml-vocab-llama-bpe.gguf").fields
    pieces, types, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges"))
    ordinary = {piece: token for token, piece in enumerate(pieces) if types[token] == gguf.TokenType.NORMAL}
    pairs = [tuple(merge.split(" ")) for merge in merges]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ordinary, pairs, ignore_merges=True))
    steps = tokenizers.pre_tokenizers
    words = steps.Split(tokenizers.Regex(LLAMA_3_WORDS), "isolated")
    tokenizer.pre_tokenizer = steps.Sequence([words, steps.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(pieces[len(ordinary) :])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "unfinished.json"))
    (folder / "unfinished.json").rename(folder / "tokenizer.json")
    return folder


def read_cases(path: Path, tokenizer: llguidance.LLTokenizer) -> list[Case]:
    cases = []
    for line in path.read_bytes().splitlines():
        entry = json.loads(line)
        texts = [json.dumps(test["data"], ensure_ascii=False) for test in entry["tests"]]
        cases.append(Case(json.dumps(entry["schema"]), [tokenizer.tokenize_str(text) for text in texts]))
    return cases


def time_dunnock(program: Path, tokenizer: Path, cases: list[Case]) -> list[Times | None]:
    requests = "".join(json.dumps(vars(case)) + "\n" for case in cases)
    done = subprocess.run([program, tokenizer], input=requests, stdout=subprocess.PIPE, text=True, check=True)
    return [Times(**answer) if answer else None for answer in map(json.loads, done.stdout.splitlines())]


def python_overhead(matcher: llguidance.LLMatcher) -> float:
    """What the clock and two calls from Python take, in nanoseconds. llguidance is not charged for it."""
    samples = []
    for _ in range(101):
        start = perf_counter_ns()
        matcher.is_error()
        matcher.is_error()
        samples.append(perf_counter_ns() - start)
    return statistics.median(samples)


def time_llguidance(tokenizer: llguidance.LLTokenizer, case: Case) -> Times | None:
    start = perf_counter_ns()
    first = llguidance.LLMatcher(tokenizer, llguidance.LLMatcher.grammar_from_json_schema(case.schema), log_level=0)
    times = Times((perf_counter_ns() - start) / 1000, [])
    if first.is_error():
        return None
    overhead = python_overhead(first)
    mask = np.zeros((tokenizer.vocab_size + 31) // 32, dtype=np.uint32)
    address, size = mask.ctypes.data, mask.nbytes
    matcher = first.deep_copy()
    for tokens in case.texts:
        times.masks.append([])
        for token in tokens:
            start = perf_counter_ns()
            matcher.unsafe_compute_mask_ptr(address, size)
            allowed = matcher.try_consume_tokens([token]) == 1
            times.masks[-1].append((perf_counter_ns() - start - overhead) / 1000)
            if not allowed:
                break
        # A matcher that is reset keeps what it has learnt, as dunnock's constraint does.
        if matcher.is_error() or not matcher.reset():
            matcher = first.deep_copy()
    return times


def figures(own: list[Times], other: list[Times]) -> dict[str, float]:
    """Over the tokens that both engines reached."""
    masks = [
        time
        for a, b in zip(own, other, strict=True)
        for text, other_text in zip(a.masks, b.masks, strict=True)
        for time in text[: len(other_text)]
    ]
    compiles = [times.compile for times in own]
    return {
        "Masks": len(masks),
        "Mask, mean (us)": statistics.fmean(masks),
        "Mask, median (us)": statistics.median(masks),
        "Mask, 99th percentile (us)": float(np.percentile(masks, 99)),
        "Mask, slowest (us)": max(masks),
        "Compile, median (us)": statistics.median(compiles),
        "Compile, 99th percentile (us)": float(np.percentile(compiles, 99)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("schemas", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build/dev"), help="where constraint_benchmark was built")
    parser.add_argument("--tokenizer", type=Path, help="a folder with a tokenizer.json (default: Llama 3's)")
    parser.add_argument("--llama-cpp", type=Path, help="llama.cpp's source, for that default (default: download it)")
    parser.add_argument("--work", type=Path, default=Path("build/compare"), help="where downloads are kept")
    options = parser.parse_args()
    program = options.build / "benchmarks" / "constraint_benchmark"
    for needed in (program, options.schemas):
        if not needed.is_file():
            parser.error(f"{needed} does not exist")

    folder = options.tokenizer or llama_3_tokenizer(options.work, options.llama_cpp)
    tokenizer = llguidance.LLTokenizer((folder / "tokenizer.json").read_text(encoding="utf-8"))
    cases = read_cases(options.schemas, tokenizer)
    gc.disable()
    results = zip(time_dunnock(program, folder, cases), [time_llguidance(tokenizer, c) for c in cases], strict=True)
    pairs = [(a, b) for a, b in results if a and b]
    ours, theirs = [a for a, _ in pairs], [b for _, b in pairs]
    dunnock, rival = figures(ours, theirs), figures(theirs, ours)

    print(f"Both compile {len(pairs)} of {len(cases)} schemas. The vocabulary has {tokenizer.vocab_size} tokens.\n")
    print("| | dunnock | llguidance |\n|---|---|---|")
    for name, value in dunnock.items():
        digits = 0 if max(value, rival[name]) >= 100 else 1
        print(f"| {name} | {value:,.{digits}f} | {rival[name]:,.{digits}f} |")
    targets = ("Mask, mean (us)", "Mask, 99th percentile (us)", "Compile, median (us)")
    return int(any(dunnock[name] > rival[name] for name in targets))


if __name__ == "__main__":
    sys.exit(main())
