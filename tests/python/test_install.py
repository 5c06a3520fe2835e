"""An installed copy serves a project of its own: the examples."""

import subprocess

import pytest
from conftest import ROOT, Program


def cmake(*arguments):
    done = subprocess.run(["cmake", *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """Moved after installing, so that no absolute path can hide in it."""
    folder = tmp_path_factory.mktemp("install")
    cmake("--install", build_dir, "--prefix", folder / "before")
    return (folder / "before").rename(folder / "after the move")


@pytest.fixture(scope="module")
def example(prefix, smollm, tmp_path_factory):
    build = tmp_path_factory.mktemp("examples")
    cmake("-S", ROOT / "examples", "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", build)
    return lambda name: Program(build / name)(smollm).stdout


def test_the_program_is_installed(prefix, dunnock):
    assert Program(prefix / "bin/dunnock")("--version").stdout == dunnock("--version").stdout


def test_one_header_brings_the_whole_interface(prefix):
    headers = prefix / "include/dunnock"
    umbrella = (headers / "dunnock.h").read_text()
    assert {path.name for path in headers.iterdir() if f'"dunnock/{path.name}"' not in umbrella} == {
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
