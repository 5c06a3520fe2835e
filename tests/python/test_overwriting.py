"""Saving replaces only an empty file or one of the same kind."""

import json

import pytest
from served_models import write_babbler

from dunnock import load

MESSAGES = [{"role": "user", "content": "Hi"}]
QUICK = ["--max-tokens", 2, "--threads", 1]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("overwriting") / "model")


@pytest.fixture(scope="module")
def savers(dunnock, model):
    """Each saves to a path, and gives the error or None."""

    def command(*arguments, **options):
        done = dunnock(*arguments, status=None, **options)
        return done.stderr if done.returncode else None

    def python(path):
        try:
            return load(model, threads=1).session().save(path)
        except OSError as error:
            return str(error)

    return {
        "session": lambda path: command("run", model, "Hi", *QUICK, "--save-session", path),
        "session from Python": python,
        "GGUF": lambda path: command("quantize", model, path),
        "chat": lambda path: command("chat", model, *QUICK, stdin=f"Hi\n/save {path}\n"),
    }


@pytest.fixture(scope="module")
def contents(savers, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for kind in "session", "GGUF", "chat":
        assert savers[kind](folder / kind) is None
    return {path.name: path.read_bytes() for path in folder.iterdir()} | {
        "empty": b"",
        "notes": b"GGUF is a format.\n",
        "weights": (model / "model.safetensors").read_bytes(),
        "request": json.dumps({"model": "m", "messages": MESSAGES, "temperature": 0}).encode(),
        "tools": json.dumps([{"type": "function", "function": {"name": "f"}}]).encode(),
        "data set": (json.dumps(MESSAGES) + "\n").encode() * 2,
    }


@pytest.mark.parametrize("saver", ["session", "session from Python", "GGUF", "chat"])
def test_only_the_same_kind_is_replaced(savers, contents, tmp_path, saver):
    for kind, content in contents.items():
        path = tmp_path / kind
        path.write_bytes(content)
        before = path.stat().st_ino
        error = savers[saver](path)
        if kind in ("empty", saver.split()[0]):
            assert (error, path.stat().st_ino == before) == (None, False)
        else:
            assert f"{path} exists and is not a" in error
            assert path.read_bytes() == content
    assert len(list(tmp_path.iterdir())) == len(contents)


def test_a_session_does_not_replace_its_model(dunnock, contents, tmp_path):
    model = tmp_path / "m.gguf"
    model.write_bytes(contents["GGUF"])
    (tmp_path / "link").symlink_to(model)
    for path in model, tmp_path / "link":
        assert "is not a saved session" in dunnock.error("run", model, "hi", "--save-session", path)
    assert model.read_bytes() == contents["GGUF"]


def test_the_file_is_checked_before_the_model_is_looked_for(dunnock, tmp_path):
    absent = tmp_path / "absent.gguf"
    (tmp_path / "notes").write_text("mine")
    for command in ["run", absent, "hi", "--save-session"], ["quantize", absent]:
        assert "left as it is" in dunnock.error(*command, tmp_path / "notes")
        assert "cannot write" in dunnock.error(*command, tmp_path / "no folder" / "file")
        assert "absent.gguf" in dunnock.error(*command, tmp_path / "new")
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
