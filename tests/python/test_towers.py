"""Every tower against transformers, through the real preprocessing, and how a tower is found or refused."""

import json
import shutil
import wave
from functools import cache
from pathlib import Path

import gguf
import llama_cpp_tools
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from test_cli_run import kernel_sets
from tiny_models import edit_json, rewrite_gguf, write_json
from tower_models import (
    FAMILIES,
    RATE,
    SMOLVLM,
    build_model,
    build_processor,
    draw_picture,
    make_sound,
    reference,
    scores,
    user_message,
)

import dunnock as package

BOUND = 0.02
TARGET = "A red disc, and a blue box below it."
NAMES = [family.name for family in FAMILIES]
PICTURES = ["Look: ", draw_picture(333, 201), " and ", draw_picture(90, 140, seed=1), " What is there?"]
SOUND = ["Listen: ", make_sound(1.37), " What is it?"]


class Bench:
    """Makes each model and its references once."""

    def __init__(self, root, shared_data):
        self.root = root
        self.built = {}
        for family in FAMILIES:
            (root / family.name).mkdir()
            processor = build_processor(family, root / family.name, shared_data)
            model = build_model(family, processor.tokenizer, shared_data)
            for part in (model, processor):
                part.save_pretrained(root / family.name)
            self.built[family.name] = model, processor
        self.reference = cache(self.reference)

    @staticmethod
    def messages(heard):
        return user_message(*(SOUND if heard else PICTURES))

    def reference(self, name, heard=False, change=None):
        return reference(*self.built[name], self.messages(heard), TARGET, change)

    def difference(self, model, name, heard=False, **options):
        prompt, target, expected = self.reference(name, heard)
        ids, found = scores(package.load(model, threads=1, **options), self.messages(heard), target)
        assert ids == prompt
        print(f"\n{name}: worst {np.abs(found - expected).max():.4f}")
        return np.abs(found - expected).max()

    def copy(self, name, folder):
        return shutil.copytree(self.root / name, folder / name)

    def published_gemma3(self):
        """With the names of Google's files, which today's transformers saves otherwise."""
        folder = shutil.copytree(self.root / "gemma3", self.root / "gemma3-published", dirs_exist_ok=True)
        tensors = load_file(folder / "model.safetensors")
        renamed = {name.replace("vision_tower.", "vision_tower.vision_model."): tensors[name] for name in tensors}
        save_file(renamed, folder / "model.safetensors")
        return folder


@pytest.fixture(scope="module")
def bench(tmp_path_factory, shared_data):
    return Bench(tmp_path_factory.mktemp("towers"), shared_data)


@pytest.fixture(scope="module")
def converted(bench):
    outputs = {bench.root / name: bench.root / f"{name}-gguf" for name in NAMES}
    for folder in outputs.values():
        folder.mkdir()
    outputs = {bench.published_gemma3() if folder.name == "gemma3" else folder: to for folder, to in outputs.items()}
    return dict(zip(NAMES, llama_cpp_tools.convert_with_towers(outputs), strict=True))


def mmproj_of(model):
    return model.with_name("mmproj-f32.gguf")


def look(model, **options):
    return package.load(model, threads=1, **options).score_chat([PICTURES[3], "What?"], ["A disc"])[0].logprobs


CASES = [*((name, False) for name in NAMES), ("gemma4_e2b", True)]
IDS = [name + "-sound" * heard for name, heard in CASES]


@pytest.mark.parametrize(("name", "heard"), CASES, ids=IDS)
def test_a_folder_matches_transformers(bench, name, heard):
    assert bench.difference(bench.root / name, name, heard) < BOUND


@pytest.mark.parametrize(("name", "heard"), CASES, ids=IDS)
def test_llama_cpps_files_match_transformers(bench, converted, name, heard):
    assert bench.difference(converted[name], name, heard) < BOUND


def test_gemma3_loads_under_its_published_names(bench):
    assert look(bench.published_gemma3()) == look(bench.root / "gemma3")


def causal(inputs):
    for key in ("token_type_ids", "mm_token_type_ids"):
        if key in inputs:
            inputs[key] = inputs[key] * 0


def positions_of_text(inputs):
    import torch

    inputs["position_ids"] = torch.arange(inputs["input_ids"].shape[1]).expand(3, 1, -1)


def patches_turned(inputs):
    inputs["image_position_ids"] = inputs["image_position_ids"].flip(-1)


def mirrored(inputs):
    inputs["pixel_values"] = inputs["pixel_values"].flip(-1)


def reversed_sound(inputs):
    inputs["input_features"] = inputs["input_features"].flip(1)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gemma3", causal),
        ("gemma4_large", causal),
        ("qwen3_5", positions_of_text),
        ("qwen3_vl", positions_of_text),
        ("gemma4_e2b", patches_turned),
        ("gemma4_e2b", reversed_sound),
        ("smolvlm", mirrored),
    ],
)
def test_the_comparison_notices_a_feature_that_is_switched_off(bench, name, change):
    heard = change is reversed_sound
    assert np.abs(bench.reference(name, heard, change)[2] - bench.reference(name, heard)[2]).max() > 5 * BOUND


@pytest.mark.parametrize("heard", [False, True])
def test_the_comparison_notices_bounds_that_are_left_out(bench, tmp_path, heard):
    folder = bench.copy("gemma4_e2b", tmp_path)
    tensors = load_file(folder / "model.safetensors")
    widened = {name: np.asarray(value * 1000) for name, value in tensors.items() if name.endswith(("_min", "_max"))}
    save_file(tensors | widened, folder / "model.safetensors")
    assert bench.difference(folder, "gemma4_e2b", heard) > 5 * BOUND


def test_real_smolvlm_matches_transformers_on_one_tile(dunnock, tmp_path):
    """tests/large has the same with all tiles."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    for file in Path(dunnock("pull", SMOLVLM).stdout.strip()).glob("*.*"):
        (tmp_path / file.name).symlink_to(file)
    settings = json.loads((tmp_path / "preprocessor_config.json").read_text())
    (tmp_path / "preprocessor_config.json").unlink()
    write_json(tmp_path / "preprocessor_config.json", settings | {"do_image_splitting": False})
    messages = user_message(draw_picture(640, 480), "What do you see?")
    original = AutoModelForImageTextToText.from_pretrained(tmp_path, dtype=torch.float32)
    prompt, target, expected = reference(original, AutoProcessor.from_pretrained(tmp_path), messages, " A red circle.")
    ids, found = scores(package.load(tmp_path), messages, target)
    assert ids == prompt
    assert np.abs(found - expected).max() < 0.05


@pytest.mark.parametrize("quantize", ["none", "q8_0"])
@pytest.mark.parametrize("name", ["qwen3_vl", "gemma4_e2b"])
def test_the_bits_are_the_same_on_every_kernel_set_and_thread_count(dunnock, bench, tmp_path, name, quantize):
    folder = bench.copy(name, tmp_path)
    PICTURES[3].save(tmp_path / "picture.png")
    media = ["--image", tmp_path / "picture.png"]
    if name == "gemma4_e2b":
        settings = json.loads((folder / "processor_config.json").read_text())["image_processor"]
        edit_json(folder / "processor_config.json", image_processor=settings | {"max_soft_tokens": 20})
        with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((SOUND[1] * 32768).astype("<i2").tobytes())
        media += ["--audio", tmp_path / "sound.wav"]

    def bits(threads, **env):
        flags = ["--quantize", quantize, "--threads", threads, "--prompt", "What?"]
        return dunnock.json("score", folder, *media, *flags, TARGET, env=env)["targets"][0]["logprobs"]

    expected = bits(1)
    assert bits(3) == expected
    for kernels in kernel_sets():
        assert bits(2, DUNNOCK_ISA=kernels) == expected, kernels


@pytest.mark.parametrize("name", ["gemma3", "qwen3_5", "qwen3_vl"])
def test_the_bits_are_the_same_however_a_session_came_by_its_picture(bench, tmp_path, name):
    def holding(picture, **options):
        session = package.load(bench.root / name, threads=1, **options).session()
        session.prefill(["Look: ", package.Media(picture), " What?"])
        return session

    def said(session):
        return [(one.tokens, one.logprobs) for one in session.fork().decode(max_tokens=6, seed=1, n=2)]

    session = holding(PICTURES[3])
    expected = said(session)
    assert said(holding(draw_picture(90, 140, seed=2))) != expected
    assert said(holding(PICTURES[3], prefill_chunk=7)) == expected
    assert [(one.tokens, one.logprobs) for one in session.score([tokens for tokens, _ in expected])] == expected

    session.save(tmp_path / "seen.session")
    loaded = session.model.load_session(tmp_path / "seen.session")
    assert said(loaded) == expected
    loaded.prefill("word " * 200)
    loaded.rewind(session.position)
    assert said(loaded) == expected


def test_quantizing_applies_to_a_tower(dunnock, bench, tmp_path):
    folder, model = bench.root / "smolvlm", tmp_path / "model.gguf"
    dunnock("quantize", folder, model, "--type", "q8_0")
    assert package.load(model).score_chat("Hi", ["A"]) == package.load(model, "q8_0").score_chat("Hi", ["A"])
    difference = np.subtract(look(model, mmproj=folder), look(model, mmproj=folder, quantize="q8_0"))
    assert 0 < np.abs(difference).max() < 0.2


def edit_part(file, part, **changes):
    edit_json(file, **{part: json.loads(file.read_text())[part] | changes})


@pytest.mark.parametrize(
    ("name", "file", "part", "changes", "cause"),
    [
        ("gemma3", "processor_config.json", "image_processor", {"do_pan_and_scan": True}, "do_pan_and_scan: is set"),
        ("gemma3", "processor_config.json", "image_processor", {"resample": 0}, "resample: is not supported"),
        ("gemma3", "config.json", "vision_config", {"hidden_act": "quick_gelu"}, 'hidden_act is "quick_gelu"'),
        ("gemma3", "config.json", "vision_config", {"num_hidden_layers": 1}, "layers.1.* has no place"),
        ("smolvlm", "config.json", "vision_config", {"image_size": 140}, "differs from the processor's"),
        ("qwen3_vl", "processor_config.json", "image_processor", {"merge_size": 3}, "merge_size: differs"),
        ("qwen3_vl", "config.json", "vision_config", {"intermediate_size": 78}, "should have the shape"),
        ("gemma4_large", "config.json", "vision_config", {"standardize": False}, "std_bias has no place"),
    ],
)
def test_a_fault_in_a_tower_is_named_and_leaves_text_alone(bench, tmp_path, name, file, part, changes, cause):
    folder = bench.copy(name, tmp_path)
    edit_part(folder / file, part, **changes)
    text = package.load(folder).score_chat("Hello", ["Hi"])
    assert text == package.load(bench.root / name).score_chat("Hello", ["Hi"])
    with pytest.raises(package.Error, match=cause):
        look(folder)


def test_a_nan_in_a_tower_is_reported_only_when_it_is_used(bench, tmp_path):
    folder = bench.copy("gemma4_e2b", tmp_path)
    tensors = load_file(folder / "model.safetensors")
    tensors["model.vision_tower.encoder.layers.0.mlp.up_proj.linear.weight"][3, 4] = np.nan
    save_file(tensors, folder / "model.safetensors")
    assert bench.difference(folder, "gemma4_e2b", heard=True) < BOUND
    with pytest.raises(package.BadOutputError, match="tower for pictures, layer 0 gave a NaN"):
        look(folder)


def test_a_qwen_gguf_shrinks_a_phones_photo_as_llama_cpp_does(bench, converted):
    """Its files state no bound, while a folder's do."""
    photo = package.Media(np.zeros((3024, 4032), np.uint8))
    for model, rows in [(converted["qwen3_vl"], 73 * 55), (bench.root / "qwen3_vl", 126 * 94)]:
        with pytest.raises(package.Error, match=f"the prompt's {rows + 2} tokens"):
            package.load(model, context=100).session().prefill(photo)


def test_info_says_what_a_model_takes(dunnock, bench, converted):
    assert "text, pictures, sound" in dunnock("info", converted["gemma4_e2b"]).stdout
    facts = dunnock.json("info", bench.root / "gemma4_large")
    assert (facts["images"], facts["audio"]) == (True, False)


@pytest.mark.parametrize(
    ("model", "mmproj", "others", "found"),
    [
        ("Owl-2B-Q4_K_M.gguf", "mmproj-F16.gguf", ["Owl-2B-UD-IQ2_XXS.gguf"], True),
        ("Owl-2B-Q4_K_M.gguf", "mmproj-Owl-2B-f16.gguf", ["Wren-Q8_0.gguf", "mmproj-Wren-Q8_0.gguf"], True),
        ("owl-2b.i1-Q4_K_M.gguf", "Owl-2B.mmproj-Q8_0.gguf", ["Owl-2B.mmproj-f16.gguf", "Wren.gguf"], True),
        ("Owl-2B-BF16.gguf", "mmproj-F16.gguf", ["mmproj-Q8_0.gguf", "mmproj-F32.gguf"], True),
        ("Owl-2B-Q4_K_M.gguf", "mmproj-F16.gguf", ["Wren-Q8_0.gguf"], False),
        ("Owl-2B-Q4_K_M.gguf", "mmproj-Owl-2B-tuned-F16.gguf", ["Owl-2B-tuned-Q8_0.gguf"], False),
        ("Owl-2B-Q4_K_M.gguf", "mmproj-Wren-F16.gguf", [], False),
    ],
)
def test_only_a_models_own_mmproj_is_used_unasked(converted, tmp_path, model, mmproj, others, found):
    shutil.copy(converted["smolvlm"], tmp_path / model)
    shutil.copy(mmproj_of(converted["smolvlm"]), tmp_path / mmproj)
    for other in others:
        (tmp_path / other).touch()
    named = look(tmp_path / model, mmproj=tmp_path / mmproj)
    if found:
        assert look(tmp_path / model) == named
    else:
        with pytest.raises(package.UnsupportedError, match="name one with --mmproj"):
            look(tmp_path / model)


def test_a_folder_serves_as_the_mmproj_of_its_gguf(dunnock, bench, tmp_path):
    dunnock("quantize", bench.root / "qwen3_vl", tmp_path / "model.gguf", "--type", "f16")
    assert bench.difference(tmp_path / "model.gguf", "qwen3_vl", mmproj=bench.root / "qwen3_vl") < BOUND


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"clip.projector_type": "pixtral"}, 'tower of type "pixtral" is not supported'),
        ({"clip.projector_type": "gemma3"}, "does not go with a llama model"),
        ({"clip.vision.projection_dim": 96}, "is 96, but the model's width is 64"),
        ({"clip.vision.window_size": 4}, "window_size is set, which is not supported"),
        ({"clip.has_vision_encoder": None}, "is no mmproj file"),
    ],
)
def test_another_mmproj_is_refused_by_name(converted, tmp_path, settings, cause):
    changed = rewrite_gguf(Path(shutil.copy(mmproj_of(converted["smolvlm"]), tmp_path)), settings)
    with pytest.raises(package.Error, match=cause):
        look(converted["smolvlm"], mmproj=changed)


def test_an_older_mmproj_with_swapped_names_gives_the_same(converted, tmp_path):
    original = Path(shutil.copy(mmproj_of(converted["smolvlm"]), tmp_path))
    swapped = {
        tensor.name.replace("_up", "_*").replace("_down", "_up").replace("_*", "_down"): tensor.data
        for tensor in gguf.GGUFReader(original).tensors
    }
    older = rewrite_gguf(original, tensors=False, more_tensors=swapped)
    assert look(converted["smolvlm"], mmproj=older) == look(converted["smolvlm"])
