"""Large constraints work, and costly ones are refused, within caps on time, memory and stack."""

import json
import resource

import pytest
from conftest import capped

from benchmarks.constraint_scale import JOBS, under_schema


@pytest.fixture(scope="module")
def answer(driver, shared_data):
    program = driver("tests/constraint/constraint_driver")
    vocabulary = shared_data / "vocabularies" / "ggml-vocab-gpt-2.gguf"

    def caps():
        capped(5, 700)()
        # That of a thread on macOS.
        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))

    return lambda request: json.loads(program(vocabulary, stdin=json.dumps(request), caps=caps).stdout)


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


@pytest.mark.parametrize(("size", "make"), [pytest.param(size, make, id=name) for name, size, make in JOBS])
def test_large_jobs(answer, size, make):
    assert answer(make(size))["accepted"] == [True]


def test_thousands_of_optional_properties(answer):
    value = {f"property_{i}": None for i in range(5000)}
    assert answer(under_schema({"properties": dict.fromkeys(value, True)}, value))["accepted"] == [True]


def test_the_deepest_references_and_pattern_fit_the_stack(answer):
    chains = {f"{chain}{i}": {"oneOf": [ref(f"{chain}{i + 1}")]} for chain in "ab" for i in range(98)}
    optional_letters = "".join(chr(0x100 + i) + "?" for i in range(790))
    ends = {
        "a98": {"type": "object", "properties": {"a": ref("b0")}, "required": ["a"], "allOf": [True]},
        "b98": {"type": "string", "pattern": f"^{optional_letters}$", "minLength": 1, "allOf": [True]},
    }
    assert answer(under_schema(ref("a0") | {"$defs": chains | ends}, {"a": "Ā"}))["accepted"] == [True]


COSTLY_SCHEMAS = {
    "numbers by ranges": lambda: {"enum": list(range(100_000)), "anyOf": [{"minimum": 10**6}] * 20_000},
    "strings by lengths": lambda: {"enum": list(map(str, range(100_000))), "anyOf": [{"minLength": 9}] * 20_000},
    "one enum many times": lambda: {"$defs": {"a": {"enum": list(range(50_000))}}, "oneOf": [ref("a")] * 20_000},
    "a long name many times": lambda: {"properties": {"a" * 1_000_000: {}}, "allOf": [True] * 200_000},
    "many empty lists": lambda: {"enum": [[]] * 1_500_000},
}


@pytest.mark.parametrize("name", COSTLY_SCHEMAS)
def test_costly_schemas_are_refused(answer, name):
    assert "too large or complex" in answer(under_schema(COSTLY_SCHEMAS[name](), None))["error"]


@pytest.mark.parametrize(("kind", "start"), [("regex", ""), ("grammar", "root ::= ")])
def test_millions_of_empty_alternatives_are_refused(answer, kind, start):
    assert "too large or complex" in answer({kind: start + "|" * 2_000_000, "texts": []})["error"]


def test_a_long_reference_is_refused(answer):
    assert "/$ref: a URI may have at most 8192" in answer(under_schema({"$ref": "#" + "/" * 8192}, None))["error"]


@pytest.mark.parametrize(
    "grammar", ['root ::= root root | "a" | " "', 'root ::= (x | [a-z ]+){0,100000}\nx ::= "(" x ")" | "1"']
)
def test_an_ambiguous_grammar_fails_before_it_gets_slow(answer, grammar):
    assert answer({"grammar": grammar, "texts": ["a " * 20]})["accepted"] == [True]
    assert "too ambiguous or complex to follow past" in answer({"grammar": grammar, "texts": ["a " * 5000]})["error"]
