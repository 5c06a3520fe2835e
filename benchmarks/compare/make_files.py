"""Makes the files: random weights, and a made-up vocabulary of the real size, so that loading costs what it would.

Quantizing a billion weights takes minutes. So llama-quantize gets a sample with a few rows of each matrix, and picks
the types as it would for the whole. Each full matrix is then drawn at random from the blocks of its sample. The
files of two and three bits are drawn from random blocks instead.
"""

import math
import random
import string
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from .files import File
from .low_bit import MIXES, random_blocks, type_in_mix
from .process import note, run
from .shapes import Shape, is_matrix

CONTROL_TOKENS = ("<|begin_of_text|>", "<|end_of_text|>")
SPACE = "Ġ"
SAMPLE_ROWS = 32


def byte_pieces() -> list[str]:
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    return [chr(code) for code in (*visible, *range(0x100, 0x100 + 256 - len(visible)))]


@cache
def make_vocabulary(shape: Shape) -> tuple[list[str], list[str]]:
    """Pieces and merges. Each piece joins two earlier ones, mostly short ones, as training would."""
    generator = random.Random(0)
    pieces = dict.fromkeys(byte_pieces())
    merges: list[str] = []
    endings = list(string.ascii_lowercase)
    starts = [SPACE, *endings]
    while len(pieces) < shape.vocabulary - len(CONTROL_TOKENS):
        left, right = (parts[int(len(parts) * generator.random() ** 4)] for parts in (starts, endings))
        piece = left + right
        if piece in pieces or len(piece) > 10:
            continue
        pieces[piece] = None
        merges.append(f"{left} {right}")
        starts.append(piece)
        if not piece.startswith(SPACE):
            endings.append(piece)
    # Llama 3 lists several ways to cut each piece in two.
    known = set(merges)
    cuts = (f"{piece[:seam]} {piece[seam:]}" for seam in range(1, 10) for piece in pieces if seam < len(piece))
    while len(merges) < shape.merges:
        if (cut := next(cuts)) not in known:
            merges.append(cut)
    return [*pieces, *CONTROL_TOKENS], merges


def describe_model(shape: Shape, writer: gguf.GGUFWriter) -> None:
    writer.add_name(f"Random {shape.name}")
    for name, value in shape.metadata().items():
        key = f"{shape.architecture}.{name}"
        if isinstance(value, list):
            writer.add_array(key, value)
        elif isinstance(value, float):
            writer.add_float32(key, value)
        else:
            writer.add_uint32(key, value)


def describe_tokenizer(shape: Shape, writer: gguf.GGUFWriter) -> None:
    pieces, merges = make_vocabulary(shape)
    ordinary = len(pieces) - len(CONTROL_TOKENS)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(shape.pre_tokenizer)
    writer.add_token_list(pieces)
    writer.add_token_types([gguf.TokenType.NORMAL] * ordinary + [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS))
    writer.add_token_merges(merges)
    writer.add_bos_token_id(ordinary)
    writer.add_eos_token_id(ordinary + 1)


def write_header(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()


def write_sample(shape: Shape, path: Path) -> None:
    generator = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, shape.architecture)
    describe_model(shape, writer)
    for name, dimensions in shape.tensors().items():
        if not is_matrix(dimensions):
            writer.add_tensor(name, shape.vector(name, generator.uniform(0.5, 1.5, dimensions)).astype(np.float32))
        else:
            weights = generator.normal(0, 0.02, (SAMPLE_ROWS, dimensions[1])).astype(np.float32)
            halves = (weights.view(np.uint32) >> 16).astype(np.uint16)
            writer.add_tensor(name, halves, raw_dtype=gguf.GGMLQuantizationType.BF16)
    write_header(writer)
    writer.write_tensors_to_file()
    writer.close()


def write_whole(file: File, sample: Path, path: Path) -> None:
    writer = gguf.GGUFWriter(path, file.shape.architecture)
    describe_model(file.shape, writer)
    describe_tokenizer(file.shape, writer)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{file.type}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    samples = {tensor.name: tensor for tensor in gguf.GGUFReader(sample).tensors}
    draws = []
    for name, dimensions in file.shape.tensors().items():
        kind, data = samples[name].tensor_type, np.asarray(samples[name].data)
        if file.type in MIXES and is_matrix(dimensions):
            kind = type_in_mix(file.type, name)
            data = random_blocks(kind)
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        if not is_matrix(dimensions):  # Its sample is the whole of it.
            weights, size = math.prod(dimensions), samples[name].n_bytes
        elif weights == 1:  # Floats are drawn in runs too, which is quicker.
            weights, size = 32, 32 * size
        count = math.prod(dimensions) // weights
        writer.add_tensor_info(name, dimensions, np.dtype(np.float32), count * size, raw_dtype=kind)
        draws.append((data.view(np.uint8).reshape(-1, size), count))
    write_header(writer)
    writer.write_ti_data_to_file()
    generator = np.random.default_rng(0)
    for blocks, count in draws:
        writer.write_tensor_data(blocks.take(generator.integers(len(blocks), size=count), axis=0))
    writer.close()


def make_files(files: Sequence[File], folder: Path, llama_quantize: Path, dunnock: Path) -> None:
    """Makes those that `folder` lacks. Each appears only when whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        floats, quantized, partial = (Path(temporary) / f"{name}.gguf" for name in ("floats", "quantized", "partial"))
        for file in files:
            if (target := folder / f"{file.name}.gguf").exists():
                continue
            note(f"Making {target}")
            if file.source:
                run(dunnock, "quantize", file.source, floats, "--type", "f16")
                run(llama_quantize, floats, partial, file.type)
                partial.rename(target)
                continue
            write_sample(file.shape, floats)
            sample = floats
            if file.type not in ("BF16", *MIXES):
                run(llama_quantize, floats, quantized, file.type, 1)
                sample = quantized
            write_whole(file, sample, partial)
            partial.rename(target)
