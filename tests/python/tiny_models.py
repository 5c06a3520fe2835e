"""Tiny random models in the layout of Hugging Face, made without torch."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

END = "<|endoftext|>"
VOCABULARY = 259
END_ID = VOCABULARY - 1


def write_json(path, value):
    path.write_text(json.dumps(value))


def edit_json(path, **changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def write_tokenizer(folder):
    """Each ASCII character is one token. llama.cpp insists on some merges, so there are two for other text."""
    merges = [("Ã", "©"), ("Ã", "¨")]
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + ["".join(pair) for pair in merges]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(END, normalized=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "GPT2Tokenizer", "bos_token": END, "eos_token": END, "add_bos_token": False}
    write_json(folder / "tokenizer_config.json", settings)
    return tokenizer


def llama_tensors(width=32, hidden=64, layers=2):
    """For four heads and two KV heads, with tied embeddings."""
    shapes = {"embed_tokens": (VOCABULARY, width), "norm": (width,)}
    for layer in range(layers):
        for name, shape in {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (width // 2, width),
            "self_attn.v_proj": (width // 2, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (hidden, width),
            "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }.items():
            shapes[f"layers.{layer}.{name}"] = shape
    random = np.random.default_rng(1)
    return {
        f"model.{name}.weight": (
            random.normal(0, shape[1] ** -0.5, shape) if len(shape) == 2 else random.uniform(0.5, 1.5, shape)
        ).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_llama(folder, width=32, hidden=64, layers=2):
    folder.mkdir()
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "tie_word_embeddings": True,
        "eos_token_id": END_ID,
    }
    write_json(folder / "config.json", config)
    save_file(llama_tensors(width, hidden, layers), folder / "model.safetensors")
    write_tokenizer(folder)
    return folder


def rewrite_gguf(path, settings=None, tensors=True, more_tensors=None, renamed=None):
    """Writes a copy beside the file. A setting of None is left out. `renamed` maps parts of tensors' names."""
    reader = gguf.GGUFReader(path)
    output = path.with_name("changed.gguf")
    values = {key: (field.contents(), *field.types) for key, field in reader.fields.items() if "." in key}
    for key, value in (settings or {}).items():
        values.pop(key, None)
        if value is not None:
            values[key] = value, gguf.GGUFValueType.get_type(value)
    was, architecture = reader.fields["general.architecture"].contents(), values.pop("general.architecture")[0]
    writer = gguf.GGUFWriter(output, architecture)
    for key, value in values.items():
        if not key.startswith("GGUF."):
            writer.add_key_value(architecture + key[len(was) :] if key.startswith(f"{was}.") else key, *value)
    for tensor in reader.tensors if tensors else []:
        name = tensor.name
        for old, new in (renamed or {}).items():
            name = name.replace(old, new)
        writer.add_tensor(name, tensor.data)
    for name, data in (more_tensors or {}).items():
        writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output
