"""Times the first token of a random file in Qwen3-30B-A3B's shape, cut in depth to about 8 GB, and takes peak memory.

    python -m benchmarks.large_model FILE [--llama-cpp BIN]

FILE is written if it is missing. Every token picks its experts independently, which touches as many as any text can.
"""

import argparse
import math
import statistics
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from .compare.engines import OURS, Dunnock, Engine, Flags, LlamaCpp
from .compare.make_files import describe_model, describe_tokenizer, write_header
from .compare.shapes import Keys, Shape, Tensors
from .compare.work import START

# A prime, so that no two matrices start alike.
DISTINCT_BLOCKS = 100_003


class Qwen3Moe(Shape):
    architecture = "qwen3moe"
    experts = 128

    def metadata(self) -> Keys:
        routing = {"expert_count": self.experts, "expert_used_count": 8, "expert_feed_forward_length": self.ffn}
        return super().metadata() | routing

    def inputs(self) -> Tensors:
        return super().inputs() | {"output": (self.vocabulary, self.width)}

    def layer(self, index: int) -> Tensors:
        stacks = {f"{name}_exps": (self.experts, *size) for name, size in self.feed_forward(self.ffn).items()}
        norms = self.norms("attn_norm", "ffn_norm")
        return norms | self.normed_attention(self.head_width) | {"ffn_gate_inp": (self.experts, self.width)} | stacks


SHAPE = Qwen3Moe("30B-A3B", 22, 2048, 32, 4, 128, 768, vocabulary=151936, merges=151387, pre_tokenizer="qwen2")


def random_blocks(kind: Type, spread: float) -> NDArray[np.uint8]:
    """Random codes, under scales that centre the weights and give them about this standard deviation."""
    blocks = np.random.default_rng(0).integers(
        256, size=(DISTINCT_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8
    )
    if kind == Type.Q4_K:
        step = spread / (63 * 4.6)
        blocks[:, :4], blocks[:, 4:16] = np.array([step, 7.5 * step], np.float16).view(np.uint8), 0xFF
    else:
        blocks[:, 192:208], blocks[:, 208:] = 16, np.array([spread / (16 * 18.5)], np.float16).view(np.uint8)
    return blocks


def write_file(shape: Shape, path: Path) -> None:
    # A large embedding keeps tokens apart through the layers. Otherwise they would all pick the same experts.
    special = {"token_embd.weight": (Type.Q4_K, 20.0), "output.weight": (Type.Q6_K, 0.02)}
    usual = random_blocks(Type.Q4_K, 0.02)
    writer = gguf.GGUFWriter(path.with_suffix(".partial"), shape.architecture)
    describe_model(shape, writer)
    describe_tokenizer(shape, writer)
    kinds = {}
    for name, size in shape.tensors().items():
        kinds[name] = Type.F32 if len(size) == 1 or "gate_inp" in name else special.get(name, (Type.Q4_K,))[0]
        values, block_bytes = gguf.GGML_QUANT_SIZES[kinds[name]]
        writer.add_tensor_info(name, size, np.dtype(np.float32), math.prod(size) // values * block_bytes, kinds[name])
    write_header(writer)
    writer.write_ti_data_to_file()
    generator = np.random.default_rng(0)
    for name, size in shape.tensors().items():
        if kinds[name] == Type.F32:
            writer.write_tensor_data((generator.normal(0, 0.02, size) + (len(size) == 1)).astype(np.float32))
        else:
            blocks = random_blocks(*special[name]) if name in special else usual
            writer.write_tensor_data(np.resize(blocks, (math.prod(size) // 256, blocks.shape[1])))
    writer.close()
    path.with_suffix(".partial").rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--dunnock", type=Path, default=Path("build/release/dunnock"))
    parser.add_argument("--llama-cpp", type=Path, metavar="BIN", help="a folder with llama-completion")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="for the first token")
    parser.add_argument("--tokens", type=int, default=256, help="of the prompt for peak memory, or 0")
    arguments = parser.parse_args()
    if not arguments.file.exists():
        write_file(SHAPE, arguments.file)
    size = arguments.file.stat().st_size
    print(f"{arguments.file} has {size / 1e6:.0f} MB")

    ours = Dunnock(OURS, arguments.dunnock, arguments.threads)
    contenders: list[tuple[Engine, Flags]] = [(ours, ())]
    if arguments.llama_cpp:
        # It starts soonest when it only maps the file.
        theirs = LlamaCpp("llama.cpp", arguments.llama_cpp / "llama-bench", arguments.threads)
        contenders.append((theirs, ("--no-repack",)))
    rounds = [
        [engine.measure(START, arguments.file, flags) for engine, flags in contenders] for _ in range(arguments.rounds)
    ]
    for (engine, flags), samples in zip(contenders, zip(*rounds, strict=True), strict=False):
        seconds, peak = statistics.median(sample.value for sample in samples), samples[-1].peak_bytes
        print(f"{' '.join((engine.name, *flags))}: first token after {seconds:.2f} s, with {peak / 1e6:.0f} MB")

    if arguments.tokens:
        result = ours.bench(arguments.file, "--repeat", 1, "--prefill", arguments.tokens, "--decode", 0)
        peak = int(result["peak_rss_bytes"])
        allowed = 1.1 * size + arguments.tokens * SHAPE.kv_bytes_per_token
        print(f"{OURS}: {peak / 1e6:.0f} MB with a prompt of {arguments.tokens} tokens, of {allowed / 1e6:.0f} allowed")


if __name__ == "__main__":
    main()
