"""What a small real model writes under an ordinary schema, with default settings."""

import itertools
import json
from typing import Literal

import pydantic
import pytest

import dunnock

THINGS = ["printer", "laptop", "router", "invoice", "order", "account", "app", "phone", "password", "subscription"]
TROUBLES = ["stopped working", "shows an error", "is wrong again", "was never set up", "has gone missing"]
ENDINGS = ["Please help.", "This is urgent!", "No hurry.", "I want a refund."]
TICKETS = [f"My {a} {b}. {c}" for a, b, c in itertools.product(THINGS, TROUBLES, ENDINGS)]


class Ticket(pydantic.BaseModel):
    product: str
    priority: Literal["low", "medium", "high"]


@pytest.fixture(scope="module")
def model(smollm):
    return dunnock.load(smollm, quantize="q8_0", threads=1)


def extract(model, ticket, seed):
    prompt = f"Give the product and the priority of this support ticket, as JSON: {ticket}"
    return model.chat([{"role": "user", "content": prompt}], json_schema=Ticket, seed=seed, max_tokens=200)


def test_a_pydantic_class_gets_exactly_its_keys(model):
    for seed, ticket in enumerate(TICKETS[::33]):
        reply = extract(model, ticket, seed)
        assert reply[0].finish_reason == "stop"
        assert list(json.loads(reply.text)) == ["product", "priority"]


def test_a_string_that_the_model_repeats_without_end_is_ended(model):
    messages = [{"role": "user", "content": 'Repeat this: {"product": "' + "my favorite product, " * 60}]
    options = {"json_schema": Ticket, "temperature": 0, "max_tokens": 200}
    assert model.chat(messages, json_language="full", **options)[0].finish_reason == "length"
    reply = model.chat(messages, **options)
    assert reply[0].finish_reason == "stop"
    assert json.loads(reply.text)["product"].count("my favorite product") > 8


def test_a_set_has_no_repeats(model):
    class Fruit(pydantic.BaseModel):
        names: set[str] = pydantic.Field(min_length=3, max_length=4)

    messages = [{"role": "user", "content": 'Repeat this: {"names": ["apple", "apple", "apple", "apple"]}'}]
    names = json.loads(model.chat(messages, json_schema=Fruit, temperature=0, max_tokens=100).text)["names"]
    assert names[0] == "apple"
    assert len(set(names)) == len(names) >= 3


def test_a_fraction_comes_to_an_end(model):
    fraction = {"type": "number", "minimum": 0, "maximum": 1}
    schema = {"type": "object", "properties": {"confidence": fraction}, "required": ["confidence"]}
    messages = [{"role": "user", "content": "I am 95 percent sure. Give my confidence as JSON."}]
    reply = model.chat(messages, json_schema=schema, temperature=0, max_tokens=100)
    assert reply[0].finish_reason == "stop"
    assert 0 <= json.loads(reply.text)["confidence"] <= 1


def test_the_full_language_is_there_on_request(model):
    schema = {"type": "object", "properties": {"a": {}}, "maxproperties": 1}
    with pytest.raises(ValueError, match="write maxProperties"):
        dunnock.constraints.json_schema(schema)
    full = dunnock.constraints.json_schema(schema, tidy=False)
    assert model.generate("JSON:", constraint=full, max_tokens=1).text.startswith("{")
