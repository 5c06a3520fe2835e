"""Tiny models for the server's tests, and the server on them."""

import contextlib
import http.client
import re
import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import openai
from safetensors.numpy import save_file
from tiny_models import VOCABULARY, edit_json, llama_tensors, write_llama
from tokenizers import AddedToken, Tokenizer

from benchmarks.serving.launch import launch

CONTEXT = 131072
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}assistant:"
ENDLESS = {"prompt": "a", "max_tokens": CONTEXT, "ignore_eos": True}


def write_babbler(folder, window=None, **sizes):
    """Random weights, a chat template, and a context that takes minutes to fill."""
    write_llama(folder, **sizes)
    edit_json(folder / "config.json", max_position_embeddings=CONTEXT)
    if window:
        edit_json(folder / "config.json", model_type="mistral", sliding_window=window)
    edit_json(folder / "tokenizer_config.json", chat_template=TEMPLATE)
    return folder


def write_recurrent(folder):
    """A babbler whose layers are LFM2's short convolutions."""
    write_babbler(folder)
    edit_json(folder / "config.json", model_type="lfm2", layer_types=["conv"] * 2, block_auto_adjust_ff_dim=False)
    shapes = {"embed_tokens": (VOCABULARY, 32), "embedding_norm": (32,)}
    layer = {"operator_norm": (32,), "conv.in_proj": (96, 32), "conv.conv": (32, 1, 3), "conv.out_proj": (32, 32)}
    layer |= {"ffn_norm": (32,), "feed_forward.w1": (64, 32), "feed_forward.w3": (64, 32), "feed_forward.w2": (32, 64)}
    shapes |= {f"layers.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    random = np.random.default_rng(1)
    tensors = {f"model.{name}.weight": random.normal(0, 0.2, shape).astype("f") for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


def write_reciter(folder, scripts):
    """After a script's first string it says the others, one token each, and ends. No string may come twice."""
    write_babbler(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens([AddedToken(piece, normalized=False) for script in scripts for piece in script])
    tokenizer.save(str(folder / "tokenizer.json"))
    size, end = tokenizer.get_vocab_size(), VOCABULARY - 1
    edit_json(folder / "config.json", vocab_size=size, tie_word_embeddings=False)

    # The layers add nothing, so a token's own dimension picks its successor.
    tensors = {name: np.ones_like(t) if t.ndim == 1 else np.zeros_like(t) for name, t in llama_tensors().items()}
    embedding, head = np.zeros((2, size, 32), np.float32)
    embedding[:, 0] = head[end, 0] = 8
    steps = [[tokenizer.token_to_id(piece) for piece in script] for script in scripts]
    pairs = [pair for ids in steps for pair in pairwise(ids)]
    for dimension, (token, successor) in enumerate(pairs, start=1):
        embedding[token] = np.eye(32)[dimension]
        head[successor, dimension] = 8
    save_file(tensors | {"model.embed_tokens.weight": embedding, "lm_head.weight": head}, folder / "model.safetensors")
    return folder


def serve(dunnock, *arguments):
    return launch([dunnock.path, "serve", *arguments, "--port", "{port}", "--threads", 1])


@contextlib.contextmanager
def logged(server, route):
    """Gives the log's line for the request that is made inside, as `text` and with each count by its name."""

    def lines(path):
        return [line for line in server.log().splitlines() if f"Z {path} " in line]

    # A line comes after its answer, so those of earlier requests may be on their way.
    marks = len(lines("/"))
    server.request("/")
    wait_until(lambda: len(lines("/")) > marks)
    before, line = len(lines(route)), SimpleNamespace()
    yield line
    wait_until(lambda: len(lines(route)) > before)
    line.text = lines(route)[before]
    vars(line).update({name: int(count) for name, count in re.findall(r" (\w+)=(\d+)", line.text)})


def client_of(server, key="none"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def wait_until(ready):
    deadline = time.monotonic() + 120
    while not ready():
        assert time.monotonic() < deadline
        time.sleep(0.01)
