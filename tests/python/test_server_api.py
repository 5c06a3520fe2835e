"""The routes, through OpenAI's own client wherever it has them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pydantic
import pytest
from prometheus_client.parser import text_string_to_metric_families
from served_models import CONTEXT, ENDLESS, client_of, logged, serve, wait_until, write_babbler, write_reciter
from tiny_models import END, END_ID, write_llama
from tokenizers import Tokenizer

HELLO = [{"role": "user", "content": "Hello"}]
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "clock"}},
]
CALLS = ["Wait.<tool_", 'call>{"name": "weather", "argu', 'ments": {"city": "Oslo"}}</tool_call><tool_call>{"na']
SCRIPTS = [
    ["#1", "Ready", "!\n", "Go"],
    ["#2", "red", "_gre", "en_bl", "ue"],
    ["#3", "one_two"],
    ["#4", *CALLS, 'me": "clock", "arguments": {}}</tool_call>'],
    ["#5", "<think>", "Hm.", "</think>", "Yes."],
]

# OpenAI's package marks plain completions as deprecated, but evaluation harnesses need them.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("served") / "tiny model")


@pytest.fixture(scope="module")
def server(dunnock, model):
    with serve(dunnock, model, "--parallel", 17) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


@pytest.fixture(scope="module")
def reciter(dunnock, tmp_path_factory):
    """In a chat, the last message picks the script."""
    folder = write_reciter(tmp_path_factory.mktemp("served") / "reciter", SCRIPTS)
    (folder / "template.txt").write_text(
        "{% for m in messages %}{{ m.content }}{% endfor %}{{ {'call': '#4', 'think': '#5'}[messages[-1].content] }}"
    )
    with serve(dunnock, folder, "--template", folder / "template.txt") as running:
        yield client_of(running)


def complete(client, prompt="Once", **fields):
    """Asks for the answer whole and streamed, checks that the two agree, and returns the whole one."""
    fields = {"model": "any", "prompt": prompt, "seed": 5} | fields
    whole = client.completions.create(**fields)
    *chunks, last = client.completions.create(stream=True, stream_options={"include_usage": True}, **fields)
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    for choice in whole.choices:
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "".join(part.text for part in parts) == choice.text
        assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + [choice.finish_reason]
        for name, values in choice.logprobs or []:
            assert [value for part in parts for value in getattr(part.logprobs, name)] == values
    return whole


def chat(client, messages=HELLO, **fields):
    """As `complete`, with the client's own joining of the chunks. The whole answer must fit OpenAI's types."""
    fields = {"model": "any", "messages": messages, "seed": 5, "max_completion_tokens": 12} | fields
    raw = client.chat.completions.with_raw_response.create(**fields)
    whole = openai.types.chat.ChatCompletion.model_validate_json(raw.text)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat.completions.create(stream=True, **fields):
        state.handle_chunk(openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict()))

    def essence(choice):
        message = choice.message
        calls = [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or []]
        thinking = getattr(message, "reasoning_content", None)
        logprobs = [entry.to_dict() for entry in choice.logprobs.content] if choice.logprobs else []
        return message.role, message.content or "", thinking, calls, logprobs, choice.finish_reason

    assert list(map(essence, state.current_completion_snapshot.choices)) == list(map(essence, whole.choices))
    return whole


def test_models(client):
    (listed,) = client.models.list()
    assert (listed.id, listed.object, listed.max_model_len) == ("tiny model", "model", CONTEXT)
    assert client.models.retrieve("tiny model") == listed
    with pytest.raises(openai.NotFoundError, match="not 'a/b'"):
        client.models.retrieve("a/b")


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"temperature": 0.6, "top_p": 0.7, "presence_penalty": 1.5, "frequency_penalty": 0.5},
        {"top_k": 5, "min_p": 0.5, "repetition_penalty": 1.8},
    ],
)
def test_n_choices_equal_the_candidates_of_run(dunnock, model, client, fields):
    flags = [word for name, value in fields.items() for word in (f"--{name.replace('_', '-')}", value)]
    expected = dunnock.json("run", model, "--raw", "Once", "-n", 3, "--seed", 5, "--max-tokens", 16, *flags)
    answer = complete(client, n=3, logprobs=0, extra_body=fields)
    assert [choice.index for choice in answer.choices] == [0, 1, 2]
    assert [(c.text, c.logprobs.token_logprobs, c.finish_reason) for c in answer.choices] == [
        (c["text"], c["logprobs"], c["finish_reason"]) for c in expected["candidates"]
    ]
    assert answer.usage.prompt_tokens == 4
    assert answer.usage.completion_tokens == sum(len(c["tokens"]) for c in expected["candidates"])


def test_prompts_as_text_or_ids_singly_or_in_lists(server, client):
    texts = [f"Bird {i}" for i in range(11)]
    ids = [server.json("/tokenize", {"prompt": text})["tokens"] for text in texts]
    alone = [
        choice.text
        for text in texts
        for choice in client.completions.create(model="", prompt=text, n=2, seed=5).choices
    ]
    assert [choice.text for choice in complete(client, ids[0], n=2).choices] == alone[:2]
    for prompts in (texts, ids):
        assert [(choice.index, choice.text) for choice in complete(client, prompts, n=2).choices] == list(
            enumerate(alone)
        )


def test_without_a_seed_answers_differ_and_report_theirs(client):
    first, second = (client.completions.create(model="any", prompt="Once") for _ in range(2))
    assert first.seed != second.seed
    assert complete(client, seed=first.seed).choices[0].text == first.choices[0].text
    assert complete(client, seed=-2).seed == 2**64 - 2
    assert len({client.completions.create(model="any", prompt="Once", seed=-1).choices[0].text for _ in range(3)}) == 3


def test_an_answer_reports_how_it_was_sampled(client):
    default, asked = complete(client), complete(client, top_p=0.5)
    assert [default.sampling[name] for name in ("temperature", "top_p", "min_p")] == pytest.approx([0.7, 1, 0.05])
    assert [asked.sampling[name] for name in ("temperature", "top_p", "min_p")] == [1, 0.5, 0]
    assert complete(client, extra_body=default.sampling).choices == default.choices


@pytest.mark.parametrize("bias", [{}, {END_ID: 100}], ids=["goes on", "ends"])
def test_echo_as_an_evaluation_harness_asks_for_it(server, client, bias):
    prompts = [[40, 41, 42, 43, 44], [50], [40, 41, 42, 200]]
    answer = complete(client, prompts, echo=True, logprobs=1, max_tokens=1, temperature=0, logit_bias=bias)
    assert answer.usage.prompt_tokens == 10
    for prompt, choice in zip(prompts, answer.choices, strict=True):
        assert all(len(values) == len(prompt) + 1 for _, values in choice.logprobs)
        values, tops = choice.logprobs.token_logprobs, choice.logprobs.top_logprobs
        assert values[0] is tops[0] is None
        (scored,) = server.json("/v1/score", {"prompt": prompt[:1], "targets": [prompt[1:]]})["targets"]
        assert values[1:-1] == scored["logprobs"]
        assert (choice.finish_reason, values[-1] == max(tops[-1].values())) == (
            ("stop", False) if bias else ("length", True)
        )


def test_echo_alone_and_from_the_cache(client):
    cold = complete(client, "é語 ok", echo=True, logprobs=3, max_tokens=0)
    (choice,) = cold.choices
    assert (choice.text, choice.finish_reason, cold.usage.completion_tokens) == ("é語 ok", "length", 0)
    assert choice.logprobs.tokens == ["é", r"bytes:\xe8", r"bytes:\xaa", r"bytes:\x9e", " ", "o", "k"]
    assert choice.logprobs.text_offset == [0, 1, 2, 2, 2, 3, 4]
    warm = complete(client, "é語 ok", echo=True, logprobs=3, max_tokens=0)
    assert warm.choices == cold.choices
    assert [answer.usage.prompt_tokens_details.cached_tokens for answer in (cold, warm)] == [0, 6]


@pytest.mark.parametrize(
    ("prompt", "fields", "text", "reason"),
    [
        ("#1", {"stop": "\n"}, "Ready!", "stop"),
        ("#2", {"stop": ["green_blue", "x"]}, "red_", "stop"),
        ("#3", {"stop": "two_three"}, "one_two", "stop"),
        ("#3", {"stop": "two_three", "max_tokens": 1}, "one_two", "length"),
        ("#1", {"echo": True, "extra_body": {"stop_token_ids": [END_ID + 3]}}, "#1Ready", "stop"),
        ("a", {"extra_body": {"regex": "語"}}, "語", "stop"),
        ("a", {"extra_body": {"choices": ["😀"]}, "max_tokens": 2}, "\ufffd", "length"),
        ("a", {"extra_body": {"grammar": 'root ::= "a" "b"'}}, "ab", "stop"),
    ],
)
def test_stops_limits_and_constraints(reciter, prompt, fields, text, reason):
    (choice,) = complete(reciter, prompt, logprobs=1, **fields).choices
    assert (choice.text, choice.finish_reason) == (text, reason)


def test_a_seeded_request_gives_the_same_bits_alone_in_company_and_warm(dunnock, model, server, client):
    def ask(asked):
        fields = {"model": "any", "seed": 9, "max_tokens": 40, "n": 2, "extra_body": {"ignore_eos": True}}
        plain = asked.completions.create(prompt="In company. " * 20, echo=True, logprobs=4, **fields)
        messages = [{"role": "user", "content": "With others? " * 20}]
        chatted = asked.chat.completions.create(messages=messages, logprobs=True, top_logprobs=4, **fields)
        return [plain.choices, chatted.choices], [a.usage.prompt_tokens_details.cached_tokens for a in (plain, chatted)]

    with serve(dunnock, model, "--cache-entries", 0) as lonely:
        alone, cached = ask(client_of(lonely))
    assert cached == [0, 0]
    others = [server.begin("/v1/completions", ENDLESS | {"prompt": f"Other {i}"}) for i in range(16)]
    wait_until(lambda: server.metric("requests_running") == 16)
    in_company, cached = ask(client)
    assert server.metric("requests_running") == 16
    for other in others:
        other.close()
    assert in_company == alone
    assert max(cached) < 10
    warm, cached = ask(client)
    assert warm == alone
    assert min(cached) > 200


def test_chat_equals_a_completion_of_the_rendered_template(client):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    ]
    answer = chat(client, messages, n=3, logprobs=True, top_logprobs=2)
    plain = complete(client, f"system: Be brief.{END}user: Hi{END}assistant:", n=3, logprobs=0, max_tokens=12)
    assert answer.usage.total_tokens == plain.usage.total_tokens
    for choice, expected in zip(answer.choices, plain.choices, strict=True):
        entries = choice.logprobs.content
        assert (choice.index, choice.message.content) == (expected.index, expected.text)
        assert bytes(byte for entry in entries for byte in entry.bytes).decode(errors="replace") == expected.text
        assert [entry.logprob for entry in entries] == expected.logprobs.token_logprobs[: len(entries)]
        assert {len(entry.top_logprobs) for entry in entries} == {2}


def test_a_marker_in_a_message_is_text(client):
    def prompt_tokens(role, content):
        return chat(client, [*HELLO, {"role": role, "content": content}], max_completion_tokens=0).usage.prompt_tokens

    for role in ("user", "tool"):
        assert prompt_tokens(role, END) == prompt_tokens(role, "x" * len(END))


def test_response_formats(server, client):
    class Bird(pydantic.BaseModel):
        sings: bool
        ring: str = pydantic.Field(pattern=r"^\d{3}-\w$")

    newline = {server.json("/tokenize", {"prompt": "\n"})["tokens"][0]: 100}
    parsed = client.chat.completions.parse(
        model="any", messages=HELLO, response_format=Bird, logit_bias=newline, seed=1
    )
    assert re.fullmatch(r"\d{3}-\w", parsed.choices[0].message.parsed.ring)
    closing = {server.json("/tokenize", {"prompt": "}"})["tokens"][0]: 100}
    for form in ({"type": "json_object"}, {"type": "json_schema", "json_schema": {"name": "any"}}):
        assert json.loads(chat(client, response_format=form, logit_bias=closing).choices[0].message.content) == {}


@pytest.mark.parametrize(
    "form",
    [
        {"type": "json_schema", "schema": CITY, "name": "city", "strict": True},
        {"type": "json_object", "schema": CITY},
        {"type": "json_object", "json_schema": {"schema": CITY}},
    ],
)
def test_a_schema_in_another_usual_place_is_enforced(client, form):
    (choice,) = chat(client, response_format=form, max_completion_tokens=400).choices
    jsonschema.validate(json.loads(choice.message.content), CITY)


@pytest.mark.parametrize(
    "form",
    [
        {"type": "json_schema", "json_schema": CITY},
        {"type": "json_schema", "json_schema": {"name": "city", "parameters": CITY}},
        {"type": "json_schema", "json_schema": {"name": "city"}, "schema": CITY},
        {"type": "json_schema"},
        {"type": "json_object", "properties": CITY["properties"]},
        {"type": "text", "schema": CITY},
    ],
)
def test_a_schema_in_the_wrong_place_is_told_the_shape(client, form):
    with pytest.raises(openai.BadRequestError, match=r'"json_schema": \{"name": NAME, "schema": SCHEMA') as caught:
        chat(client, response_format=form)
    assert caught.value.param == "response_format"


def test_a_required_call_fits_its_schema_and_can_be_answered(client):
    fields = {"tools": TOOLS, "max_completion_tokens": 400}
    (choice,) = chat(client, tool_choice={"type": "function", "function": {"name": "weather"}}, **fields).choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content, call.function.name) == ("tool_calls", None, "weather")
    jsonschema.validate(json.loads(call.function.arguments), CITY)
    history = [*HELLO, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Rain"}]
    (choice,) = chat(client, history, tool_choice="required", **fields | {"tools": TOOLS[1:]}).choices
    assert [(c.function.name, c.function.arguments) for c in choice.message.tool_calls] == [("clock", "{}")]


def test_tools_beside_a_format_give_a_call_or_the_json(server, client):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY, "strict": True}}]
    fields = {"tools": tools, "max_completion_tokens": 400} | schema_format({"enum": [[1], [2]]})

    def reply(favoured):
        (token,) = server.json("/tokenize", {"prompt": favoured})["tokens"]
        return chat(client, logit_bias={token: 100}, **fields).choices[0]

    answered, called = reply("["), reply("<")
    assert (answered.finish_reason, answered.message.tool_calls) == ("stop", None)
    assert json.loads(answered.message.content) in ([1], [2])
    assert (called.finish_reason, called.message.content) == ("tool_calls", None)
    jsonschema.validate(json.loads(called.message.tool_calls[0].function.arguments), CITY)


def allowing(mode, name):
    tools = [{"type": "function", "function": {"name": name}}]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


@pytest.mark.parametrize("name", ["weather", "clock"])
def test_only_an_allowed_tool_is_called(client, name):
    (choice,) = chat(client, tools=TOOLS, tool_choice=allowing("required", name), max_completion_tokens=400).choices
    assert [call.function.name for call in choice.message.tool_calls] == [name]


def test_calls_that_the_model_chooses_to_make(reciter):
    def reply(**fields):
        (choice,) = chat(reciter, [{"role": "user", "content": "call"}], tools=TOOLS, **fields).choices
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or []]
        return choice.message.content, calls, choice.finish_reason

    assert reply() == ("Wait.", [("weather", {"city": "Oslo"}), ("clock", {})], "tool_calls")
    assert reply(parallel_tool_calls=False) == ("Wait.", [("weather", {"city": "Oslo"})], "tool_calls")
    assert reply(tool_choice="none") == ("".join(SCRIPTS[3][1:]), [], "stop")


def test_thinking_comes_apart(reciter):
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    message = chat(reciter, [{"role": "user", "content": "think"}], extra_body=thinking).choices[0].message
    assert (message.reasoning_content, message.content) == ("Hm.", "Yes.")


def test_score_equals_the_command_and_uses_the_cache(dunnock, model, server):
    body = {"prompt": "Scored twice", "targets": [" a", "", " é語"], "temperature": 0.5}
    expected = dunnock.json("score", model, "--prompt", body["prompt"], "--temperature", 0.5, *body["targets"])
    assert server.json("/v1/score", body) == expected
    with logged(server, "/v1/score") as line:
        assert server.json("/v1/score", body) == expected
    assert line.cached_tokens == 11
    assert server.json("/v1/score", {"targets": ["a"]}) == dunnock.json("score", model, "a")


def test_the_routes_of_the_tokenizer(model, server):
    text = f"é 語{END}\n"
    expected = Tokenizer.from_file(str(model / "tokenizer.json")).encode(text)
    answer = server.json("/tokenize", {"prompt": text, "add_special_tokens": False})
    assert (answer["tokens"], answer["pieces"]) == (expected.ids, expected.tokens)
    assert server.json("/detokenize", {"tokens": expected.ids})["prompt"] == text
    info = server.json("/tokenizer_info")
    assert (info["eos_token"], info["eos_token_id"], info["model_max_length"]) == (END, END_ID, CONTEXT)


def schema_format(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("/v1/score", {}, "'targets' is required"),
        ("/v1/completions", {"prompt": ""}, "empty"),
        ("/v1/completions", {"prompt": [[1], [2, 999]]}, "prompt 1: .* 999"),
        ("/v1/completions", {"prompt": [1, "a"]}, "/prompt/1"),
        ("/v1/completions", {"prompt": "a" * (CONTEXT + 5)}, f"{CONTEXT + 5} tokens.* {CONTEXT}"),
        ("/v1/completions", {"prompt": ["a"] * 17, "n": 128}, "2048 choices"),
        ("/v1/completions", {"prompt": "a" * 2000, "n": 128, "logprobs": 20, "echo": True}, "'echo'"),
        ("/v1/completions", {"suffix": "end"}, "'suffix'"),
        ("/v1/completions", {"choices": ["yes"], "ignore_eos": True}, "ignore_eos cannot be combined with choices"),
        ("/v1/completions", {"best_of": 2}, "'best_of'"),
        ("/v1/completions", {"max_whitespace": 0}, "max_whitespace.* needs"),
        ("/v1/completions", {"mirostat": 2}, "'mirostat' is not supported"),
        ("/v1/completions", {"n": 0}, "'n' must be from 1"),
        ("/v1/completions", {"n": 129}, "'n' must be from 1 to 128"),
        ("/v1/completions", {"logprobs": 21}, "'logprobs'"),
        ("/v1/completions", {"max_tokens": -3}, "max_tokens must be a whole number"),
        ("/v1/completions", {"temperature": "hot"}, "temperature must be a number"),
        ("/v1/completions", {"temperature": 1e300}, "temperature"),
        ("/v1/completions", {"top_k": -2, "stream": True}, "top_k"),
        ("/v1/completions", {"top_p": 1.5}, "top_p must be .* up to 1, not 1.5"),
        ("/v1/completions", {"frequency_penalty": -3e38}, "frequency_penalty must be"),
        ("/v1/completions", {"repetition_penalty": 1e-40}, "repetition_penalty must be"),
        ("/v1/completions", {"stop": [7]}, "stop must be .* strings"),
        ("/v1/completions", {"keep_alive": "5 days"}, "'keep_alive' must be"),
        (
            "/v1/completions",
            {"x": 1, "structured_outputs": {"y": 1}, "z": 1},
            "'x', 'z', 'structured_outputs.y' are not",
        ),
        ("/v1/completions", {"stop": ["a"] * 4097}, "at most 4096"),
        ("/v1/completions", {"stop": ["a" * 140_000] * 2}, "262144 bytes"),
        ("/v1/completions", {"logit_bias": {"the": 1}}, "logit_bias must be token ids.*the"),
        ("/v1/completions", {"logit_bias": {"999": 1}}, "999"),
        ("/v1/completions", {"regex": "a", "choices": ["b"]}, "cannot be combined"),
        ("/v1/chat/completions", schema_format({"properties": {"a": {"pattern": "("}}}), "/properties/a/pattern"),
        ("/v1/chat/completions", {"messages": []}, "no message"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": [{"type": "video_url"}]}]}, "only text"),
        ("/v1/chat/completions", {"modalities": ["audio"]}, "'modalities'"),
        ("/v1/chat/completions", {"top_logprobs": 1}, "needs logprobs"),
        ("/v1/chat/completions", {"tool_choice": "required"}, "no tool is declared"),
        ("/v1/chat/completions", {"tools": TOOLS[:1], "tool_choice": allowing("auto", "clock")}, "'clock'.* not decl"),
        ("/v1/chat/completions", {"verbosity": "loud"}, "'verbosity'"),
        ("/v1/chat/completions", {"reasoning_effort": "hard"}, "'reasoning_effort' must be none, minimal"),
        ("/v1/chat/completions", {"tool_choice": "any"}, "tool_choice names 'any'"),
        ("/v1/chat/completions", {"tools": TOOLS, "functions": []}, "'functions' cannot be combined"),
        ("/v1/chat/completions", {"logprobs": True, "top_logprobs": 21}, "'top_logprobs' must be from 0 to 20"),
        ("/v1/score", {"targets": ["a"] * 16385}, "at most 16384"),
        ("/v1/score", {"targets": "a"}, "'targets' must be a list"),
        ("/v1/score", {"targets": ["a"], "temperature": 0}, "above 0"),
        ("/detokenize", {"tokens": [999]}, "999"),
    ],
)
def test_a_bad_request_is_a_400_that_names_its_cause(server, path, fields, cause):
    usual = {"/v1/completions": {"prompt": "a"}, "/v1/chat/completions": {"messages": HELLO, "max_tokens": 1}}
    status, answer = server.request(path, usual.get(path, {}) | fields)
    error = json.loads(answer)["error"]
    assert (status, error["type"]) == (400, "invalid_request_error")
    assert re.search(cause, error["message"])


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": "hot"},
        {"seed": 0.5},
        {"stop": [7]},
        {"logit_bias": {"the": 1}},
        {"stream_options": 1},
        {"tools": [{}]},
        {"response_format": {}},
        {"messages": [{"content": "Who?"}]},
        {"messages": [{"role": "user", "content": "a" * CONTEXT}]},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_an_error_gives_the_field_as_its_param(client, fields):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**{"model": "any", "messages": HELLO} | fields)
    assert [caught.value.param] == list(fields)


def test_the_ends_of_the_ranges_that_openai_allows(server, client):
    assert complete(client, top_p=0).choices == complete(client, temperature=0).choices
    assert complete(client, temperature=2, presence_penalty=-2, frequency_penalty=-2, n=128, max_tokens=2).choices
    assert complete(client, None).choices == complete(client, [END_ID]).choices
    assert server.request("/v1/completions", {})[0] == 400


def test_no_bias_leaves_a_constraint_without_a_token(server, client):
    (token,) = server.json("/tokenize", {"prompt": "x"})["tokens"]
    assert complete(client, logit_bias={token: -1e300}, extra_body={"regex": "x"}).choices[0].text == "x"


def test_a_draft_model_changes_no_answer(dunnock, model, client, tmp_path):
    fields = {"temperature": 0.7, "max_tokens": 60, "logprobs": 1, "extra_body": {"ignore_eos": True}}
    with serve(dunnock, model, "--draft", model) as drafting:
        assert complete(client_of(drafting), **fields).choices == complete(client, **fields).choices
    other = write_reciter(tmp_path / "other", SCRIPTS)
    assert "draft model's vocabulary" in dunnock.error("serve", model, "--port", 0, "--draft", other)


def test_fields_that_change_nothing_are_accepted(client):
    harmless = {"user": "me", "best_of": 1, "suffix": "", "extra_body": {"mirostat": None}}
    assert complete(client, **harmless).choices == complete(client).choices
    harmless = {"verbosity": "medium", "prompt_cache_options": {}, "store": False, "service_tier": "auto"}
    assert chat(client, **harmless).choices == chat(client).choices


def test_a_small_context_and_no_template(dunnock, tmp_path):
    with serve(dunnock, write_llama(tmp_path / "base"), "--context", 8, "--name", "small") as small:
        client = client_of(small)
        answer = complete(client, "12345", extra_body={"ignore_eos": True})
        assert (answer.model, answer.usage.total_tokens, answer.choices[0].finish_reason) == ("small", 8, "length")
        with pytest.raises(openai.BadRequestError, match=r"9 tokens.* 8") as caught:
            client.completions.create(model="any", prompt="123456789", stream=True)
        assert caught.value.code == "context_length_exceeded"
        with pytest.raises(openai.BadRequestError, match="no chat template"):
            chat(client)


def test_metrics_are_what_prometheus_reads(server, client):
    def samples():
        families = text_string_to_metric_families(server.request("/metrics")[1].decode())
        return {(s.name.removeprefix("dunnock_"), *s.labels.values()): s.value for f in families for s in f.samples}

    wait_until(lambda: server.metric("requests_running") == 0)
    before = samples()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: server.json("/v1/completions", ENDLESS | {"max_tokens": 3}), range(2)))
    assert server.request("/absent")[0] == 404
    wait_until(lambda: samples().get(("requests_total", "other", "404")))
    grown = {key: value - before.get(key, 0) for key, value in samples().items()}
    assert (grown["prompt_tokens_total",], grown["completion_tokens_total",]) == (2, 6)
    assert grown["request_seconds_count",] == grown["first_piece_seconds_bucket", "+Inf"] == 2
