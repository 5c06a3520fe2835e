"""Every measurement of a comparison, as it is saved."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .engines import OURS, Sample
from .files import File
from .process import CompareError
from .work import Work


@dataclass
class Series:
    """One engine's rounds on one work and file."""

    work: str
    file: str
    engine: str
    flags: list[str]
    samples: list[Sample] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(sample.value for sample in self.samples)

    @property
    def peak_bytes(self) -> int:
        return max(sample.peak_bytes for sample in self.samples)


@dataclass
class Results:
    processor: str
    threads: int
    llama_cpp_features: list[str] = field(default_factory=list)
    file_bytes: dict[str, int] = field(default_factory=dict)
    # The best seen, since a limit can only be measured too low.
    read_bytes_per_s: float = 0
    int8_ops_per_s: float = 0
    int4_ops_per_s: float = 0
    series: list[Series] = field(default_factory=list)

    def of(self, work: Work, file: File) -> dict[str, Series]:
        """By engine. Empty until dunnock has been measured."""
        found = {s.engine: s for s in self.series if (s.work, s.file) == (work.name, file.name) and s.samples}
        return found if OURS in found else {}

    def speedup(self, work: Work, file: File, peer: str) -> float | None:
        series = self.of(work, file)
        return work.speedup(series[OURS].median, series[peer].median) if peer in series else None

    def limit(self, work: Work, file: File) -> float:
        """The tokens per second that the peak of arithmetic and the memory's bandwidth allow."""
        shape = file.shape
        peak = self.int4_ops_per_s if file.type.startswith("Q4_") else self.int8_ops_per_s
        if work.prefill:
            return peak / (2 * shape.prefill_weights)
        samples = self.of(work, file)[OURS].samples
        weight_bytes, read_rate = samples[0].weight_bytes, statistics.median(s.read_bytes_per_s for s in samples)
        kv_bytes = work.depth * shape.kv_bytes_per_token * (17 / 32 if work.kv_type == "q8_0" else 1)
        return min(read_rate / (weight_bytes / work.batch + kv_bytes), peak / (2 * shape.weights))

    def median(self, work: Work, file: File) -> float | None:
        """Of dunnock's rounds."""
        series = self.of(work, file)
        return series[OURS].median if series else None

    def forget(self, work: Work, file: File) -> None:
        for series in self.series:
            if (series.work, series.file) == (work.name, file.name):
                series.samples.clear()

    def peers(self) -> list[str]:
        return list(dict.fromkeys(s.engine for s in self.series if s.engine != OURS and s.samples))

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            saved = json.loads(path.read_bytes())
            series = [Series(**s | {"samples": [Sample(**one) for one in s["samples"]]}) for s in saved["series"]]
            return Results(**saved | {"series": series})
        except (ValueError, KeyError, TypeError) as error:
            raise CompareError(f"{path} holds no results of a comparison") from error
