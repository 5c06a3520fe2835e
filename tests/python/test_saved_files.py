"""Files as editors and browsers save them, in a folder with spaces and accents in its name."""

import json

import pytest
from served_models import write_babbler
from tiny_models import llama_tensors, write_json

TEMPLATE = "{% for m in messages %}\n{{ m.role }} é\n{{ m.content }}\n{% endfor %}\n{{ tools | tojson }}\n"
FILES = {
    "--json-schema": json.dumps({"enum": ["thé", "café"]}, indent=2, ensure_ascii=False),
    "--grammar": '# Drinks\nroot ::= (\n  "thé" |\n  "café"\n)\n',
    "--template": TEMPLATE,
    "--tools": json.dumps([{"name": "brew", "description": "Café"}], indent=2, ensure_ascii=False),
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"]


@pytest.fixture
def model(tmp_path):
    return write_babbler(tmp_path / "Mes modèles (2)")


def save_as_on_windows(path, text, encoding):
    path.write_text(("\ufeff" if "16" in encoding else "") + text, encoding=encoding, newline="\r\n")


def answer(dunnock, model, *flags):
    result = dunnock.json("run", model, "Café?", "--max-tokens", 8, "--seed", 1, "--threads", 1, *flags)
    return result["prompt_tokens"], result["candidates"]


@pytest.mark.parametrize("flag", FILES)
def test_the_files_of_flags(dunnock, model, flag):
    path = model / "mon fichier é"
    path.write_text(FILES[flag], encoding="utf-8")
    expected = answer(dunnock, model, flag, path)
    assert expected != answer(dunnock, model)
    for encoding in ENCODINGS:
        save_as_on_windows(path, FILES[flag], encoding)
        assert answer(dunnock, model, flag, path) == expected, encoding


def test_the_files_of_a_model(dunnock, model):
    (model / "model.safetensors").rename(model / "poids é.safetensors")
    places = dict.fromkeys(llama_tensors(), "poids é.safetensors")
    write_json(model / "model.safetensors.index.json", {"weight_map": places})
    write_json(model / "generation_config.json", {"do_sample": True, "top_k": 3})
    (model / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    expected = answer(dunnock, model)
    texts = {model / "chat_template.jinja": TEMPLATE}
    for path in model.glob("*.json"):
        texts[path] = json.dumps(json.loads(path.read_bytes()), indent=2, ensure_ascii=False)
    for encoding in ENCODINGS:
        for path, text in texts.items():
            save_as_on_windows(path, text, encoding)
        assert answer(dunnock, model) == expected, encoding


@pytest.mark.parametrize("flag", ["--json-schema", "--grammar", "--template"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [("\n\n<!DOCTYPE html>\n<html>", "HTML page"), ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer")],
    ids=["page", "pointer"],
)
def test_a_wrong_download_is_named(dunnock, model, flag, content, cause):
    (model / "download").write_text(content)
    assert cause in dunnock.error("run", model, "Hi", flag, model / "download")
