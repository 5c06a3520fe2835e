"""Blocks for the files of two and three bits, for which llama-quantize is slow, or needs an importance matrix."""

from functools import cache

import gguf
import numpy as np
from numpy.typing import NDArray

# The types that llama-quantize picks for the 1B shape. The first part that a tensor's name has decides.
MIXES = {
    "Q2_K": {"token_embd": "Q6_K", "attn_v": "Q4_K", "attn_output": "Q3_K", "ffn_down": "Q3_K", "blk": "Q2_K"},
    "Q3_K_M": {
        "token_embd": "Q6_K",
        **dict.fromkeys(("blk.0.attn_v", "blk.1.attn_v", "blk.0.ffn_down"), "Q5_K"),
        **dict.fromkeys(("attn_v", "attn_output", "ffn_down"), "Q4_K"),
        "blk": "Q3_K",
    },
    "IQ2_XS": {
        "token_embd": "Q5_K",
        "attn_v": "Q4_K",
        **dict.fromkeys(("blk.0.ffn_down", "blk.1.ffn_down"), "Q2_K"),
        "blk": "IQ2_XS",
    },
    "IQ3_S": {"token_embd": "Q6_K", "attn_v": "Q4_K", "blk": "IQ3_S"},
}


def type_in_mix(mix: str, tensor: str) -> gguf.GGMLQuantizationType:
    return gguf.GGMLQuantizationType[next(kind for part, kind in MIXES[mix].items() if part in tensor)]


@cache
def random_blocks(kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    """Of many blocks of random bytes, those whose values are as large as a model's weights."""
    blocks = np.random.default_rng(0).integers(0, 256, (50_000, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
    kept: NDArray[np.uint8] = blocks[(largest > 0.01) & (largest < 0.1)]
    return kept
