"""The shared library as it is installed, and the examples in C and in ctypes. tests/c covers each call."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, Program, cmake
from served_models import write_babbler

EXAMPLES = ROOT / "examples/c"
STRICT_C = ["cc", "-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"]
MANUAL = (ROOT / "docs/c.md").read_text()

# What an example of the manual may use without declaring it.
C_START = """
#include <dunnock/c.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

dunnock_model* model;
dunnock_session* session;
dunnock_messages* messages;
intptr_t fd;
uint64_t offset = 3, size = 0;

void check(dunnock_error* error) {
  if (error != NULL) exit(fputs(dunnock_error_message(error), stderr) | 1);
}

void start(void) {
  fd = open("app.apk", O_RDONLY);
  check(dunnock_model_load("model.gguf", NULL, NULL, &model));
  check(dunnock_session_new(model, NULL, &session));
  check(dunnock_messages_new(NULL, &messages));
  check(dunnock_messages_add(messages, "user", "Hello"));
}
"""


def output_of(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """Only the C interface, and moved since it was installed."""
    folder = tmp_path_factory.mktemp("c")
    cmake("--install", build_dir, "--component", "c", "--prefix", folder / "before")
    return (folder / "before").rename(folder / "after")


@pytest.fixture(scope="module")
def library(prefix):
    [found] = prefix.rglob("libdunnock.so")
    return found


@pytest.fixture(scope="module")
def pkg_config(library):
    return lambda *flags: shlex.split(output_of("pkg-config", "--with-path", library.parent / "pkgconfig", *flags))


@pytest.fixture(scope="module")
def compile_c(library, pkg_config):
    def run(source, program):
        flags = pkg_config("--cflags", "--libs", "dunnock")
        output_of(*STRICT_C, source, *flags, f"-Wl,-rpath,{library.parent}", "-o", program)
        return Program(program)

    return run


@pytest.fixture(scope="module")
def expected(dunnock, smollm):
    """What the examples print, according to the command line."""
    [answer] = dunnock.json("run", smollm, "What is the capital of France?", "--max-tokens", 32, "--temperature", 0)[
        "candidates"
    ]
    paris, lyon = dunnock.json("score", smollm, "--prompt", "The capital of France is", " Paris", " Lyon")["targets"]
    assert "Paris" in answer["text"]
    assert paris["logprob"] > lyon["logprob"]
    return f"{answer['text']}\n{paris['logprob']:.6f} Paris\n{lyon['logprob']:.6f} Lyon\n"


def test_it_exports_the_functions_of_its_header_and_nothing_else(prefix, library):
    declared = re.findall(r"^DUNNOCK_API [^(]*\b(dunnock_\w+)\(", (prefix / "include/dunnock/c.h").read_text(), re.M)
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert "dunnock_model_load" in declared
    assert sorted(exported) == sorted(declared)


def test_it_states_the_programs_version(dunnock, library, pkg_config):
    version = dunnock("--version").stdout.split()[1]
    ask = "import ctypes, sys; f = ctypes.CDLL(sys.argv[1]).dunnock_version; f.restype = ctypes.c_char_p; print(f())"
    assert output_of(sys.executable, "-c", ask, library) == f"b'{version}'\n"
    assert pkg_config("--modversion", "dunnock") == [version]
    assert library.resolve().name == f"libdunnock.so.{version}"
    assert "Library soname: [libdunnock.so.0]" in output_of("readelf", "--dynamic", library, env={"LC_ALL": "C"})


def test_the_c_example_with_pkg_config(compile_c, smollm, expected, tmp_path):
    example = compile_c(EXAMPLES / "stream_and_score.c", tmp_path / "example")
    assert example(smollm).stdout == expected
    assert example.error("absent.gguf") == "absent.gguf: no such file or folder"


@pytest.mark.parametrize("copy", ["prefix", "installed"])
def test_the_c_example_with_cmake(copy, request, tmp_path):
    cmake("-S", EXAMPLES, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={request.getfixturevalue(copy)}")
    cmake("--build", tmp_path)
    assert Program(tmp_path / "stream_and_score").error("absent.gguf") == "absent.gguf: no such file or folder"


def test_the_ctypes_example(library, smollm, expected):
    python = Program(Path(sys.executable))
    assert python(EXAMPLES / "stream_and_score.py", library, smollm).stdout == expected
    assert "no such file" in python.error(EXAMPLES / "stream_and_score.py", library, "absent.gguf")


def test_it_loads_no_library_from_the_current_folder(build_dir, library, tmp_path):
    (tmp_path / "libstdc++.so.6").write_text("A model's folder may hold anything.")
    for copy in library, build_dir / "libdunnock.so":
        output_of(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", copy, cwd=tmp_path)


def test_the_manuals_examples_run(dunnock, compile_c, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dunnock("quantize", write_babbler(tmp_path / "folder"), "model.gguf")
    Path("app.apk").write_bytes(b"odd" + Path("model.gguf").read_bytes())
    blocks = re.findall(r"^```c\n(.*?)^```$", MANUAL, re.MULTILINE | re.DOTALL)
    assert len(blocks) > 5
    body = "".join(f"start();\n{{\n{block}}}\n" for block in blocks)
    Path("app.c").write_text(f"{C_START}int main(void) {{\n{body}}}\n")
    assert compile_c("app.c", tmp_path / "app")().stderr == ""
    assert Path("capital.session").exists()


def test_the_manual_lists_the_table_of_options(library):
    ask = "from ctypes import *; import sys; p = c_char_p(); CDLL(sys.argv[1]).dunnock_option_table(byref(p)); "
    table = json.loads(output_of(sys.executable, "-c", ask + "print(p.value.decode())", library))
    rows = re.findall(r"^\| \[?`(\w+)`\S* \| (.*) \|$", MANUAL.split("| Group | Options |")[1], re.MULTILINE)
    listed = {(group, name) for group, names in rows for name in re.findall(r"\w+", names)}
    assert listed == {(option["group"], option["name"]) for option in table}
