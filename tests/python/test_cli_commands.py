"""The commands other than `run` and `chat`, on real models."""

import contextlib
import glob
import math
import os
import signal
import subprocess
import time
from pathlib import Path

import pexpect
import pytest
from served_models import write_babbler

TEXT = "The dunnock is a small brown bird. It lives in hedges and gardens, and eats insects and seeds. "


def test_tokenize(dunnock, gpt2):
    assert dunnock.json("tokenize", gpt2, "Hello, world") == {
        "tokens": [15496, 11, 995],
        "pieces": ["Hello", ",", " world"],
    }
    assert dunnock("tokenize", gpt2, "Hello\n").stdout == '15496\t"Hello"\n198\t"\\n"\n'
    assert dunnock.json("tokenize", gpt2, "") == {"tokens": [], "pieces": []}
    assert "".join(dunnock.json("tokenize", gpt2, "語")["pieces"]) == "<0xE8><0xAA><0x9E>"
    assert dunnock.json("tokenize", gpt2, "<|endoftext|>")["tokens"] == [50256]
    assert 50256 not in dunnock.json("tokenize", gpt2, "<|endoftext|>", "--plain")["tokens"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_prompt_files_as_editors_save_them(dunnock, gpt2, tmp_path, encoding):
    text = "Café “au lait”\nsecond line\n"
    expected = dunnock.json("tokenize", gpt2, text)
    saved = text.replace("\n", "\r\n").encode(encoding)
    (tmp_path / "prompt.txt").write_bytes(saved)
    assert dunnock.json("tokenize", gpt2, "--prompt-file", tmp_path / "prompt.txt") == expected
    assert dunnock.json("tokenize", gpt2, "--prompt-file", "-", stdin=saved) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_other_encodings_are_refused_and_not_guessed(dunnock, gpt2, encoding):
    assert "save it as UTF-8" in dunnock.error("tokenize", gpt2, "--prompt-file", "-", stdin="Café".encode(encoding))


def test_score_keeps_the_order_in_json_and_ranks_in_the_table(dunnock, smollm):
    arguments = ["score", smollm, "--prompt", "The capital of France is", " a banana", " Paris"]
    banana, paris, empty = dunnock.json(*arguments, "")["targets"]
    assert (paris["text"], paris["greedy"], banana["greedy"]) == (" Paris", True, False)
    assert banana["logprob"] == pytest.approx(sum(banana["logprobs"]))
    assert empty == {"text": "", "tokens": [], "logprobs": [], "logprob": 0, "greedy": True}
    header, best, worst = dunnock(*arguments).stdout.splitlines()
    assert header.split() == ["logprob", "share", "tokens", "greedy", "target"]
    assert best.split() == [f"{paris['logprob']:.4f}", "100.0%", "1", "yes", '"', 'Paris"']
    assert worst.endswith('" a banana"')
    assert dunnock.json(*arguments, "--temperature", 0.1)["targets"][1]["logprob"] > paris["logprob"]


def test_score_equals_what_run_reported(dunnock, gpt2):
    [generated] = dunnock.json("run", gpt2, "My favourite bird is", "--max-tokens", 6, "--temperature", 0)["candidates"]
    scored = dunnock.json("score", gpt2, "--prompt-file", "-", generated["text"], stdin="My favourite bird is")
    assert scored["targets"][0]["logprobs"] == generated["logprobs"]


def test_arguments_stay_text(dunnock, gpt2):
    plain = ["[a,b]", "[]", "{}", "%%", "++", "-5", "-", "- item", "--- a/file", "-x y=1", "list", '"quoted"', "\x01"]
    after_dashes = ["--json", "-h", "--a=b", "--"]
    scored = dunnock.json("score", gpt2, "--prompt=[x,y]", *plain, "--", *after_dashes)["targets"]
    assert [target["text"] for target in scored] == plain + after_dashes
    assert dunnock.json("score", gpt2, "--prompt", "[x,y]", plain[0])["targets"] == scored[:1]


def test_perplexity_is_the_mean_of_the_scores(dunnock, gpt2):
    result = dunnock.json("perplexity", gpt2, "-", stdin=TEXT)
    logprobs = dunnock.json("score", gpt2, "--prompt", "The", TEXT.removeprefix("The"))["targets"][0]["logprobs"]
    assert result["tokens"] == len(logprobs)
    assert result["perplexity"] == pytest.approx(math.exp(-sum(logprobs) / len(logprobs)), rel=1e-6)
    assert dunnock.json("perplexity", gpt2, "-", "--context", 8, "--max-tokens", 16, stdin=TEXT)["tokens"] == 14


def test_progress_shows_on_a_terminal_alone_and_ctrl_c_ends_it(dunnock, gpt2, tmp_path):
    (tmp_path / "long.txt").write_text(TEXT * 5000)
    arguments = ["perplexity", gpt2, str(tmp_path / "long.txt"), "--context", "64"]
    assert dunnock(*arguments, "--max-tokens", 256).stderr == ""
    terminal = pexpect.spawn(str(dunnock.path), arguments, env=os.environ | {"TERM": "xterm"}, timeout=120)
    terminal.expect(r"Scoring \[=* +\] \d+ of \d+ tokens")
    terminal.sendintr()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 130


def test_bench(dunnock, smollm):
    arguments = ["bench", smollm, "--quantize", "Q8_0", "--threads", 1, "--repeat", 1, "--decode", 2, "--depth", 4]
    result = dunnock.json(*arguments, "--prefill", 8)
    assert list(result) == [
        "prefill_tokens_per_s",
        "decode_tokens_per_s",
        "weight_bytes",
        "peak_rss_bytes",
        "isa",
        "threads",
    ]
    assert result["prefill_tokens_per_s"] > 0 < result["decode_tokens_per_s"]
    assert result["weight_bytes"] == pytest.approx(134.5e6 * 34 / 32, rel=0.01)
    assert result["weight_bytes"] < result["peak_rss_bytes"]
    assert result["threads"] == 1
    report = dunnock(*arguments, "--prefill", 0, "--batch", 2).stdout
    assert report.startswith("decode 2 x 2 at depth 4")
    assert "GB/s" in report


def test_bench_of_the_machine(dunnock):
    limits = dunnock.json("bench", "--limits", "--threads", 1)
    assert list(limits) == ["read_bytes_per_s", "int8_ops_per_s", "int4_ops_per_s"]
    assert all(limit > 0 for limit in limits.values())


def test_pull_list_and_info_agree(dunnock, smollm):
    folder = Path(dunnock("pull", smollm).stdout.removesuffix("\n"))
    assert (folder / "model.safetensors").exists()
    listed = {model["name"]: model for model in dunnock.json("list")["models"]}
    assert listed[smollm] == {
        "name": smollm,
        "path": str(folder),
        "bytes": (folder / "model.safetensors").stat().st_size,
    }
    assert [smollm, "269", "MB"] in [line.split() for line in dunnock("list").stdout.splitlines()]
    info = dunnock.json("info", folder)
    assert [info[key] for key in ["architecture", "layers", "width", "heads", "kv_heads"]] == ["llama", 30, 576, 9, 3]
    assert (info["parameters"], info["chat_template"]) == (134515008, True)
    assert "llama" in dunnock("info", smollm).stdout


def test_an_empty_cache(dunnock, gpt2, tmp_path):
    env = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1}
    assert dunnock.json("list", env=env) == {"models": []}
    assert "dunnock pull" in dunnock("list", env=env).stderr
    assert "HF_HUB_OFFLINE" in dunnock.error("run", gpt2, "Hi", env=env)


def test_quantize_writes_a_file_that_chats(dunnock, smollm, tmp_path):
    summary = dunnock.json("quantize", smollm, tmp_path / "smol.gguf", "--type", "q8_0")
    assert (summary["format"], summary["weights"][0]["type"]) == ("GGUF", "Q8_0")
    answer = dunnock(
        "run", tmp_path / "smol.gguf", "What is the capital of France?", "--temperature", 0, "--max-tokens", 12
    )
    assert "Paris" in answer.stdout


def is_writing(process, folder):
    """On Linux the unfinished file has no name, and shows only among the process's open files."""
    opened = glob.glob(f"/proc/{process.pid}/fd/*")
    with contextlib.suppress(FileNotFoundError):  # It may close one meanwhile.
        return any(folder.iterdir()) or any(os.readlink(link).startswith(str(folder)) for link in opened)
    return False


def test_an_interrupted_quantize_leaves_nothing(dunnock, smollm, tmp_path):
    with subprocess.Popen([dunnock.path, "quantize", smollm, tmp_path / "smol.gguf", "--type", "q4_0"]) as process:
        while process.poll() is None and not is_writing(process, tmp_path):
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == 130
    assert list(tmp_path.iterdir()) == []


def test_default_sampling_keeps_to_sense_and_is_reported(dunnock, smollm):
    flags = ["-n", 48, "--max-tokens", 48, "--seed", 1, "--quantize", "q8_0", "--threads", 1]
    answer = dunnock.json("run", smollm, "Tell me a long story", *flags)
    assert min(candidate["score"] for candidate in answer["candidates"]) > -3
    assert len({candidate["text"] for candidate in answer["candidates"]}) > 40
    assert (answer["sampling"]["temperature"], answer["sampling"]["min_p"]) == (0.7, 0.05)
    assert dunnock.json("info", smollm)["sampling"] == answer["sampling"]
    assert "temperature 0.7, min-p 0.05" in dunnock("info", smollm).stdout


def test_a_filter_that_is_asked_for_has_no_hidden_one_beside_it(dunnock, tmp_path):
    model = write_babbler(tmp_path / "model")
    used = dunnock.json("run", model, "Hi", "--max-tokens", 1, "--top-p", ".9")["sampling"]
    assert (used["temperature"], used["top_p"], used["min_p"]) == (1, 0.9, 0)


def test_seed_minus_one_is_random_and_reported(dunnock, tmp_path):
    arguments = ["run", write_babbler(tmp_path / "model"), "Hi", "--max-tokens", 30, "--ignore-stops", "--seed"]
    answers = [dunnock.json(*arguments, -1) for _ in range(3)]
    assert len({tuple(answer["candidates"][0]["tokens"]) for answer in answers}) == 3
    assert dunnock.json(*arguments, answers[0]["seed"])["candidates"] == answers[0]["candidates"]
    assert dunnock.json(*arguments, 2**64 - 1)["seed"] == 2**64 - 1
