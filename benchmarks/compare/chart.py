"""The README's chart: prefill and decode on each file, as bars relative to llama.cpp."""

from collections.abc import Iterator
from html import escape

from .engines import LLAMA_CPP, OURS
from .files import ALL_FILES, File
from .results import Results
from .work import DECODE, PREFILL, Work

COLOURS = ("#2a78d6", "#8a8f98", "#d9a441", "#57a773", "#b5679d")
WIDTH, LEFT, TOP, PANEL, LONGEST_BAR = 864, 136, 76, 364, 270
BAR, GAP = 13, 12


def label(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def box(x: float, y: float, width: float, engine: int) -> str:
    colour = COLOURS[engine % len(COLOURS)]
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" rx="2" fill="{colour}"/>'


def relative_speeds(results: Results, work: Work, file: File) -> dict[str, float]:
    series = results.of(work, file)
    return {name: s.median / series[LLAMA_CPP].median for name, s in series.items()} if LLAMA_CPP in series else {}


def panel(results: Results, work: Work, left: int, tops: dict[File, int], engines: list[str]) -> Iterator[str]:
    yield label(left, TOP - 14, f"{work.title}, tokens per second", 'font-weight="600" font-size="13"')
    speeds = {file: relative_speeds(results, work, file) for file in tops}
    scale = LONGEST_BAR / max((speed for by_engine in speeds.values() for speed in by_engine.values()), default=1)
    for file, top in tops.items():
        for name, speed in speeds[file].items():
            y, median = top + engines.index(name) * BAR, results.of(work, file)[name].median
            text = f"{median:.{0 if median >= 100 else 1}f}" + (f" ({speed:.1f}x)" if name == OURS else "")
            yield box(left, y, speed * scale, engines.index(name))
            yield label(left + speed * scale + 5, y + 10, text, 'font-weight="600"' if name == OURS else "")


def chart(results: Results) -> str:
    """Empty if neither prefill nor decode was measured."""
    engines = [OURS, *results.peers()]
    files = [file for file in ALL_FILES if any(relative_speeds(results, work, file) for work in (PREFILL, DECODE))]
    if not files:
        return ""
    step = len(engines) * BAR + GAP
    tops = {file: TOP + index * step for index, file in enumerate(files)}
    height = TOP + len(files) * step + 24
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" '
        'font-family="system-ui, sans-serif" font-size="11" fill="#24292f">',
        "<title>Prefill and decode speed of dunnock and its peers</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="8" fill="#ffffff"/>',
    ]
    for index, name in enumerate(engines):
        parts += [
            box(LEFT + index * 130, 18, BAR - 2, index),
            label(LEFT + index * 130 + 16, 28, name, 'font-size="13"'),
        ]
    for file, top in tops.items():
        parts.append(label(LEFT - 10, top + (step - GAP) / 2 + 3, file.title, 'text-anchor="end" font-size="12"'))
    for index, work in enumerate((PREFILL, DECODE)):
        parts += panel(results, work, LEFT + index * PANEL, tops, engines)
    footer = f"{results.processor}, {results.threads} threads. Bars are relative to {LLAMA_CPP} on the same file."
    return "\n".join([*parts, label(LEFT, height - 14, footer, 'fill="#57606a"'), "</svg>\n"])
