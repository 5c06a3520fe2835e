"""Templates and tools in other shapes, through the program."""

import json

import pytest
from served_models import TEMPLATE, write_babbler

QUICK = ["--max-tokens", 4, "--seed", 1, "--threads", 1]


@pytest.fixture
def model(tmp_path):
    return write_babbler(tmp_path / "model")


def answer(dunnock, model, *flags):
    result = dunnock.json("run", model, "Why?", *QUICK, *flags)
    return result["prompt_tokens"], result["candidates"]


def test_a_template_that_is_not_for_chat_is_an_error(dunnock, model, tmp_path):
    (tmp_path / "template").write_text("User: {{ prompt }}")
    assert "never reads 'messages'" in dunnock.error("run", model, "Why?", "--template", tmp_path / "template")


def test_a_tokenizer_config_gives_its_template(dunnock, model, tmp_path):
    (tmp_path / "template").write_text("Hello. " + TEMPLATE)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": "Hello. " + TEMPLATE}, indent=2))
    expected = answer(dunnock, model, "--template", tmp_path / "template")
    assert answer(dunnock, model, "--template", tmp_path / "tokenizer_config.json") == expected
    assert expected != answer(dunnock, model)


def test_a_tool_keeps_its_schema_under_any_usual_key(dunnock, model, tmp_path):
    def declared(**schema):
        (tmp_path / "tools").write_text(json.dumps([{"name": "weather", **schema}]))
        return answer(dunnock, model, "--tools", tmp_path / "tools")

    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    assert declared(input_schema=city) == declared(inputSchema=city) == declared(parameters=city) != declared()
