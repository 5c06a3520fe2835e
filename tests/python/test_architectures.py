"""Every architecture against transformers, on tiny random models with odd shapes."""

import copy
import json
import math
import os
import re
import shutil
from dataclasses import dataclass, field
from functools import cache

import gguf
import llama_cpp_tools
import numpy as np
import pytest
from conftest import ROOT
from safetensors.numpy import load_file, save_file
from served_models import serve
from tiny_models import END_ID, VOCABULARY, edit_json, rewrite_gguf, write_json, write_tokenizer

BOUND = 0.02
TEXT = (
    "Dunnocks creep along the hedge like mice, flicking their wings; 3 or 4 sky-blue eggs lie in a nest of moss."
    " Who sings so early?!"
)

SHAPE = {
    "hidden_size": 60,
    "intermediate_size": 77,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-3,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
GEMMA = SHAPE | {
    "num_hidden_layers": 7,
    "head_dim": 14,
    "query_pre_attn_scalar": 14,
    "sliding_window": 19,
    "rope_theta": 5000.0,
    "rope_local_base_freq": 70.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 28,
    "patch_size": 14,
}
# Heads of width 16, of which 12 values rotate.
PHI4 = SHAPE | {
    "hidden_size": 96,
    "tie_word_embeddings": True,
    "partial_rotary_factor": 0.75,
    "original_max_position_embeddings": 64,
    "rope_scaling": {
        "type": "longrope",
        "short_factor": [1.0, 1.3, 1.7, 2.0, 2.5, 3.0],
        "long_factor": [1.5, 2.5, 4.0, 7.0, 11.0, 16.0],
    },
}

GEMMA4_ROPE = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 70.0},
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 500.0},
}
GEMMA4 = SHAPE | {
    "num_hidden_layers": 5,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention", "full_attention"],
    "head_dim": 14,
    "global_head_dim": 24,
    "sliding_window": 19,
    "rope_parameters": GEMMA4_ROPE,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 9,
    "vocab_size_per_layer_input": VOCABULARY,
    "final_logit_softcapping": 3.0,
}
QWEN35_ROPE = {
    "rope_type": "default",
    "rope_theta": 900.0,
    "partial_rotary_factor": 0.5,
    "mrope_section": [2, 2, 2],
    "mrope_interleaved": True,
}
QWEN35 = SHAPE | {
    "num_hidden_layers": 5,
    "head_dim": 24,
    "rope_parameters": QWEN35_ROPE,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 20,
    "linear_value_head_dim": 20,
}
MINISTRAL3_ROPE = YARN | {
    "rope_theta": 900.0,
    "original_max_position_embeddings": 32,
    "factor": 8.0,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.3,
}
PIXTRAL = {"vision_config": VISION | {"model_type": "pixtral", "head_dim": 8}}
GRANITE = {"attention_multiplier": 0.2, "embedding_multiplier": 3.0, "residual_multiplier": 0.6, "logits_scaling": 1.5}
GRANITE4 = (SHAPE | GRANITE) | {
    "layer_types": ["attention"] * 3,
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 77,
    "position_embedding_type": "rope",
    "mamba_n_heads": 6,
    "mamba_d_head": 20,
}
FURTHER_TOKENS = ("mtp.fc.weight", "mtp.layers.0.mlp.up_proj.weight")
LFM2 = {key: value for key, value in SHAPE.items() if key not in ("intermediate_size", "rms_norm_eps")} | {
    "num_hidden_layers": 4,
    "full_attn_idxs": [1],
    "norm_eps": 1e-3,
    "rope_theta": 900.0,
    "block_ff_dim": 100,
    "block_multiple_of": 7,
}


def filled(ending, value, columns=slice(None)):
    """Switches a feature off by giving its weights one value."""

    def patch(model):
        for name, weights in model.state_dict().items():
            if name.endswith(ending):
                weights[..., columns] = value

    return {"patch": patch}


def without_attention_gate(model):
    """The sigmoid of 0 is a half."""
    for name, module in model.named_modules():
        if name.endswith("self_attn"):
            module.q_proj.weight.data.unflatten(0, (-1, 2, module.head_dim))[:, 1] = 0
            module.o_proj.weight.data *= 2


def sharing_the_first_layer(model):
    model.model.layers[0].self_attn.store_full_length_kv = True
    model.model.layers[1].self_attn.store_full_length_kv = False


def without_value_norms(model):
    for layer in model.model.layers[:3]:
        layer.self_attn.v_norm.forward = lambda values: values


def routers(model):
    return [module for module in model.modules() if type(module).__name__.endswith("Router")]


def without_normalizing(model):
    """Each chosen expert keeps its share of the softmax over all."""

    def weigh(router, inputs, outputs):
        scores, weights, chosen = outputs
        shares = scores if hasattr(router, "per_expert_scale") else scores.softmax(-1)  # Gemma's are shares already.
        return scores, weights * shares.gather(1, chosen).sum(1, keepdim=True), chosen

    for router in routers(model):
        router.register_forward_hook(weigh)


NO_NORMALIZING = {"patch": without_normalizing}
NO_SCALING = {"rope_scaling": None}
NO_WINDOW = {"sliding_window": None, "use_sliding_window": False}
NO_HEAD_NORMS = {"head_norms": False}


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    model_type: str
    config: dict  # As older checkpoints spell it, and leaving out what has a default.
    off: dict = field(default_factory=dict)  # Changes that each switch one feature off.
    converter_drops: str | None = None  # The feature that a GGUF from llama.cpp's converter does not record.
    llama_cpp_drops: str | None = None  # The feature that llama.cpp does not compute.
    tokens: int = len(TEXT)
    flags: tuple = ()
    towers: dict | None = None  # The rest of a multimodal config.
    seed: int = 1
    mxfp4: bool = False  # Whether its experts are stored so.
    unused: tuple = ()  # Tensors that the published checkpoints hold, and transformers ignores.
    published: tuple = ()  # Settings that the converter knows only as the published checkpoints spell them.


CASES = [
    Case(
        "gpt2",
        "gpt2",
        {"n_embd": 55, "n_head": 5, "n_layer": 3, "n_positions": 256, "n_ctx": 256, "layer_norm_epsilon": 1e-3},
    ),
    Case("llama2", "llama", SHAPE | {"num_key_value_heads": 6}),
    Case(
        "llama-linear-biases",
        "llama",
        SHAPE | {"attention_bias": True, "mlp_bias": True, "rope_scaling": {"type": "linear", "factor": 3.0}},
        off={"scaling": NO_SCALING},
    ),
    Case(
        "llama3",
        "llama",
        SHAPE | {"head_dim": 18, "tie_word_embeddings": True, "rope_theta": 500.0, "rope_scaling": LLAMA3},
        off={"scaling": NO_SCALING},
    ),
    Case(
        "mistral",
        "mistral",
        SHAPE | {"head_dim": 14, "sliding_window": 19},
        off={"window": NO_WINDOW},
        converter_drops="window",
        llama_cpp_drops="window",
    ),
    Case("smollm3", "smollm3", SHAPE | {"num_hidden_layers": 5}, off={"plain layers": {"no_rope_layer_interval": 99}}),
    Case("qwen2-yarn", "qwen2", SHAPE | {"rope_theta": 900.0, "rope_scaling": YARN}, off={"scaling": NO_SCALING}),
    Case(  # As DeepSeek-R1-0528-Qwen3-8B. The converter writes this key and the next case's under one name.
        "qwen3-yarn-attn-factor",
        "qwen3",
        SHAPE | {"head_dim": 22, "rope_scaling": YARN | {"attn_factor": 0.8782488562869419}},
        off={"key as a scale": {"rope_scaling": YARN | {"attention_factor": 0.8782488562869419}}},
    ),
    Case(
        "yarn-attention-factor",
        "llama",
        SHAPE | {"rope_scaling": YARN | {"attention_factor": 0.8}},
        off={"scale": {"rope_scaling": YARN}},
    ),
    Case(
        "qwen2-window",
        "qwen2",
        SHAPE | {"use_sliding_window": True, "sliding_window": 19, "max_window_layers": 1},
        off={"window": NO_WINDOW, "lower layers": {"max_window_layers": 0}},
        converter_drops="window",
        llama_cpp_drops="window",
    ),
    Case(
        "qwen3",
        "qwen3",
        SHAPE | {"head_dim": 22, "tie_word_embeddings": True, "sliding_window": 19, "max_window_layers": 0},
        off={"head norms": NO_HEAD_NORMS},
    ),
    Case(
        "gemma3",
        "gemma3_text",
        GEMMA,
        off={
            "scaling": NO_SCALING,
            "window": {"sliding_window": 256},
            "head norms": NO_HEAD_NORMS,
            "local rotation": {"rope_local_base_freq": 5000.0},
        },
    ),
    Case(
        "gemma3-multimodal",
        "gemma3",
        GEMMA | {"query_pre_attn_scalar": 23},
        off={"query scalar": {"query_pre_attn_scalar": 14}},
        converter_drops="query scalar",
        llama_cpp_drops="query scalar",
    ),
    Case(
        "phi-window",  # llama.cpp expects the real vocabulary in a model whose name has "phi3".
        "phi3",
        SHAPE | {"sliding_window": 19, "original_max_position_embeddings": 256},
        off={"window": NO_WINDOW},
        llama_cpp_drops="window",
    ),
    Case("phi4-short", "phi3", PHI4, off={"scaling": NO_SCALING}, tokens=62),
    Case("phi4-long", "phi3", PHI4, off={"scaling": NO_SCALING}, flags=("--context", 200)),
    Case("granite", "granite", SHAPE | GRANITE, off={"residual multiplier": {"residual_multiplier": 1.0}}),
    Case(
        "granite4",
        "granitemoehybrid",
        GRANITE4,
        off={"rotation": {"position_embedding_type": "nope"}},
        published=("layer_types",),
    ),
    Case(
        "ministral3",
        "mistral3",
        SHAPE | {"model_type": "ministral3", "head_dim": 14, "rope_parameters": MINISTRAL3_ROPE},
        off={
            "growing queries": {"rope_parameters": MINISTRAL3_ROPE | {"llama_4_scaling_beta": 0.0}},
            "mscale": {"rope_parameters": MINISTRAL3_ROPE | {"mscale_all_dim": 0.0}},
        },
        towers=PIXTRAL,
    ),
    Case(
        "mistral-small3",
        "mistral3",
        SHAPE | {"model_type": "mistral", "head_dim": 14, "sliding_window": None, "rope_theta": 900.0},
        towers=PIXTRAL | {"tie_word_embeddings": False},
    ),
    Case(
        "gemma4",
        "gemma4_text",
        GEMMA4,
        off={
            "layer embeddings": filled("embed_tokens_per_layer.weight", 0),
            "layer projection": filled("per_layer_projection_norm.weight", 0),
            "layer scale": filled("layer_scalar", 1),
            "shared keys": {"patch": sharing_the_first_layer},
            "value norms": {"patch": without_value_norms},
            "window": {"sliding_window": 256},
            "global rotation": {"rope_parameters": GEMMA4_ROPE | {"full_attention": GEMMA4_ROPE["sliding_attention"]}},
            "cap": {"final_logit_softcapping": None},
        },
        unused=("model.layers.3.self_attn.k_proj.weight", "model.layers.4.self_attn.v_proj.weight"),
    ),
    Case(
        "gemma4-multimodal",
        "gemma4",
        GEMMA4
        | {
            "num_kv_shared_layers": 0,
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "use_bidirectional_attention": "vision",
        },
        towers={
            "vision_config": VISION | {"num_key_value_heads": 1, "head_dim": 8, "position_embedding_size": 4},
            "audio_config": {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "output_proj_dims": 8},
        },
    ),
    Case(
        "gemma4-unified",
        "gemma4_unified",
        {key: value for key, value in GEMMA4.items() if not key.endswith("per_layer_input")}
        | {"num_kv_shared_layers": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 1},
        towers={
            "vision_config": {"patch_size": 2, "mm_embed_dim": 8, "output_proj_dims": 8, "mm_posemb_size": 4},
            "audio_config": {"audio_embed_dim": 8},
        },
    ),
    Case(
        "qwen3.5",
        "qwen3_5_text",
        QWEN35,
        off={
            "convolution": filled("conv1d.weight", 0, slice(1)),
            "fading": filled("A_log", -99),
            "strength": filled("in_proj_b.weight", 0),
            "attention gate": {"patch": without_attention_gate},
            "partial rotation": {"rope_parameters": QWEN35_ROPE | {"partial_rotary_factor": 1.0}},
        },
        unused=FURTHER_TOKENS,
    ),
    Case(
        "qwen3.5-multimodal",
        "qwen3_5",
        QWEN35 | {"num_hidden_layers": 4, "linear_num_value_heads": 2},
        towers={
            "vision_config": {
                "depth": 1,
                "hidden_size": 8,
                "intermediate_size": 8,
                "num_heads": 1,
                "out_hidden_size": 60,
            }
        },
        unused=FURTHER_TOKENS,
    ),
    Case("lfm2", "lfm2", LFM2, off={"convolution": filled("conv.conv.weight", 0, slice(1))}),
]
# Where a router nearly ties, any rounding picks another expert. These seeds keep the choices well apart.
MIXTURE = {"num_hidden_layers": 2, "num_experts_per_tok": 2}
SMALL_EXPERTS = MIXTURE | {"num_experts": 5, "moe_intermediate_size": 37}
GPT_OSS = MIXTURE | {
    "num_local_experts": 4,
    "head_dim": 22,
    "sliding_window": 19,
    "rope_theta": 900.0,
    "rope_scaling": YARN | {"truncate": False},
}
EXPERT_CASES = [
    Case(
        "granite-moe",
        "granitemoe",
        SHAPE | MIXTURE | {"num_local_experts": 5, "attention_multiplier": 0.2, "residual_multiplier": 0.6},
        off={"normalizing": NO_NORMALIZING},
        seed=24,
    ),
    Case(
        "mixtral", "mixtral", SHAPE | MIXTURE | {"num_local_experts": 4}, off={"normalizing": NO_NORMALIZING}, seed=14
    ),
    Case(
        "qwen3-moe",
        "qwen3_moe",
        SHAPE | SMALL_EXPERTS | {"head_dim": 22, "norm_topk_prob": True},
        off={"normalizing": {"norm_topk_prob": False}},
        seed=3,
    ),
    Case(
        "qwen3.5-moe",
        "qwen3_5_moe_text",
        QWEN35 | SMALL_EXPERTS | {"full_attention_interval": 2, "shared_expert_intermediate_size": 29},
        off={
            "normalizing": NO_NORMALIZING,
            "shared expert": filled("shared_expert.down_proj.weight", 0),
            "shared expert's gate": filled("shared_expert_gate.weight", 0),
        },
        unused=("mtp.fc.weight", "mtp.layers.0.input_layernorm.weight"),
    ),
    Case(
        "gemma4-moe",
        "gemma4_text",
        GEMMA4
        | {
            "num_hidden_layers": 2,
            "layer_types": ["sliding_attention", "full_attention"],
            "num_kv_shared_layers": 0,
            "hidden_size_per_layer_input": 0,
            "enable_moe_block": True,
            "num_experts": 5,
            "top_k_experts": 2,
            "moe_intermediate_size": 37,
        },
        off={
            "shared expert": filled("mlp.down_proj.weight", 0),
            "scales": filled("per_expert_scale", 1),
            "router's norm": filled("router.scale", 8),
        },
        seed=7,
    ),
    Case(
        "lfm2-moe",
        "lfm2_moe",
        {key: value for key, value in SHAPE.items() if key != "rms_norm_eps"}
        | SMALL_EXPERTS
        | {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1, "norm_eps": 1e-3},
        off={"normalizing": {"norm_topk_prob": False}, "choice bias": filled("expert_bias", 0)},
        seed=5,
    ),
    Case(
        "gpt-oss",
        "gpt_oss",
        SHAPE | GPT_OSS,
        off={
            "normalizing": NO_NORMALIZING,
            "sinks": filled("sinks", -99),
            "clamps": {"swiglu_limit": 1e9},
            "experts' biases": filled("proj_bias", 0),
            "window": {"sliding_window": 256},
            "smooth ramp": {"rope_scaling": YARN},
        },
        llama_cpp_drops="smooth ramp",
        seed=6,
    ),
]
CASES += EXPERT_CASES
MXFP4 = Case(
    "gpt-oss-mxfp4", "gpt_oss", SHAPE | GPT_OSS | {"hidden_size": 64, "intermediate_size": 96}, mxfp4=True, seed=16
)
# Options that llama.cpp and its converter have no form for.
RARE_CASES = [
    Case(
        "yarn-options",
        "qwen3",
        SHAPE | {"head_dim": 22, "rope_scaling": YARN | {"beta_fast": 6.0, "beta_slow": 2.0, "truncate": False}},
        off={"options": {"rope_scaling": YARN}},
    ),
    Case(
        "yarn-mscale",
        "llama",
        SHAPE | {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
        off={"mscale": {"rope_scaling": YARN}},
    ),
    Case("dynamic", "llama", SHAPE | {"rope_scaling": {"rope_type": "dynamic", "factor": 4.0}}),
    Case(
        "smollm3-window",
        "smollm3",
        SHAPE | {"no_rope_layers": [0, 1, 0], "use_sliding_window": True, "sliding_window": 19},
        off={"window": NO_WINDOW},
    ),
    Case("ministral3-text", "ministral3", SHAPE | {"head_dim": 14}),
    Case("granite4-no-positions", "granitemoehybrid", GRANITE4 | {"position_embedding_type": "nope"}),
    Case("lfm2-biases", "lfm2", LFM2 | {"conv_bias": True, "conv_L_cache": 5, "full_attn_idxs": [0, 3]}),
    Case("qwen3-moe-unnormalized", "qwen3_moe", SHAPE | SMALL_EXPERTS, seed=2),
    Case("qwen3.5-wide-values", "qwen3_5_text", QWEN35 | {"linear_value_head_dim": 37, "full_attention_interval": 2}),
]
ALL_CASES = CASES + RARE_CASES


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def full_config(case, changes):
    special = {"vocab_size": VOCABULARY, "bos_token_id": END_ID, "eos_token_id": END_ID, "pad_token_id": END_ID}
    config = copy.deepcopy(case.config | changes | special)
    if case.model_type == "gemma3":
        config = {"text_config": config, "vision_config": dict(VISION), "mm_tokens_per_image": 4}
    return {"text_config": config} | copy.deepcopy(case.towers) if case.towers else config


def mxfp4_experts(model):
    """Gives the experts random weights in MXFP4, and returns each tensor's codes and scales."""
    import torch
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    random, packed = torch.Generator().manual_seed(1), {}
    for name, weights in model.named_parameters():
        if name.endswith("_proj"):
            experts, columns, rows = weights.shape
            codes = torch.randint(256, (experts, rows, columns // 32, 16), generator=random, dtype=torch.uint8)
            least = 122 if "gate_up" in name else 118
            scales = torch.randint(least, least + 3, codes.shape[:-1], generator=random, dtype=torch.uint8)
            weights.data.copy_(convert_moe_packed_tensors(codes, scales))
            packed[name] = {f"{name}_blocks": codes.numpy(), f"{name}_scales": scales.numpy()}
    return packed


def build_model(case, head_norms=True, patch=None, **changes):
    """The same weights whatever the changes, large enough for attention to be sharp, and exact in half precision."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    config = AutoConfig.for_model(case.model_type, **full_config(case, changes))
    kind = AutoModelForImageTextToText if case.towers else AutoModelForCausalLM
    model = kind.from_config(config, attn_implementation="eager", experts_implementation="eager").eval()
    random = torch.Generator().manual_seed(case.seed)
    scalars = [
        (name, values) for name, values in model.named_buffers() if name.endswith(("layer_scalar", "expert_bias"))
    ]
    for name, weights in [*model.named_parameters(), *scalars]:
        values = torch.randn(weights.shape, generator=random)
        if case.model_type == "gpt_oss" and name.endswith("gate_up_proj"):  # Large enough to be clamped.
            values *= 5 * weights.shape[1] ** -0.5
        elif case.model_type == "gpt_oss" and name.endswith("down_proj"):
            values *= 0.1 * weights.shape[1] ** -0.5
        elif name.endswith("sinks"):
            values += 2
        elif ".experts." in name:
            values *= 1.3 * weights.shape[-1] ** -0.5
        elif name.endswith("router.scale"):  # Gemma divides by the root of the width as well.
            values = 2 * values + 8
        elif weights.dim() == 3:  # A convolution.
            values *= 0.6
        elif name.endswith("A_log"):
            values -= 2
        elif "gemma4" in case.model_type and name.endswith("q_norm.weight"):  # Nothing else scales its scores.
            values = 0.1 * values + 0.4
        elif weights.dim() > 1:
            values *= 1.3 * weights.shape[0 if ".c_" in name else 1] ** -0.5
        else:
            adds_one = case.model_type.startswith(("gemma3", "qwen3_5")) and "linear_attn" not in name
            is_factor = name.endswith(("weight", "layer_scalar", "per_expert_scale")) and not adds_one
            values = 0.25 * values + is_factor
        weights.data.copy_(values.half())
    if not head_norms:
        for module in list(model.modules()):
            if hasattr(module, "q_norm"):
                module.q_norm = module.k_norm = torch.nn.Identity()
    if case.mxfp4:
        mxfp4_experts(model)
    if patch:
        patch(model)
    return model


class Bench:
    """Makes each model's files and reference once."""

    def __init__(self, root):
        self.root = root
        self.tokenizer = write_tokenizer(root)
        self.reference = cache(self.reference)
        self.folder = cache(self.folder)

    def logprobs(self, case, ids, off=None):
        import torch

        ids = torch.tensor([ids])
        with torch.no_grad():
            logits = build_model(case, **case.off.get(off, {}))(ids).logits[0, :-1]
        return logits.log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].numpy()

    def reference(self, case, off=None):
        return self.logprobs(case, self.tokenizer.encode(TEXT[: case.tokens]).ids, off)

    def folder(self, case):
        """As today's transformers saves it."""
        folder = self.root / case.name
        model = build_model(case)
        model.save_pretrained(folder)
        if case.mxfp4:
            tensors = load_file(folder / "model.safetensors")
            for name, parts in mxfp4_experts(model).items():
                del tensors[name]
                tensors |= parts
            save_file(tensors, folder / "model.safetensors")
            edit_json(folder / "config.json", quantization_config={"quant_method": "mxfp4"})
        if case.unused:
            extra = {name: np.ones((2, 2), np.float32) for name in case.unused}
            save_file(load_file(folder / "model.safetensors") | extra, folder / "model.safetensors")
        edit_json(folder / "config.json", **{key: case.config[key] for key in case.published})
        write_tokenizer(folder)
        return folder


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("architectures"))


@pytest.fixture(scope="module")
def converted(bench):
    llama_cpp_tools.convert([bench.folder(case) for case in [*CASES, MXFP4]])
    return lambda case: bench.root / f"{case.name}.gguf"


@pytest.fixture
def distance(dunnock, bench):
    """The largest difference between the log-probabilities of dunnock and of transformers."""

    def measure(model, case, off=None):
        result = dunnock.json("score", model, *case.flags, "--prompt", TEXT[0], TEXT[1 : case.tokens])
        return np.abs(result["targets"][0]["logprobs"] - bench.reference(case, off)).max()

    return measure


@each_of(ALL_CASES)
def test_folder(bench, distance, case):
    assert distance(bench.folder(case), case) < BOUND


@each_of(ALL_CASES)
def test_folder_with_older_config(bench, distance, tmp_path, case):
    folder = shutil.copytree(bench.folder(case), tmp_path / "model")
    write_json(folder / "config.json", full_config(case, {}) | {"model_type": case.model_type})
    assert distance(folder, case) < BOUND


@pytest.mark.parametrize(
    ("case", "feature"),
    [pytest.param(case, feature, id=f"{case.name}-{feature}") for case in ALL_CASES for feature in case.off],
)
def test_bound_is_missed_without_feature(bench, distance, case, feature):
    assert distance(bench.folder(case), case, off=feature) > 5 * BOUND


@each_of(CASES)
def test_gguf_from_llama_cpp_converter(converted, distance, case):
    assert distance(converted(case), case, off=case.converter_drops) < BOUND


@each_of(ALL_CASES)
def test_gguf_from_quantize(dunnock, bench, distance, tmp_path, case):
    dunnock("quantize", bench.folder(case), tmp_path / "first.gguf", "--type", "f16")
    assert distance(tmp_path / "first.gguf", case) < BOUND
    dunnock("quantize", tmp_path / "first.gguf", tmp_path / "second.gguf", "--type", "f16")
    assert distance(tmp_path / "second.gguf", case) < BOUND


@each_of(ALL_CASES)
def test_quantized_with_importance_and_with_a_kv_cache_of_eight_bits(dunnock, tmp_path, case):
    widths = {
        "hidden_size": 96,
        "n_embd": 160,
        "mamba_d_head": 32,
        "intermediate_size": 64,
        "moe_intermediate_size": 32,
    }
    build_model(case, **{key: widths[key] for key in widths if key in case.config}).save_pretrained(tmp_path / "model")
    write_tokenizer(tmp_path / "model")
    (tmp_path / "sample.txt").write_text(TEXT)
    five_bits = ["q5_k_m", "--importance", tmp_path / "sample.txt"]
    dunnock("quantize", tmp_path / "model", tmp_path / "out.gguf", "--type", *five_bits)

    def logprobs(model, *flags):
        result = dunnock.json(
            "score", tmp_path / model, *case.flags, *flags, "--prompt", TEXT[0], TEXT[1 : case.tokens]
        )
        return np.array(result["targets"][0]["logprobs"])

    def error(*arguments):
        return np.median(np.abs(logprobs(*arguments) - logprobs("model")))

    # Five bits have about half the error of four, and eight far less.
    four_bits = error("model", "--quantize", "q4_0")
    assert 0 < error("out.gguf") < 0.8 * four_bits
    assert 0 < error("model", "--quantize", *five_bits) < 0.8 * four_bits
    assert 0 < error("model", "--kv-type", "q8_0") < four_bits / 3


@each_of(EXPERT_CASES)
def test_folder_with_all_experts_in_one_tensor(distance, tmp_path, case):
    build_model(case).save_pretrained(tmp_path, save_original_format=False)
    write_tokenizer(tmp_path)
    assert distance(tmp_path, case) < BOUND


def test_experts_in_mxfp4(dunnock, bench, converted, distance, tmp_path):
    def logprobs(model):
        return np.array(dunnock.json("score", model, "--prompt", TEXT[0], TEXT[1:])["targets"][0]["logprobs"])

    def experts_of(path):
        tensors = gguf.GGUFReader(path).tensors
        return {
            tensor.name: (tensor.tensor_type, tensor.data.tobytes()) for tensor in tensors if "_exps" in tensor.name
        }

    folder = bench.folder(MXFP4)
    assert "4 MXFP4" in dunnock("info", folder).stdout
    # F16 holds these weights exactly. Products with the blocks themselves round their inputs to 8 bits.
    dunnock("quantize", folder, tmp_path / "f16.gguf", "--type", "f16")
    assert distance(tmp_path / "f16.gguf", MXFP4) < BOUND
    assert np.abs(logprobs(folder) - bench.reference(MXFP4)).mean() < BOUND
    assert logprobs(folder).tolist() == logprobs(converted(MXFP4)).tolist()
    dunnock("quantize", folder, tmp_path / "q8_0.gguf")
    assert experts_of(tmp_path / "q8_0.gguf") == experts_of(converted(MXFP4))


def test_info_counts_the_weights_that_a_token_uses(dunnock, bench):
    model = build_model(EXPERT_CASES[0])
    experts = sum(weights.numel() for name, weights in model.named_parameters() if ".experts." in name)
    folder = bench.folder(EXPERT_CASES[0])
    info = dunnock.json("info", folder)
    assert (info["experts"], info["active_experts"], info["expert_width"], info["feed_forward_width"]) == (5, 2, 77, 0)
    assert info["active_parameters"] == model.num_parameters() - experts * 3 // 5
    assert "2 of 5 experts of width 77" in dunnock("info", folder).stdout


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("mixtral", {"num_experts_per_tok": 5}, "num_experts_per_tok is 5, but there are 4 experts"),
        ("mixtral", {"num_local_experts": 3}, "should have the shape"),
        ("mixtral", {"num_local_experts": 1025}, "more than the limit of 1024"),
        ("qwen3-moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("qwen3-moe", {"decoder_sparse_step": 2}, "decoder_sparse_step"),
        ("gpt-oss", {"swiglu_limit": 5.0}, "swiglu_limit"),
        ("gpt-oss", {"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
    ],
)
def test_bad_settings_of_experts(dunnock, bench, tmp_path, name, changes, cause):
    folder = shutil.copytree(bench.folder(next(case for case in CASES if case.name == name)), tmp_path / "model")
    edit_json(folder / "config.json", **changes)
    assert cause in dunnock.error("info", folder)


# By the case: the keys that Ollama's files have and lack, and their names for tensors.
OLLAMA = {
    "gemma3": (
        {
            "gemma3.rope.freq_base": None,
            "gemma3.rope.freq_base_swa": None,
            "gemma3.rope.global.freq_base": 5000.0,
            "gemma3.rope.local.freq_base": 70.0,
            "gemma3.final_logit_softcapping": 30.0,
            "gemma3.vision.block_count": 1,
            "gemma3.mm.tokens_per_image": 256,
        },
        {},
    ),
    "gemma4-moe": ({}, {"ffn_down_exps.scale": "ffn_gate_inp.per_expert_scale"}),
    "gpt-oss": (
        {"general.architecture": "gptoss", "gpt-oss.rope.scaling.type": None, "tokenizer.ggml.pre": "default"},
        {"attn_output": "attn_out", "attn_sinks.weight": "attn_sinks", "post_attention_norm": "ffn_norm"},
    ),
    "lfm2": ({"lfm2.feed_forward_length": 100, "tokenizer.ggml.pre": "default"}, {"token_embd_norm": "output_norm"}),
    "ministral3": (
        {
            "mistral3.attention.temperature_scale": None,
            "mistral3.rope.scaling.yarn_log_multiplier": None,
            "mistral3.rope.scaling_beta": 0.3,
            "mistral3.rope.scaling.mscale": 1.0,
            "mistral3.rope.scaling.mscale_all_dim": 1.0,
            "mistral3.rope.scaling.beta_fast": 32.0,
            "mistral3.rope.scaling.beta_slow": 1.0,
            "mistral3.image_token_index": 10,
            "mistral3.spatial_merge_size": 2,
            "tokenizer.ggml.pre": "default",
        },
        {},
    ),
    "mistral-small3": (
        {
            "mistral3.rope.scaling.type": "",
            "mistral3.rope.scaling.factor": 0.0,
            "mistral3.rope.scaling.yarn_beta_fast": 0.0,
        },
        {},
    ),
    "qwen3.5": (
        {
            "qwen35.attention.head_count_kv": [0, 0, 0, 2, 0],
            "qwen35.mrope_sections": [2, 2, 2],
            "qwen35.rope.mrope_section": [2, 2, 2],
            "qwen35.rope.dimension_sections": [2, 2, 2],
            "qwen35.rope.mrope_interleaved": True,
            "qwen35.ssm.v_head_reordered": True,
            "qwen35.image_token_id": 5,
        },
        {"ssm_dt.bias": "ssm_dt"},
    ),
    "qwen3.5-moe": (
        {"qwen35moe.feed_forward_length": 77, "qwen35moe.norm_top_k_prob": True},
        {"ssm_dt.bias": "ssm_dt"},
    ),
}


def as_ollama_writes_it(converted, name):
    keys, names = OLLAMA[name]
    case = next(case for case in CASES if case.name == name)
    others = ["v.post_layernorm.weight", "mm.0.weight", *(["mtp.fc.weight"] if "qwen3.5" in name else [])]
    more = {name: np.ones(2, np.float32) for name in others}
    written = rewrite_gguf(converted(case), keys, more_tensors=more, renamed=names)
    return case, written.rename(written.with_name("sha256-0f3a"))


@pytest.mark.parametrize("name", OLLAMA)
def test_gguf_as_ollama_writes_it(converted, distance, name):
    case, blob = as_ollama_writes_it(converted, name)
    assert distance(blob, case) < BOUND


@pytest.mark.parametrize("roles", [["user"], ["system", "user", "assistant", "user"]])
def test_ollamas_gemma_gets_its_template(converted, chat_templates, roles):
    import dunnock as package

    messages = [{"role": role, "content": f" Said by\n{role}. "} for role in roles]
    _, blob = as_ollama_writes_it(converted, "gemma3")
    published = rewrite_gguf(blob, {"tokenizer.chat_template": chat_templates["gemma3"]})
    assert package.load(blob).render_chat(messages) == package.load(published).render_chat(messages)


def test_granite_with_mamba_layers_is_refused(dunnock, bench, tmp_path):
    folder = shutil.copytree(bench.folder(next(case for case in CASES if case.name == "granite4")), tmp_path / "model")
    edit_json(folder / "config.json", layer_types=["mamba", "attention", "mamba"])
    assert "layer_types has Mamba layers" in dunnock.error("info", folder)


@each_of(CASES)
def test_a_session_opens_in_every_file_of_its_model(dunnock, bench, converted, tmp_path, case):
    dunnock("run", bench.folder(case), "Hi", "--raw", "--max-tokens", 1, "--save-session", tmp_path / "session")
    dunnock("run", converted(case), "!", "--raw", "--max-tokens", 1, "--load-session", tmp_path / "session")


def test_learned_positions_are_not_quantized(dunnock, bench, tmp_path):
    dunnock("quantize", bench.folder(CASES[0]), tmp_path / "out.gguf", "--type", "q4_0")
    tensors = gguf.GGUFReader(tmp_path / "out.gguf").tensors
    exact = [tensor.name for tensor in tensors if len(tensor.shape) == 2 and tensor.tensor_type.name == "F32"]
    assert exact == ["position_embd.weight"]


# llama.cpp rounds its context up past the tiny original length, so it never takes the short form.
@each_of([case for case in CASES if case.name != "phi4-short"])
def test_llama_cpp_runs_gguf_from_quantize(dunnock, bench, tmp_path, case):
    dunnock("quantize", bench.folder(case), tmp_path / "model.gguf", "--type", "f16")
    expected = bench.reference(case, case.llama_cpp_drops)[len(TEXT) // 2 :]
    assert np.abs(llama_cpp_tools.logprobs(tmp_path / "model.gguf", TEXT) - expected).max() < 2 * BOUND


@each_of(ALL_CASES)
def test_decoding_token_by_token(dunnock, bench, case):
    prompt = TEXT[: case.tokens - 30]
    flags = ["--raw", "--max-tokens", 30, "--seed", 1, "--speculate", "off", *case.flags]
    candidate = dunnock.json("run", bench.folder(case), prompt, *flags)["candidates"][0]
    expected = bench.logprobs(case, bench.tokenizer.encode(prompt).ids + candidate["tokens"])[len(prompt) - 1 :]
    assert np.abs(candidate["logprobs"] - expected).max() < BOUND


def test_longrope_context_defaults_to_short_form(dunnock, bench):
    folder = bench.folder(next(case for case in CASES if case.name == "phi4-short"))
    advice = "64 (--context lifts it, up to 256)"
    assert advice in dunnock.error("run", folder, TEXT, "--raw")
    assert advice in dunnock.error("run", folder, TEXT, "--template", "{{ messages[0].content }}")
    assert advice in dunnock.error("score", folder, TEXT)
    with serve(dunnock, folder) as server:
        assert advice in server.request("/v1/completions", {"prompt": TEXT})[1].decode()
    assert "--context" not in dunnock.error("run", folder, TEXT * 4, "--raw", "--context", 256)
    assert "64 tokens, or up to 256" in dunnock("info", folder).stdout


def test_end_token_of_a_multimodal_config(dunnock, bench, tmp_path):
    case = next(case for case in CASES if case.name == "qwen3.5-multimodal")
    folder = shutil.copytree(bench.folder(case), tmp_path / "model")
    (folder / "generation_config.json").unlink()
    text_config = json.loads((folder / "config.json").read_text())["text_config"]
    edit_json(folder / "config.json", text_config=text_config | {"eos_token_id": 77})
    assert '"end_tokens": [77]' in json.dumps(dunnock.json("info", folder))


def test_gemma_window_rotation(dunnock, bench, distance, tmp_path):
    case = next(case for case in CASES if case.name == "gemma3")
    folder = shutil.copytree(bench.folder(case), tmp_path / "model")
    edit_json(folder / "config.json", rope_local_base_freq=9000.0)  # rope_parameters wins, as in transformers.
    assert distance(folder, case) < BOUND
    edit_json(folder / "config.json", rope_parameters={"sliding_attention": {"type": "linear", "factor": 2.0}})
    assert "not supported in sliding-window layers" in dunnock.error("info", folder)


def test_gemma_4b_config_that_leaves_out_defaults(dunnock, tmp_path):
    """The larger Gemma 3 checkpoints state only a few sizes. The weights here are a hole in a sparse file."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34, "sliding_window": 1024}
    write_json(tmp_path / "config.json", {"model_type": "gemma3", "text_config": sizes})
    config = AutoConfig.from_pretrained(tmp_path).text_config
    with torch.device("meta"):
        shapes = {name: weights.shape for name, weights in AutoModelForCausalLM.from_config(config).named_parameters()}
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"language_model.{name}"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(tmp_path / "model.safetensors", 8 + len(text) + end)

    facts = dunnock("info", tmp_path).stdout
    assert f"{end / 2e9:.1f} B" in facts
    assert f"a window of 1024 tokens in {config.layer_types.count('sliding_attention')} layers" in facts
    assert f"{config.max_position_embeddings} tokens" in facts


def test_docs_show_a_whole_architecture_and_its_line():
    source, line = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs" / "models.md").read_text(), re.DOTALL)
    folder = ROOT / "src" / "models" / "architectures"
    assert source == (folder / "qwen3.cpp").read_text()
    assert line in (folder / "table.inc").read_text()
