"""The figures that dunnock is held to. A target is judged only once all that it covers has been measured."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .engines import DASLLAMA, LLAMA_CPP, OURS
from .files import BF16, EXPERTS, FILES, LOW_BIT, OPTIONAL, QUANTIZED, File
from .results import Results
from .shapes import LARGE, SMALL
from .work import BATCH, DECODE, DEEP, DEEP_Q8, DEPTH, DEPTH_Q8, PREFILL, START, Work


@dataclass(frozen=True)
class Target:
    title: str
    goal: float
    """The least ratio that meets it."""
    ratio: float | None


def memory_bound(results: Results, file: File) -> float:
    return 1.15 * results.file_bytes[file.name] + PREFILL.prefill * file.shape.kv_bytes_per_token + 60e6


def memory_room(results: Results, file: File) -> float | None:
    series = results.of(PREFILL, file)
    return memory_bound(results, file) / series[OURS].peak_bytes if series else None


def combined(ratios: Sequence[float | None], combine: Callable[[list[float]], float] = min) -> float | None:
    known = [ratio for ratio in ratios if ratio is not None]
    return combine(known) if len(known) == len(ratios) else None


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def own_targets(results: Results) -> Iterator[Target]:
    """Against the machine's limits, and against dunnock itself."""
    for shape, goal in (SMALL, 0.75), (LARGE, 0.85):
        files = [file for file in QUANTIZED if file.shape == shape]
        limits = [results.limit(DECODE, file) if results.of(DECODE, file) else None for file in files]
        shares = [quotient(results.median(DECODE, file), limit) for file, limit in zip(files, limits, strict=True)]
        yield Target(f"{DECODE.title}, the worst {shape.name} file, against the memory's rate", goal, combined(shares))
        ratio = quotient(*(results.median(PREFILL, File(shape, kind)) for kind in ("Q4_K_M", "Q4_0")))
        yield Target(f"{PREFILL.title}, {shape.name} Q4_K_M, against Q4_0", 0.9, ratio)
    for work, plain, goal in (DEEP_Q8, DEEP, 1.4), (DEPTH_Q8, DEPTH, 1.25):
        ratio = quotient(results.median(work, work.files[0]), results.median(plain, work.files[0]))
        yield Target(f"{work.title}, against F16", goal, ratio)


def targets(results: Results) -> Iterator[Target]:
    def speedups(work: Work, files: Sequence[File], peer: str = LLAMA_CPP) -> list[float | None]:
        return [results.speedup(work, file, peer) for file in files]

    for work, goal in (PREFILL, 2.0), (DECODE, 1.4):
        mean = combined(speedups(work, QUANTIZED), statistics.geometric_mean)
        yield Target(f"{work.title}, geometric mean of the six quantized files", goal, mean)
    for peer in results.peers():
        for work, goal in zip((PREFILL, DECODE), (1.5, 1.05) if peer == DASLLAMA else (1.8, 1.3), strict=True):
            worst = combined(speedups(work, QUANTIZED, peer))
            yield Target(f"{work.title}, the worst of those files, against {peer}", goal, worst)
    yield from own_targets(results)
    for work in PREFILL, DECODE:
        yield Target(f"{work.title}, {BF16.title}", 1.3, results.speedup(work, BF16, LLAMA_CPP))
    for file in OPTIONAL:
        for work, goal in (PREFILL, 1.5), (DECODE, 1.2):
            yield Target(f"{work.title}, {file.title}", goal, results.speedup(work, file, LLAMA_CPP))
    for file in LOW_BIT:
        for work, goal in (PREFILL, 2.0), (DECODE, 1.2):
            yield Target(f"{work.title}, {file.title}", goal, results.speedup(work, file, LLAMA_CPP))
    for peer in results.peers():
        for work, goal in (PREFILL, 1.5), (DECODE, 1.4):
            yield Target(f"{work.title}, {EXPERTS.title}, against {peer}", goal, results.speedup(work, EXPERTS, peer))
    for work, goal in (DEPTH, 2.5), (BATCH, 1.8):
        for file in work.files:
            yield Target(f"{work.title}, {file.title}", goal, results.speedup(work, file, LLAMA_CPP))
    yield Target(f"{START.title}, the worst file", 1.0, combined(speedups(START, START.files)))
    room = combined([memory_room(results, file) for file in FILES])
    yield Target("The bound on memory over the peak, the worst file", 1.0, room)
