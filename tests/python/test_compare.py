"""The comparison benchmark's method and arithmetic, with stand-in engines. Nothing here is timed."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from benchmarks.compare.chart import chart
from benchmarks.compare.engines import LLAMA_CPP, OURS, Engine, Sample, native_features
from benchmarks.compare.files import EXPERTS, FILES, OPTIONAL, QUANTIZED
from benchmarks.compare.measure import Task, measure
from benchmarks.compare.process import CompareError
from benchmarks.compare.results import Results, Series
from benchmarks.compare.table import report
from benchmarks.compare.work import DECODE, DEEP, DEEP_Q8, PREFILL, START


@dataclass(frozen=True)
class StandIn(Engine):
    values: dict
    log: list

    def settings(self, work):
        return list(self.values)

    def measure(self, work, path, flags):
        self.log.append(" ".join([self.name, *flags]))
        return Sample(self.values[flags], 1, 1)

    def bench(self, *arguments):
        return {"read_bytes_per_s": 1, "int8_ops_per_s": 1, "int4_ops_per_s": 1}


@pytest.mark.parametrize(("work", "best"), [(DECODE, "peer high"), (START, "peer low")])
def test_settings_are_tried_once_and_engines_take_turns(tmp_path, work, best):
    log, saved = [], tmp_path / "results.json"
    (tmp_path / "file").touch()
    ours, peer = StandIn("ours", None, 2, {(): 1}, log), StandIn("peer", None, 2, {("low",): 1, ("high",): 2}, log)

    def run(rounds, results):
        log.clear()
        measure([Task(work, FILES[0], tmp_path / "file")], ours, [peer], rounds, results, lambda: results.save(saved))
        return log

    assert run(2, Results("CPU", 2)) == ["peer low", "peer high", "ours", best, best, "ours"]
    assert run(3, Results.load(saved)) == ["ours", best]
    results = Results.load(saved)
    results.forget(work, FILES[0])
    assert run(1, results) == ["ours", best]


@pytest.fixture
def results():
    results = Results("CPU", 2, [], {file.name: 100_000_000 for file in FILES}, 20e9, 212.3e9, 424.6e9)

    def add(work, file, engine, *values):
        samples = [Sample(value, 150_000_000, 100_000_000, 20e9) for value in values]
        results.series.append(Series(work.name, file.name, engine, [], samples))

    for index, file in enumerate(QUANTIZED):
        for work in PREFILL, DECODE:
            add(work, file, OURS, 1, 100, 1000)
            add(work, file, LLAMA_CPP, 100 / 8 if index < 1 else 100)
            add(work, file, "<other>", 125 if (work, index) == (DECODE, 4) else 50)
    add(START, FILES[0], OURS, 0.1)
    add(START, FILES[0], LLAMA_CPP, 0.3)
    return results


def test_the_report_has_medians_shares_and_verdicts(results):
    lines = report(results).splitlines()
    assert lines[2:10] == [
        "| Prefill 512, geometric mean of the six quantized files | 2.00x | 1.41x | no |",
        "| Decode 64, geometric mean of the six quantized files | 1.40x | 1.41x | yes |",
        "| Prefill 512, the worst of those files, against llama.cpp | 1.80x | 1.00x | no |",
        "| Decode 64, the worst of those files, against llama.cpp | 1.30x | 1.00x | no |",
        "| Prefill 512, the worst of those files, against <other> | 1.80x | 2.00x | yes |",
        "| Decode 64, the worst of those files, against <other> | 1.30x | 0.80x | no |",
        "| Decode 64, the worst 135M file, against the memory's rate | 0.75x | 0.50x | no |",
        "| Prefill 512, 135M Q4_K_M, against Q4_0 | 0.90x | 1.00x | yes |",
    ]
    assert "| Prefill 512 | 135M Q4_0 | 100 (5%) | 100 (5%) | 50.0 (3%) | 1.00x | 2.00x |" in lines
    assert "| Prefill 512 | 135M Q8_0 | 100 (10%) | 12.5 (1%) | 50.0 (5%) | 8.00x | 2.00x |" in lines
    assert "| Decode 64 | 135M Q4_0 | 100 (50%) | 100 (50%) | 50.0 (25%) | 1.00x | 2.00x |" in lines
    assert "| Start to first token | 135M Q8_0 | 100 ms | 300 ms |  | 3.00x |  |" in lines
    assert "| 135M Q8_0 | 100 | 150 | 150 | 150 | 187 |" in lines


def test_a_quantized_kv_cache_is_set_against_our_own_f16(results):
    for work, speed in (DEEP, 300), (DEEP_Q8, 450):
        results.series.append(Series(work.name, work.files[0].name, OURS, [], [Sample(speed, 1, 1, 1)]))
    assert "| Prefill 512 at depth 4096, Q8_0 KV, against F16 | 1.40x | 1.50x | yes |" in report(results)


def test_the_charts_bars_are_to_scale(results):
    boxes = ElementTree.fromstring(chart(results)).findall("{*}rect")
    assert len(boxes) == 1 + 3 + 2 * 6 * 3
    assert [float(box.get("width")) for box in boxes[4:7]] == pytest.approx([270, 270 / 8, 135], abs=0.1)


def test_a_peer_without_vector_code_is_refused():
    assert native_features("CPU : SSE3 = 1 | AVX2 = 1 | ", "x86_64") == ["SSE3", "AVX2"]
    with pytest.raises(CompareError, match="AVX2"):
        native_features("CPU : SSE3 = 1 | OPENMP = 1 | ", "x86_64")


def test_an_optional_file_has_its_own_targets(results):
    for work in PREFILL, DECODE:
        for engine, speed in (OURS, 13), (LLAMA_CPP, 10):
            results.series.append(Series(work.name, OPTIONAL[0].name, engine, [], [Sample(speed, 1, 1, 1)]))
    results.file_bytes[OPTIONAL[0].name] = 1
    lines = report(results).splitlines()
    assert "| Prefill 512, LFM2-350M Q4_0 | 1.50x | 1.30x | no |" in lines
    assert "| Decode 64, LFM2-350M Q4_0 | 1.20x | 1.30x | yes |" in lines


def test_the_prefill_limit_leaves_out_layers_that_keep_no_keys(results):
    gemma = OPTIONAL[2].name
    results.series.append(Series(PREFILL.name, gemma, OURS, [], [Sample(100, 1, 1)]))
    results.file_bytes[gemma] = 1
    # The lower 15 layers have 564 M weights, so 424.6 GOP/s allow 376 tokens a second.
    assert "| Prefill 512 | Gemma4-E2B Q4_0 | 100 (27%) |" in report(results)


def test_a_mixture_of_experts_has_targets_against_every_peer(results):
    for engine, speed in (OURS, 60), ("<other>", 40):
        results.series.append(Series(DECODE.name, EXPERTS.name, engine, [], [Sample(speed, 1, 1, 1)]))
    results.file_bytes[EXPERTS.name] = 1
    assert "| Decode 64, Granite-1B-A400M Q4_K_M, against <other> | 1.40x | 1.50x | yes |" in report(results)


def test_the_shapes_have_the_published_numbers_of_weights():
    counts = [sum(map(math.prod, file.shape.tensors().values())) for file in OPTIONAL]
    assert counts[:2] == [354_483_968, 752_393_024]
    assert counts[2] == pytest.approx(4.63e9, rel=0.005)
