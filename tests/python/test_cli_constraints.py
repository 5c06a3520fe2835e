"""The constraint flags of `run`, on a real model."""

import json
import re

import jsonschema
import pytest

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 12},
        "age": {"type": "integer", "minimum": 18, "maximum": 99},
        "pets": {"type": "array", "items": {"enum": ["cat", "dog", "café"]}, "maxItems": 2},
    },
    "required": ["name", "age", "pets"],
    "additionalProperties": False,
}
HOT = ("-n", 4, "--temperature", 1.5, "--seed", 1, "--max-tokens", 200)


@pytest.fixture
def person(tmp_path):
    path = tmp_path / "person.json"
    path.write_text(json.dumps(PERSON, indent=2, ensure_ascii=False), encoding="utf-16", newline="\r\n")
    return path


@pytest.fixture
def finished_texts(dunnock, smollm):
    def texts(prompt, *flags):
        candidates = dunnock.json("run", smollm, prompt, *HOT, *flags)["candidates"]
        assert [candidate["finish_reason"] for candidate in candidates] == ["stop"] * 4
        return [candidate["text"] for candidate in candidates]

    return texts


def test_json_schema(finished_texts, person):
    for text in finished_texts("Invent a person, as JSON.", "--json-schema", person):
        jsonschema.validate(json.loads(text), PERSON)


def test_regex_with_characters_that_tokens_split(finished_texts):
    pattern = "[一-龥]{3}-[0-9]{2}[😀-😏]"
    for text in finished_texts("Say something.", "--regex", pattern):
        assert re.fullmatch(pattern, text)


def test_grammar(finished_texts, tmp_path):
    path = tmp_path / "nested.gbnf"
    path.write_text('root ::= "(" root ")" | [0-9]{1,3}\n')
    for text in finished_texts("Write a number in brackets.", "--grammar", path):
        opening, closing = re.fullmatch(r"(\(*)[0-9]{1,3}(\)*)", text).groups()
        assert len(opening) == len(closing)


def test_choice(dunnock, smollm):
    choices = ("--choice", "Lyon", "--choice", "Paris", "--choice", "Nice, I think")
    assert dunnock("run", smollm, "What is the capital of France?", "--temperature", 0, *choices).stdout == "Paris\n"


def test_a_cut_shows_in_the_finish_reason(dunnock, smollm, person):
    answer = dunnock.json("run", smollm, "Invent a person.", "--json-schema", person, "--max-tokens", 5)
    assert answer["candidates"][0]["finish_reason"] == "length"


def test_bad_constraints_give_an_error_and_no_text(dunnock, smollm, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text('{"properties": {"id": {"pattern": "a(b"}}}')
    assert "/properties/id/pattern" in dunnock.error("run", smollm, "Hi", "--json-schema", path)
    assert "column 1" in dunnock.error("run", smollm, "Hi", "--grammar", path)
    assert "column 2" in dunnock.error("run", smollm, "Hi", "--regex", "a(b")
