"""Weights that are not finite, and files that change while they are in use, give errors and never other answers."""

import os
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file
from tiny_models import edit_json, llama_tensors, write_llama


def with_weight(folder, name, value):
    tensors = llama_tensors()
    tensors[f"model.layers.1.{name}.weight"].flat[5] = value
    save_file(tensors, write_llama(folder) / "model.safetensors")
    return folder


@pytest.mark.parametrize("name", ["self_attn.k_proj", "self_attn.v_proj"])
@pytest.mark.parametrize("value", [np.nan, 1e9])
@pytest.mark.parametrize("flags", [[], ["--quantize", "q8_0"]])
def test_a_score_names_the_layer(dunnock, tmp_path, name, value, flags):
    model = with_weight(tmp_path / "model", name, value)
    assert "layer 1" in dunnock.error("score", model, *flags, "--threads", 1, "--prompt", "Hello", " there")


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("self_attn.k_proj", np.nan, "q8_0"),
        ("self_attn.v_proj", -np.inf, "q4_0"),
        ("mlp.up_proj", 7e4, "f16"),
        ("mlp.up_proj", 6e5, "q4_0"),
        ("mlp.down_proj", 1e7, "q8_0"),
        ("input_layernorm", np.nan, "f16"),
    ],
)
def test_quantize_writes_no_such_file(dunnock, tmp_path, name, value, kind):
    model = with_weight(tmp_path / "model", name, value)
    assert "of layer 1" in dunnock.error("quantize", model, tmp_path / "out.gguf", "--type", kind)
    assert list(tmp_path.iterdir()) == [model]


def overwrite(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))


@pytest.mark.parametrize("change", [overwrite, lambda path: os.truncate(path, 0)], ids=["overwritten", "cut"])
@pytest.mark.parametrize("as_gguf", [False, True])
def test_an_untied_models_file_changes_during_a_chat(dunnock, tmp_path, change, as_gguf):
    model = write_llama(tmp_path / "model")
    weights, tensors = model / "model.safetensors", llama_tensors()
    save_file(tensors | {"lm_head.weight": -tensors["model.embed_tokens.weight"]}, weights)
    edit_json(model / "config.json", tie_word_embeddings=False)
    (model / "chat_template.jinja").write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    if as_gguf:
        weights = tmp_path / "model.gguf"
        dunnock("quantize", model, weights)
    command = [dunnock.path, "chat", weights if as_gguf else model, "--threads=1", "--max-tokens=3", "--seed=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as chat:
        chat.stdin.write(b"Hello\n")
        chat.stdin.flush()
        assert chat.stdout.readline()
        change(weights)
        _, errors = chat.communicate(b"Again\n", timeout=600)
    assert chat.returncode >= 0
    assert b"has changed since it was opened" in errors
