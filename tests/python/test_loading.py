"""What loading makes of a model's files: damaged ones, unsupported ones, and the settings beside the weights."""

import json
import shutil

import numpy as np
import pytest
from conftest import capped
from safetensors.numpy import save_file
from tiny_models import edit_json, llama_tensors, rewrite_gguf, write_json, write_llama
from tokenizers import Tokenizer

EMBEDDING = "model.embed_tokens.weight"
INDEX = "model.safetensors.index.json"


@pytest.fixture
def model(tmp_path):
    return write_llama(tmp_path / "model")


def logprobs(dunnock, model):
    return dunnock.json("score", model, "--prompt", "A", " small brown bird")["targets"][0]["logprobs"]


def generate(dunnock, model, *flags):
    return dunnock.json("run", model, "Hi", "--max-tokens", 12, *flags)["candidates"][0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "mamba"}, '"mamba" is not supported (known: bert, gemma3, gemma3_text, gemma4, '),
        ({"model_type": 7}, "model_type"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "32"}, "hidden_size"),
        ({"hidden_size": 0}, "hidden_size is 0"),
        ({"hidden_size": 32.5}, "hidden_size is 32.5"),
        ({"hidden_size": 2**62}, "hidden_size"),
        ({"hidden_size": 64}, "embed_tokens"),
        ({"intermediate_size": 65}, "gate_proj"),
        ({"vocab_size": 300}, "embed_tokens"),
        ({"num_hidden_layers": -1}, "num_hidden_layers is -1"),
        ({"num_hidden_layers": 1024}, "layers.2.self_attn.q_proj.weight is missing"),
        ({"num_hidden_layers": 50_000_000}, "num_hidden_layers is 50000000, more than the limit of 1024"),
        ({"model_type": "a\nb\x1b"}, r'"a\nb\x1b" is not supported'),
        ({"model_type": "qwen3_5", "head_dim": 2**26}, "head_dim gives heads of 67108864 values, more than the limit"),
        ({"model_type": "lfm2", "block_ffn_dim_multiplier": float("nan")}, "block_ffn_dim_multiplier is nan"),
        ({"model_type": "gemma4", "global_head_dim": 9}, "cannot pair a head's 9 values"),
        ({"hidden_act": "x" * 10_000}, "xxx..."),
        ({"num_hidden_layers": 1}, "model.layers.1."),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_key_value_heads": 3}, "does not divide"),
        ({"num_attention_heads": 32, "num_key_value_heads": 16}, "do not form pairs"),
        ({"max_position_embeddings": 10**12}, "max_position_embeddings"),
        ({"rms_norm_eps": float("nan")}, "rms_norm_eps"),
        ({"rms_norm_eps": -1}, "rms_norm_eps"),
        ({"rms_norm_eps": None}, "rms_norm_eps is null"),
        ({"rope_theta": None}, "rope_theta is null"),
        ({"rope_theta": 0}, "rope_theta"),
        ({"rope_theta": 1e-9}, "absurd rotation"),
        ({"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ({"attention_bias": True}, "q_proj.bias is missing"),
        ({"hidden_act": "relu"}, 'hidden_act is "relu"'),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ({"num_local_experts": 8}, "num_local_experts"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"is_causal": False}, "is_causal"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_scaling": "linear"}, "rope_scaling"),
        ({"rope_scaling": {"type": "linear"}}, "factor is missing"),
        ({"rope_scaling": {"rope_type": "axial"}}, '"axial" is not supported'),
        ({"rope_parameters": {"rope_type": "default", "llama_4_scaling_beta": 0.1}}, "llama_4_scaling_beta"),
        ({"rope_scaling": {"type": "longrope", "short_factor": [1], "long_factor": [1]}}, "1 entries for 4"),
        ({"model_type": "mistral", "layer_types": ["full_attention"]}, "1 entries for 2 layers"),
        ({"model_type": "mistral", "layer_types": ["chunked_attention"] * 2}, '"chunked_attention" is not supported'),
        ({"model_type": "mistral", "sliding_window": -4}, "sliding_window is -4"),
        ({"model_type": "gpt2", "scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ({"model_type": "gpt2", "n_embd": 32, "n_head": 5}, "does not divide"),
        ({"top_p": 7}, "generation settings"),
        ({"typical_p": 0.9}, "typical_p"),
        ({"num_beams": 4}, "num_beams"),
        ({"forced_bos_token_id": 0}, "forced_bos_token_id"),
        ({"sequence_bias": [[[5], 2.0]]}, "sequence_bias"),
        ({"bad_words_ids": [[5, 6]]}, "only single tokens"),
        ({"model_type": "qwen3_5", "output_gate_type": "sigmoid"}, 'output_gate_type is "sigmoid"'),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_bad_config(dunnock, model, changes, cause):
    edit_json(model / "config.json", **changes)
    assert cause in dunnock.error("run", model, "Hi", "--threads", 1, caps=capped(2, 200))


def shard(model, tensors):
    (model / "model.safetensors").unlink()
    places = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(tensors)}
    for part in set(places.values()):
        save_file({name: values for name, values in tensors.items() if places[name] == part}, model / part)
    write_json(model / INDEX, {"weight_map": places})


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "generation_config.json",
        "model.safetensors",
        INDEX,
        "part-1.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "chat_template.json",
        "chat_template.jinja",
        "additional_chat_templates/tool_use.jinja",
    ],
)
def test_what_stands_in_place_of_a_file_is_named(dunnock, model, name):
    def error():
        message = dunnock.error("run", model, "Hi")
        assert name in message
        return message

    if name in (INDEX, "part-1.safetensors"):
        shard(model, llama_tensors())
    path = model / name
    path.parent.mkdir(exist_ok=True)
    whole = path.read_bytes() if path.exists() else b'{"note": "any other file"}'
    stand_ins = {
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\r\noid sha256:5af5\r\nsize 269060552\r\n",
        "HTML page": b"<!DOCTYPE html>\n<html>",
    }
    if path.suffix != ".jinja":  # Half a template may well be a template, and transformers saves empty ones.
        stand_ins |= {"is empty": b"", "cut short": whole[: len(whole) // 2]}
    for cause, content in stand_ins.items():
        path.write_bytes(content)
        assert cause in error()
    path.unlink()
    path.symlink_to("a blob that is gone")
    assert "no such file" in error()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("config.json", "config.json"), ("model.safetensors", "safetensors"), ("tokenizer.json", "tokenizer")],
)
def test_missing_file(dunnock, model, name, cause):
    (model / name).unlink()
    assert cause in dunnock.error("run", model, "Hi")


def test_tensor_that_the_config_does_not_call_for(dunnock, model):
    extra = "model.layers.0.self_attn.q_norm.weight"
    save_file(llama_tensors() | {extra + "\n": np.ones(8, np.float32)}, model / "model.safetensors")
    assert extra in dunnock.error("run", model, "Hi")


def test_an_empty_chat_template_stops_only_a_chat(dunnock, model):
    expected = logprobs(dunnock, model)
    (model / "chat_template.jinja").touch()
    assert logprobs(dunnock, model) == expected
    assert "the chat template made an empty prompt" in dunnock("chat", model, stdin="Hi\n", status=1).stderr


def test_one_file_of_a_folder_is_no_model(dunnock, model):
    for name in ["model.safetensors", "config.json"]:
        assert "name its folder" in dunnock.error("run", model / name, "Hi")


def ones(*shape):
    return np.ones(shape, np.float16)


def write_narrow(folder, mixer, hidden=1, vocabulary=2, **config):
    """One layer of width 1. `mixer` has the tensors of what is not Llama's attention."""
    attention = {f"self_attn.{name}_proj.weight": ones(2, 1) for name in "qkv"}
    attention["self_attn.o_proj.weight"] = ones(1, 2)
    layer = (mixer or attention) | {
        "input_layernorm.weight": ones(1),
        "post_attention_layernorm.weight": ones(1),
        "mlp.gate_proj.weight": ones(hidden, 1),
        "mlp.up_proj.weight": ones(hidden, 1),
        "mlp.down_proj.weight": ones(1, hidden),
    }
    ends = {"embed_tokens.weight": ones(vocabulary, 1), "norm.weight": ones(1)}
    save_file(ends | {f"layers.0.{name}": values for name, values in layer.items()}, folder / "model.safetensors")
    sizes = dict.fromkeys(["hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
    usual = {"model_type": "llama", "head_dim": 2, "intermediate_size": hidden, "tie_word_embeddings": True}
    write_json(folder / "config.json", sizes | usual | config)


def write_delta_net(folder, size):
    mixer = {
        "in_proj_qkv.weight": ones(3 * size, 1),
        "in_proj_z.weight": ones(size, 1),
        "in_proj_a.weight": ones(1, 1),
        "in_proj_b.weight": ones(1, 1),
        "conv1d.weight": ones(3 * size, 1, 4),
        "dt_bias": ones(1),
        "A_log": ones(1),
        "norm.weight": ones(size),
        "out_proj.weight": ones(1, size),
    }
    sizes = {f"linear_{name}_head_dim": size for name in ["key", "value"]}
    heads = {f"linear_num_{name}_heads": 1 for name in ["key", "value"]}
    mixer = {f"linear_attn.{name}": values for name, values in mixer.items()}
    write_narrow(folder, mixer, model_type="qwen3_5", head_dim=8, **sizes, **heads)


@pytest.mark.parametrize(
    ("write", "fits", "too_large"),
    [
        (write_delta_net, 1000, 30_000),
        (lambda folder, size: write_narrow(folder, None, hidden=size), 100_000, 1_000_000),
        (lambda folder, size: write_narrow(folder, None, vocabulary=size), 300_000, 4_000_000),
    ],
    ids=["state", "layer", "vocabulary"],
)
def test_a_small_file_cannot_ask_for_much_memory(dunnock, tmp_path, write, fits, too_large):
    bench = "bench", tmp_path, "--prefill", 32, "--decode", 1, "--repeat", 1, "--threads", 1
    write(tmp_path, fits)
    dunnock(*bench, caps=capped(5, 500))
    write(tmp_path, too_large)
    assert "out of proportion" in dunnock.error(*bench, caps=capped(2, 200))


def test_the_longest_context_costs_nothing_until_it_is_used(dunnock, model):
    edit_json(model / "config.json", max_position_embeddings=2**26)
    dunnock("run", model, "Hi", "--max-tokens", 2, "--threads", 1, caps=capped(2, 200))


def test_too_many_end_tokens(dunnock, tmp_path):
    write_narrow(tmp_path, None, vocabulary=300_000, eos_token_id=list(range(300_000)))
    assert "end tokens are more than the limit of 1024" in dunnock.error("info", tmp_path, caps=capped(2, 200))


def test_too_many_shards_or_tensors(dunnock, model):
    empty = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    header = json.dumps(dict.fromkeys(range(2**18 + 1), empty)).encode()
    (model / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    assert "more tensors than the limit of 262144" in dunnock.error("info", model, caps=capped(10, 1000))
    (model / "model.safetensors").unlink()
    write_json(model / INDEX, {"weight_map": {i: str(i) for i in range(4097)}})
    assert "more shards than the limit of 4096" in dunnock.error("info", model, caps=capped(2, 200))


@pytest.fixture
def model_gguf(dunnock, model):
    dunnock("quantize", model, model.with_suffix(".gguf"), "--type", "f16")
    return model.with_suffix(".gguf")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"general.architecture": "rwkv7"}, '"rwkv7" is not supported (known: bert, gemma-embedding, gemma3, gemma4, '),
        ({"llama.block_count": 3}, "blk.2.attn_q.weight is missing"),
        ({"llama.embedding_length": "wide"}, "llama.embedding_length"),
        ({"llama.attention.head_count": 0}, "llama.attention.head_count is 0"),
        ({"llama.attention.head_count_kv": [2, 1]}, "differs between layers"),
        ({"llama.attention.value_length": 4}, "value_length"),
        ({"llama.attention.causal": False}, "causal"),
        ({"llama.expert_count": 8}, "llama.expert_used_count is missing"),
        ({"llama.rope.dimension_count": 10}, "dimension_count is 10"),
        ({"llama.rope.scaling.type": "spi\nral"}, r"spi\nral"),
        ({"llama.attention.head_count_kv": [2] * 1025}, "more than the limit of 1024 layers"),
        ({"llama.attention.scale": 0.5}, "llama.attention.scale is set"),
        ({"llama.attention.max_alibi_bias": 8.0}, "max_alibi_bias is set"),
        ({"llama.attention.sliding_window_pattern": 2}, "sliding_window_pattern is set"),
        ({"llama.logit_scale": 2.0}, "llama.logit_scale is set"),
        ({"llama.hidden_activation": "relu"}, "hidden_activation is set"),
        ({"llama.rope.new\nkey": 3}, r"llama.rope.new\nkey is set"),
        ({"general.sampling.mirostat": 2}, "general.sampling.mirostat"),
        ({"general.sampling.penalty_repeat": 1.1, "general.sampling.penalty_last_n": 64}, "penalty_last_n"),
        ({"tokenizer.ggml.remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
        ({"general.type": "adapter"}, "is an adapter file"),
        ({"general.quantization_version": 3}, "quantization version 3"),
        ({"general.sampling.top_p": float("nan")}, "top_p must be"),
        ({"llama.rope.scaling.type": "longrope"}, "rope_factors_short.weight is missing"),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_bad_gguf_settings(dunnock, model_gguf, settings, cause):
    assert cause in dunnock.error("run", rewrite_gguf(model_gguf, settings), "Hi")


def test_neutral_gguf_settings_change_nothing(dunnock, model_gguf):
    settings = {"llama.expert_count": 0, "llama.attention.head_count_kv": [2, 2], "llama.rope.scaling.factor": 0.0}
    settings |= {
        "llama.tensor_data_layout": "Meta AI original pth",
        "llama.use_parallel_residual": True,
        "llama.ssm.conv_kernel": 4,
        "llama.unheard_of": 0,
        "general.sampling.mirostat": 0,
        "general.sampling.mirostat_tau": 5.0,
        "general.sampling.penalty_last_n": 64,
        "tokenizer.ggml.remove_extra_whitespaces": False,
    }
    assert logprobs(dunnock, rewrite_gguf(model_gguf, settings)) == logprobs(dunnock, model_gguf)


def test_vocabulary_alone_tokenizes_but_does_not_run(dunnock, model, model_gguf):
    vocabulary = rewrite_gguf(model_gguf, tensors=False)
    assert dunnock.json("tokenize", vocabulary, "café")["tokens"] == dunnock.json("tokenize", model, "café")["tokens"]
    assert "only a vocabulary" in dunnock.error("run", vocabulary, "Hi")


def test_bench_and_quantize_need_no_tokenizer(dunnock, model):
    (model / "tokenizer.json").unlink()
    dunnock("quantize", model, model.with_suffix(".gguf"))
    for source in [model, model.with_suffix(".gguf")]:
        assert dunnock.json("bench", source, "--prefill", 8, "--decode", 2)["decode_tokens_per_s"] > 0


def test_shards_prefixes_and_old_buffers_change_nothing(dunnock, model):
    expected = logprobs(dunnock, model)
    tensors = {name.removeprefix("model."): values for name, values in llama_tensors().items()}
    shard(model, tensors | {"layers.0.self_attn.rotary_emb.inv_freq": np.ones(4, np.float32)})
    assert logprobs(dunnock, model) == expected


def test_head_that_repeats_the_embedding_is_kept_once(dunnock, model):
    tensors = llama_tensors()
    head = tensors[EMBEDDING].copy()
    save_file(tensors | {"lm_head.weight": head}, model / "model.safetensors")
    assert "tied embeddings" in dunnock("info", model).stdout
    head[-1, -1] += 1
    save_file(tensors | {"lm_head.weight": head}, model / "model.safetensors")
    assert "tied embeddings" not in dunnock("info", model).stdout


def test_tied_weights_may_have_the_name_of_the_head(dunnock, model):
    expected = logprobs(dunnock, model)
    tensors = llama_tensors()
    tensors["lm_head.weight"] = tensors.pop(EMBEDDING)
    save_file(tensors, model / "model.safetensors")
    assert logprobs(dunnock, model) == expected
    edit_json(model / "config.json", tie_word_embeddings=False)
    assert "embed_tokens.weight is missing" in dunnock.error("run", model, "Hi")


def test_yarn_stretches_the_stated_context(dunnock, model):
    edit_json(
        model / "config.json", rope_scaling={"type": "yarn", "factor": 4, "original_max_position_embeddings": 256}
    )
    dunnock("quantize", model, model.with_suffix(".gguf"))
    for source in [model, model.with_suffix(".gguf")]:
        assert dunnock.json("run", source, "x" * 1000, "--max-tokens", 1)["prompt_tokens"] == 1000
        assert "1024" in dunnock.error("run", source, "x" * 1024)


def test_generation_settings_are_defaults(dunnock, model):
    greedy = generate(dunnock, model, "--temperature", 0)
    assert generate(dunnock, model, "--seed", 1) != greedy
    write_json(model / "generation_config.json", {"do_sample": False})
    assert generate(dunnock, model, "--seed", 1) == greedy
    write_json(model / "generation_config.json", {"do_sample": True, "top_k": 1})
    assert generate(dunnock, model, "--seed", 1) == greedy
    assert generate(dunnock, model, "--seed", 1, "--top-k", 0) != greedy


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "temperature 0.7, min-p 0.05"),
        ({"do_sample": True}, "temperature 0.7, min-p 0.05"),
        ({"top_k": 0, "top_p": 1.0, "temperature": None}, "temperature 0.7, min-p 0.05"),
        ({"typical_p": 1.0, "num_beams": 1, "min_length": 0, "bad_words_ids": None}, "temperature 0.7, min-p 0.05"),
        ({"temperature": 1.0}, "temperature 1"),
        ({"do_sample": True, "min_p": 0.0}, "temperature 1"),
        ({"top_k": 5}, "temperature 1, top-k 5"),
        ({"do_sample": False, "temperature": 0.6, "typical_p": 0.5}, "temperature 0"),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
def test_the_default_sampling_serves_only_a_model_that_states_none(dunnock, model, settings, expected):
    write_json(model / "generation_config.json", settings)
    dunnock("quantize", model, model.with_suffix(".gguf"), "--type", "f16")
    flags = expected.replace("temperature", "--temperature").replace(", ", " --").split()
    for source in [model, model.with_suffix(".gguf")]:
        assert any(line.endswith(expected) for line in dunnock("info", source).stdout.splitlines())
        assert generate(dunnock, source, "--seed", 1) == generate(dunnock, source, "--seed", 1, *flags)


def test_bad_words_are_banned(dunnock, model):
    first = generate(dunnock, model, "--temperature", 0)["tokens"][0]
    write_json(model / "generation_config.json", {"bad_words_ids": [[first]]})
    assert first not in generate(dunnock, model, "--temperature", 0)["tokens"]


def test_stop_strings_are_used_or_refused(dunnock, model):
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    markers = [f"<end{i}>" for i in range(4)]
    tokenizer.add_special_tokens(markers)
    tokenizer.save(str(model / "tokenizer.json"))
    tensors = llama_tensors()
    save_file(
        tensors | {EMBEDDING: np.vstack([tensors[EMBEDDING], tensors[EMBEDDING][:4]])}, model / "model.safetensors"
    )
    edit_json(model / "config.json", vocab_size=tokenizer.get_vocab_size())
    last = tokenizer.token_to_id(markers[-1])
    write_json(model / "generation_config.json", {"stop_strings": markers, "suppress_tokens": list(range(last))})
    dunnock("quantize", model, model.with_suffix(".gguf"), "--type", "f16")
    for source in [model, model.with_suffix(".gguf")]:
        assert generate(dunnock, source)["tokens"] == [last]
    write_json(model / "generation_config.json", {"stop_strings": "User:"})
    assert "stop_strings" in dunnock.error("run", model, "Hi")


def test_quantize_says_that_a_model_has_no_window(dunnock, tmp_path):
    model = write_llama(tmp_path / "Mistral-7B-v0.1")
    edit_json(model / "config.json", max_position_embeddings=32768)
    dunnock("quantize", model, tmp_path / "out.gguf", "--type", "f16")
    assert "a window of" not in dunnock("info", tmp_path / "out.gguf").stdout
    silent = rewrite_gguf(tmp_path / "out.gguf", {"llama.attention.sliding_window": None})
    assert "a window of 4096 tokens in 2 layers" in dunnock("info", silent).stdout


def test_every_end_token_stops(dunnock, model):
    first = generate(dunnock, model, "--temperature", 0)["tokens"][0]
    write_json(model / "generation_config.json", {"eos_token_id": [258, 257, 256, first]})
    dunnock("quantize", model, model.with_suffix(".gguf"), "--type", "f16")
    for source in [model, model.with_suffix(".gguf")]:
        candidate = generate(dunnock, source, "--temperature", 0)
        assert (candidate["tokens"], candidate["finish_reason"]) == ([first], "stop")


def test_where_chat_templates_are_found(dunnock, model):
    def prompt_tokens():
        return dunnock.json("run", model, "Hi", "--max-tokens", 1)["prompt_tokens"]

    question = "{{ messages[0].content }}"
    assert prompt_tokens() == 2
    write_json(model / "chat_template.json", {"chat_template": question + "abc"})
    assert prompt_tokens() == 5
    named = [{"name": "tool_use", "template": "x"}, {"name": "default", "template": question + "{{ pad_token }}"}]
    edit_json(model / "tokenizer_config.json", chat_template=named, pad_token={"content": "abcd"})
    assert prompt_tokens() == 6
    (model / "chat_template.jinja").write_text(question + "abcde", encoding="utf-8-sig")
    assert prompt_tokens() == 7


def test_saved_session_follows_the_weights(dunnock, model, tmp_path):
    def saved_by(source, name):
        dunnock("run", source, "xyzzy", "--max-tokens", 1, "--top-k", 1, "--save-session", tmp_path / name)
        return "--load-session", tmp_path / name, "--temperature", 0

    session = saved_by(model, "session")
    copy = shutil.copytree(model, tmp_path / "copy", copy_function=shutil.copy)
    expected = generate(dunnock, model, *session)
    assert generate(dunnock, copy, *session) == expected

    # An edit too small for the fingerprint to see must not be answered from the old KV cache.
    tensors = llama_tensors()
    tensors["model.layers.0.self_attn.v_proj.weight"][1] *= 1.01
    save_file(tensors, copy / "model.safetensors")
    assert generate(dunnock, copy, *session) == generate(dunnock, copy, *saved_by(copy, "fresh")) != expected

    tensors["model.layers.0.self_attn.v_proj.weight"] *= 1.01
    save_file(tensors, copy / "model.safetensors")
    assert "model" in dunnock.error("run", copy, "Hi", *session)


def test_a_session_moves_between_the_files_of_one_model_alone(dunnock, model, tmp_path):
    def quantized(source, kind):
        dunnock("quantize", source, tmp_path / f"{source.name}-{kind}.gguf", "--type", kind)
        return tmp_path / f"{source.name}-{kind}.gguf"

    def saved_by(source):
        path = tmp_path / f"{source.name}.session"
        dunnock("run", source, "xyzzy", "--max-tokens", 1, "--top-k", 1, "--save-session", path)
        return "--load-session", path, "--temperature", 0

    # With one token to choose from, every file saves the same tokens.
    write_json(model / "generation_config.json", {"suppress_tokens": list(range(1, 259))})
    files = [model, *(quantized(model, kind) for kind in ("f16", "q8_0", "q4_0"))]
    sessions = [saved_by(source) for source in files]
    for source, own in zip(files, sessions, strict=True):
        assert all(generate(dunnock, source, *session) == generate(dunnock, source, *own) for session in sessions)

    other = shutil.copytree(model, tmp_path / "other")
    for changed in (EMBEDDING, "o_proj", "up_proj", "down_proj", "layers.1.input_layernorm"):
        tensors = {name: values[::-1].copy() if changed in name else values for name, values in llama_tensors().items()}
        save_file(tensors, other / "model.safetensors")
        assert "another model" in dunnock.error("run", quantized(other, "q4_0"), "Hi", *sessions[2])
