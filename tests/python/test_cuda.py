"""`--device cuda` end to end: on an emulated device, and on a GPU where there is one."""

import sys

import numpy as np
import pytest
from conftest import ROOT, Program
from test_architectures import CASES, EXPERT_CASES, TEXT, Bench, each_of

LACKING = ("lfm2", "qwen3_5", "gemma4", "ministral3")


def text_type(case):
    return case.config.get("model_type", case.model_type)


SUPPORTED = [case for case in CASES if not text_type(case).startswith(LACKING) and case not in EXPERT_CASES]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module", params=["emulated", "gpu"])
def cuda(request, dunnock, driver, bench):
    """A program in which `--device cuda` works."""
    if request.param == "emulated":
        if sys.platform != "linux":
            pytest.skip("the emulated device needs Linux")
        return driver("tests/emulated/cuda/dunnock")
    done = dunnock("score", bench.folder(SUPPORTED[0]), "--device", "cuda", "--prompt", "a", "b", status=None)
    if "no CUDA" in done.stderr:
        pytest.skip(done.stderr.strip())
    return dunnock


def logprobs(program, model, prompt, target, *flags):
    return np.array(program.json("score", model, *flags, "--prompt", prompt, target)["targets"][0]["logprobs"])


def in_bfloat16(bench, case):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    kind = AutoModelForImageTextToText if case.towers else AutoModelForCausalLM
    model = kind.from_pretrained(bench.folder(case), dtype=torch.bfloat16)
    ids = torch.tensor([bench.tokenizer.encode(TEXT[: case.tokens]).ids])
    with torch.no_grad():
        return model(ids).logits[0, :-1].float().log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].numpy()


@each_of(SUPPORTED)
def test_as_close_to_the_cpu_as_bfloat16_is_in_transformers(cuda, bench, case):
    arguments = [bench.folder(case), TEXT[0], TEXT[1 : case.tokens], *case.flags]
    ours = np.abs(logprobs(cuda, *arguments, "--device", "cuda") - logprobs(cuda, *arguments)).mean()
    assert 0 < ours <= np.abs(in_bfloat16(bench, case) - bench.reference(case)).mean()


@pytest.mark.parametrize("quantize", ["none", "q4_0"])
def test_same_bits_whatever_the_chunks_candidates_and_speculation(cuda, bench, quantize):
    model = bench.folder(next(case for case in SUPPORTED if case.name == "gemma3"))

    def generate(*flags):
        common = ["--raw", "--device", "cuda", "--quantize", quantize, "--max-tokens", 24, "--seed", 1, "--top-p", 0.9]
        return cuda.json("run", model, "abcabcabcab" * 7, "--regex", "(abc|ab?d)+x{30}", *common, *flags)["candidates"]

    plain = generate("--speculate", "off")[0]
    assert len(plain["tokens"]) == 24
    assert generate("--speculate", "lookup", "--prefill-chunk", 5, "-n", 3)[0] == plain
    flags = ["--device", "cuda", "--quantize", quantize]
    assert logprobs(cuda, model, "abcabcabcab" * 7, plain["text"], *flags).tolist() == plain["logprobs"]


@pytest.mark.parametrize("family", LACKING)
def test_a_layer_that_it_lacks_is_named(cuda, bench, family):
    model = bench.folder(next(case for case in CASES if text_type(case).startswith(family)))
    assert "which the CUDA executor lacks" in cuda.error("run", model, "Hi", "--device", "cuda")


def test_experts_are_named(cuda, bench):
    assert "has a mixture of experts" in cuda.error("run", bench.folder(EXPERT_CASES[0]), "Hi", "--device", "cuda")


def test_without_a_gpu_nothing_is_downloaded_or_run_on_the_cpu(dunnock):
    env = {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": 1}
    assert "no CUDA" in dunnock.error("run", "nobody/nothing", "Hi", "--device", "cuda", env=env)


@pytest.mark.parametrize("cuda", ["emulated"], indirect=True)
def test_the_servers_kv_budget_follows_the_devices_memory(cuda, bench):
    from served_models import serve, wait_until  # Here, so that scripts/check-gpu needs no client of the server's.

    with serve(cuda, bench.folder(SUPPORTED[0]), "--device", "cuda") as server:
        wait_until(lambda: "KV memory" in server.log())
        # A quarter of the device's 1 GiB, less the 128 MiB that stay free.
        assert "with up to 235 MB of KV memory" in server.log()


def test_the_script_fails_where_the_tests_would_skip(build_dir):
    done = Program(ROOT / "scripts/check-gpu")(
        "--programs", build_dir, "bits", env={"CUDA_VISIBLE_DEVICES": ""}, status=1
    )
    assert "failed or were skipped: bits" in done.stderr
