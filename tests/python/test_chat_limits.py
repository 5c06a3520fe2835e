"""Templates and replies that are hostile or very large, under caps on time, memory and the stack."""

import json
import resource

import pytest
from conftest import capped

TOOL = {"name": "f", "description": "A tool", "parameters": {"type": "object", "properties": {}}}


@pytest.fixture(scope="module")
def run(driver):
    def caps():
        capped(10, 1000)()
        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))

    program = driver("tests/chat/chat_driver")
    return lambda **case: json.loads(program(stdin=json.dumps([case]), caps=caps).stdout)[0]


def repeating(setup, expression):
    """Keeps every result of the expression."""
    keep = "{% set t.all = namespace(rest=t.all, one=" + expression + ") %}"
    return "{% set t = namespace() %}{% set a = " + setup + " %}{% for i in range(99999) %}" + keep + "{% endfor %}"


# Each item's condition asks for the loop's length, from the bottom of 90 filters.
DEEP_FILTERS = (
    "{% set t = namespace(v=[]) %}{% for i in range(999) if [t.v | map(*['map'] * 90, attribute='length')] %}"
    "{% set t.v = loop %}{% for j in range(91) %}{% set t.v = [t.v] %}{% endfor %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deeper"),
        ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "deeper"),
        (DEEP_FILTERS, "deeper"),
        (
            "{% set t = namespace() %}{% for i in range(999) if t.v | sort(0, 0, 'length') or 1 %}"
            "{% set t.v = [loop] %}{% endfor %}",
            "deeper",
        ),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "deeper"),
        ("{{ " + "f(a=[" * 5000 + "])" * 5000 + " }}", "deeper"),
        ("{% if 1 %}" * 5000, "deeper"),
        ("{{ a" + ".b" * 5000 + " }}", "deeper"),
        ("{% set t = namespace(v=[]) %}{% for i in range(999) %}{% set t.v = [t.v] %}{% endfor %}", "deeper"),
        ("{{ ('a' * 1000) * 1000000000 }}", "32 MiB"),
        ("{% set a = 'a' * 1000 %}{% for i in range(99999) %}{{ a }}{% endfor %}", "32 MiB"),
        ("{{ ([0] * 1000000000) | length }}", "steps"),
        ("{{ [0] | batch(2 ** 62, 0) }}", "steps"),
        ("{{ [] | slice(2 ** 62) }}", "steps"),
        (repeating("('a' * 1000 * 1000) | safe", "a + ''"), "steps"),
        (repeating("'%' ~ '-' * 1000 * 1000 ~ 'd'", "a % 1"), "steps"),
        (repeating("'{:' ~ '0' * 1000 * 1000 ~ '}'", "a.format(1)"), "steps"),
        ("{{ 9 ** 999 }}", "64 bits"),
        ("a" * (2**20 + 1), "1 MiB"),
        ("a\n{{ raise_exception('Roles must\\nalternate') }}", "line 2: Roles must"),
        ("a\n\n{% if %}", "line 3"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 368\n", "Git LFS pointer"),
        ("<!DOCTYPE html>\n<html><body>Not found</body></html>", "HTML page"),
    ],
    ids=lambda value: value[:30],
)
def test_limits_and_faults_of_a_template_are_named_in_one_line(run, source, cause):
    error = run(template=source)["error"]
    assert cause in error
    assert "\n" not in error


def test_real_templates_render_10000_messages(run, chat_templates):
    call = {"id": "abcdefghi", "name": "f", "arguments": {"a": 1}}
    plain = [{"role": "user", "content": "QUESTION"}, {"role": "assistant", "content": "Yes."}]
    result = {"role": "tool", "content": "12", "tool_call_id": call["id"]}
    with_call = [plain[0], {"role": "assistant", "tool_calls": [call]}, result, plain[1]]
    for name, source in chat_templates.items():
        turn = with_call if "tool_calls" in source else plain
        count = 10_000 // len(turn)
        answer = run(template=source, messages=turn * count, tools=[TOOL])
        assert answer.get("error") is None, name
        assert answer["text"].count("QUESTION") == count, name


FORMS = {
    "<tool_call>": '<tool_call>{"name": "f", "arguments": {"a": "@"}}</tool_call>',
    "<|start_header_id|> ipython": '{"name": "f", "parameters": {"a": "@"}}',
    "[TOOL_CALLS]": '[TOOL_CALLS][{"name": "f", "arguments": {"a": "@"}}]',
    "[TOOL_CALLS][ARGS]": '[TOOL_CALLS]f[ARGS]{"a": "@"}',
    "<tool_call><function=<parameter=": "<tool_call><function=f><parameter=a>@</parameter></function></tool_call>",
    "<|tool_call_start|>": "<|tool_call_start|>[f(a='@')]<|tool_call_end|>",
    "<|tool_call>": '<|tool_call>call:f{a:<|"|>@<|"|>}<tool_call|>',
    "<|start|><|channel|><|message|> tool_calls": '<|channel|>commentary to=functions.f<|message|>{"a": "@"}<|call|>',
}


def parsed(run, hint, reply):
    return run(template="{{ tools }}" + hint, tools=[TOOL], reply=reply)["replies"][0]


@pytest.mark.parametrize("hint", FORMS)
def test_an_argument_of_a_megabyte_streams_in_linear_time(run, hint):
    markers = "<tool_call> [TOOL_CALLS] <|tool_call_start|> <|tool_call> "
    argument = markers * (1_000_000 // len(markers))
    message = parsed(run, hint, FORMS[hint].replace("@", argument) * 2)
    assert message["content"] == ""
    same = [json.loads(call["function"]["arguments"]) == {"a": argument} for call in message["tool_calls"]]
    assert same == [True, True]


def test_a_schema_that_refers_to_itself_fits_a_small_stack(run):
    tool = {"name": "f", "parameters": {"$ref": "#/a", "a": {"anyOf": [{"$ref": "#/a"}]}}}
    hint = "<tool_call><function=<parameter="
    [message] = run(template="{{ tools }}" + hint, tools=[tool], reply=FORMS[hint])["replies"]
    assert message["tool_calls"][0]["function"]["arguments"] == '{"a":"@"}'
