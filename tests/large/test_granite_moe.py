"""A mixture of experts with its real weights, against transformers and llama.cpp. It downloads 2.7 GB."""

from argparse import Namespace

import llama_cpp_tools
import numpy as np
from conftest import ROOT

from benchmarks import accuracy

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


def test_it_chats(dunnock):
    turns = "My name is Ada. What is the capital of France?\nWhat is my name?\n"
    replies = dunnock("chat", GRANITE, "--temperature", 0, "--max-tokens", 30, stdin=turns).stdout
    print(replies)
    assert "Ada" in replies.partition("Paris")[2]


def test_logprobs_match_transformers(dunnock, shared_data, monkeypatch):
    """Keys and values in F16 tip some of the routers' near ties, in transformers as much as here."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(GRANITE)
    prompt, text = "Wikipedia:", (shared_data / "text" / "wiki.test.raw").read_text()[:6000]
    target = tokenizer.decode(tokenizer.encode(text)[:500])
    scored = dunnock.json("score", GRANITE, "--prompt", prompt, target)["targets"][0]
    ids = torch.tensor([tokenizer.encode(prompt) + scored["tokens"]])
    model = AutoModelForCausalLM.from_pretrained(GRANITE, dtype=torch.float32)

    def reference():
        with torch.no_grad():
            return model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[-500:, 0].numpy()

    exact, attend = reference(), torch.nn.functional.scaled_dot_product_attention

    def attend_in_f16(queries, keys, values, *others, **options):
        return attend(queries, keys.half().float(), values.half().float(), *others, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attend_in_f16)
    rounded, ours = reference(), np.array(scored["logprobs"])
    pairs = (ours, rounded), (ours, exact), (rounded, exact)
    from_rounded, from_exact, of_rounding = (np.abs(a - b).mean() for a, b in pairs)
    print(f"mean error {from_exact:.5f}, and {from_rounded:.5f} from an F16 cache, which itself has {of_rounding:.5f}")
    assert from_rounded <= 0.005
    assert from_exact <= 1.25 * of_rounding


def test_q4_k_m_is_as_good_as_in_llama_cpp(build_dir, shared_data):
    options = Namespace(
        model=GRANITE,
        text=shared_data / "text" / "wiki.test.raw",
        llama_cpp=llama_cpp_tools.program("llama-quantize").parent,
        build=build_dir,
        files=ROOT / "build" / "files",
        window=512,
        windows=8,
        threads=0,
    )
    model = accuracy.make_file(options, "Q4_K_M")
    ours, theirs = accuracy.our_perplexity(options, model), accuracy.their_perplexity(options, model)
    print(f"perplexity {ours:.4f}, and {theirs:.4f} in llama.cpp")
    assert ours <= theirs * (1 + accuracy.LIMIT)
