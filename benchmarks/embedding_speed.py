"""Times all-MiniLM-L6-v2 in dunnock and in ONNX Runtime, from texts to embeddings, on the same threads.

    pip install onnxruntime
    PYTHONPATH=build/dev/python python -m benchmarks.embedding_speed --threads 2

ONNX Runtime gets its texts sorted by length, so that it pads little, and the best of several batch sizes.
"""

import argparse
import importlib
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import dunnock

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
ONNX_FILES = {"stored": "onnx/model.onnx", "q8_0": "onnx/model_quantized.onnx"}
TARGETS = {"stored": 1.1, "q8_0": 1.3}
BATCH_SIZES = [1, 8, 32]


def make_texts(tokenizer: Tokenizer, count: int) -> dict[str, list[str]]:
    """Of words that are one token each. The mixed lengths run from 8 to 256 tokens, and most are short."""
    chance = random.Random(1)
    words = sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha())
    lengths = {
        "128 tokens": [128] * count,
        "mixed lengths": [round(8 * 32 ** chance.random()) for _ in range(2 * count)],
    }
    return {name: [" ".join(chance.choices(words, k=size - 2)) for size in sizes] for name, sizes in lengths.items()}


def embed_with_onnx(session: Any, tokenizer: Tokenizer, texts: list[str], batch_size: int) -> None:
    rows = sorted((encoding.ids for encoding in tokenizer.encode_batch(texts)), key=len, reverse=True)
    for first in range(0, len(rows), batch_size):
        batch = rows[first : first + batch_size]
        ids = np.array([row + [0] * (len(batch[0]) - len(row)) for row in batch], np.int64)
        mask = (ids != 0).astype(np.int64)
        hidden = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
        sums = (mask[:, None, :].astype(np.float32) @ hidden)[:, 0]
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)


def seconds_of(run: Callable[[], object]) -> float:
    time.sleep(0.05)  # Until the other engine's idle threads have stopped spinning.
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def compare(weights: str, tokenizer: Tokenizer, texts: list[str], options: argparse.Namespace) -> tuple[float, float]:
    """The seconds of our fastest round, and of ONNX Runtime's. The two take turns."""
    runtime = importlib.import_module("onnxruntime")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = runtime.InferenceSession(hf_hub_download(ONNX_MODEL, ONNX_FILES[weights]), settings)
    model = dunnock.load(MODEL, "q8_0" if weights == "q8_0" else None, options.threads)
    ours, theirs = [], []
    for _ in range(options.rounds):
        ours.append(seconds_of(partial(model.embed, texts)))
        theirs += [seconds_of(partial(embed_with_onnx, session, tokenizer, texts, size)) for size in BATCH_SIZES]
    return min(ours), min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--texts", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    print("| Texts | Weights | dunnock, tokens/s | ONNX Runtime, tokens/s | Ratio | Target |")
    print("|---|---|---:|---:|---:|---:|")
    for name, texts in make_texts(tokenizer, options.texts).items():
        tokens = sum(len(encoding.ids) for encoding in tokenizer.encode_batch(texts))
        for weights, target in TARGETS.items():
            ours, theirs = compare(weights, tokenizer, texts, options)
            speeds = f"{tokens / ours:,.0f} | {tokens / theirs:,.0f}"
            print(f"| {name} | {weights} | {speeds} | {theirs / ours:.2f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
