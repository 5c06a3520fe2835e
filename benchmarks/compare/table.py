"""The results as Markdown."""

from collections.abc import Sequence

from .engines import LLAMA_CPP, OURS
from .files import ALL_FILES, File
from .results import Results, Series
from .targets import memory_bound, targets
from .work import PREFILL, WORKS, Work


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Empty if there is only the heading."""
    if len(rows) < 2:
        return ""
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def figure(results: Results, work: Work, file: File, series: Series) -> str:
    if work.is_start:
        return f"{series.median * 1000:.0f} ms"
    speed = f"{series.median:.{0 if series.median >= 100 else 1}f}"
    if work.prefill and work.depth:  # Most of its work is attention, which has other limits.
        return speed
    return f"{speed} ({series.median / results.limit(work, file):.0%})"


def target_table(results: Results) -> str:
    rows = [[f"Target, against {LLAMA_CPP} unless said", "Goal", "Measured", "Met"]]
    for target in targets(results):
        if target.ratio is not None:
            met = "yes" if target.ratio >= target.goal else "no"
            rows.append([target.title, f"{target.goal:.2f}x", f"{target.ratio:.2f}x", met])
    return markdown(rows)


def speed_table(results: Results) -> str:
    peers = results.peers()
    engines = [OURS, *peers]
    rows = [["Work", "File", *engines, *(f"Against {peer}" for peer in peers)]]
    for work in WORKS:
        for file in work.files:
            if series := results.of(work, file):
                figures = [figure(results, work, file, series[name]) if name in series else "" for name in engines]
                ratios = [results.speedup(work, file, peer) for peer in peers]
                rows.append([work.title, file.title, *figures, *(f"{ratio:.2f}x" if ratio else "" for ratio in ratios)])
    return markdown(rows)


def memory_table(results: Results) -> str:
    engines = [OURS, *results.peers()]
    rows = [["Peak memory in prefill, MB", "Size of the file", *engines, "Bound: 1.15x the file + KV + 60"]]
    for file in ALL_FILES:
        if series := results.of(PREFILL, file):
            size, bound = results.file_bytes[file.name], memory_bound(results, file)
            peaks = [f"{series[name].peak_bytes / 1e6:.0f}" if name in series else "" for name in engines]
            rows.append([file.title, f"{size / 1e6:.0f}", *peaks, f"{bound / 1e6:.0f}"])
    return markdown(rows)


def report(results: Results) -> str:
    counts = sorted({len(series.samples) for series in results.series if series.samples}) or [0]
    rounds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    heading = (
        f"{results.processor}, {results.threads} threads, medians of {rounds}. Tokens per second, with the share of "
        f"the limit: up to {results.read_bytes_per_s / 1e9:.1f} GB/s read, "
        f"and {results.int8_ops_per_s / 1e9:.0f} GOP/s with 8-bit codes or {results.int4_ops_per_s / 1e9:.0f} with 4."
    )
    parts = (target_table(results), heading, speed_table(results), memory_table(results))
    return "\n\n".join(part for part in parts if part)
