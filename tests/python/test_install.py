"""An installed copy serves a project of its own: the examples."""

import pytest
from conftest import ROOT, Program, cmake


@pytest.fixture(scope="module")
def example(installed, smollm, tmp_path_factory):
    build = tmp_path_factory.mktemp("examples")
    cmake("-S", ROOT / "examples", "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}")
    cmake("--build", build)
    return lambda name: Program(build / name)(smollm).stdout


def test_the_program_is_installed(installed, dunnock):
    assert Program(installed / "bin/dunnock")("--version").stdout == dunnock("--version").stdout


def test_no_library_is_loaded_from_the_current_folder(installed, dunnock, tmp_path, monkeypatch):
    (tmp_path / "libstdc++.so.6").write_text("A model's folder may hold anything.")
    monkeypatch.chdir(tmp_path)
    for program in dunnock, Program(installed / "bin/dunnock"):
        assert program("--version").stdout.startswith("dunnock")


def test_one_header_brings_the_whole_interface(installed):
    headers = installed / "include/dunnock"
    umbrella = (headers / "dunnock.h").read_text()
    assert {path.name for path in headers.iterdir() if f'"dunnock/{path.name}"' not in umbrella} == {
        "c.h",
        "dunnock.h",
        "testing.h",
    }


def test_streaming(example):
    assert example("streaming") == " Paris\nEnded by: stop\n"


def test_best_of_n(example):
    *candidates, best = example("best_of_n").split("\nThen:")[0].split("\n")
    scores = {text: float(score) for score, text in (line.split("\t") for line in candidates)}
    assert len(scores) == 4
    assert best == "Best:" + max(scores, key=scores.get)


def test_multiple_choice(example):
    assert example("multiple_choice").endswith("Answer: Jupiter\n")


def test_custom_sampler(example):
    text = example("custom_sampler")
    assert len(text.split()) > 5
    assert "e" not in text.lower()
