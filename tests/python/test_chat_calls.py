"""Calls and continued messages of a real model."""

import json

import jsonschema
import pytest

import dunnock

SCHEMAS = {
    "weather": {
        "type": "object",
        "properties": {"city": {"type": "string", "maxLength": 12}, "unit": {"enum": ["C", "F"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
    "timer": {
        "type": "object",
        "properties": {"minutes": {"type": "integer", "minimum": 1, "maximum": 90}, "loud": {"type": "boolean"}},
        "required": ["minutes"],
        "additionalProperties": False,
    },
}


@pytest.fixture(scope="module")
def model(smollm):
    return dunnock.load(smollm, quantize="q8_0", threads=1)


def started(question, start):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": start}]


def check_nudged_calls(model, count, seed):
    tools = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
    messages = started("Is it raining in Oslo?", "<tool_call>")
    for reply in model.chat(messages, tools=tools, parallel_calls=False, temperature=1.5, n=count, seed=seed):
        [call] = [call["function"] for call in reply.tool_calls]
        jsonschema.validate(json.loads(call["arguments"]), SCHEMAS[call["name"]])
        assert (reply.text, reply.finish_reason) == ("", "stop")


def test_calls_at_a_high_temperature_fit_their_schemas(model):
    check_nudged_calls(model, 6, 1)


@pytest.mark.parametrize(("start", "rest"), [("is", " Paris."), ("is ", "Paris."), ("is Pa", "ris.")])
def test_the_assistants_start_is_continued(model, start, rest):
    chat = model.conversation(started("What is the capital of France?", f"The capital of France {start}"))
    assert chat.send(temperature=0, max_tokens=2)[0].text == rest
    assert chat.messages == started("What is the capital of France?", "The capital of France is Paris.")
