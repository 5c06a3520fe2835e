"""Downloaded models against transformers in fp32. DUNNOCK_MORE_MODELS names further ones, separated by spaces."""

import os

import numpy as np
import pytest
from conftest import GPT2, ROOT, SMOLLM

MODELS = [SMOLLM, GPT2, *os.environ.get("DUNNOCK_MORE_MODELS", "").split()]


@pytest.mark.parametrize("name", MODELS)
def test_logprobs_match_transformers(dunnock, name):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    prompt = "The project's terms:"
    # Models know the licence by heart, which would hide errors, so its words come in reverse order too.
    words = (ROOT / "LICENSE").read_text().split()[:300]
    target = " " + " ".join(words + words[::-1])
    scored = dunnock.json("score", name, "--prompt", prompt, target)["targets"][0]
    assert len(scored["tokens"]) >= 500

    tokenizer = AutoTokenizer.from_pretrained(name)
    prefix = tokenizer.encode(prompt)
    assert scored["tokens"] == tokenizer.encode(target, add_special_tokens=False)
    ids = torch.tensor([prefix + scored["tokens"]])
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)(ids).logits[0, :-1]
    expected = logits.log_softmax(-1).gather(1, ids[0, 1:, None])[len(prefix) - 1 :, 0].numpy()

    errors = np.abs(scored["logprobs"] - expected)
    print(f"{name}: {len(errors)} tokens, mean error {errors.mean():.5f}, worst {errors.max():.5f}")
    assert errors.mean() <= 0.005
    assert errors.max() <= 0.05


def test_q8_0_keeps_perplexity(dunnock, smollm, shared_data):
    def perplexity(quantize):
        flags = ["--context", 512, "--max-tokens", 4096, "--quantize", quantize]
        result = dunnock.json("perplexity", smollm, shared_data / "text" / "wiki.test.raw", *flags)
        assert result["tokens"] == 8 * 511
        return result["perplexity"]

    stored, quantized = perplexity("none"), perplexity("q8_0")
    print(f"perplexity {stored:.4f} as stored, {quantized:.4f} in Q8_0")
    assert quantized != stored
    assert quantized == pytest.approx(stored, rel=0.01)
