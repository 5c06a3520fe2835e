"""The Windows program under Wine, against this system's. scripts/check-windows builds it and starts Wine."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import termios
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import ROOT, Program
from stand_in_hub import Hub

BUILT = ROOT / "build/windows"
PROMPT = "Où est le café? 語 😀 *"
SEEDED = ["--seed", "7", "--temperature", "0.9", "--max-tokens", "24", "--top-logprobs", "3"]


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def spelled(arguments):
    return [on_windows(each) if isinstance(each, Path) else str(each) for each in arguments]


class UnderWine(Program):
    def __init__(self, exe):
        super().__init__(Path(shutil.which("wine")))
        self.exe = exe

    def __call__(self, *arguments, **options):
        return super().__call__(self.exe, *spelled(arguments), **options)

    def start(self, *arguments, **options):
        return subprocess.Popen([self.path, self.exe, *spelled(arguments)], **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("windows") / "Mes modèles 語"
    path.mkdir()
    return path


@pytest.fixture(scope="module")
def windows(folder):
    """A copy of the folder that users get, so that no DLL can come from elsewhere."""
    return UnderWine(shutil.copytree(BUILT / "bin", folder / "bin") / "dunnock.exe")


@pytest.fixture(scope="module")
def original(dunnock, smollm, folder):
    return shutil.copytree(dunnock("pull", smollm).stdout.strip(), folder / "modèle d'été")


@pytest.fixture(scope="module")
def model(dunnock, original, folder):
    dunnock("quantize", original, folder / "petit é.gguf", "--type", "q4_0")
    return folder / "petit é.gguf"


def answers(program, *arguments, **options):
    return program.json("run", *arguments, **options)["candidates"]


@pytest.mark.parametrize("quantize", ["none", "q8_0"])
def test_a_seeded_run_gives_the_same_bits(dunnock, windows, original, quantize):
    run = [original, PROMPT, *SEEDED, "--quantize", quantize, "-n", 2]
    expected = answers(dunnock, *run, "--threads", 1)
    assert len(expected[0]["logprobs"]) > 5
    assert answers(windows, *run, "--threads", 2) == expected


def test_the_scalar_kernels_give_the_same_bits(dunnock, windows, model):
    run = [model, "Hi", "--raw", *SEEDED, "--max-tokens", 2]
    assert answers(windows, *run, env={"DUNNOCK_ISA": "scalar"}) == answers(dunnock, *run)


def test_a_schema_gives_the_same_document(dunnock, windows, model, folder):
    fields = {"bird": {"type": "string", "maxLength": 12}, "grams": {"type": "number", "exclusiveMinimum": 0.1}}
    (folder / "schéma.json").write_text(json.dumps({"properties": fields, "required": list(fields), "type": "object"}))
    run = [model, "Describe a wren.", *SEEDED, "--json-schema", folder / "schéma.json"]
    assert answers(windows, *run) == answers(dunnock, *run)


def test_a_session_saved_by_either_opens_in_the_other(dunnock, windows, model, folder):
    text = "A wren is a small brown bird with a loud song. " * 4
    for writer, reader in [(dunnock, windows), (windows, dunnock)]:
        saved = folder / "été.session"  # The second round replaces it.
        writer("run", model, "--raw", text, "--max-tokens", 0, "--save-session", saved)
        resumed = reader.json("run", model, "--load-session", saved, "It", *SEEDED)
        at_home = writer.json("run", model, "--load-session", saved, "It", *SEEDED)
        assert resumed["candidates"] == at_home["candidates"]
        assert resumed["prompt_tokens"] > 50
        assert at_home["timing"]["prefill_tokens"] <= 2  # The KV was used, and not computed again.


def test_quantizing_writes_the_same_file(windows, original, model, folder):
    windows("quantize", original, folder / "copie é.gguf", "--type", "q4_0")
    assert (folder / "copie é.gguf").read_bytes() == model.read_bytes()


def test_pipes_carry_bytes_as_they_are(dunnock, windows, model):
    text = "un\x1adeux\r\né\n"
    assert windows("tokenize", model, "-", stdin=text).stdout == dunnock("tokenize", model, "-", stdin=text).stdout
    chat = ["chat", model, "--seed", 1, "--max-tokens", 8]
    assert windows(*chat, stdin="Café?\r\n").stdout == dunnock(*chat, stdin="Café?\r\n").stdout != ""


def test_an_error_names_the_file(windows, folder):
    assert "Mes modèles 語\\absent é.gguf: no such file" in windows.error("run", folder / "absent é.gguf", "Hi")


def without_keys(lines):
    return [json.loads(line) | {"key": None} for line in lines.splitlines()]


def test_a_batch_resumes(dunnock, windows, model, folder):
    rows, results = folder / "entrée.csv", folder / "résultats.jsonl"
    rows.write_bytes("text\r\ncafé\r\nwren\r\nrobin\r\n".encode("utf-8-sig"))
    batch = ["batch", model, "--input", rows, "--prompt", "What is {text}?", "--seed", 1, "--max-tokens", 4, "--output"]
    windows(*batch, results)
    whole = results.read_bytes()
    results.write_bytes(whole[:-20])
    windows(*batch, results)
    assert results.read_bytes() == whole == windows(*batch, "-").stdout.encode()
    assert without_keys(whole) == without_keys(dunnock(*batch, "-").stdout)


def test_a_download_resumes_into_a_cache_without_links(windows, model, folder):
    hub = Hub()
    name = "petit-Q4_0.gguf"
    commit = hub.publish("owner/petit", {name: model.read_bytes()})
    hub.faults[name].append("broken")
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": on_windows(folder / "cache é"), "NO_PROXY": "127.0.0.1"}
    try:
        windows("pull", "owner/petit:Q4_0", env=env)
    finally:
        hub.close()
    first, second = hub.large_downloads()
    assert first == 0 < second
    repository = folder / "cache é/hub/models--owner--petit"
    assert (repository / "snapshots" / commit / name).read_bytes() == model.read_bytes()
    assert (repository / "refs/main").read_text() == commit
    assert list((repository / "blobs").iterdir()) == []
    assert "owner/petit" in windows("list", env=env).stdout
    run = ["Hi", *SEEDED, "--max-tokens", 2]
    assert answers(windows, "owner/petit:Q4_0", *run, env=env) == answers(windows, model, *run)


def test_the_server_answers_keeps_its_port_and_stops_at_ctrl_c(dunnock, windows, model):
    with console(windows, "serve", model, "--port", 0) as server:
        port = server.expect(r"127\.0\.0\.1:(\d+),")[1]
        body = {"messages": [{"role": "user", "content": PROMPT}], "seed": 7, "temperature": 0.9, "max_tokens": 24}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/v1/chat/completions",
            json.dumps(body | {"stream": True}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as reply:
            chunks = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
        text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
        assert text == answers(dunnock, model, PROMPT, *SEEDED)[0]["text"]
        assert "cannot listen" in windows.error("serve", model, "--port", port)
        server.type("\x03")
        assert server.status() == 130


def test_ctrl_c_ends_an_answer_and_saves_it(dunnock, windows, model, folder):
    saved = folder / "interrupted.session"
    run = ["run", model, "--raw", "January, February, March,", "--temperature", 0, "--ignore-stops"]
    with console(windows, *run, "--save-session", saved) as program:
        program.expect("April")
        program.type("\x03")
        assert program.status() == 130
    assert answers(dunnock, model, "--load-session", saved, "--max-tokens", 1)


def test_a_chat_in_a_console(windows, model, folder):
    with console(windows, "chat", model, "--max-tokens", 4) as chat:
        chat.prompt()
        chat.type("/set seed 77")
        chat.expect("77")
        chat.type("\x03")  # Windows would drop the line. Wine goes on reading it, and the program must live.
        time.sleep(1)
        chat.type("\r")
        chat.expect("seed 77")
        chat.prompt()
        chat.type("Café 語\rsecond line\r")
        chat.prompt()
        chat.type(f"/save {on_windows(folder / 'discussion é.json')}\r")
        chat.prompt()
        chat.type("/load é語.json\r")
        chat.expect("cannot open é語")
        chat.prompt()
        chat.type("\x04")
        assert chat.status() == 0
    question, _ = json.loads((folder / "discussion é.json").read_text())
    assert question == {"role": "user", "content": "Café 語\nsecond line"}


def test_the_c_interface(dunnock, windows, model):
    example = UnderWine(shutil.copy(BUILT / "tests/windows/c_example.exe", windows.exe.parent))
    # The example has no manifest, so its arguments are in the system's code page.
    link = model.parents[1] / "model.gguf"
    os.link(model, link)
    [expected] = answers(dunnock, model, "What is the capital of France?", "--max-tokens", 32, "--temperature", 0)
    assert example(link).stdout.replace("\r\n", "\n").startswith(expected["text"] + "\n-")


class Console:
    def __init__(self, process, terminal):
        self.process, self.terminal, self.unread = process, terminal, b""

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def read(self, seconds):
        if select.select([self.terminal], [], [], seconds)[0]:
            self.unread += os.read(self.terminal, 1 << 16)

    def expect(self, pattern):
        deadline = time.monotonic() + 60
        while True:
            # Wine draws a space as a move of the cursor.
            shown = re.sub(r"\x1b\[\d*C", " ", self.unread.decode(errors="ignore"))
            shown = re.sub(r"\x1b\[[\d;?]*\w", "", shown)
            if match := re.search(pattern, shown):
                self.unread = shown[match.end() :].encode()
                return match
            assert time.monotonic() < deadline, shown
            assert self.process.poll() is None, shown
            self.read(0.1)

    def prompt(self):
        self.expect(r"(^|[\r\n])> ?$")
        time.sleep(1)  # The program writes the prompt before it starts to read.

    def status(self):
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            self.read(0.1)
        return self.process.returncode


@contextmanager
def console(windows, *arguments):
    """Wine makes a console of the terminal that it starts in."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 400))
    process = windows.start(*arguments, preexec_fn=lambda: os.login_tty(theirs), pass_fds=[theirs])
    try:
        yield Console(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
