"""Text that is piped to the command line."""

import json
import os
import socket
import subprocess

import pexpect
import pytest
from served_models import write_babbler

TEXT, QUESTION = "The word is pelican.", "What is the word?"
QUICK = ["--max-tokens", "4", "--seed", "1", "--threads", "1", "--json"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("stdin") / "model")


@pytest.fixture(scope="module")
def seen(dunnock, model, tmp_path_factory):
    """A run's saved session, which holds the very tokens that the model read. The options are subprocess.run's."""
    path = tmp_path_factory.mktemp("stdin") / "session"

    def seen(*arguments, **options):
        command = [dunnock.path, "run", model, *arguments, *QUICK, "--save-session", path]
        done = subprocess.run(command, capture_output=True, timeout=120, **(options or {"stdin": subprocess.DEVNULL}))
        assert (done.returncode, done.stderr) == (0, b"")
        return path.read_bytes()

    return seen


@pytest.mark.parametrize("mode", [[], ["--raw"]], ids=["chat", "raw"])
def test_piped_text_goes_before_the_question(seen, mode):
    expected = seen(f"{TEXT}\n\n{QUESTION}", *mode)
    assert expected != seen(QUESTION, *mode)
    for ending in "", "\n", "\r\n", "\n\n\n":
        assert seen(QUESTION, *mode, input=(TEXT + ending).encode()) == expected
    assert seen(QUESTION, *mode, input=f"{TEXT}\r\n".encode("utf-16")) == expected


def test_a_file_or_a_socket_counts_as_a_pipe(seen, tmp_path):
    expected = seen(f"{TEXT}\n\n{QUESTION}")
    (tmp_path / "text").write_text(TEXT)
    with (tmp_path / "text").open() as file:
        assert seen(QUESTION, stdin=file) == expected
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(TEXT.encode())
    with theirs:
        assert seen(QUESTION, stdin=theirs) == expected


@pytest.mark.parametrize("question", [[], [""], ["-"]], ids=["none", "empty", "dash"])
def test_piped_text_alone_is_the_prompt(seen, question):
    assert seen(*question, "--raw", input=f"{TEXT}\n".encode()) == seen(f"{TEXT}\n", "--raw")


def test_an_empty_or_closed_input_changes_nothing(dunnock, model, seen):
    expected = seen(QUESTION)
    assert seen(QUESTION, input=b"") == expected
    assert seen(QUESTION, input=b"\n") == expected
    assert seen(QUESTION, preexec_fn=lambda: os.close(0)) == expected
    assert "PROMPT or --prompt-file is required" in dunnock.error("run", model, status=2)
    assert "PROMPT or --prompt-file is required" in dunnock.error("run", model, "--no-stdin", stdin=TEXT, status=2)


def test_a_terminal_is_not_read(dunnock, model):
    output, status = pexpect.run(f"{dunnock.path} run {model} Hi {' '.join(QUICK)}", withexitstatus=True, timeout=120)
    assert (status, b"Waiting" in output) == (0, False)


def test_some_flags_leave_the_input_to_the_next_program(seen, tmp_path):
    (tmp_path / "question").write_text(QUESTION)
    (tmp_path / "session").write_bytes(seen("Once", "--raw"))
    (tmp_path / "text").write_text(TEXT)
    for flags in (
        [QUESTION, "--no-stdin"],
        ["--prompt-file", tmp_path / "question"],
        [QUESTION, "--load-session", tmp_path / "session"],
    ):
        with (tmp_path / "text").open() as file:
            assert seen(*flags, stdin=file) == seen(*flags)
            assert file.read() == TEXT


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--json-schema", '{"enum": [1]}'),
        ("--grammar", 'root ::= "a"'),
        ("--template", "Q: {{ messages[0].content }}"),
        ("--tools", "[]"),
    ],
)
def test_input_that_a_flag_takes_is_not_also_the_prompt(seen, tmp_path, flag, content):
    (tmp_path / "file").write_text(content)
    expected = seen(QUESTION, flag, tmp_path / "file")
    for name in "-", "/dev/stdin", "/dev/fd/0":
        with (tmp_path / "file").open() as file:
            assert seen(QUESTION, flag, name, stdin=file) == expected


@pytest.mark.parametrize("start", ["", "The word"], ids=["silent", "unfinished"])
def test_a_slow_pipe_is_announced_once_and_read_whole(dunnock, model, start):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([dunnock.path, "run", model, QUESTION, *QUICK], bufsize=0, **pipes) as process:
        process.stdin.write(start.encode())
        assert b"--no-stdin" in process.stderr.readline()
        output, notes = process.communicate(TEXT.removeprefix(start).encode(), timeout=120)
    assert notes == b""
    assert json.loads(output)["candidates"] == dunnock.json("run", model, QUESTION, *QUICK, stdin=TEXT)["candidates"]


def test_what_is_not_text_or_too_large_is_refused(dunnock, model, tmp_path):
    assert "standard input is not UTF-8 text" in dunnock.error("run", model, QUESTION, stdin=b"\x89PNG\r\n")
    with (tmp_path / "large").open("w+b") as file:
        file.truncate((256 << 20) + 1)
        done = subprocess.run([dunnock.path, "run", model, QUESTION], stdin=file, capture_output=True, text=True)
    assert (done.returncode, "standard input is larger than the limit" in done.stderr) == (1, True)


def test_score_and_tokenize_read_a_pipe_when_given_no_text(dunnock, model):
    def score(*flags, **options):
        return dunnock.json("score", model, " yes", "--threads", 1, *flags, **options)

    assert score(stdin=TEXT) == score("--prompt", TEXT) != score()
    assert score("--no-stdin", stdin=TEXT) == score()
    assert dunnock.json("tokenize", model, stdin=TEXT) == dunnock.json("tokenize", model, TEXT)
    assert "TEXT or --prompt-file is required" in dunnock.error("tokenize", model, status=2)
