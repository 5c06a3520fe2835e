"""Help, wrong usage and failures, as a user meets them."""

import os
import re
import resource
import subprocess

import pexpect
import pytest
from conftest import ROOT, capped
from served_models import write_babbler, write_reciter

COMMANDS = ["run", "chat", "serve", "score", "decide", "embed", "rerank", "batch", "perplexity", "tokenize"]
COMMANDS += ["bench", "quantize", "pull", "list", "rm", "info", "completion"]


def test_version(dunnock):
    assert re.fullmatch(r"dunnock \d+\.\d+\.\d+\n", dunnock("--version").stdout)


def test_help_lists_every_command(dunnock):
    assert re.findall(r"^  (\w+)  +[A-Z]", dunnock("--help").stdout, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_of_a_command_has_an_example_and_every_flag_is_in_the_manual(dunnock, command):
    text = dunnock(command, "--help").stdout
    assert f"\n  dunnock {command} " in text
    assert dunnock("help", command).stdout == text
    manual = (ROOT / "docs/cli.md").read_text() + (ROOT / "docs/server.md").read_text()
    assert set(re.findall(r"--[a-z-]+", text)) <= set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["generate"], "unknown command 'generate': did you mean run?"),
        (["remove", "m"], "did you mean rm?"),
        (["caht", "m"], "did you mean chat?"),
        (["sing"], "unknown command 'sing' (see"),
        (["rm"], "MODEL is required"),
        (["run"], "MODEL is required"),
        (["run", "m"], "PROMPT or --prompt-file is required"),
        (["run", "m", "Why", "not"], "unexpected argument 'not'"),
        (["run", "m", "p", "--prompt-file", "f"], "not both"),
        (["run", "m", "p", "--temprature", "1"], "unknown flag '--temprature': did you mean --temperature?"),
        (["run", "m", "--temp", "1", "p"], "unknown flag '--temp': did you mean --temperature?"),
        (["chat", "m", "--top_p=0.5"], "did you mean --top-p?"),
        (["chat", "m", "--penalty", "1"], "did you mean --repetition-penalty or --presence-penalty or"),
        (["chat", "m", "--top", "1"], "did you mean --top-k or --top-p?"),
        (["serve", "m", "--ctx-size", "9"], "did you mean --context?"),
        (["run", "--model", "m", "p"], "give MODEL with no flag"),
        (["run", "m", "-p", "p"], "give PROMPT with no flag"),
        (["list", "--temp"], "unknown flag '--temp' (see"),
        (["run", "m", "“Why", "not?”"], "straight quotes"),
        (["run", "m", "p", "--seed"], "--seed"),
        (["run", "m", "p", "--seed", "1.5"], "--seed must be a whole number"),
        (["run", "m", "p", "--seed", 2**64], "--seed must be a whole number"),
        (["run", "m", "p", "--max-tokens", "-1"], "--max-tokens must be a whole number"),
        (["run", "m", "p", "--max-tokens", ""], "--max-tokens must be a whole number"),
        (["run", "m", "p", "-n", "0"], "--candidates must be a whole number from 1"),
        (["run", "m", "p", "--threads", "0"], "--threads expects a whole number from 1"),
        (["run", "m", "p", "--top-k", "-1"], "--top-k must be a whole number from 0"),
        (["run", "m", "p", "--top-p", "0"], "--top-p must be a number above 0"),
        (["run", "m", "p", "--top-p=1.01"], "--top-p must be a number above 0, up to 1, not 1.01"),
        (["run", "m", "p", "--min-p", "2"], "--min-p must be a number from 0 to 1"),
        (["run", "m", "p", "--temperature", "nan"], "--temperature must be a number"),
        (["run", "m", "p", "--temperature", "0,7"], "--temperature must be a number"),
        (["run", "m", "p", "--presence-penalty", "inf"], "--presence-penalty must be a number"),
        (["run", "m", "p", "--stop", ""], "--stop must be one or more strings that are not empty"),
        (["run", "m", "p", "--stop", os.fsdecode(b"\xff")], "--stop expects text in UTF-8"),
        (["run", "m", "p", "--stop-tokens", "1,"], "--stop-tokens must be one or more lists of token ids"),
        (["run", "m", "p", "--logit-bias", "12"], "--logit-bias must be token ids, each with a number"),
        (["run", "m", "p", "--logit-bias", "12=inf"], "--logit-bias must be token ids, each with a number"),
        (["run", "m", "p", "--speculate", "yes"], "--speculate must be off or lookup"),
        (["run", "m", "p", "--thinking", "yes"], "--thinking expects on|off"),
        (["run", "m", "p", "--variables", "a=1"], "--variables must be a JSON object"),
        (["run", "m", "p", "--json-language", "full"], "--json-language needs --json-schema"),
        (["run", "m", "p", "--regex", "a", "--ignore-stops"], "--ignore-stops cannot be combined with --regex"),
        (["run", "m", "p", "--tool-choice", "lamp"], "'lamp', which is not declared in --tools"),
        (
            ["run", "m", "p", "--quantize", "q3"],
            "--quantize expects none|q8_0|q6_k|q5_k_m|q4_k_m|iq4_xs|q4_0, not 'q3'",
        ),
        (["run", "m", "p", "--regex", "a", "--choice", "b"], "only one of"),
        (["run", "m", "p", "--raw", "--system", "s"], "need a chat template"),
        (["run", "m", "p", "--top-logprobs", "3"], "needs --json"),
        (["score", "m", "--prompt", "p"], "TARGET is required"),
        (["score", "m", "t", "--temperature", "0"], "--temperature expects a number above 0"),
        (["perplexity", "m"], "FILE is required"),
        (["tokenize", "m"], "TEXT or --prompt-file is required"),
        (["bench"], "either MODEL or --limits"),
        (["bench", "m", "--repeat", "0"], "--repeat expects"),
        (["quantize", "m", "out.gguf", "--type", "q2_k"], "--type expects f16|q8_0|q6_k|q5_k_m|q4_k_m|iq4_xs|q4_0"),
        (["completion", "tcsh"], "SHELL expects bash|zsh|fish"),
        (["list", "two\nlines"], "unexpected argument"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(dunnock, arguments, complaint):
    assert complaint in dunnock.error(*arguments, status=2)


@pytest.mark.parametrize(
    "arguments", [["run", "Hi"], ["score", "a"], ["tokenize", "a"], ["bench"], ["info"], ["pull"]], ids=lambda a: a[0]
)
def test_a_missing_or_damaged_model_is_named(dunnock, tmp_path, arguments):
    command, *rest = arguments
    assert "absent.gguf" in dunnock.error(command, tmp_path / "absent.gguf", *rest)
    if command != "pull":
        (tmp_path / "cut.gguf").write_bytes(b"GGUF\3\0\0\0\1")
        assert "cut.gguf" in dunnock.error(command, tmp_path / "cut.gguf", *rest)


@pytest.mark.parametrize("flag", ["--json-schema", "--grammar", "--template", "--tools", "--load-session"])
def test_a_missing_input_file_is_named(dunnock, smollm, tmp_path, flag):
    assert "absent.txt" in dunnock.error("run", smollm, "Hi", flag, tmp_path / "absent.txt")


def test_a_prompt_past_the_context_gives_both_counts(dunnock, gpt2):
    assert {"40", "16"} <= set(re.findall(r"\d+", dunnock.error("run", gpt2, " a" * 40, "--context", 16)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "empty"),
        (["Hi", "--system", "Be brief."], "chat template"),
        (["Hi", "--logit-bias", "999999=1"], "999999"),
        (["Hi", "--regex", "(a"], "regex|pattern|regular expression"),
    ],
)
def test_a_failure_names_its_cause(dunnock, gpt2, arguments, cause):
    assert re.search(cause, dunnock.error("run", gpt2, *arguments), re.IGNORECASE)


def test_an_unknown_kernel_set_is_an_error(dunnock, gpt2):
    assert "DUNNOCK_ISA" in dunnock.error("run", gpt2, "Hi", env={"DUNNOCK_ISA": "mmx"})


def test_output_that_cannot_be_written_is_an_error(dunnock, tmp_path):
    (tmp_path / "out").touch()
    with (tmp_path / "out").open("rb") as read_only:
        done = subprocess.run([dunnock.path, "--help"], stdout=read_only, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write the output" in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_on_stdout_ends_the_run(dunnock, tmp_path):
    command = [dunnock.path, "run", write_babbler(tmp_path / "model"), "Hi", "--ignore-stops"]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, preexec_fn=capped(10, 1000))
    assert (done.returncode, done.stderr) == (1, "dunnock: error: cannot write the output: No space left on device\n")


def test_a_cap_on_the_size_of_files_is_an_error_and_no_signal(dunnock, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "too large" in dunnock.error("quantize", write_babbler(tmp_path / "model"), tmp_path / "out.gguf", caps=cap)
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs /proc")
def test_no_file_takes_the_place_of_a_closed_stream(dunnock, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [dunnock.path, "perplexity", "absent.gguf", tmp_path / "pipe"]
    with subprocess.Popen(command, preexec_fn=lambda: os.closerange(0, 3)) as process, (tmp_path / "pipe").open("w"):
        assert [os.readlink(f"/proc/{process.pid}/fd/{stream}") for stream in range(3)] == ["/dev/null"] * 3


def test_a_terminal_gets_no_control_characters_from_a_model_and_a_pipe_gets_all(dunnock, tmp_path):
    text = "<think>a\x1b[2J</think>b\x1b]0;title\x07\r\tc\x7f"
    model = write_reciter(tmp_path / "model", [["assistant:", text]])
    arguments = ["run", str(model), "Hi", "--temperature", "0", "--thinking", "on"]
    assert dunnock(*arguments).stdout == text.split("</think>")[1] + "\n"
    shown = pexpect.spawn(str(dunnock.path), arguments, env=os.environ | {"TERM": "dumb"}, timeout=120).read()
    assert shown.startswith(b"a\\u001b[2J\r\nb\\u001b]0;title\\u0007\tc\\u007f\r\n")


def test_a_long_script_for_chat_is_read_in_linear_time(dunnock, tmp_path):
    (tmp_path / "script").write_text("\n" * 3_000_000 + "/clear\n")
    command = [dunnock.path, "chat", write_babbler(tmp_path / "model")]
    with (tmp_path / "script").open() as script:
        done = subprocess.run(command, stdin=script, capture_output=True, preexec_fn=capped(5, 1000))
    assert (done.returncode, done.stderr) == (0, b"Cleared.\n")


def test_with_no_command_the_help_is_shown(dunnock):
    assert dunnock().stdout == dunnock("--help").stdout


def test_a_document_may_stand_in_place_of_its_file(dunnock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = write_babbler(tmp_path / "model")
    run = ["run", model, "Hi", "--seed", 1, "--max-tokens", 200, "--max-whitespace", 0, "--json-schema"]
    assert dunnock(*run, '{"type": "object", "additionalProperties": false}').stdout == "{}\n"
    assert dunnock(*run, '{"type": "object"}').stdout.startswith("{")
    assert dunnock(*run, '{"const": 1, "description": "' + "long " * 2000 + '"}').stdout == "1\n"
    (tmp_path / "{a}").write_text('{"const": 2}')
    assert dunnock(*run, "{a}").stdout == "2\n"

    assert dunnock("run", model, "Hi", "--grammar", 'root ::= "wren"').stdout == "wren\n"
    tools = '[{"name": "sing", "parameters": {"type": "object", "additionalProperties": false}}]'
    assert '"name":"sing"' in dunnock("run", model, "Hi", "--tools", tools, "--tool-choice", "sing").stdout
    template = ["--template", "{{ messages[0].content }}!", "--max-tokens", 1]
    assert dunnock.json("run", model, "Hi", *template)["prompt_tokens"] == len("Hi!")
    assert dunnock.json("score", model, "a", "--messages", '[{"role": "user", "content": "Hi"}]')["targets"]


@pytest.mark.parametrize("place", ["argument", "file"])
@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("type: object", "looks like YAML"),
        ("# A bird\n---\ntype: object\nproperties:\n  name: {type: string}\n", "looks like YAML"),
        ("{“type”: “object”}", "straight quotes"),
        ("‘{}’", "straight quotes"),
        ("{'type': 'object'}", "double quotes"),
    ],
)
def test_a_schema_that_is_no_json_is_told_what_it_is(dunnock, tmp_path, place, schema, cause):
    (tmp_path / "schema").write_text(schema)
    assert cause in dunnock.error("run", "m", "Hi", "--json-schema", tmp_path / "schema" if place == "file" else schema)
