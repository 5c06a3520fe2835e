"""Past a limit of docs/files.md comes a quick refusal. These are the limits that no subject's own tests reach."""

import json
import os
import struct
import subprocess
from contextlib import closing

import pytest
from conftest import capped
from served_models import CONTEXT, write_babbler, write_reciter
from stand_in_hub import Hub
from tiny_models import edit_json

MIB = 1 << 20


@pytest.fixture
def model(tmp_path):
    return write_babbler(tmp_path / "model")


@pytest.fixture
def refusal(dunnock):
    return lambda *arguments, seconds=2, megabytes=200, **options: dunnock.error(
        *arguments, caps=capped(seconds, megabytes), **options
    )


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize("flag", ["--prompt-file", "--json-schema", "--grammar", "--template", "--tools"])
def test_a_large_file_is_refused_unread(refusal, model, tmp_path, flag):
    (tmp_path / "large").touch()
    os.truncate(tmp_path / "large", 256 * MIB + 1)
    prompt = [] if flag == "--prompt-file" else ["Hi"]
    assert "large is larger than the limit of 268435456" in refusal("run", model, *prompt, flag, tmp_path / "large")


@pytest.mark.parametrize(
    ("command", "start"),
    [(["run", "--prompt-file", "-"], ""), (["chat"], ""), (["chat"], r"\377\376\n")],
    ids=["run", "chat", "chat in UTF-16"],
)
def test_an_endless_pipe_is_refused(dunnock, model, command, start):
    pipeline = ["sh", "-c", f"(printf '{start}'; cat /dev/zero) | \"$@\"", "sh", dunnock.path, *command, model]
    done = subprocess.run([*pipeline, "--threads", "1"], capture_output=True, text=True, preexec_fn=capped(10, 1000))
    assert done.returncode == 1
    assert "standard input is larger than the limit of 268435456" in done.stderr


@pytest.mark.parametrize("command", [["run"], ["run", "--raw"], ["score", "target"]], ids=" ".join)
@pytest.mark.parametrize("unit", ["A bird sang. ", "é"], ids=["words", "one word"])
def test_a_prompt_far_past_the_context_is_not_tokenized_whole(refusal, model, tmp_path, command, unit):
    (tmp_path / "prompt").write_text(unit * (60_000_000 // len(unit.encode())), encoding="utf-8")
    flags = "--prompt-file", tmp_path / "prompt", "--threads", 1
    assert f"context limit of {CONTEXT}" in refusal(command[0], model, *command[1:], *flags, megabytes=300)
    (tmp_path / "prompt").unlink()


def test_limits_that_only_the_library_reaches(model):
    import dunnock

    loaded = dunnock.load(model, threads=1)
    with pytest.raises(dunnock.Error, match="268435457 bytes, and the limit is 268435456"):
        loaded.tokenize("a" * (256 * MIB + 1))
    with pytest.raises(dunnock.Error, match="from 0 to 1000"):
        loaded.generate("a", constraint=dunnock.constraints.json_schema({}, max_whitespace=1001))


def test_json_with_too_many_values(refusal, model):
    (model / "config.json").write_text("[" + "0," * 16_000_000 + "0]")
    assert "limit of 16000000 keys and values" in refusal("info", model, seconds=10, megabytes=1000)


def test_a_safetensors_header_past_its_limits(refusal, model):
    path = model / "model.safetensors"
    header = json.dumps({"w": {"dtype": "F32", "shape": [0] * 17, "data_offsets": [0, 0]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    assert "more than 16 dimensions" in refusal("info", model)
    path.write_bytes(struct.pack("<Q", 100_000_001) + b"{")
    os.truncate(path, 100_000_009)
    assert "larger than the limit of 100000000" in refusal("info", model)


def string(text):
    return struct.pack("<Q", len(text)) + text


def array(key, kind, count):
    return string(key) + struct.pack("<IIQ", 9, kind, count)


def setting(name, value):
    return string(b"tokenizer.ggml." + name) + struct.pack("<I", 8) + string(value)


TOKENS = b"tokenizer.ggml.tokens"
SPM = setting(b"model", b"llama")


@pytest.mark.parametrize(
    ("entries", "metadata", "zeros", "cause"),
    [
        (65537, b"", 0, "more than the limit of 65536"),
        (1, string(b"k" * 65536), 0, "must have 1 to 65535"),
        (1, array(b"k", 9, 1) + struct.pack("<IQ", 9, 1) * 9, 0, "deeper than 8 levels"),
        (2, SPM + array(TOKENS, 8, 2**22 + 1), 8 * (2**22 + 1), "more than 4194304 tokens"),
        (2, SPM + array(TOKENS, 8, 1) + string(b"a" * 8193), 0, "8193 bytes, and the limit is 8192"),
    ],
    ids=["entries", "key", "levels", "tokens", "token"],
)
def test_gguf_metadata_past_its_limits(refusal, tmp_path, entries, metadata, zeros, cause):
    path = tmp_path / "vocabulary.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, entries) + metadata)
    os.truncate(path, path.stat().st_size + zeros)
    assert cause in refusal("tokenize", path, "a")


def test_a_vocabulary_of_too_many_bytes(refusal, tmp_path):
    path, count = tmp_path / "vocabulary.gguf", 256 * MIB // 8192 + 1
    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, 0, 2) + SPM + array(TOKENS, 8, count))
        file.writelines([string(b"a" * 8192)] * count)
    assert "the limit is 268435456" in refusal("tokenize", path, "a")
    path.unlink()


def test_a_gguf_array_of_too_many_items(refusal, tmp_path):
    path, count = tmp_path / "vocabulary.gguf", 2**24 + 1
    bpe = setting(b"model", b"gpt2") + setting(b"pre", b"gpt-2") + array(TOKENS, 8, 1) + string(b"a")
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 4) + bpe + array(b"tokenizer.ggml.merges", 0, count))
    os.truncate(path, path.stat().st_size + count)
    assert "items are more than the limit of 16777216" in refusal("tokenize", path, "a")


def test_too_many_normalizers(refusal, model):
    edit_json(model / "tokenizer.json", normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}] * 65})
    assert "more than 64 steps" in refusal("tokenize", model, "a")


@pytest.mark.parametrize(
    "arguments",
    [["run", "Hi", "-n"], ["run", "Hi", "--threads"], ["bench", "--batch"], ["serve", "--parallel"]],
    ids=" ".join,
)
def test_counts_past_1024(refusal, model, arguments):
    assert "from 1 to 1024" in refusal(arguments[0], model, *arguments[1:], 1025, status=2)


def negated(names):
    return [{"not": {"patternProperties": {f"^{name}$": False}}} for name in names]


TOO_COMPLEX = "too large or complex"


@pytest.mark.parametrize(
    ("flag", "content", "cause"),
    [
        ("--template", "{{ range(100001) | length }}", "range is longer than the limit of 100000"),
        ("--template", "{{ '%.1001f' % 1 }}", "precision is above the limit of 1000"),
        ("--tools", nested(129), "limit of 128 levels"),
        ("--json-schema", nested(201), "limit of 200 levels"),
        ("--json-schema", {"anyOf": [{"type": "object", "required": [str(i)]} for i in range(1025)]}, TOO_COMPLEX),
        ("--json-schema", {"type": "array", "allOf": [{"contains": {"const": i}} for i in range(7)]}, TOO_COMPLEX),
        ("--json-schema", {"type": "object", "allOf": negated(range(32))}, TOO_COMPLEX),
        ("--json-schema", '{"minimum": 1e-401}', "only 400 digits"),
        ("--json-schema", {"multipleOf": 1234567891}, "at most 9 digits"),
        ("--json-schema", {"pattern": "(a|$){9}"}, "must repeat so often"),
        ("--json-schema", {"pattern": "((?=a).){9}"}, "lookahead in a long repetition"),
    ],
    ids=range(11),
)
def test_templates_tools_and_schemas_past_their_limits(refusal, model, tmp_path, flag, content, cause):
    (tmp_path / "file").write_text(content if isinstance(content, str) else json.dumps(content))
    assert cause in refusal("run", model, "Hi", "--max-tokens", 1, "--threads", 1, flag, tmp_path / "file")


@pytest.mark.parametrize(("levels", "is_call"), [(100, True), (101, False)])
def test_a_call_that_nests_too_deeply_counts_as_cut(dunnock, tmp_path, levels, is_call):
    call = f'<tool_call>{{"name": "f", "arguments": {{"a": {nested(levels)}}}}}</tool_call>'
    model = write_reciter(tmp_path / "model", [["assistant:", call]])
    (tmp_path / "tools.json").write_text('[{"name": "f", "parameters": {"type": "object"}}]')
    [reply] = dunnock.json("run", model, "Hi", "--tools", tmp_path / "tools.json", "--temperature", 0)["candidates"]
    assert ("tool_calls" in reply, reply["text"]) == (is_call, "")
    assert reply["finish_reason"] == ("stop" if is_call else "length")


def test_a_token_file_of_more_than_64_kib(refusal, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "token").write_text("a" * 65537)
    with closing(Hub()) as hub:
        env = {"HF_HOME": tmp_path, "HF_ENDPOINT": hub.url, "no_proxy": "*"}
        assert "token is larger than the limit of 65536" in refusal("pull", "owner/name", env=env)
