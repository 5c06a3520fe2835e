"""The published shapes of models, as the tensors and keys of a GGUF. All have tied embeddings."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, tuple[int, ...]]
Keys = dict[str, int | float | list[int] | list[bool]]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Shape:
    """A Llama. The other architectures say how they differ from it."""

    architecture: ClassVar[str] = "llama"
    final_norm: ClassVar[str] = "output_norm"

    name: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_width: int
    ffn: int
    vocabulary: int
    merges: int = 0
    pre_tokenizer: str = "llama-bpe"

    def metadata(self) -> Keys:
        return {
            "context_length": 8192,
            "block_count": self.layers,
            "embedding_length": self.width,
            "feed_forward_length": self.ffn,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_width,
            "attention.value_length": self.head_width,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.freq_base": 100_000.0,
            "rope.dimension_count": self.head_width,
            "vocab_size": self.vocabulary,
        }

    def attention(self, head_width: int) -> Tensors:
        queries, keys = self.heads * head_width, self.kv_heads * head_width
        projections = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        return {name: (rows, self.width) for name, rows in projections.items()} | {"attn_output": (self.width, queries)}

    def normed_attention(self, head_width: int) -> Tensors:
        return self.attention(head_width) | {"attn_q_norm": (head_width,), "attn_k_norm": (head_width,)}

    def feed_forward(self, ffn: int) -> Tensors:
        return {"ffn_gate": (ffn, self.width), "ffn_up": (ffn, self.width), "ffn_down": (self.width, ffn)}

    def norms(self, *names: str) -> Tensors:
        return dict.fromkeys(names, (self.width,))

    def layer(self, index: int) -> Tensors:
        return self.norms("attn_norm", "ffn_norm") | self.attention(self.head_width) | self.feed_forward(self.ffn)

    def inputs(self) -> Tensors:
        return {"token_embd": (self.vocabulary, self.width)}

    def tensors(self) -> Tensors:
        layers = {f"blk.{i}.{name}": size for i in range(self.layers) for name, size in self.layer(i).items()}
        return {
            name if name.endswith((".bias", ".ssm_a")) else f"{name}.weight": size
            for name, size in (self.inputs() | layers | self.norms(self.final_norm)).items()
        }

    def vector(self, name: str, near_one: Floats) -> Floats:
        """Values for a vector or a convolution, in a range that keeps denormal numbers out of the timing."""
        return near_one

    @property
    def kv_bytes_per_token(self) -> int:
        """Keys and values in fp16."""
        return sum(2 * 2 * size[0] for name, size in self.tensors().items() if name.endswith("attn_k.weight"))

    def layer_weights(self, layers: int) -> int:
        sizes = [size for index in range(layers) for size in self.layer(index).values()]
        return sum(math.prod(size) for size in sizes if is_matrix(size))

    @property
    def prefill_weights(self) -> int:
        """Those of the layers that a prompt's tokens must pass."""
        return self.layer_weights(self.layers)

    @property
    def weights(self) -> int:
        """Those that a token is multiplied with."""
        return self.layer_weights(self.layers) + self.vocabulary * self.width


def is_matrix(size: tuple[int, ...]) -> bool:
    """A convolution has two dimensions too, but only a few taps."""
    return len(size) == 2 and size[1] >= 32


class Lfm2(Shape):
    architecture = "lfm2"
    final_norm = "token_embd_norm"
    attention_layers = (2, 5, 8, 10, 12, 14)
    taps = 3

    def metadata(self) -> Keys:
        kv_heads = [self.kv_heads if index in self.attention_layers else 0 for index in range(self.layers)]
        return super().metadata() | {"attention.head_count_kv": kv_heads, "shortconv.l_cache": self.taps}

    def layer(self, index: int) -> Tensors:
        convolution: Tensors = {
            "shortconv.in_proj": (3 * self.width, self.width),
            "shortconv.conv": (self.width, self.taps),
            "shortconv.out_proj": (self.width, self.width),
        }
        mixer = self.normed_attention(self.head_width) if index in self.attention_layers else convolution
        return self.norms("attn_norm", "ffn_norm") | mixer | self.feed_forward(self.ffn)


class Qwen35(Shape):
    architecture = "qwen35"
    period, taps, delta_heads, delta_head_width = 4, 4, 16, 128

    def metadata(self) -> Keys:
        return super().metadata() | {
            "rope.dimension_count": self.head_width // 4,
            "rope.dimension_sections": [11, 11, 10, 0],
            "full_attention_interval": self.period,
            "ssm.conv_kernel": self.taps,
            "ssm.state_size": self.delta_head_width,
            "ssm.group_count": self.delta_heads,
            "ssm.time_step_rank": self.delta_heads,
            "ssm.inner_size": self.delta_heads * self.delta_head_width,
        }

    def delta_net(self) -> Tensors:
        inner = self.delta_heads * self.delta_head_width
        return {
            "attn_qkv": (3 * inner, self.width),
            "attn_gate": (inner, self.width),
            "ssm_conv1d": (3 * inner, self.taps),
            "ssm_dt.bias": (self.delta_heads,),
            "ssm_a": (self.delta_heads,),
            "ssm_alpha": (self.delta_heads, self.width),
            "ssm_beta": (self.delta_heads, self.width),
            "ssm_norm": (self.delta_head_width,),
            "ssm_out": (self.width, inner),
        }

    def layer(self, index: int) -> Tensors:
        gated = self.normed_attention(self.head_width) | {"attn_q": (2 * self.heads * self.head_width, self.width)}
        mixer = self.delta_net() if (index + 1) % self.period else gated
        return self.norms("attn_norm", "post_attention_norm") | mixer | self.feed_forward(self.ffn)

    def vector(self, name: str, near_one: Floats) -> Floats:
        return -0.05 * near_one if name.endswith("ssm_a") else near_one


class Gemma4(Shape):
    architecture = "gemma4"
    period, own_kv_layers, global_head_width, per_layer_width = 5, 15, 512, 256

    @property
    def prefill_weights(self) -> int:
        return self.layer_weights(self.own_kv_layers)

    def slides(self, index: int) -> bool:
        return (index + 1) % self.period != 0

    def ffn_of(self, index: int) -> int:
        return self.ffn if index < self.own_kv_layers else 2 * self.ffn

    def metadata(self) -> Keys:
        widths = ("attention.key_length", "attention.value_length", "rope.dimension_count")
        keys = super().metadata()
        for key in widths:
            keys |= {key: self.global_head_width, f"{key}_swa": self.head_width}
        return keys | {
            "feed_forward_length": [self.ffn_of(index) for index in range(self.layers)],
            "attention.sliding_window": 512,
            "attention.sliding_window_pattern": [self.slides(index) for index in range(self.layers)],
            "attention.shared_kv_layers": self.layers - self.own_kv_layers,
            "embedding_length_per_layer_input": self.per_layer_width,
            "rope.freq_base_swa": 10_000.0,
            "final_logit_softcapping": 30.0,
        }

    def inputs(self) -> Tensors:
        return super().inputs() | {
            "per_layer_token_embd": (self.vocabulary, self.layers * self.per_layer_width),
            "per_layer_model_proj": (self.layers * self.per_layer_width, self.width),
            "per_layer_proj_norm": (self.per_layer_width,),
            "rope_freqs": (self.global_head_width // 2,),
        }

    def layer(self, index: int) -> Tensors:
        attention = self.normed_attention(self.head_width if self.slides(index) else self.global_head_width)
        if index >= self.own_kv_layers:
            del attention["attn_k"], attention["attn_v"], attention["attn_k_norm"]
        norms = self.norms("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm")
        per_layer: Tensors = {
            "inp_gate": (self.per_layer_width, self.width),
            "proj": (self.width, self.per_layer_width),
            "layer_output_scale": (1,),
        }
        return norms | attention | self.feed_forward(self.ffn_of(index)) | per_layer

    def vector(self, name: str, near_one: Floats) -> Floats:
        if name == "rope_freqs.weight":  # Only a quarter of a global head turns.
            return np.where(np.arange(near_one.size) < near_one.size // 4, 1.0, 1e30)
        # Nothing else scales the scores of attention.
        return near_one / math.sqrt(near_one.size) if name.endswith("attn_k_norm.weight") else near_one


# SmolLM2-135M and Llama-3.2-1B.
SMALL = Shape("135M", 30, 576, 9, 3, 64, 1536, vocabulary=49152, merges=48900, pre_tokenizer="smollm")
LARGE = Shape("1B", 16, 2048, 32, 8, 64, 8192, vocabulary=128256, merges=280147)

LFM2 = Lfm2("LFM2-350M", 16, 1024, 16, 8, 64, 4608, vocabulary=65536)
QWEN35 = Qwen35("Qwen3.5-0.8B", 24, 1024, 8, 2, 256, 3584, vocabulary=248320, pre_tokenizer="qwen35")
GEMMA4 = Gemma4("Gemma4-E2B", 35, 1536, 8, 1, 256, 6144, vocabulary=262144)
# As a token meets it: 8 of its 32 experts.
GRANITE = Shape("Granite-1B-A400M", 24, 1024, 16, 8, 64, 8 * 512, vocabulary=49155)
