"""How each engine is asked for a measurement."""

import json
import platform
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from .process import CompareError, Finished, run
from .work import Work

OURS = "dunnock"
LLAMA_CPP = "llama.cpp"
DASLLAMA = "dasllama"
PROMPT = "the capital of france is"

Flags = tuple[str, ...]


@dataclass(frozen=True)
class Sample:
    value: float
    """Tokens per second, or seconds to the first token."""
    peak_bytes: int
    weight_bytes: int = 0
    read_bytes_per_s: float = 0
    """What the memory gave just before a decode. On a shared machine that changes from minute to minute."""


def first_token(finished: Finished, name: str) -> Sample:
    if finished.seconds_to_text is None:
        raise CompareError(f"{name} printed no token:\n{finished.stderr[-2000:]}")
    return Sample(finished.seconds_to_text, finished.peak_bytes)


@dataclass(frozen=True)
class Engine(ABC):
    name: str
    program: Path
    threads: int

    @abstractmethod
    def settings(self, work: Work) -> list[Flags]:
        """The settings to choose the best from. Empty if the engine takes no part in `work`."""

    @abstractmethod
    def measure(self, work: Work, path: Path, flags: Flags) -> Sample: ...


class Dunnock(Engine):
    def settings(self, work: Work) -> list[Flags]:
        return [()]

    def measure(self, work: Work, path: Path, flags: Flags) -> Sample:
        if work.is_start:
            options = f"--raw --max-tokens 1 --temperature 0 --threads {self.threads}"
            return first_token(run(self.program, "run", path, PROMPT, *options.split()), self.name)
        options = f"--prefill {work.prefill} --decode {work.decode} --depth {work.depth} --batch {work.batch}"
        read_rate = self.bench("--limits")["read_bytes_per_s"] if work.decode else 0
        result = self.bench(path, "--repeat", 1, "--kv-type", work.kv_type, *options.split())
        speed = result["prefill_tokens_per_s" if work.prefill else "decode_tokens_per_s"]
        return Sample(speed, int(result["peak_rss_bytes"]), int(result["weight_bytes"]), read_rate)

    def bench(self, *arguments: object) -> dict[str, float]:
        result: dict[str, float] = json.loads(
            run(self.program, "bench", "--json", "--threads", self.threads, *arguments).stdout
        )
        return result


class Dasllama(Engine):
    """dasllama-bench. It can exchange records with a server, so it runs with no network."""

    def settings(self, work: Work) -> list[Flags]:
        return [()] if work.is_plain else []

    def measure(self, work: Work, path: Path, flags: Flags) -> Sample:
        options = ("-m", path, "-p", work.prefill, "-n", work.decode, "-t", self.threads, "-r", 1)
        finished = run("unshare", "--map-root-user", "--net", self.program, *options)
        speed = re.search(r"^(?:pp|tg)\d+: ([0-9.]+)", finished.stdout + finished.stderr, re.MULTILINE)
        if not speed:
            raise CompareError(f"{self.program} printed no speed:\n{finished.stdout[-2000:]}")
        return Sample(float(speed[1]), finished.peak_bytes)


class LlamaBench(Engine):
    """Any program that takes llama-bench's options."""

    def settings(self, work: Work) -> list[Flags]:
        if not work.is_plain:
            return []
        usage = run(self.program, "--help", check=False).stdout
        repack = ("-rtr", "1") if "--run-time-repack" in usage else ()
        return [("-fa", flash, *repack) for flash in "01"]

    def measure(self, work: Work, path: Path, flags: Flags) -> Sample:
        return self.bench(path, "-p", work.prefill, "-n", work.decode, *flags)

    def bench(self, path: Path, *arguments: object) -> Sample:
        """The last of the tests that `arguments` ask for."""
        finished = run(self.program, "-m", path, "-t", self.threads, "-r", 1, "-o", "json", *arguments)
        speeds = re.findall(r'"avg_ts": ([0-9.]+)', finished.stdout)
        if not speeds:
            raise CompareError(f"{self.program} printed no speed:\n{finished.stdout[-2000:]}")
        return Sample(float(speeds[-1]), finished.peak_bytes)


class LlamaCpp(LlamaBench):
    """llama-bench with its sibling programs."""

    def settings(self, work: Work) -> list[Flags]:
        if work.kv_type != "f16":
            return []
        if work.is_start:
            return [("--repack",), ("--no-repack",)]
        flash: list[Flags] = [("-fa", "0"), ("-fa", "1")]
        if work.is_plain:  # Its tiled kernels can beat its repacked ones, as for Q2_K on AVX-512.
            return [*flash, ("-fa", "1", "--repack", "0")]
        return flash + [(*flags, "--kv-unified") for flags in flash] if work.batch > 1 else flash

    def measure(self, work: Work, path: Path, flags: Flags) -> Sample:
        if work.is_start:
            return first_token(self.complete(path, flags), self.name)
        if work.batch > 1:
            return self.batched(work, path, flags)
        if work.prefill and path.stat().st_size > 500e6:
            # Its own warm-up runs the whole prompt again. A short test touches the weights just as well.
            return self.bench(path, "-p", f"16,{work.prefill}", "-n", 0, "--no-warmup", *flags)
        return super().measure(work, path, (*flags, "-d", str(work.depth)))

    def sibling(self, name: str, path: Path, *arguments: object) -> Finished:
        return run(self.program.with_name(name), "-m", path, "-t", self.threads, "--fit", "off", *arguments)

    def complete(self, path: Path, flags: Flags) -> Finished:
        options = "-n 1 -c 512 --temp 0 --no-conversation --no-display-prompt --no-warmup --simple-io"
        return self.sibling("llama-completion", path, "-p", PROMPT, *options.split(), *flags)

    def batched(self, work: Work, path: Path, flags: Flags) -> Sample:
        options = f"-c {256 * work.batch} -npp {work.depth} -ntg {work.decode} -npl {work.batch} --output-format jsonl"
        finished = self.sibling("llama-batched-bench", path, *options.split(), *flags)
        speed = re.search(r'"speed_tg": ([0-9.]+)', finished.stdout + finished.stderr)
        if not speed:
            raise CompareError(f"llama-batched-bench printed no speed:\n{finished.stderr[-2000:]}")
        return Sample(float(speed[1]), finished.peak_bytes)

    def native_features(self, path: Path) -> list[str]:
        return native_features(self.complete(path, ("--verbose",)).stderr, platform.machine())


def native_features(log: str, machine: str) -> list[str]:
    """The instruction sets that llama.cpp's `log` reports. A build without vector code would flatter dunnock."""
    features = re.findall(r"(\w+) = 1 \|", "".join(re.findall(r"CPU : .*", log)[:1]))
    needed = "AVX2" if machine.lower() in ("x86_64", "amd64") else "DOTPROD"
    if needed not in features:
        raise CompareError(f"this llama.cpp is not built for the processor: it does not report {needed}")
    return features
