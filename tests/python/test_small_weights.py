"""Quantizing by a search for scales, importance, the 8-bit KV cache, and the measures of what they cost."""

import platform
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from test_cli_run import kernel_sets
from test_quantize import TEXT, check_both_programs_run, logprobs, tensors_of
from tiny_models import llama_tensors, write_llama

import dunnock as package

MIXTURES = ["q4_k_m", "q5_k_m", "q6_k", "iq4_xs"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its down projections fill no blocks of 256."""
    return write_llama(tmp_path_factory.mktemp("small") / "model", width=256, hidden=480, layers=4)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "sample.txt"
    path.write_text(TEXT * 3)
    return path


@pytest.mark.parametrize(
    ("name", "types", "most_error"),
    [
        ("q4_k_m", ["Q6_K", "Q4_K", "Q6_K", "Q8_0", "Q5_0"], 0.08),
        ("q5_k_m", ["Q6_K", "Q5_K", "Q6_K", "Q8_0", "Q5_1"], 0.04),
        ("q6_k", ["Q6_K", "Q6_K", "Q6_K", "Q8_0", "Q8_0"], 0.02),
        ("iq4_xs", ["Q6_K", "IQ4_XS", "Q5_K", "IQ4_NL", "IQ4_NL"], 0.085),
    ],
)
def test_other_programs_read_each_mixture(dunnock, folder, tmp_path, name, types, most_error):
    dunnock("quantize", folder, tmp_path / "out.gguf", "--type", name)
    reader, source = gguf.GGUFReader(tmp_path / "out.gguf"), llama_tensors(256, 480, 4)
    assert gguf.LlamaFileType(reader.fields["general.file_type"].contents()).name == f"MOSTLY_{name.upper()}"
    names = {
        "token_embd": "embed_tokens",
        "blk.0.ffn_up": "layers.0.mlp.up_proj",
        "blk.0.attn_v": "layers.0.self_attn.v_proj",
        "blk.0.ffn_down": "layers.0.mlp.down_proj",
        "blk.2.ffn_down": "layers.2.mlp.down_proj",
    }
    written = [tensors_of(tmp_path / "out.gguf")[f"{ours}.weight"] for ours in names]
    assert [tensor.tensor_type.name for tensor in written] == types
    for tensor, theirs in zip(written, names.values(), strict=True):
        exact = source[f"model.{theirs}.weight"]
        error = gguf.dequantize(tensor.data, tensor.tensor_type) - exact
        assert np.linalg.norm(error) < most_error * np.linalg.norm(exact), tensor.name
    check_both_programs_run(dunnock, tmp_path / "out.gguf")


def test_the_bytes_do_not_depend_on_the_machine(dunnock, folder, sample, tmp_path):
    def written(*flags, **options):
        dunnock("quantize", folder, tmp_path / "out.gguf", "--type", "q4_k_m", *flags, **options)
        return (tmp_path / "out.gguf").read_bytes()

    expected = written("--importance", sample, "--threads", 1)
    assert written() != expected
    for name in kernel_sets():
        assert written("--importance", sample, "--threads", 3, env={"DUNNOCK_ISA": name}) == expected, name


@pytest.mark.parametrize("name", [*MIXTURES, "q4_0"])
def test_loading_gives_the_weights_of_the_file(dunnock, folder, sample, tmp_path, name):
    dunnock("quantize", folder, tmp_path / "f16.gguf", "--type", "f16")
    dunnock("quantize", tmp_path / "f16.gguf", tmp_path / "out.gguf", "--type", name, "--importance", sample)
    loaded = logprobs(dunnock, tmp_path / "f16.gguf", "--quantize", name, "--importance", sample)
    assert list(loaded) == list(logprobs(dunnock, tmp_path / "out.gguf"))


def test_importance_is_refused_where_it_would_do_nothing(dunnock, folder, sample, tmp_path):
    assert "fewer than 8 bits" in dunnock.error("quantize", folder, tmp_path / "out.gguf", "--importance", sample)
    assert "fewer than 8 bits" in dunnock.error("run", folder, "Hi", "--importance", sample)
    (tmp_path / "empty.txt").touch()
    flags = ["quantize", folder, tmp_path / "out.gguf", "--type", "q6_k", "--importance"]
    assert "is empty" in dunnock.error(*flags, tmp_path / "empty.txt", status=2)
    assert "absent.txt" in dunnock.error(*flags, tmp_path / "absent.txt")
    assert not (tmp_path / "out.gguf").exists()


def test_a_saved_session_is_computed_again_under_another_importance_or_kv_type(folder, tmp_path):
    def prefilled(model):
        session = model.session()
        session.prefill(TEXT)
        return session

    kinds = [{}, {"importance": TEXT}, {"importance": TEXT[::-1]}, {"kv_type": "q8_0"}]
    models = [package.load(folder, "q4_k_m", **kind) for kind in kinds]
    scores = [prefilled(model).score([" and"])[0].logprob for model in models]
    assert len(set(scores)) == len(kinds)
    for saver in models:
        prefilled(saver).save(tmp_path / "saved")
        assert [model.load_session(tmp_path / "saved").score([" and"])[0].logprob for model in models] == scores


def test_the_comparison_follows_from_the_logits(folder):
    def log_softmax(model, ids):
        session, rows = model.session(), []
        for token in ids[:-1]:
            session.prefill([token])
            logits = session.logits().astype(np.float64)
            rows.append(logits - np.logaddexp.reduce(logits))
        return np.array(rows)

    model, reference = package.load(folder, "q4_0"), package.load(folder)
    ids = model.tokenize(TEXT)
    result = model.perplexity_against(reference, ids)
    assert (result.perplexity, result.tokens) == tuple(dict(model.perplexity(ids)).values())
    assert result.reference_perplexity == reference.perplexity(ids).perplexity
    whole = ids if result.tokens < len(ids) else model.tokenize(TEXT, add_begin=True)
    ours, theirs = log_softmax(model, whole), log_softmax(reference, whole)
    assert result.kl_divergence == pytest.approx((np.exp(theirs) * (theirs - ours)).sum(1).mean(), rel=1e-4)
    assert result.same_top_token == (ours.argmax(1) == theirs.argmax(1)).mean() < 1
    same = reference.perplexity_against(reference, ids)
    assert (same.kl_divergence, same.same_top_token) == (0, 1)


def test_a_reference_with_another_vocabulary_is_refused(dunnock, folder, gpt2, sample):
    assert "the reference model's vocabulary has 50257" in dunnock.error(
        "perplexity", folder, sample, "--against", gpt2
    )


@pytest.fixture
def compare(dunnock, shared_data):
    def against_stored(model, *flags, tokens=512):
        sizes = ["--context", min(tokens, 1024), "--max-tokens", tokens]
        text = shared_data / "text" / "wiki.test.raw"
        return dunnock.json("perplexity", model, text, "--against", model, *sizes, *flags)

    return against_stored


def test_the_search_and_then_importance_bring_a_real_model_closer(compare, smollm, shared_data, tmp_path):
    (tmp_path / "sample.txt").write_text((shared_data / "text" / "wiki.test.raw").read_text()[-4000:])
    rounded, searched, weighed = (
        compare(smollm, "--quantize", *flags)["kl_divergence"]
        for flags in (["q4_0"], ["iq4_xs"], ["iq4_xs", "--importance", tmp_path / "sample.txt"])
    )
    assert weighed < searched < 0.8 * rounded


def test_a_kv_cache_of_eight_bits_keeps_a_real_model_close(compare, smollm):
    result = compare(smollm, "--kv-type", "q8_0", tokens=1024)
    assert 0 < result["kl_divergence"] < 0.002
    assert result["perplexity"] == pytest.approx(result["reference_perplexity"], rel=0.005)


def test_q8_0_keeps_the_perplexity_of_gpt2(compare, gpt2):
    result = compare(gpt2, "--quantize", "q8_0", tokens=4096)
    assert result["perplexity"] == pytest.approx(result["reference_perplexity"], rel=0.01)


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="it needs qemu-x86_64")
def test_a_processor_with_no_vector_set_is_named_as_the_cause(dunnock, tmp_path):
    arguments = ["run", write_llama(tmp_path / "model"), "Hi", "--raw", "--max-tokens", "3", "--seed", "1"]
    old = subprocess.run(["qemu-x86_64", "-cpu", "Nehalem", dunnock.path, *arguments], input=b"", capture_output=True)
    assert old.returncode == 0
    assert b"scalar kernels" in old.stderr
    forced = dunnock(*arguments, env={"DUNNOCK_ISA": "scalar"})
    assert old.stdout.decode() == forced.stdout
    assert "scalar" not in forced.stderr
