"""Times prefill and decode with and without a random LoRA adapter on every matrix of the layers.

    python -m benchmarks.adapter_speed MODEL.gguf [--rank 16]

The two take turns, and the cost is the median of the rounds' ratios.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import gguf
import numpy as np

from .compare.engines import OURS, Dunnock
from .compare.make_files import write_header
from .compare.shapes import is_matrix


def write_adapter(model: Path, rank: int, path: Path) -> None:
    reader, generator = gguf.GGUFReader(model), np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for tensor in reader.tensors:
        size = tuple(int(side) for side in reversed(tensor.shape))
        if tensor.name.startswith("blk.") and is_matrix(size):
            for half, shape in (("a", (rank, size[1])), ("b", (size[0], rank))):
                writer.add_tensor(f"{tensor.name}.lora_{half}", generator.normal(0, 0.02, shape).astype(np.float32))
    write_header(writer)
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--dunnock", type=Path, default=Path("build/release/dunnock"))
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=64)
    arguments = parser.parse_args()

    engine = Dunnock(OURS, arguments.dunnock, arguments.threads)
    work = (arguments.model, "--repeat", 1, "--prefill", arguments.prefill, "--decode", arguments.decode)
    with tempfile.TemporaryDirectory() as folder:
        write_adapter(arguments.model, arguments.rank, adapter := Path(folder, "adapter.gguf"))
        rounds = [(engine.bench(*work), engine.bench(*work, "--lora", adapter)) for _ in range(arguments.rounds)]
    for kind in ("prefill", "decode"):
        speeds = [(plain[f"{kind}_tokens_per_s"], adapted[f"{kind}_tokens_per_s"]) for plain, adapted in rounds]
        plain, adapted = map(statistics.median, zip(*speeds, strict=True))
        cost = statistics.median(without / with_it for without, with_it in speeds) - 1
        print(f"{kind}: {plain:.1f} tokens/s, and {adapted:.1f} with the adapter: {cost:.1%} more time")


if __name__ == "__main__":
    main()
