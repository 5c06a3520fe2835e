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


def test_logprobs_match_transformers(dunnock, shared_data):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(GRANITE)
    model = AutoModelForCausalLM.from_pretrained(GRANITE, dtype=torch.float32)
    prompt, text = "Wikipedia:", (shared_data / "text" / "wiki.test.raw").read_text()
    for start in (0, 100_000):
        target = tokenizer.decode(tokenizer.encode(text[start : start + 6000])[:500])
        scored = dunnock.json("score", GRANITE, "--prompt", prompt, target)["targets"][0]
        ids = torch.tensor([tokenizer.encode(prompt) + scored["tokens"]])
        with torch.no_grad():
            expected = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[-500:, 0].numpy()
        errors = np.abs(scored["logprobs"] - expected)
        print(f"from character {start}: mean error {errors.mean():.5f}, worst {errors.max():.3f}")
        assert errors.mean() <= 0.005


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
