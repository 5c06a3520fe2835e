"""The manual's examples and links, read from the pages themselves. docs/contributing.md has the rules."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import soundfile
from conftest import ROOT, Program, cmake
from served_models import write_babbler
from tiny_models import edit_json
from tower_models import RATE, draw_picture, make_sound

from benchmarks.serving.launch import launch

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"(?:^<!-- not run: ([^\n]+) -->\n)?^( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
SERVE = re.compile(r"^(?:\./)?dunnock serve (?:.*\\\n)*.*$", re.MULTILINE)
USUAL_ADDRESS = "127.0.0.1:8080"

# What a C++ example may use without declaring it.
CPP_START = """
#include <dunnock/dunnock.h>
#include <dunnock/testing.h>
#include <algorithm>
#include <cassert>
#include <iostream>

struct Given {
  dunnock::Model model = dunnock::Model::load("model.gguf");
  dunnock::Session session = model.session();
  dunnock::Conversation chat{model};
  std::vector<dunnock::Message> messages = {{.role = "user", .content = "Hello"}};
  std::vector<dunnock::Tool> tools;
  dunnock::ReplyCallback on_piece = [](const dunnock::ReplyPiece&) {};
  std::vector<float> logits = {1, 2, 3}, batch = {1, 2, 3, 6, 5, 4};
  std::size_t vocabulary_size = 3, step = 0;

  Given() { session.prefill("Hello"); }
  static std::string weather(const std::string&) { return "Rain"; }
};
"""


@dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str
    not_run: str | None


def blocks(*pages):
    for page in pages:
        text = page.read_text()
        for found in FENCED.finditer(text):
            code = re.sub(f"(?m)^{found[2]}", "", found[4])
            yield Block(page, text.count("\n", 0, found.start(4)) + 1, found[3], code, found[1])


def runnable(language, *pages):
    return [block for block in blocks(*pages) if block.language == language and not block.not_run]


@pytest.fixture(scope="module")
def tiny_gguf(dunnock, tmp_path_factory):
    folder = write_babbler(tmp_path_factory.mktemp("manual") / "model")
    edit_json(folder / "config.json", max_position_embeddings=4608)
    dunnock("quantize", folder, folder / "model.gguf")
    return folder / "model.gguf"


@pytest.fixture
def folder(dunnock, tiny_gguf, smollm, gpt2, multimodal, tmp_path, monkeypatch):
    """The current folder, with the program and the files that examples name."""
    (tmp_path / "dunnock").symlink_to(dunnock.path)
    (tmp_path / "model.gguf").symlink_to(tiny_gguf)
    (tmp_path / "multimodal").symlink_to(multimodal)
    draw_picture(120, 80).save(tmp_path / "bird.jpg")
    soundfile.write(tmp_path / "note.wav", make_sound(0.5), RATE)
    for name in "manual.txt", "review.txt", "wiki.test.raw":
        (tmp_path / name).write_text("The dunnock is a small brown bird. It lives in hedges.\n")
    (tmp_path / "reviews.csv").write_text("id,text\n1,A fine bird.\n2,Too brown.\n")
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_examples(shell_scripts, python_script=""):
    """A server that one of them starts goes on a free port of loopback, where the later ones find it."""
    with contextlib.ExitStack() as servers:
        address = None

        def run(*interpreter, code):
            if USUAL_ADDRESS in code:
                assert address, "the example calls a server that its page has not started"
                code = code.replace(USUAL_ADDRESS, address)
            done = subprocess.run([*interpreter, "-c", code], input="Hello\n", capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"

        for script in shell_scripts:
            for command in SERVE.findall(script):
                words = shlex.split(command.replace("\\\n", ""), comments=True)
                server = servers.enter_context(launch([*words, "--host", "127.0.0.1", "--port", "{port}"]))
                address = server.url.removeprefix("http://")
            run("bash", "-euo", "pipefail", code=SERVE.sub("", script))
        run(sys.executable, code=python_script)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if runnable("sh", page) + runnable("python", page)], ids=lambda page: page.name
)
def test_the_shell_and_python_examples_run(page, folder):
    run_examples([one.code for one in runnable("sh", page)], "\n".join(one.code for one in runnable("python", page)))


def test_the_examples_of_the_help_run(dunnock, folder):
    commands = re.findall(r"^  (\w+)  +[A-Z]", dunnock("--help").stdout, re.MULTILINE)
    commands.remove("rm")  # It would delete the downloads of whoever runs the tests.
    text = "".join(dunnock(command, "--help").stdout for command in commands)
    examples = re.findall(r"^  (dunnock .*)", text, re.MULTILINE)
    assert len(examples) > len(commands) > 0
    run_examples(examples)


def test_a_broken_example_fails(folder):
    with pytest.raises(AssertionError, match="unknown flag"):
        run_examples(["dunnock list --all | cat\ndunnock list"])


def test_the_cpp_examples_run_against_an_installed_copy(installed, folder):
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*") if path.suffix in (".cpp", ".h", ".inc"))
    examples = [block for block in runnable("cpp", *PAGES) if block.code not in sources]
    program = CPP_START
    for number, block in enumerate(examples):
        place = f'#line {block.line} "{block.page.name}"'
        program += f"struct Example{number} : Given {{ void run() {{\n{place}\n{block.code}}} }};\n"
    calls = "".join(f"Example{number}().run();" for number in range(len(examples)))
    (folder / "app.cpp").write_text(f"{program}int main() {{ {calls} }}\n")
    [linking] = runnable("cmake", *PAGES)
    project = "cmake_minimum_required(VERSION 3.22)\nproject(app CXX)\nadd_executable(app app.cpp)\n"
    (folder / "CMakeLists.txt").write_text(project + linking.code)
    cmake("-S", ".", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}")
    cmake("--build", "build")
    assert Program(folder / "build/app")().stdout


def test_every_block_is_run_or_has_a_reason():
    for block in blocks(*PAGES):
        place = f"{block.page.name}:{block.line}"
        assert block.language in ("sh", "python", "c", "cpp", "cmake", "json", "text", ""), place
        assert block.language != "c" or block.page.name == "c.md", place  # test_c_interface.py runs that page's.
        if block.not_run:
            assert block.language == "sh", place
            subprocess.run(["bash", "-n", "-c", block.code], check=True)
            for name in re.findall(r"(?<![\w/])(?:scripts|tests|benchmarks)[/.][\w/.-]+", block.code):
                assert (ROOT / name).exists() or (ROOT / f"{name.replace('.', '/')}.py").exists(), f"{place}: {name}"


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert {ROOT / path for path, _ in links(PAGES[0])} >= set(PAGES[1:])
