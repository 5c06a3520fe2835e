"""Fixtures for the end-to-end tests. DUNNOCK_BUILD_DIR names the build folder (default: build/dev)."""

import dataclasses
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("DUNNOCK_BUILD_DIR", "build/dev")
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"

# The Python package of that build, for the tests and for the processes that they start.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))


def capped(seconds, megabytes):
    """The `caps` of a process that is killed after that much processor time, and cannot allocate more than that."""

    def apply():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))

    return apply


class Program:
    """Runs a built program. Arguments may be paths or numbers, and `env` adds to the environment."""

    def __init__(self, path):
        if not path.exists():
            pytest.fail(f"{path} is not built: run scripts/test")
        self.path = path

    def __call__(self, *arguments, stdin=b"", env=None, status=0, timeout=900, caps=None):
        """Returns the finished process with its output as text. Any exit status but `status` fails (None: any)."""
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            capture_output=True,
            timeout=timeout,
            preexec_fn=caps,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
        assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
        return done

    def json(self, command, *arguments, **options):
        return json.loads(self(command, "--json", *arguments, **options).stdout)

    def error(self, *arguments, status=1, **options):
        """Expects a failure that prints nothing but one line on stderr, and returns that line."""
        done = self(*arguments, status=status, **options)
        assert done.stdout == ""
        assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr.strip()


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def dunnock(build_dir):
    return Program(build_dir / "dunnock")


@pytest.fixture(scope="session")
def driver(build_dir):
    """`driver("tests/text/text_driver")` is the Program at that path in the build folder."""
    return lambda path: Program(build_dir / path)


def cmake(*arguments):
    done = subprocess.run(["cmake", *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture(scope="session")
def installed(build_dir, tmp_path_factory):
    """The prefix of an installed copy. It has been moved since, so that no absolute path can hide in it."""
    folder = tmp_path_factory.mktemp("install")
    cmake("--install", build_dir, "--prefix", folder / "before")
    return (folder / "before").rename(folder / "after the move")


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def chat_templates(shared_data):
    found = {path.stem: path.read_text() for path in (shared_data / "chat-templates").glob("*.jinja")}
    assert len(found) >= 13
    return found


@pytest.fixture(scope="session")
def smollm(dunnock):
    """Downloaded beforehand, so that what a test sees does not depend on the cache or on the tests before it."""
    dunnock("pull", SMOLLM)
    return SMOLLM


@pytest.fixture(scope="session")
def gpt2(dunnock):
    dunnock("pull", GPT2)
    return GPT2


@pytest.fixture(scope="session")
def multimodal(tmp_path_factory):
    """The folder of a tiny random Gemma 4, which sees and hears. It needs no shared data."""
    from tower_models import FAMILIES, build_model, build_processor

    folder = tmp_path_factory.mktemp("multimodal")
    [gemma] = [family for family in FAMILIES if family.name == "gemma4_e2b"]
    text = gemma.cut["text_config"] | {"vocab_size_per_layer_input": None}  # It is made to follow the tokenizer.
    small = {"pictures": {"max_soft_tokens": 70}, "cut": gemma.cut | {"text_config": text}}
    family = dataclasses.replace(gemma, settings="gemma4", template="", **small)
    processor = build_processor(family, folder, folder)
    processor.chat_template = (
        "{% for m in messages %}{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
        "{% for part in m.content %}{{ part.text if part.type == 'text' else '<|' + part.type + '|>' }}{% endfor %}"
        "{% endif %}{{ eos_token }}{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
    )
    processor.save_pretrained(folder)
    build_model(family, processor.tokenizer, folder).save_pretrained(folder)
    return folder
