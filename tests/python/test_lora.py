"""LoRA adapters against peft, and through the command line, the server and Python."""

import json
import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import gguf
import llama_cpp_tools
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from served_models import client_of, logged, serve, write_babbler
from stand_in_hub import Hub
from test_architectures import BOUND, CASES, TEXT, build_model
from tiny_models import VOCABULARY, edit_json, llama_tensors, rewrite_gguf, write_json, write_llama, write_tokenizer

import dunnock as package

CASE = {case.name: case for case in CASES}
LLAMA_MODULES = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
# Each has the case of its model, and what it changes in a rank of 5 on every linear layer.
ADAPTERS = {
    "llama": ("llama-linear-biases", {"target_modules": [*LLAMA_MODULES, "lm_head", "embed_tokens"]}),
    "tied-embedding": ("granite", {"target_modules": ["embed_tokens"]}),
    "tied-head": ("llama3", {"target_modules": ["lm_head", "k_proj"]}),
    "patterns": (
        "llama3",
        {"use_rslora": True, "rank_pattern": {"up_proj": 19}, "alpha_pattern": {r"1\.self_attn\..*": 1, "q_proj": 6}},
    ),
    "some-layers": ("qwen3", {"target_modules": ["q_proj", "v_proj"], "layers_to_transform": [0, 2]}),
    "transposed": ("gpt2", {"fan_in_fan_out": True}),
    "fused": ("phi4-short", {}),
    "fused-in-folders": ("granite4", {"target_modules": ["q_proj", "input_linear", "output_linear"]}),
    "delta-net": ("qwen3.5", {}),
    "convolution": ("lfm2", {}),
    "layer-inputs": ("gemma4", {}),
    "mixture": ("qwen3.5-moe", {"target_modules": ["q_proj", "out_proj", "shared_expert.up_proj"]}),
    "multimodal": ("gemma3-multimodal", {"target_modules": ["q_proj", "down_proj"]}),
}
CONVERTED = ["llama", "fused", "delta-net"]

CONVERT = """
import runpy, sys
source, *folders = sys.argv[1:]
sys.path[:0] = [source, source + "/gguf-py"]
for folder in folders:
    sys.argv = ["convert", folder + "/adapter", "--base", folder + "/model", "--outfile", folder + "/adapter.gguf"]
    runpy.run_path(source + "/convert_lora_to_gguf.py", run_name="__main__")
"""


def add_random_adapter(model, name="default", seed=2, **options):
    import peft
    import torch

    config = peft.LoraConfig(**{"r": 5, "lora_alpha": 8, "target_modules": "all-linear"} | options)
    if isinstance(model, peft.PeftModel):
        model.add_adapter(name, config)
    else:
        model = peft.get_peft_model(model, config, name)
    random = torch.Generator().manual_seed(seed)
    for path, weights in model.named_parameters():
        # Training on text leaves a tower's B as zeros.
        if "lora_" in path and f".{name}" in path and "vision" not in path:
            spread = 0.2 if "embedding" in path else 0.45 * weights.shape[1] ** -0.5
            weights.data = spread * torch.randn(weights.shape, generator=random)
    return model.eval()


def reference_logprobs(model, ids):
    import torch

    with torch.no_grad():
        logits = model(input_ids=torch.tensor([ids])).logits[0, :-1]
    return logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].numpy()


@pytest.fixture(scope="module")
def made(dunnock, tmp_path_factory):
    """Gives a folder with `model`, `model.gguf` and `adapter`, and peft's log-probabilities."""

    @cache
    def make(name):
        case, options = ADAPTERS[name]
        folder, model = tmp_path_factory.mktemp(name), build_model(CASE[case])
        model.save_pretrained(folder / "model")
        ids = write_tokenizer(folder / "model").encode(TEXT[:60]).ids
        dunnock("quantize", folder / "model", folder / "model.gguf", "--type", "f16")
        model = add_random_adapter(model, **options)
        model.save_pretrained(folder / "adapter", save_embedding_layers=name in ("llama", "tied-embedding"))
        return folder, reference_logprobs(model, ids)

    return make


@pytest.fixture
def score(dunnock):
    def logprobs(model, *flags):
        result = dunnock.json("score", model, *flags, "--threads", 1, "--prompt", TEXT[0], TEXT[1:60])
        return np.array(result["targets"][0]["logprobs"])

    return logprobs


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ADAPTERS)
def test_a_folder_matches_peft_on_either_kind_of_model(made, score, name):
    folder, expected = made(name)
    for model in ("model", "model.gguf"):
        assert np.abs(score(folder / model, "--lora", folder / "adapter") - expected).max() < BOUND
    assert np.abs(score(folder / "model") - expected).max() > 5 * BOUND


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_gguf_from_llama_cpp_converter_matches_peft_on_either_kind_of_model(made, score):
    edit_json(made("delta-net")[0] / "model/config.json", mtp_num_hidden_layers=1)  # The converter insists on it.
    llama_cpp_tools.run(sys.executable, "-c", CONVERT, llama_cpp_tools.source(), *(made(name)[0] for name in CONVERTED))
    for folder, expected in map(made, CONVERTED):
        for model in ("model", "model.gguf"):
            assert np.abs(score(folder / model, "--lora", folder / "adapter.gguf") - expected).max() < BOUND, folder


@pytest.mark.parametrize("module", ["mlp.gate", "mlp.experts.0.up_proj"])
def test_a_term_on_a_router_or_an_expert_is_refused(dunnock, made, adapter, module):
    name, outputs = f"base_model.model.model.layers.0.{module}", 5 if module == "mlp.gate" else 37
    tensors = {f"{name}.lora_A.weight": np.ones((2, 60), "f"), f"{name}.lora_B.weight": np.ones((outputs, 2), "f")}
    save_file(tensors, adapter / "adapter_model.safetensors")
    edit_json(adapter / "adapter_config.json", target_modules=f"0.{module}")
    error = dunnock.error("run", made("mixture")[0] / "model", "Hi", "--lora", adapter)
    assert module in error
    assert "adapters are not supported" in error


def test_several_adapters_add_up_with_their_scales(score, tmp_path):
    model = build_model(CASE["llama3"])
    model.save_pretrained(tmp_path / "model")
    ids = write_tokenizer(tmp_path / "model").encode(TEXT[:60]).ids
    model = add_random_adapter(add_random_adapter(model, "one"), "two", seed=3, r=13, target_modules=LLAMA_MODULES[:3])
    model.save_pretrained(tmp_path)
    model.base_model.set_adapter(["one", "two"])
    for module in model.modules():
        if hasattr(module, "set_scale"):
            module.set_scale("two", -1.5)
    actual = score(tmp_path / "model", "--lora", tmp_path / "one", "--lora", f"{tmp_path / 'two'}:-1.5")
    assert np.abs(actual - reference_logprobs(model, ids)).max() < BOUND
    assert list(score(tmp_path / "model", "--lora", f"{tmp_path / 'one'}:0")) == list(score(tmp_path / "model"))


@pytest.mark.parametrize("kind", ["q8_0", "q4_0"])
def test_on_quantized_weights_it_matches_peft_on_their_values(score, tmp_path, kind):
    """What is left is the rounding of activations, which the model has without an adapter too."""
    import torch
    from transformers import AutoModelForCausalLM

    folder = write_llama(tmp_path / "model", width=128, hidden=256)
    ids = write_tokenizer(folder).encode(TEXT[:60]).ids
    model = AutoModelForCausalLM.from_pretrained(folder)
    for name, weights in model.named_parameters():
        if weights.dim() == 2:
            blocks = gguf.GGMLQuantizationType["Q8_0" if "embed" in name else kind.upper()]
            weights.data = torch.tensor(gguf.dequantize(gguf.quantize(weights.data.numpy(), blocks), blocks))
    plain = reference_logprobs(model, ids)
    add_random_adapter(model, r=16, lora_alpha=32).save_pretrained(tmp_path / "adapter")
    expected = reference_logprobs(model, ids)
    noise = np.abs(score(folder, "--quantize", kind) - plain).mean()
    error = np.abs(score(folder, "--quantize", kind, "--lora", tmp_path / "adapter") - expected).mean()
    assert error < 2 * noise < np.abs(plain - expected).mean() / 10


def test_an_encoders_adapter_matches_peft(tmp_path):
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = BertModel(BertConfig(vocab_size=VOCABULARY, initializer_range=0.1, **sizes), add_pooling_layer=False)
    model.save_pretrained(tmp_path / "model")
    ids = write_tokenizer(tmp_path / "model").encode(TEXT).ids
    model = add_random_adapter(model)
    model.save_pretrained(tmp_path / "adapter")
    with torch.no_grad():
        expected = model(input_ids=torch.tensor([ids])).last_hidden_state[0].mean(0).numpy()

    def distance(**options):
        actual = package.load(tmp_path / "model", threads=1, **options).embed([TEXT])[0]
        return np.linalg.norm(actual / np.linalg.norm(actual) - expected / np.linalg.norm(expected))

    assert distance(lora=tmp_path / "adapter") < 0.002
    assert distance(lora=tmp_path / "adapter", quantize="q8_0") < 0.03
    assert distance() > 0.15


def write_adapter(folder, seed=1, **sizes):
    """For `write_llama`, without torch."""
    folder.mkdir()
    random, tensors = np.random.default_rng(seed), {}
    for name, weights in llama_tensors(**sizes).items():
        if "_proj" in name:
            module = "base_model.model." + name.removesuffix(".weight")
            tensors[f"{module}.lora_A.weight"] = random.normal(0, 0.2, (4, weights.shape[1])).astype("f")
            tensors[f"{module}.lora_B.weight"] = random.normal(0, 0.2, (weights.shape[0], 4)).astype("f")
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 8, "target_modules": LLAMA_MODULES}
    write_json(folder / "adapter_config.json", config | {"base_model_name_or_path": "owner/base"})
    return folder


@pytest.fixture
def model(tmp_path):
    return write_babbler(tmp_path / "base")


@pytest.fixture
def adapter(tmp_path):
    return write_adapter(tmp_path / "pirate")


@pytest.mark.parametrize(
    "option",
    [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"bias": "all"},
        {"lora_bias": True},
        {"modules_to_save": ["lm_head"]},
        {"init_lora_weights": "pissa_niter_4"},
        {"layer_replication": [[0, 2], [1, 2]]},
        {"alora_invocation_tokens": [1, 2]},
        {"target_parameters": ["mlp.experts.down_proj"]},
        {"trainable_token_indices": [7]},
        {"an_option_of_next_year": 0.5},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_that_dunnock_lacks_is_refused_by_name(dunnock, model, adapter, option):
    edit_json(adapter / "adapter_config.json", **option)
    assert f"{next(iter(option))} is " in dunnock.error("run", model, "Hi", "--lora", adapter)


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({"hidden": 96}, "down_proj has 96 inputs and 32 outputs, and the model's has 64 and 32"),
        ({"layers": 3}, "the model has no matrix model.layers.2.mlp.down_proj"),
        ({"layers": 1}, "it has nothing for layers.1.self_attn.q_proj"),
    ],
)
def test_an_adapter_for_another_model_is_refused(dunnock, model, tmp_path, sizes, cause):
    error = dunnock.error("run", model, "Hi", "--lora", write_adapter(tmp_path / "other", **sizes))
    assert "other is an adapter for another model (owner/base)" in error
    assert cause in error


UP = "base_model.model.model.layers.0.mlp.up_proj"
EMBEDDING = llama_tensors()["model.embed_tokens.weight"]


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({f"{UP}.lora_B.weight": None}, "up_proj lacks one of its two tensors"),
        ({f"{UP}.lora_B.weight": np.ones((64, 3), "f")}, "the ranks 4 and 3"),
        ({f"{UP}.lora_A.weight": np.full((4, 32), np.nan, "f")}, "up_proj has a weight or a scale that is not finite"),
        ({f"{UP}.lora_magnitude_vector": np.ones(64, "f")}, "lora_magnitude_vector is no part of a low-rank term"),
        ({"base_model.model.lm_head.weight": np.vstack([EMBEDDING, EMBEDDING[:1]])}, "its lm_head differs"),
        ({"base_model.model.lm_head.weight": np.vstack([EMBEDDING[:-1], EMBEDDING[:1]])}, "its lm_head differs"),
    ],
)
def test_a_tensor_that_cannot_be_used_is_refused(dunnock, model, adapter, tensors, cause):
    file = adapter / "adapter_model.safetensors"
    save_file({name: value for name, value in (load_file(file) | tensors).items() if value is not None}, file)
    assert cause in dunnock.error("run", model, "Hi", "--lora", adapter)


def test_a_wrong_file_is_named(dunnock, model, adapter, tmp_path):
    def error(source, *flags):
        return dunnock.error("run", model, "Hi", "--lora", source, *flags)

    dunnock("quantize", model, whole := tmp_path / "model.gguf")
    assert "is not a LoRA adapter" in error(whole)
    assert "is not a LoRA adapter" in error(model)
    assert "no such file" in error(tmp_path / "missing")
    assert "CUDA executor does not run LoRA" in error(adapter, "--device", "cuda")
    assert "pass it as --lora" in dunnock.error("run", adapter, "Hi")
    assert "finite scale" in dunnock.error("run", model, "Hi", "--lora", f"{adapter}:nan", status=2)
    for settings, cause in [
        ({"general.architecture": "qwen3"}, "for another model: its architecture is qwen3, not llama"),
        ({"adapter.type": "control_vector"}, "adapter.type is not supported"),
        ({"adapter.alora.invocation_tokens": 7}, "adapter.alora.invocation_tokens is not supported"),
        ({}, "has no term"),
    ]:
        assert cause in error(rewrite_gguf(whole, {"general.type": "adapter"} | settings, tensors=False))
    (adapter / "adapter_model.safetensors").rename(adapter / "adapter_model.bin")
    assert "save them as safetensors" in error(adapter)


def test_an_adapter_comes_from_the_hub(dunnock, score, model, adapter, tmp_path, monkeypatch):
    hub = Hub()
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    own, whole = ({file.name: file.read_bytes() for file in folder.iterdir()} for folder in (adapter, model))
    hub.publish("owner/pirate", own)
    hub.publish("owner/both", own | whole)
    hub.publish("owner/base", whole)
    expected = list(score(model, "--lora", f"{adapter}:0.5"))
    try:
        assert list(score(model, "--lora", "owner/pirate:0.5")) == expected
        assert list(score("owner/both", "--lora", "owner/both:0.5")) == expected
        assert "has no LoRA adapter" in dunnock.error("run", model, "Hi", "--lora", "owner/base")
    finally:
        hub.close()
    assert "owner/pirate" in dunnock("list").stdout
    assert list(score(model, "--lora", "owner/pirate:0.5")) == expected


def test_python_gives_each_session_its_adapter(score, model, adapter, tmp_path):
    def logprobs(loaded):
        session = loaded.session()
        session.prefill(TEXT[0])
        return list(session.score([TEXT[1:60]])[0].logprobs)

    plain = package.load(model, threads=1)
    pirate = plain.with_lora(adapter)
    assert (plain.adapter, pirate.adapter) == (None, "pirate")
    assert np.allclose(logprobs(pirate), score(model, "--lora", adapter), atol=1e-5)
    assert logprobs(pirate.with_lora(None)) == logprobs(plain) != logprobs(pirate)
    assert logprobs(package.load(model, threads=1, lora=adapter)) == logprobs(pirate)
    assert np.allclose(logprobs(plain.with_lora({adapter: 0.5})), score(model, "--lora", f"{adapter}:0.5"), atol=1e-5)
    assert logprobs(pickle.loads(pickle.dumps(pirate))) == logprobs(pirate)
    prompts, options = ["One", "Two"], {"max_tokens": 8, "temperature": 0}
    answers = [pirate.generate(prompt, **options).text for prompt in prompts]
    assert [result.text for result in pirate.generate_many(prompts, **options)] == answers
    assert (
        pirate.generate(prompts[0], draft=plain, **options).text == answers[0] != plain.generate("One", **options).text
    )

    session = pirate.session()
    session.prefill(TEXT)
    session.save(file := tmp_path / "saved")
    renamed = plain.with_lora(shutil.copytree(adapter, tmp_path / "renamed"))
    assert renamed.load_session(file).score(["x"])[0].logprob == session.score(["x"])[0].logprob
    for other in (plain, plain.with_lora({adapter: 2})):
        with pytest.raises(package.Error, match="was saved with the adapter pirate"):
            other.load_session(file)


def test_a_batch_uses_the_adapter_and_resumes_only_under_it(dunnock, model, adapter, tmp_path):
    output, flags = tmp_path / "out.jsonl", ["--raw", "--max-tokens", 20, "--temperature", 0, "--threads", 1]
    command, row = ["batch", model, "--input", "-", "--output", output, *flags], json.dumps({"text": TEXT}) + "\n"
    dunnock(*command, "--lora", adapter, stdin=row)
    assert (
        json.loads(output.read_bytes())["text"] + "\n" == dunnock("run", model, TEXT, *flags, "--lora", adapter).stdout
    )
    for other in ([], ["--lora", f"{adapter}:2"]):
        assert "name another output" in dunnock.error(*command, *other, stdin=row * 2)
    assert dunnock.json(*command, "--lora", adapter, stdin=row * 2)["resumed"] == 1


def test_the_server_lists_each_adapter_as_a_model(dunnock, model, adapter, tmp_path):
    adapters = {"base": [], "pirate": ["--lora", adapter], "poet": ["--lora", write_adapter(tmp_path / "poet", 2)]}
    flags = ["--raw", TEXT, "--max-tokens", 20, "--temperature", 0, "--threads", 1]
    expected = {name: dunnock("run", model, *flags, *lora).stdout.removesuffix("\n") for name, lora in adapters.items()}
    assert len(set(expected.values())) == 3

    with serve(dunnock, model, *adapters["pirate"], *adapters["poet"]) as server:
        client = client_of(server)
        assert [listed.id for listed in client.models.list()] == list(adapters)

        def complete(name):
            answer = client.completions.create(model=name, prompt=TEXT, max_tokens=20, temperature=0)
            assert (answer.model, answer.choices[0].text) == (name, expected[name])

        for name in adapters:
            with logged(server, "/v1/completions") as first:
                complete(name)
            with logged(server, "/v1/completions") as second:
                complete(name)
            assert first.cached_tokens == 0 < second.cached_tokens
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(complete, [*adapters] * 2))
        scores = [client.post("/score", body={"model": name, "targets": ["ab"]}, cast_to=object) for name in adapters]
        assert len(set(map(json.dumps, scores))) == 3
        with pytest.raises(Exception, match="the models here are 'base', 'pirate', 'poet', not 'pirat'"):
            complete("pirat")
