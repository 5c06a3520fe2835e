"""Models with the sizes of published ones, whose GGUFs leave settings out."""

import os

import gguf
import numpy as np
import pytest
from tiny_models import VOCABULARY, rewrite_gguf, write_llama

HEAD = 8
NORMS = ["attn_norm", "ffn_norm"]
GEMMA_NORMS = [*NORMS, "post_attention_norm", "post_ffw_norm"]


def shapes_of(architecture, depth, width, hidden):
    """With two narrow heads, by which no model is told."""
    layer = dict.fromkeys(GEMMA_NORMS if architecture == "gemma3" else NORMS, (width,))
    layer |= dict.fromkeys(["attn_q", "attn_k", "attn_v"], (2 * HEAD, width)) | {"attn_output": (width, 2 * HEAD)}
    layer |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    if architecture == "gemma3":
        layer |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (HEAD,))
    layers = {f"blk.{i}.{name}": shape for i in range(depth) for name, shape in layer.items()}
    return {"token_embd": (VOCABULARY, width), "output_norm": (width,)} | layers


def write_gguf(path, architecture, sizes, settings, name="model", random=None):
    """Without `random`, the weights are a hole in a sparse file."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(name)
    usual = dict(zip(["block_count", "embedding_length", "feed_forward_length"], sizes, strict=True))
    usual |= {"context_length": 131072, "attention.head_count": 2, "attention.key_length": HEAD}
    for key, value in (usual | settings).items():
        writer.add_key_value(f"{architecture}.{key}", value, gguf.GGUFValueType.get_type(value))
    total = 0
    for tensor, shape in shapes_of(architecture, *sizes).items():
        size = 4 * int(np.prod(shape))
        total += size + 32
        if random:
            writer.add_tensor(
                f"{tensor}.weight", random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32) + (len(shape) == 1)
            )
        else:
            writer.add_tensor_info(f"{tensor}.weight", shape, np.dtype(np.float32), size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    if random:
        writer.write_tensors_to_file()
    else:
        writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + (0 if random else total))
    return path


MISTRAL_7B = 32, 4096, 14336
WHOLE = "131072 tokens\n"


@pytest.mark.parametrize(
    ("architecture", "name", "sizes", "settings", "window", "context"),
    [
        ("llama", "zephyr-7b-beta", MISTRAL_7B, {"rope.freq_base": 1e4}, 4096, WHOLE),
        ("llama", "Mistral 7B Instruct v0.2", MISTRAL_7B, {"rope.freq_base": 1e6}, 0, WHOLE),
        ("llama", "Llama 3.1 8B", MISTRAL_7B, {"rope.freq_base": 5e5}, 0, WHOLE),
        ("llama", "Yarn Mistral", MISTRAL_7B, {"rope.scaling.factor": 16.0}, 0, WHOLE),
        ("llama", "A stack of two", (48, 4096, 14336), {}, 0, "4096 tokens, or up to 131072"),
        ("llama", "Small Mistral", (2, 64, 64), {}, 0, "4096 tokens, or up to 131072"),
        ("llama", "Ministral 8B", (36, 4096, 12288), {"rope.freq_base": 1e8}, 0, "32768 tokens, or up to 131072"),
        ("llama", "Llama 2", (32, 4096, 11008), {}, 0, WHOLE),
        ("qwen2", "Qwen2.5 0.5B", (24, 896, 4864), {"rope.freq_base": 1e6}, 0, WHOLE),
        ("qwen2", "Unknown", (2, 64, 64), {}, 0, "4096 tokens, or up to 131072"),
        ("qwen2", "In unknown layers", (2, 64, 64), {"attention.sliding_window": 99}, 0, "99 tokens, or up to 131072"),
        ("qwen2", "Stated", (2, 64, 64), {"attention.sliding_window": 0}, 0, WHOLE),
    ],
)
def test_a_lost_window_is_recovered_or_limits_the_context(
    dunnock, tmp_path, architecture, name, sizes, settings, window, context
):
    facts = dunnock("info", write_gguf(tmp_path / "m.gguf", architecture, sizes, settings, name)).stdout
    assert f"a window of {window} tokens in 32 layers" in facts if window else "a window of" not in facts
    assert f" {context}" in facts


def test_a_published_qwen_must_state_its_base(dunnock, tmp_path):
    model = write_gguf(tmp_path / "m.gguf", "qwen2", (24, 896, 4864), {})
    assert "rope.freq_base is missing" in dunnock.error("info", model)


@pytest.mark.parametrize(
    ("sizes", "factor", "scalar"),
    [((6, 1152, 8), 1.0, HEAD), ((6, 2560, 8), 8.0, HEAD), ((6, 5376, 8), 8.0, 5376 // 2), ((62, 640, 8), 1.0, HEAD)],
    ids=["1B", "4B", "27B", "as deep as 27B"],
)
def test_a_silent_gemma_has_the_published_settings(dunnock, tmp_path, sizes, factor, scalar):
    dunnock("quantize", write_llama(tmp_path / "llama"), tmp_path / "llama.gguf")
    fields = gguf.GGUFReader(tmp_path / "llama.gguf").fields
    tokenizer = {key: field.contents() for key, field in fields.items() if key.startswith("tokenizer.")}

    def logprobs(settings):
        settings = {"attention.sliding_window": 4} | settings
        model = write_gguf(tmp_path / "m.gguf", "gemma3", sizes, settings, random=np.random.default_rng(1))
        score = dunnock.json("score", rewrite_gguf(model, tokenizer), "--threads", 1, "--prompt", "A", " small bird")
        return score["targets"][0]["logprobs"]

    published = {"rope.freq_base": 1e6, "rope.scaling.factor": factor, "attention.scale": scalar**-0.5}
    assert logprobs({}) == logprobs(published) != logprobs(published | {"rope.scaling.factor": 3.0})
