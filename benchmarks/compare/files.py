"""The files that are timed, and what a token costs in each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    """A Llama with tied embeddings."""

    name: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    ffn: int
    vocabulary: int
    merges: int
    pre_tokenizer: str

    @property
    def kv_width(self) -> int:
        return self.width // self.heads * self.kv_heads

    @property
    def kv_bytes_per_token(self) -> int:
        """Keys and values in fp16."""
        return self.layers * 2 * self.kv_width * 2

    @property
    def layer_weights(self) -> int:
        return self.layers * self.width * (2 * self.width + 2 * self.kv_width + 3 * self.ffn)

    @property
    def weights(self) -> int:
        return self.layer_weights + self.vocabulary * self.width


@dataclass(frozen=True)
class File:
    shape: Shape
    type: str

    @property
    def name(self) -> str:
        return f"{self.shape.name}-{self.type}".lower()

    @property
    def title(self) -> str:
        return f"{self.shape.name} {self.type}"


# The shapes of SmolLM2-135M and Llama-3.2-1B.
SMALL = Shape("135M", 30, 576, 9, 3, 1536, vocabulary=49152, merges=48900, pre_tokenizer="smollm")
LARGE = Shape("1B", 16, 2048, 32, 8, 8192, vocabulary=128256, merges=280147, pre_tokenizer="llama-bpe")

QUANTIZED = tuple(File(shape, kind) for shape in (SMALL, LARGE) for kind in ("Q8_0", "Q4_0", "Q4_K_M"))
BF16 = File(SMALL, "BF16")
FILES = (*QUANTIZED, BF16)
