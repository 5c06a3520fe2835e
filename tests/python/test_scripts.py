"""The launcher and the scripts. The launcher runs in a small stand-in project, so that a cold build takes a second."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT, Program

from scripts import check_layers

PROJECT = """cmake_minimum_required(VERSION 3.22)
project(stand_in CXX)
add_executable(dunnock_cli apps/main.cpp)
set_target_properties(dunnock_cli PROPERTIES OUTPUT_NAME dunnock)
add_custom_target(dunnock_c)
install(TARGETS dunnock_cli)
"""
MAIN = """#include <stdio.h>
int main(int, char** argv) {
  printf("first %s %c", argv[1], getchar());
  return 7;
}
"""
RELEASE = {"DUNNOCK_PRESET": "release"}


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    for name in "dunnock", "CMakePresets.json":
        shutil.copy(ROOT / name, root)
    for name in "apps", "cmake", "include", "src":
        (root / name).mkdir()
    (root / "CMakeLists.txt").write_text(PROJECT)
    (root / "apps/main.cpp").write_text(MAIN)
    return root


def test_the_launcher_builds_only_what_is_out_of_date(checkout, tmp_path):
    (tmp_path / "link").symlink_to("a checkout/dunnock")

    def launch(status=7):
        return Program(tmp_path / "link")("two words", stdin="x", env=RELEASE, status=status)

    with ThreadPoolExecutor() as pool:
        cold = list(pool.map(launch, [7] * 3))
    assert [done.stdout for done in cold] == ["first two words x"] * 3
    assert sum(done.stderr.count("Building CXX") for done in cold) == 1
    assert launch().stderr == ""

    (checkout / "apps/main.cpp").write_text(MAIN + "broken")
    assert launch(status=1).stdout == ""
    assert Program(tmp_path / "link")("__complete", stdin="x", env=RELEASE, status=7).stderr == ""
    (checkout / "apps/main.cpp").write_text(MAIN.replace("first", "second"))
    assert launch().stdout == "second two words x"


def test_installing_takes_the_prefix_from_the_callers_folder(checkout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Program(checkout / "scripts/install")("my prefix", env=RELEASE)
    shutil.rmtree(checkout)
    assert Program(tmp_path / "my prefix/bin/dunnock")("a", stdin="x", status=7).stdout == "first a x"


def test_without_apt_the_packages_to_install_are_named(tmp_path):
    for tool in "bash", "mkdir", "dirname", "grep", "awk", "xargs", "cat", "echo":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    env = {"PATH": tmp_path, "CMAKE_BUILD_PARALLEL_LEVEL": 1}
    advice = Program(ROOT / "scripts/get-packages")(tmp_path / "out", "json", "pcre2", env=env, status=1).stderr
    assert "brew install nlohmann-json pcre2\n" in advice
    assert "dnf install json-devel pcre2-devel\n" in advice


@pytest.mark.skipif(shutil.which("apt-get") is None, reason="fetching needs Debian or Ubuntu")
def test_a_fetched_library_links_from_its_new_place(tmp_path):
    Program(ROOT / "scripts/get-packages")(tmp_path, "utf8proc")
    [description] = tmp_path.glob("usr/lib/*/pkgconfig/libutf8proc.pc")
    libraries = description.parents[1]
    for name, place in ("includedir", tmp_path / "usr/include"), ("libdir", libraries):
        named = subprocess.check_output(["pkg-config", f"--variable={name}", description], text=True)
        assert os.path.samefile(named.strip(), place)
    assert (tmp_path / "usr/include/utf8proc.h").exists()
    assert (libraries / "libutf8proc.so").exists()


@pytest.mark.parametrize(
    ("path", "header", "allowed"),
    [
        ("src/text/a.cpp", '"base/json.h"', True),
        ("src/base/a.cpp", '"text/bpe.h"', False),
        ("src/tasks/a.cpp", '"models/description.h"', False),
        ("apps/cli/a.cpp", '"session/queue.h"', False),
        ("include/dunnock/a.h", "<string_view>", True),
        ("include/dunnock/a.h", "<fmt/core.h>", False),
        ("src/base/os/a.cpp", "<unistd.h>", True),
        ("src/base/a.cpp", "<unistd.h>", False),
        ("src/hub/a.cpp", "<sys/file.h>", False),
        ("src/hub/a.cpp", "<curl/curl.h>", True),
        ("apps/cli/a.cpp", "<csignal>", False),
        ("apps/server/a.cpp", "<arpa/inet.h>", False),
        ("python/src/a.h", "<pthread.h>", False),
        ("tests/base/a.cpp", "<sys/stat.h>", True),
        ("src/base/a.h", "<immintrin.h>", True),
        ("src/sampling/a.cpp", "<immintrin.h>", False),
        ("src/base/a.cpp", '"base/../text/bpe.h"', False),
        ("include/dunnock/a.h", '"fmt/core.h"', False),
        ("python/src/a.cpp", '"base/json.h"', False),
        ("apps/cli/a.cpp", '"server/server.h"', True),
        ("apps/server/a.cpp", '"cli/flags.h"', False),
        ("src/loading/a.cpp", '"server/server.h"', False),
        ("src/loading/a.cpp", '"backends/cuda/cuda.h"', True),
        ("src/loading/a.cpp", "<cuda_runtime.h>", False),
        ("src/backends/cuda/a.cu", "<cuda_runtime.h>", True),
        ("src/backends/cuda/a.cu", '"backends/shared/pages.h"', True),
        ("src/backends/cuda/a.cuh", '"backends/cpu/pack.h"', False),
        ("src/backends/cpu/a.cpp", '"backends/cuda/cuda.h"', False),
        ("src/backends/shared/a.cpp", '"backends/cpu/pack.h"', False),
        ("src/backends/shared/a.cpp", '"cpu/pack.h"', False),
    ],
)
def test_the_check_of_layers(tmp_path, monkeypatch, path, header, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {header}\n")
    monkeypatch.chdir(tmp_path)
    assert [fault.split(": ")[0] for fault in check_layers.faults(Path(path))] == ([] if allowed else [f"{path}:1"])


@pytest.mark.parametrize("path", ["src/new/a.cpp", "src/backends/new/a.cpp", "apps/new/a.cpp"])
def test_a_folder_without_a_place_fails_the_check(path):
    done = Program(Path(sys.executable))(ROOT / "scripts/check_layers.py", path, status=1)
    assert done.stderr.startswith(f"{path}: its folder has no place")


def test_the_layers_are_those_of_the_manual():
    rows = re.findall(r"^\| (`.+?`) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    listed = re.findall(r"`src/(\w+)(?:/(\w+))?`", " ".join(reversed(rows)))
    assert list(dict.fromkeys(layer for layer, _ in listed)) == check_layers.LAYERS
    executors = {path.name for path in (ROOT / "src/backends").iterdir() if path.is_dir()}
    assert {inner for layer, inner in listed if layer == "backends" and inner} == executors
