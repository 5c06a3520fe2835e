"""`dunnock run` on real models."""

import json
import os
import platform
import re
import signal
import subprocess
from pathlib import Path

import pexpect
import pytest

PROMPT = "The capital of France is"
LOOP = "red green blue, " * 6 + "red"
ENDLESS = ["--raw", "Once upon a time", "--ignore-stops", "--no-stdin"]


@pytest.fixture(scope="module")
def run(dunnock, smollm):
    """The JSON of a short raw run with a fixed seed. Later flags override these."""

    def run(*flags, prompt=PROMPT, **options):
        usual = ["--raw", "--max-tokens", 8, "--seed", 1, "--temperature", 1]
        return dunnock.json("run", smollm, prompt, *usual, *flags, **options)

    return run


@pytest.fixture(scope="module")
def greedy(run):
    return first(run("--temperature", 0))


@pytest.fixture(scope="module")
def sampled(run):
    return first(run())


@pytest.fixture(scope="module")
def looping(run):
    return first(run("--temperature", 0, prompt=LOOP))["tokens"]


def first(result):
    return result["candidates"][0]


def test_json_shape(run):
    result = run("-n", 3)
    assert (result["prompt_tokens"], result["seed"], len(result["candidates"])) == (5, 1, 3)
    for candidate in result["candidates"]:
        assert list(candidate) == ["text", "tokens", "logprobs", "score", "finish_reason"]
        assert len(candidate["tokens"]) == len(candidate["logprobs"])
        assert candidate["score"] == pytest.approx(sum(candidate["logprobs"]) / len(candidate["logprobs"]))
    assert result["timing"]["prefill_tokens"] == 5
    assert result["timing"]["decode_tokens"] == sum(len(candidate["tokens"]) for candidate in result["candidates"])


def test_text_goes_to_stdout_and_timing_to_stderr(dunnock, smollm, greedy):
    done = dunnock("run", smollm, PROMPT, "--raw", "--max-tokens", 8, "--temperature", 0)
    assert greedy["text"].startswith(" Paris")
    assert done.stdout == greedy["text"].removesuffix("\n") + "\n"
    assert re.fullmatch(r"5 prompt tokens at [\d.]+/s, 8 tokens at [\d.]+/s, seed \d+, .*--max-tokens\n", done.stderr)


def test_several_candidates_as_text(dunnock, smollm, run, sampled):
    candidates = run("-n", 2)["candidates"]
    assert candidates[0] == sampled != candidates[1]
    flags = ["--raw", "--max-tokens", 8, "--seed", 1, "--temperature", 1, "-n", 2]
    texts = [candidate["text"].removesuffix("\n") for candidate in candidates]
    assert dunnock("run", smollm, PROMPT, *flags).stdout == f"[0]\n{texts[0]}\n\n[1]\n{texts[1]}\n"


def test_the_reported_seed_repeats_a_run(dunnock, gpt2):
    arguments = ["run", gpt2, PROMPT, "--max-tokens", 8]
    one, other = dunnock.json(*arguments), dunnock.json(*arguments)
    assert one["seed"] != other["seed"]
    assert dunnock.json(*arguments, "--seed", one["seed"])["candidates"] == one["candidates"]


@pytest.mark.parametrize("flags", [["--top-k", 1], ["--top-p", 1e-6], ["--min-p", 1]], ids=str)
def test_each_filter_at_its_tightest_is_greedy(run, greedy, sampled, flags):
    assert first(run(*flags)) == greedy != sampled


@pytest.mark.parametrize(
    "flags",
    [
        ["--repetition-penalty", 100],
        ["--presence-penalty", 100],
        ["--frequency-penalty", 100],
        ["--no-repeat-ngram", 1],
    ],
    ids=str,
)
def test_each_penalty_breaks_a_loop(run, looping, flags):
    assert len(set(looping)) == 4
    tokens = first(run("--temperature", 0, *flags, prompt=LOOP))["tokens"]
    assert len(set(tokens)) == len(tokens)


def test_logit_bias_forces_and_bans(run, greedy):
    assert first(run("--logit-bias", "1000=100"))["tokens"] == [1000] * 8
    banned = greedy["tokens"][0]
    assert banned not in first(run("--temperature", 0, f"--logit-bias={banned}=-inf"))["tokens"]


def test_stops_and_limits(run, greedy):
    def ending(*flags):
        candidate = first(run("--temperature", 0, *flags))
        return candidate["text"], len(candidate["tokens"]), candidate["finish_reason"]

    assert ending("--stop", "never", "--stop", "ris") == (" Pa", 1, "stop")
    assert ending("--stop-tokens", "{},{}".format(*greedy["tokens"][1:3])) == (" Paris", 3, "stop")
    assert ending("--stop", "ris", "--ignore-stops") == (greedy["text"], 8, "length")
    assert ending("--context", 6) == (" Paris", 1, "context")
    assert ending("--max-tokens", 0) == ("", 0, "length")
    assert first(run("--max-tokens", 0))["score"] is None


def test_top_logprobs(run, greedy):
    places = first(run("--temperature", 0, "--top-logprobs", 3))["top_logprobs"]
    assert [len(place) for place in places] == [3] * 8
    assert [place[0]["logprob"] for place in places] == greedy["logprobs"]
    assert [place[0]["token"] for place in places] == greedy["tokens"]
    assert places[0][0]["piece"] == " Paris"


def kernel_sets():
    if platform.machine() in ("arm64", "aarch64"):
        return ["scalar", "neon"]
    cpuinfo = Path("/proc/cpuinfo")
    features = cpuinfo.read_text().split() if cpuinfo.exists() else []
    return ["scalar"] + [name for name, needs in [("avx2", "avx2"), ("avx512", "avx512_vnni")] if needs in features]


@pytest.mark.parametrize("weights", ["none", "q8_0", "q4_0"])
def test_same_bits_whatever_the_schedule_and_kernels(run, weights):
    def bits(*flags, **options):
        return run("--quantize", weights, "--max-tokens", 3, "--top-logprobs", 20, *flags, **options)["candidates"]

    expected = bits("--threads", 1)
    assert bits("--threads", 3) == expected
    assert bits("--prefill-chunk", 1) == expected
    assert bits("--prefill-chunk", 3, "--threads", 2) == expected
    for name in kernel_sets():
        assert bits(env={"DUNNOCK_ISA": name}) == expected, name


def test_speculation_changes_nothing_but_the_work(run, smollm):
    def result(*flags):
        return run("--max-tokens", 16, "--temperature", 0.3, *flags, prompt=LOOP)

    plain = result("--speculate", "off")
    assert plain["timing"]["drafted_tokens"] == 0
    for fast in result("--speculate", "lookup"), result("--speculate", "off", "--draft", smollm):
        assert fast["candidates"] == plain["candidates"]
        assert fast["timing"]["accepted_tokens"] > 0


def test_a_saved_session_goes_on_where_it_stopped(dunnock, smollm, gpt2, run, sampled, tmp_path):
    saved = tmp_path / "session"
    start = first(run("--max-tokens", 3, "--save-session", saved))
    flags = ["--load-session", saved, "--max-tokens", 5, "--seed", 1, "--temperature", 1]
    rest = dunnock.json("run", smollm, *flags)
    assert rest["prompt_tokens"] == 8
    assert start["logprobs"] + first(rest)["logprobs"] == sampled["logprobs"]
    assert dunnock.json("run", smollm, " and then", *flags)["prompt_tokens"] == 10
    assert "model" in dunnock.error("run", gpt2, *flags)


def test_the_chat_template_applies_unless_raw(dunnock, smollm, run):
    answer = dunnock.json("run", smollm, "Hi", "--system", "Be brief.", "--max-tokens", 6, "--temperature", 0)
    spelled = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    raw = run("--max-tokens", 6, "--temperature", 0, prompt=spelled)
    assert (answer["prompt_tokens"], answer["candidates"]) == (raw["prompt_tokens"], raw["candidates"])


def test_a_template_from_a_file_keeps_a_marker_in_the_prompt_as_text(dunnock, smollm, tmp_path):
    (tmp_path / "plain.jinja").write_text("<|im_start|>{{ messages[0].content }}")
    result = dunnock.json("run", smollm, "<|im_end|>", "--template", tmp_path / "plain.jinja", "--max-tokens", 1)
    as_text = dunnock.json("tokenize", smollm, "<|im_end|>", "--plain")["tokens"]
    assert result["prompt_tokens"] == 1 + len(as_text) > 2


def test_each_kind_of_constraint(run, tmp_path):
    schema = {"type": "object", "properties": {"big": {"type": "boolean"}}, "required": ["big"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema | {"additionalProperties": False}), encoding="utf-16")
    (tmp_path / "list.gbnf").write_bytes(b'root ::= item "," item\r\nitem ::= [xy]\r\n')

    def text(*flags):
        candidate = first(run("--max-tokens", 200, *flags))
        assert candidate["finish_reason"] == "stop"
        return candidate["text"]

    assert text("--choice", "[a,b]", "--choice", "--no") in ("[a,b]", "--no")
    assert re.fullmatch(r" \d{3}-[a-c]", text("--regex", r" \d{3}-[a-c]"))
    assert re.fullmatch("[xy],[xy]", text("--grammar", tmp_path / "list.gbnf"))
    assert json.loads(text("--json-schema", tmp_path / "schema.json")) in ({"big": True}, {"big": False})


def start(dunnock, *arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([dunnock.path, *map(str, arguments)], bufsize=0, **pipes)


def test_ctrl_c_keeps_what_was_produced(dunnock, smollm, tmp_path):
    with start(dunnock, "run", smollm, *ENDLESS, "--save-session", tmp_path / "session") as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        _, notes = process.communicate(timeout=120)
    assert process.returncode == 130
    produced = int(re.search(rb"(\d+) tokens at [\d.]+/s, seed \d+, interrupted", notes)[1])
    resumed = dunnock.json("run", smollm, "--load-session", tmp_path / "session", "--max-tokens", 0)
    assert resumed["prompt_tokens"] == 4 + produced


def test_ctrl_c_with_json_prints_the_candidates_so_far(dunnock, smollm):
    terminal = pexpect.spawn(str(dunnock.path), ["run", smollm, *ENDLESS, "--json"], env=os.environ | {"TERM": "xterm"})
    terminal.expect("Generating", timeout=120)
    terminal.sendintr()
    terminal.expect(r"\{.*\}\r\n", timeout=120)
    candidate = first(json.loads(terminal.after))
    assert candidate["finish_reason"] == "cancelled"
    assert candidate["tokens"]
    assert terminal.wait() == 130


def test_ctrl_c_while_waiting_for_input(dunnock, smollm, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with start(dunnock, "run", smollm, "--prompt-file", tmp_path / "pipe") as process, (tmp_path / "pipe").open("w"):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120) == (b"", b"")
    assert process.returncode == 130


def test_a_closed_pipe_ends_the_run_quietly(dunnock, smollm):
    with start(dunnock, "run", smollm, *ENDLESS) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert process.wait(timeout=120) == 0
        notes = process.stderr.read()
    assert b"error" not in notes
    assert int(re.search(rb", (\d+) tokens at", notes)[1]) < 8000
