"""Finds each peer's best settings, and then runs the engines in turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .engines import Dunnock, Engine, Flags
from .files import ALL_FILES, File
from .process import note
from .results import Results, Series
from .work import Work


@dataclass(frozen=True)
class Task:
    work: Work
    file: File
    path: Path


def read_into_page_cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def best_setting(engine: Engine, task: Task) -> Flags | None:
    settings = engine.settings(task.work)
    if len(settings) < 2:
        return next(iter(settings), None)
    read_into_page_cache(task.path)
    values = {flags: engine.measure(task.work.probe(task.file), task.path, flags).value for flags in settings}
    tried = ", ".join(f"{' '.join(flags)}: {value:.4g}" for flags, value in values.items())
    note(f"Probe, {task.work.title}, {task.file.title}, {engine.name}: {tried}")
    return max(values, key=lambda flags: task.work.speedup(values[flags], 1))


def shares_settings(task: Task, series: Series) -> bool:
    """The best attention depends on the shape alone, and whether repacking pays on the weights' type."""
    alike = [task.file] if task.work.is_start else [file for file in ALL_FILES if file.shape == task.file.shape]
    return series.work == task.work.name and series.file in [file.name for file in alike]


def series_for(engine: Engine, task: Task, results: Results) -> Series | None:
    """Adds it to `results` if it is new. None if the engine takes no part."""
    alike = [series for series in results.series if series.engine == engine.name and shares_settings(task, series)]
    for series in alike:
        if series.file == task.file.name:
            return series
    flags = alike[0].flags if alike else best_setting(engine, task)
    if flags is None:
        return None
    results.series.append(Series(task.work.name, task.file.name, engine.name, list(flags)))
    return results.series[-1]


def measure_limits(ours: Dunnock, results: Results) -> None:
    limits = ours.bench("--limits")
    results.read_bytes_per_s = max(results.read_bytes_per_s, limits["read_bytes_per_s"])
    results.int8_ops_per_s = max(results.int8_ops_per_s, limits["int8_ops_per_s"])
    results.int4_ops_per_s = max(results.int4_ops_per_s, limits["int4_ops_per_s"])


def take_turns(task: Task, engines: Sequence[Engine], index: int, results: Results) -> None:
    """Runs round `index` for the engines that lack it."""
    known = [(engine, series_for(engine, task, results)) for engine in engines]
    turn = [(engine, series) for engine, series in known if series and len(series.samples) <= index]
    if not turn:
        return
    read_into_page_cache(task.path)
    first = index % len(turn)  # No engine always has the cooler processor.
    for engine, series in turn[first:] + turn[:first]:
        series.samples.append(engine.measure(task.work, task.path, tuple(series.flags)))
    figures = ", ".join(f"{series.engine} {series.samples[-1].value:.4g}" for _, series in turn)
    note(f"Round {index + 1}, {task.work.title}, {task.file.title}: {figures}")


def measure(
    tasks: Sequence[Task],
    ours: Dunnock,
    peers: Sequence[Engine],
    rounds: int,
    results: Results,
    save: Callable[[], None],
) -> None:
    for index in range(rounds):
        measure_limits(ours, results)
        for task in tasks:
            take_turns(task, [ours, *peers], index, results)
            save()
