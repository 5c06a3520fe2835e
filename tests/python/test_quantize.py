"""The files that `quantize` writes, and those that llama-quantize writes."""

import contextlib
import resource
import signal
import subprocess
import time
from pathlib import Path

import gguf
import llama_cpp_tools
import numpy as np
import pytest
from tiny_models import edit_json, llama_tensors, write_llama

TEXT = "A hedge sparrow is no sparrow at all: its thin bill takes insects, and in the winter the smallest of seeds." * 2
TEXT = TEXT[:128]

OLD_GGUF = b"GGUF\3\0\0\0old"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Wide enough for blocks of 256."""
    return write_llama(tmp_path_factory.mktemp("quantize") / "model", width=256, hidden=512)


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def logprobs(dunnock, model, *flags):
    """Of the tokens that llama-perplexity scores."""
    return np.array(dunnock.json("score", model, *flags, "--prompt", TEXT[:65], TEXT[65:])["targets"][0]["logprobs"])


@pytest.mark.parametrize(("name", "head"), [("f16", "F16"), ("q8_0", "Q8_0"), ("q4_0", "Q8_0")])
def test_blocks_equal_those_of_the_gguf_package(dunnock, folder, tmp_path, name, head):
    dunnock("quantize", folder, tmp_path / "out.gguf", "--type", name)
    written, source = tensors_of(tmp_path / "out.gguf"), llama_tensors(256, 512)
    queries = source["model.layers.1.self_attn.q_proj.weight"]
    for tensor, values, kind in [
        ("token_embd", source["model.embed_tokens.weight"], head),
        ("blk.0.ffn_down", source["model.layers.0.mlp.down_proj.weight"], name.upper()),
        ("blk.1.attn_q", queries.reshape(4, 2, 32, 256).swapaxes(1, 2).reshape(256, 256), name.upper()),
        ("output_norm", source["model.norm.weight"], "F32"),
    ]:
        stored = written[f"{tensor}.weight"]
        assert stored.tensor_type.name == kind
        assert stored.data.tobytes() == gguf.quantize(values, stored.tensor_type).tobytes(), tensor


def test_rows_that_fill_no_blocks_are_f16(dunnock, tmp_path):
    dunnock("quantize", write_llama(tmp_path / "model", hidden=48), tmp_path / "out.gguf", "--type", "q4_0")
    written = tensors_of(tmp_path / "out.gguf")
    assert written["blk.0.ffn_up.weight"].tensor_type.name == "Q4_0"
    assert written["blk.0.ffn_down.weight"].tensor_type.name == "F16"


def test_settings_and_template_are_kept(dunnock, tmp_path):
    model = write_llama(tmp_path / "model")
    settings = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0.05, "repetition_penalty": 1.1}
    edit_json(model / "generation_config.json", **settings, no_repeat_ngram_size=3, suppress_tokens=list(range(99)))
    (model / "chat_template.jinja").write_text("{{ bos_token }}Q: {{ messages[0].content }} A:")
    dunnock("quantize", model, tmp_path / "out.gguf", "--type", "f16")

    def sampling(source):
        return next(line for line in dunnock("info", source).stdout.splitlines() if "temperature" in line)

    assert "top-k 20, top-p 0.8, min-p 0.05, repetition penalty 1.1, no repeated 3-grams" in sampling(model)
    assert sampling(tmp_path / "out.gguf") == sampling(model)
    result = dunnock.json("run", tmp_path / "out.gguf", "Hi", "--max-tokens", 40, "--seed", 1)
    assert result["prompt_tokens"] == 1 + len("Q: Hi A:")
    assert min(result["candidates"][0]["tokens"]) >= 99


def test_failure_leaves_the_old_file(dunnock, tmp_path):
    model = write_llama(tmp_path / "model")
    output = tmp_path / "out.gguf"
    dunnock("quantize", model, output)
    before = output.read_bytes()
    assert "the model itself" in dunnock.error("quantize", output, output, "--type", "q4_0")
    edit_json(model / "config.json", hidden_act="relu")
    assert "hidden_act" in dunnock.error("quantize", model, output)
    assert output.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out.gguf"]


def test_a_full_disk_leaves_the_old_file(dunnock, folder, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    output = tmp_path / "out.gguf"
    output.write_bytes(OLD_GGUF)
    assert f"cannot write {output}" in dunnock("quantize", folder, output, status=1, caps=little_room).stderr
    assert output.read_bytes() == OLD_GGUF
    assert list(tmp_path.iterdir()) == [output]


def bytes_being_written(process, folder):
    """The size of the file that the process has open there, which may have no name."""
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if descriptor.readlink().parent == folder:
                return descriptor.stat().st_size
    return 0


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it watches the process through /proc")
def test_a_kill_leaves_the_old_file(dunnock, smollm, tmp_path):
    output = tmp_path / "out.gguf"
    output.write_bytes(OLD_GGUF)
    with subprocess.Popen([dunnock.path, "quantize", smollm, output]) as process:
        while process.poll() is None and not bytes_being_written(process, tmp_path):
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert output.read_bytes() == OLD_GGUF
    assert [path for path in tmp_path.iterdir() if path.suffix != ".part"] == [output]


def test_no_file_of_the_model_is_overwritten(dunnock, tmp_path):
    model = write_llama(tmp_path / "model")
    before = {path: path.read_bytes() for path in model.iterdir()}
    (tmp_path / "link.gguf").symlink_to(model / "model.safetensors")
    for output in [*before, tmp_path / "link.gguf"]:
        assert "the model itself" in dunnock.error("quantize", model, output)
    assert "not a regular file" in dunnock.error("quantize", model, tmp_path)
    assert "no such file or folder" in dunnock.error("quantize", model, tmp_path / "absent" / "out.gguf")
    assert {path: path.read_bytes() for path in model.iterdir()} == before
    for _ in range(2):
        dunnock("quantize", model, model / "out.gguf")


def test_keys_and_strings_are_as_the_specification_asks(dunnock, tmp_path):
    model = write_llama(tmp_path / "model")
    edit_json(model / "tokenizer_config.json", chat_template=[{"name": "é b", "template": "x"}])
    dunnock("quantize", model.rename(tmp_path / "caf\udce9"), tmp_path / "out.gguf")
    fields = gguf.GGUFReader(tmp_path / "out.gguf").fields
    assert fields["general.name"].contents() == "caf\ufffd"
    assert fields["tokenizer.chat_template." + fields["tokenizer.chat_templates"].contents()[0]].contents() == "x"
    assert all(key.isascii() and " " not in key for key in fields)


def write_dequantized(source, output):
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(output, "llama")
    for key, value in reader.fields.items():
        if key.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(key, value.contents(), *value.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def check_both_programs_run(dunnock, model):
    """Against the same weights in F32, only the rounding of activations differs. Each program rounds in its own way."""
    write_dequantized(model, model.with_name("f32.gguf"))
    exact = logprobs(dunnock, model.with_name("f32.gguf"))
    ours = np.abs(logprobs(dunnock, model) - exact).mean()
    theirs = np.abs(llama_cpp_tools.logprobs(model, TEXT) - exact).mean()
    assert theirs < 0.05
    assert ours < 1.5 * theirs + 0.001


@pytest.mark.parametrize("name", ["q8_0", "q4_0"])
def test_llama_cpp_runs_quantized_file(dunnock, folder, tmp_path, name):
    dunnock("quantize", folder, tmp_path / "out.gguf", "--type", name)
    check_both_programs_run(dunnock, tmp_path / "out.gguf")


@pytest.mark.parametrize(
    "name",
    "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0".split(),  # noqa: SIM905
)
def test_runs_what_llama_quantize_writes(dunnock, folder, tmp_path, name):
    model = tmp_path / "out.gguf"
    dunnock("quantize", folder, tmp_path / "f16.gguf", "--type", "f16")
    llama_cpp_tools.quantize(tmp_path / "f16.gguf", model, name)
    assert tensors_of(model)["blk.0.ffn_up.weight"].tensor_type.name == name
    check_both_programs_run(dunnock, model)


def test_other_types_are_refused_by_name(dunnock, folder, tmp_path):
    dunnock("quantize", folder, tmp_path / "f16.gguf", "--type", "f16")
    embedding = next(t for t in gguf.GGUFReader(tmp_path / "f16.gguf", "r+").tensors if t.name == "token_embd.weight")
    *_, kind, _offset = embedding.field.parts
    kind[0] = gguf.GGMLQuantizationType.I16
    assert "unsupported type I16" in dunnock.error("run", tmp_path / "f16.gguf", "Hi")
