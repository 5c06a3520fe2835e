"""Speculation on a real model and tokenizer, with the built-in constraints, gives the answer of plain decoding."""

import json

import pytest

PROMPT = "The dunnock is a small brown bird that creeps along the foot of hedges.\n" * 3
KEYS = ["feeds_on_the_ground", "builds_its_nest_in_bushes"]
SCHEMA = {
    "type": "object",
    "properties": {key: {"type": "boolean"} for key in KEYS},
    "required": KEYS,
    "additionalProperties": False,
}


@pytest.fixture
def compare(dunnock, smollm):
    def run_both(*flags):
        command = ["run", smollm, PROMPT, "--raw", "--quantize", "q8_0", "--threads", 1, "--seed", 3, *flags]
        plain = dunnock.json(*command, "--speculate", "off")
        fast = dunnock.json(*command, "--speculate", "lookup")
        assert plain["timing"]["drafted_tokens"] == 0
        assert fast["timing"]["accepted_tokens"] > 0
        assert fast["candidates"] == plain["candidates"]
        return fast["candidates"][0]

    return run_both


def test_lookup_with_a_stop_in_the_repeated_text(compare):
    candidate = compare("--temperature", 0, "--stop", "along the f", "--max-tokens", 40)
    assert candidate["text"] == "The dunnock is a small brown bird that creeps "


def test_forced_text_when_sampling_with_a_penalty(compare, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    flags = ["--temperature", 0.8, "--repetition-penalty", 1.1, "-n", 2, "--json-schema", tmp_path / "schema.json"]
    assert list(json.loads(compare(*flags)["text"])) == KEYS


def test_a_draft_model_of_another_family_is_refused(dunnock, smollm, gpt2):
    assert "vocabulary" in dunnock.error("run", smollm, "Hello", "--threads", 1, "--draft", gpt2)
