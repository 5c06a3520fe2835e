"""Pictures and sound drawn in code, tiny random models with towers, and scores for a prompt with media."""

import json
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw
from tiny_models import END, END_ID, write_tokenizer

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
RATE = 16000


def draw_picture(width, height, seed=0):
    """A red disc and a blue box, on a sky with some grain."""
    random = np.random.default_rng(seed)
    sky = np.linspace([120, 170, 250], [240, 240, 200], height)[:, None] + random.normal(0, 5, (height, width, 3))
    picture = Image.fromarray(sky.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    x, y = random.uniform(0.2, 0.4, 2)
    draw.circle((x * width, y * height), min(width, height) / 5, fill=(220, 30, 30))
    draw.rectangle((0.6 * width, (0.9 - y) * height, 0.9 * width, 0.9 * height), fill=(20, 40, 190))
    return picture


def make_sound(seconds):
    """A rising whistle that swells and fades over some noise, in steps that a 16-bit file holds."""
    time = np.arange(int(seconds * RATE)) / RATE
    samples = 0.4 * np.sin(2 * np.pi * (300 + 900 * time) * time) * np.sin(9 * time)
    samples += np.random.default_rng(0).normal(0, 0.02, len(time))
    return (np.round(samples * 32768) / 32768).astype(np.float32)


def user_message(*parts):
    """Of texts, pictures and sounds, in the shape that transformers takes."""

    def part(value):
        kind = "text" if isinstance(value, str) else "audio" if isinstance(value, np.ndarray) else "image"
        return {"type": kind, kind: value} | ({"sampling_rate": RATE} if kind == "audio" else {})

    return [{"role": "user", "content": [part(value) for value in parts]}]


def reference(model, processor, messages, target, change=None):
    """The prompt's ids, the target's, and the log-probability of each of those. `change` may edit the inputs."""
    import torch

    parts = messages[0]["content"]
    media = {key: [part[kind] for part in parts if kind in part] for key, kind in [("images", "image"), ("audio",) * 2]}
    prompt = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    media = {key: values for key, values in media.items() if values}
    inputs = dict(processor(text=[prompt], **media, add_special_tokens=False, return_tensors="pt"))
    prompt_ids = inputs["input_ids"][0].tolist()
    target_ids = processor.tokenizer.encode(target, add_special_tokens=False)
    added = torch.tensor([target_ids])
    for key, value in [("input_ids", added), ("attention_mask", 1), ("token_type_ids", 0), ("mm_token_type_ids", 0)]:
        if key in inputs:
            inputs[key] = torch.cat([inputs[key], torch.zeros_like(added) + value], 1)
    if change:
        change(inputs)
    with torch.no_grad():
        logits = model(**inputs, logits_to_keep=len(target_ids) + 1).logits[0, :-1]
    return prompt_ids, target_ids, logits.log_softmax(-1).gather(1, added[0, :, None])[:, 0].numpy()


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    settings: str  # A published model's, in the shared data, or a `model_type`.
    template: str
    tokens: dict  # The tokenizer's name for each marker, and its spelling.
    processor: str
    pictures: dict = field(default_factory=dict)
    cut: dict = field(default_factory=dict)


TEXT = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
VISION = {"hidden_size": 64, "intermediate_size": 77, "num_hidden_layers": 2, "num_attention_heads": 2}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}

SMOLVLM_TEMPLATE = (
    "{% for message in messages %}User:{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}\n{% endfor %}Assistant:"
)
SMOLVLM_TOKENS = {
    "image_token": "<image>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
    "end_of_utterance_token": "<end_of_utterance>",
}
GEMMA3_TOKENS = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
GEMMA4_TOKENS = {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
GEMMA4_TOKENS |= {"boa_token": "<|audio>", "eoa_token": "<audio|>", "audio_token": "<|audio|>"}
GEMMA4_TOKENS |= {"video_token": "<|video|>"}
GEMMA4_TEXT = TEXT | {"num_hidden_layers": 4, "global_head_dim": 32, "sliding_window": 200}
GEMMA4_TEXT |= {"layer_types": ["sliding_attention", "full_attention"] * 2}
GEMMA4_VISION = VISION | {"num_key_value_heads": 2, "head_dim": 32, "position_embedding_size": 200}
QWEN_TOKENS = {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
QWEN_TOKENS |= {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
QWEN_PICTURES = HALVES | {"patch_size": 16, "size": {"shortest_edge": 65536, "longest_edge": 16777216}}
QWEN_VISION = {"hidden_size": 48, "intermediate_size": 77, "depth": 3, "num_heads": 2, "out_hidden_size": 64}
QWEN_VISION |= {"num_position_embeddings": 144}
QWEN_ROPE = {"rope_type": "default", "rope_theta": 300.0, "mrope_interleaved": True}
DELTA_NET = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2}
DELTA_NET |= {"linear_num_value_heads": 4, "layer_types": ["linear_attention", "full_attention"] * 2}

FAMILIES = [
    Family(
        "smolvlm",
        "smolvlm",
        "",
        SMOLVLM_TOKENS,
        "Idefics3",
        {"size": {"longest_edge": 360}, "max_image_size": {"longest_edge": 120}},
        {
            "scale_factor": 2,
            "text_config": TEXT
            | {
                "model_type": "llama",
                "architectures": ["VLlama3ForCausalLM"],
                "num_hidden_layers": 2,
                "max_position_embeddings": 2048,
            },
            # As in the largest model, whose patches leave the last pixels of a tile out.
            "vision_config": VISION | {"image_size": 120, "patch_size": 14},
        },
    ),
    Family(
        "gemma3",
        "gemma-3-27b",
        "gemma3",
        GEMMA3_TOKENS,
        "Gemma3",
        {"size": {"height": 896, "width": 896}},
        {
            "text_config": TEXT | {"num_hidden_layers": 6, "query_pre_attn_scalar": 16, "sliding_window": 200},
            "vision_config": VISION | {"num_attention_heads": 1},
        },
    ),
    Family(
        "qwen3_5",
        "Qwen3.5-27B",
        "Qwen3.5-4B",
        QWEN_TOKENS,
        "Qwen3VL",
        QWEN_PICTURES,
        {
            "text_config": TEXT
            | DELTA_NET
            | {"num_hidden_layers": 4, "full_attention_interval": 2}
            | {"rope_parameters": QWEN_ROPE | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5}},
            "vision_config": QWEN_VISION,
        },
    ),
    Family(
        "qwen3_vl",
        "qwen3_vl",
        "Qwen3.5-4B",
        QWEN_TOKENS,
        "Qwen3VL",
        QWEN_PICTURES,
        {
            "text_config": TEXT | {"num_hidden_layers": 3, "rope_parameters": QWEN_ROPE | {"mrope_section": [4, 2, 2]}},
            "vision_config": QWEN_VISION | {"deepstack_visual_indexes": [0, 2]},
        },
    ),
    Family(
        "gemma4_e2b",
        "gemma-4-E2B-it",
        "google-gemma-4-31B-it",
        GEMMA4_TOKENS,
        "Gemma4",
        cut={
            "text_config": GEMMA4_TEXT | {"num_kv_shared_layers": 2, "hidden_size_per_layer_input": 8},
            "vision_config": GEMMA4_VISION,
            "audio_config": {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
            | {"output_proj_dims": 40, "subsampling_conv_channels": [128, 4]},
        },
    ),
    Family(
        "gemma4_large",
        "gemma-4-26B-A4B-it",
        "google-gemma-4-31B-it",
        GEMMA4_TOKENS,
        "Gemma4",
        cut={
            "text_config": GEMMA4_TEXT
            | {"enable_moe_block": False, "num_experts": None, "top_k_experts": None, "moe_intermediate_size": None},
            "vision_config": GEMMA4_VISION,
        },
    ),
]


def build_processor(family, folder, shared_data):
    import transformers

    write_tokenizer(folder)
    tokenizer = transformers.TokenizersBackend(
        tokenizer_file=str(folder / "tokenizer.json"),
        bos_token=END,
        eos_token=END,
        pad_token=END,
        extra_special_tokens=family.tokens,
    )
    parts = {"tokenizer": tokenizer, "chat_template": SMOLVLM_TEMPLATE}
    if family.template:
        parts["chat_template"] = (shared_data / "chat-templates" / f"{family.template}.jinja").read_text()
    pictures = "Qwen2VL" if family.processor == "Qwen3VL" else family.processor
    parts["image_processor"] = getattr(transformers, pictures + "ImageProcessor")(**family.pictures)
    if family.processor in ("Gemma4", "Qwen3VL"):
        parts["video_processor"] = getattr(transformers, family.processor + "VideoProcessor")()
    if family.processor == "Gemma4":
        parts["feature_extractor"] = transformers.Gemma4AudioFeatureExtractor()
    if family.processor == "Idefics3":
        parts["image_seq_len"] = 16
    return getattr(transformers, family.processor + "Processor")(**parts)


def build_model(family, tokenizer, shared_data):
    """With weights that make attention sharp and bounds that bite, and that are exact in half precision."""
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText

    published = shared_data / "configs" / f"{family.settings}.json"
    config = json.loads(published.read_text()) if published.exists() else {"model_type": family.settings}
    for key, value in family.cut.items():
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    config["text_config"] |= {"vocab_size": len(tokenizer), "eos_token_id": END_ID, "bos_token_id": END_ID}
    config["text_config"].setdefault("pad_token_id", END_ID)
    if "vocab_size_per_layer_input" in config["text_config"]:
        config["text_config"]["vocab_size_per_layer_input"] = len(tokenizer)
    config["eos_token_id"] = config["pad_token_id"] = END_ID
    for name, spelling in family.tokens.items():
        key = f"{name}_index" if f"{name}_index" in config else f"{name}_id"
        config[key] = tokenizer.convert_tokens_to_ids(spelling)
    model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(**config), dtype=torch.float32).eval()

    random = torch.Generator().manual_seed(1)
    for name, weights in model.state_dict().items():
        values = torch.randn(weights.shape, generator=random)
        if name.endswith(("put_min", "put_max")):
            values = (1.5 + 0.2 * values) * (1 if name.endswith("max") else -1)
        elif name.endswith("A_log"):
            values -= 2
        elif "gemma4" in family.name and name.endswith("q_norm.weight"):  # Nothing else scales its scores.
            values = 0.1 * values + 0.4
        elif "position_embedding" in name or "pos_embed" in name:
            values *= 0.7
        elif weights.dim() > 1:
            values *= 1.3 * weights[0].numel() ** -0.5
        else:
            adds_one = family.name in ("gemma3", "qwen3_5") and not any(
                word in name for word in ("linear_attn", "vision_tower", "visual")
            )
            values = 0.25 * values + (name.endswith(("weight", "layer_scalar", "std_scale")) and not adds_one)
        weights.copy_(values.half())
    return model


def scores(model, messages, target):
    """dunnock's ids for the prompt, and its log-probability for each of the target's."""
    chat = model.conversation()
    size = chat.send(messages, max_tokens=1).prompt_tokens
    session = chat.session()
    session.rewind(size)
    return session.tokens, np.array(session.score([target])[0].logprobs)
