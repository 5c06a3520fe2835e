"""Times dunnock and PyTorch on the first GPU, with the same random weights in the shape of Llama-3.2-1B.

scripts/check-gpu runs it. PyTorch decodes with a static cache, compiled and with CUDA graphs, and prefills eagerly.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.compare.process import CompareError, run
from benchmarks.compare.shapes import LARGE, Shape

TINY = Shape("tiny", layers=1, width=64, heads=2, kv_heads=1, head_width=32, ffn=64, vocabulary=64)
REPEAT = 3


@dataclass(frozen=True)
class Work:
    """Either prefill or decode, in the terms of `dunnock bench`."""

    prefill: int = 0
    decode: int = 0
    depth: int = 0
    batch: int = 1
    quantize: str = "none"

    @property
    def title(self) -> str:
        text = f"Prefill {self.prefill}" if self.prefill else f"Decode {self.batch} x {self.decode}"
        text += f" at depth {self.depth}" if self.depth else ""
        return f"{text}, {'bf16' if self.quantize == 'none' else self.quantize}"


def all_work(prefill: int, decode: int, depth: int, batch: int) -> list[Work]:
    return [
        Work(decode=decode),
        Work(decode=decode, quantize="q4_0"),
        Work(decode=decode, depth=depth),
        Work(prefill=prefill),
        Work(decode=decode, batch=batch),
    ]


def random_model(shape: Shape, device: str) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=shape.vocabulary,
        hidden_size=shape.width,
        intermediate_size=shape.ffn,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        head_dim=shape.head_width,
        max_position_embeddings=8192,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def our_speed(dunnock: Path, folder: str, work: Work) -> float:
    flags = [word for name, value in vars(work).items() for word in (f"--{name}", value)]
    result = json.loads(run(dunnock, "bench", folder, "--device", "cuda", "--json", "--repeat", REPEAT, *flags).stdout)
    return float(result["prefill_tokens_per_s" if work.prefill else "decode_tokens_per_s"])


def next_tokens(model: Any, tokens: Any, cache: Any) -> Any:
    # The cache goes by its place, since its keyword differs between versions of transformers.
    return model(tokens, None, None, cache, logits_to_keep=1).logits.argmax(-1)


def their_speed(model: Any, work: Work) -> float:
    # Without a GPU the step is only traced.
    how = {"mode": "reduce-overhead"} if model.device.type == "cuda" else {"backend": "eager"}
    torch.compiler.reset()
    step = torch.compile(next_tokens, fullgraph=True, dynamic=False, **how)
    prompt = torch.randint(model.config.vocab_size, (work.batch, work.prefill or work.depth + 1), device=model.device)
    cache = transformers.StaticCache(model.config, max_cache_len=prompt.shape[1] + work.decode)

    # Reading a token waits for the GPU.
    def prefill() -> float:
        start = time.perf_counter()
        next_tokens(model, prompt, None).tolist()
        return work.prefill / (time.perf_counter() - start)

    def decode() -> float:
        cache.reset()
        tokens = next_tokens(model, prompt, cache)
        tokens.tolist()
        start = time.perf_counter()
        for _ in range(work.decode):
            tokens = step(model, tokens, cache).clone()  # The graph's next replay overwrites its output.
        tokens.tolist()
        return work.batch * work.decode / (time.perf_counter() - start)

    measure = prefill if work.prefill else decode
    with torch.no_grad():
        measure()  # Compiles, and records the graphs.
        return statistics.median(measure() for _ in range(REPEAT))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dunnock", type=Path, help="the program, built with CUDA")
    parser.add_argument("--emulated", action="store_true", help="try the benchmark on a tiny model, without a GPU")
    options = parser.parse_args()
    if options.emulated:
        print("A tiny model on the emulated device, and PyTorch on the CPU: these speeds mean nothing")
        model, rows = random_model(TINY, "cpu"), all_work(prefill=8, decode=2, depth=512, batch=2)
    elif torch.cuda.is_available():
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
        model, rows = random_model(LARGE, "cuda"), all_work(prefill=512, decode=128, depth=4096, batch=32)
    else:
        raise CompareError(f"PyTorch {torch.__version__} finds no GPU")

    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        # Ours come first, since PyTorch keeps the memory that it has used.
        ours = [our_speed(options.dunnock, folder, work) for work in rows]
    print("| Work, in tokens/s | dunnock | PyTorch |\n|---|---|---|")
    for work, speed in zip(rows, ours, strict=True):
        theirs = f"{their_speed(model, work):,.0f}" if work.quantize == "none" else ""
        print(f"| {work.title} | {speed:,.0f} | {theirs} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except CompareError as error:
        sys.exit(str(error))
