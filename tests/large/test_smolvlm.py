"""SmolVLM with its real weights and all its tiles, against transformers. That takes minutes, and is kept."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

import llama_cpp_tools
import numpy as np
import pytest
from conftest import ROOT
from huggingface_hub import snapshot_download
from tower_models import SMOLVLM, draw_picture, reference, scores, user_message

import dunnock

KEPT = ROOT / "build" / "references" / f"smolvlm-transformers-{version('transformers')}"
TARGET = " The image shows a red circle and a blue rectangle on a light blue background."
SHAPES = {"square": (600, 600), "photo": (4032, 3024), "upright": (1080, 1920), "strip": (1500, 200), "icon": (31, 64)}
CASES = {name: [size] for name, size in SHAPES.items()} | {"two": [(900, 200), (120, 700)]}


def messages(case):
    pictures = [draw_picture(*size, seed) for seed, size in enumerate(CASES[case])]
    return user_message(*pictures, "What do you see?")


@cache
def original():
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    return model.eval(), AutoProcessor.from_pretrained(SMOLVLM)


def expected(case):
    file = KEPT / f"{case}.json"
    if not file.exists():
        prompt, target, logprobs = reference(*original(), messages(case), TARGET)
        KEPT.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([prompt, target, logprobs.tolist()]))
    return json.loads(file.read_text())


def worst_difference(model, case):
    prompt, target, logprobs = expected(case)
    ids, found = scores(model, messages(case), target)
    assert ids == prompt
    difference = np.abs(found - logprobs)
    print(f"\n{case}: {len(ids)} tokens, mean {difference.mean():.4f}, worst {difference.max():.4f}")
    return difference.max()


@pytest.mark.parametrize("case", CASES)
def test_the_folder_matches_transformers(case):
    assert worst_difference(dunnock.load(SMOLVLM), case) < 0.05


@pytest.mark.parametrize(("kind", "bound"), [("bf16", 0.05), ("q8_0", 0.5)])
def test_its_gguf_matches_transformers(tmp_path, kind, bound):
    folder = Path(snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    model = llama_cpp_tools.convert_with_towers({folder: tmp_path}, kind)[0]
    assert worst_difference(dunnock.load(model), "two") < bound
