"""OpenAI's chat API, through the packages that agents are built on, each on its default settings."""

import json
import socket
from itertools import accumulate, product
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from served_models import client_of, logged, serve, write_reciter

CHAT = "/v1/chat/completions"
# The last message picks a script. That of a call only opens it, so all the rest has to be enforced.
TEMPLATE = """
{%- if tools %}{{ tools | tojson }} Write <tool_call>{"name": "NAME", "arguments": {}}</tool_call>{% endif %}
{%- for m in messages %}{{ m.role }}:{{ m.content }}
{%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
{{- eos_token }}{% endfor %}
{%- if add_generation_prompt %}assistant:{% set last = messages[-1] %}
{%- if last.role == 'tool' and 'Rain' in last.content %}#told
{%- elif 'weather' in last.content %}#call{% else %}#greet{% endif %}{% endif %}"""
SCRIPTS = [
    ["#greet", "Hello", " there", "!!"],
    ["#call", "<tool_call>"],
    ["#told", "Take an", " umbrella."],
    ["France is", " Paris."],
]
GREETING, ADVICE = "Hello there!!", "Take an umbrella."
QUESTION = "How is the weather?"
City = Literal["Oslo", "Lima"]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTION = {"name": "forecast", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]


class Trip(pydantic.BaseModel):
    city: City
    by_air: bool


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    folder = write_reciter(tmp_path_factory.mktemp("served") / "reciter", SCRIPTS)
    (folder / "template.txt").write_text(TEMPLATE)
    with serve(dunnock, folder, "--template", folder / "template.txt", "--context", 2000) as running:
        yield running


@pytest.fixture(autouse=True)
def only_that_server(monkeypatch, server):
    """Turns telemetry and downloads off before a package is imported, and fails a test that looks up another host."""
    settings = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
    for name, value in (settings | {"NO_PROXY": "*", "no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)
    others, look_up = [], socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise OSError(f"{host} is not the server")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert others == []


@pytest.fixture
def asked():
    """The cities that `forecast` was called with."""
    return []


@pytest.fixture
def forecast(asked):
    def forecast(city: City) -> str:
        """Tells what the sky does."""
        asked.append(city)
        return "Rain"

    yield forecast
    assert asked
    assert set(asked) <= {"Oslo", "Lima"}


@pytest.fixture
def chat(server):
    with client_of(server) as client:
        yield lambda messages, **fields: client.chat.completions.create(model="any", messages=messages, **fields)


def test_openai(server, forecast):
    class Forecast(pydantic.BaseModel):
        city: City

    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        api = client.chat.completions
        assert api.create(model="any", messages=user("Hi")).choices[0].message.content == GREETING
        with api.stream(model="any", messages=user("Hi")) as stream:
            assert [event.delta for event in stream if event.type == "content.delta" and event.delta] == SCRIPTS[0][1:]
        assert isinstance(
            api.parse(model="any", messages=user("Hi"), response_format=Trip).choices[0].message.parsed, Trip
        )

        fields = {"model": "any", "messages": user(QUESTION), "tools": [openai.pydantic_function_tool(Forecast)]}
        with api.stream(**fields) as stream:
            (choice,) = stream.get_final_completion().choices
        (call,) = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls"
        result = forecast(call.function.parsed_arguments.city)
        fields["messages"] += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        assert api.parse(**fields).choices[0].message.content == ADVICE


def test_langchain(server, forecast):
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="any", base_url=f"{server.url}/v1", api_key="none")
    answer = model.invoke("Hi")
    assert (answer.content, answer.usage_metadata["output_tokens"]) == (GREETING, 4)
    assert [chunk.content for chunk in model.stream("Hi") if chunk.content] == SCRIPTS[0][1:]
    assert isinstance(model.with_structured_output(Trip).invoke("Hi"), Trip)

    wrapped = tool(forecast)
    bound, messages = model.bind_tools([wrapped]), user(QUESTION)
    first, *rest = bound.stream(messages)
    for reply in (bound.invoke(messages), sum(rest, first)):
        (call,) = reply.tool_calls
        assert bound.invoke([*messages, reply, wrapped.invoke(call)]).content == ADVICE


def test_litellm(server, forecast):
    import litellm

    litellm.telemetry = False

    def complete(messages, **fields):
        return litellm.completion("openai/any", messages, api_base=f"{server.url}/v1", api_key="none", **fields)

    assert complete(user("Hi")).choices[0].message.content == GREETING
    assert "".join(chunk.choices[0].delta.content or "" for chunk in complete(user("Hi"), stream=True)) == GREETING
    Trip.model_validate_json(complete(user("Hi"), response_format=Trip).choices[0].message.content)

    messages = user(QUESTION)
    streamed = litellm.stream_chunk_builder(list(complete(messages, tools=TOOLS, stream=True)))
    for answer in (complete(messages, tools=TOOLS), streamed):
        reply = answer.choices[0].message
        (call,) = reply.tool_calls
        result = {"role": "tool", "tool_call_id": call.id, "content": forecast(**json.loads(call.function.arguments))}
        assert complete([*messages, reply, result], tools=TOOLS).choices[0].message.content == ADVICE

    for size in (2000, 200_000):  # The longer is refused before it is tokenized.
        with pytest.raises(litellm.ContextWindowExceededError):
            complete(user("a" * size))


def test_pydantic_ai(server, forecast):
    import asyncio

    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def talk():
        provider = OpenAIProvider(base_url=f"{server.url}/v1", api_key="none")
        model = OpenAIChatModel("any", provider=provider)
        assert (await Agent(model).run("Hi")).output == GREETING
        for output_type in (Trip, NativeOutput(Trip)):
            assert isinstance((await Agent(model, output_type=output_type).run("Hi")).output, Trip)
        agent = Agent(model, tools=[forecast], instructions="Be helpful.")
        assert (await agent.run(QUESTION)).output == ADVICE
        async with agent.run_stream(QUESTION) as stream:
            assert "".join([text async for text in stream.stream_text(delta=True)]) == ADVICE
        await provider.client.close()

    asyncio.run(talk())


def call_deltas(chunks):
    return [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or []]


def test_arguments_stream_in_parts(chat):
    fields = {"tools": TOOLS, "seed": 1}
    (whole,) = chat(user(QUESTION), **fields).choices[0].message.tool_calls
    first, *rest = call_deltas(chat(user(QUESTION), stream=True, **fields))
    assert (first.index, first.id, first.type, first.function.name) == (0, whole.id, "function", "forecast")
    assert len(rest) > 2
    assert {(part.index, part.id, part.function.name) for part in rest} == {(0, None, None)}
    assert "".join(part.function.arguments for part in [first, *rest]) == whole.function.arguments


def test_two_calls(dunnock, tmp_path):
    call = '{"name": "forecast", "arguments": {"city": "%s"}}\n</tool_call>'
    script = ["#call", "<tool_call>", "\n", call % "Oslo", "\n<tool_call>\n" + call % "Lima"]
    folder = write_reciter(tmp_path / "twice", [script])
    (folder / "template.txt").write_text(TEMPLATE)
    with serve(dunnock, folder, "--template", folder / "template.txt") as twice, client_of(twice) as client:
        for choice, (parallel, cities) in product(["auto", "required"], [(True, ["Oslo", "Lima"]), (False, ["Oslo"])]):
            fields = {
                "messages": user(QUESTION),
                "tools": TOOLS,
                "tool_choice": choice,
                "parallel_tool_calls": parallel,
            }
            calls = client.chat.completions.create(model="any", **fields).choices[0].message.tool_calls
            assert [json.loads(call.function.arguments)["city"] for call in calls] == cities
            parts = call_deltas(client.chat.completions.create(model="any", stream=True, **fields))
            assert [part.index for part in parts if part.id] == list(range(len(cities)))


def test_a_cut_call_ends_with_length_and_can_be_sent_back(chat):
    fields = {"tools": TOOLS, "seed": 1}
    (whole,) = chat(user(QUESTION), logprobs=True, **fields).choices
    arguments = whole.message.tool_calls[0].function.arguments
    written = accumulate(entry.token for entry in whole.logprobs.content)
    fields["max_tokens"] = next(count for count, text in enumerate(written, start=1) if "city" in text)
    (cut,) = chat(user(QUESTION), **fields).choices
    assert (cut.finish_reason, cut.message.tool_calls, cut.message.content) == ("length", None, "")
    chunks = list(chat(user(QUESTION), stream=True, **fields))
    sent = "".join(part.function.arguments for part in call_deltas(chunks))
    assert (chunks[-1].choices[0].finish_reason, arguments.startswith(sent)) == ("length", True)
    assert 0 < len(sent) < len(arguments)

    call = {"id": "call_5f2c81d0a7", "type": "function", "function": {"name": "forecast", "arguments": sent}}
    history = [*user(QUESTION), {"role": "assistant", "tool_calls": [call]}, *user("Hi")]
    assert chat(history, tools=TOOLS).choices[0].message.content == GREETING


def test_what_cannot_be_enforced_is_logged_or_if_strict_refused(server, chat):
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"code": {"type": "string", "pattern": r"^(a+)\1$"}}}
    function = FUNCTION | {"parameters": schema}
    with logged(server, CHAT) as line:
        chat(user("Hi"), tools=[{"type": "function", "function": function}])
    assert " 200 " in line.text
    assert "/properties/code/pattern" in line.text.partition("not_enforced=")[2]
    with pytest.raises(openai.BadRequestError, match="/properties/code/pattern"):
        chat(user("Hi"), tools=[{"type": "function", "function": function | {"strict": True}}])


def test_the_older_functions(chat, forecast):
    fields = {"functions": [FUNCTION], "seed": 1}
    (choice,) = chat(user(QUESTION), **fields).choices
    call = choice.message.function_call
    assert (choice.finish_reason, call.name, choice.message.tool_calls) == ("function_call", "forecast", None)
    parts = [chunk.choices[0].delta.function_call for chunk in chat(user(QUESTION), stream=True, **fields)]
    assert "".join(part.arguments for part in parts if part) == call.arguments
    result = {"role": "function", "name": "forecast", "content": forecast(**json.loads(call.arguments))}
    assert chat([*user(QUESTION), choice.message, result], **fields).choices[0].message.content == ADVICE
    forced = chat(user("Hi"), function_call={"name": "forecast"}, **fields).choices[0].message.function_call
    jsonschema.validate(json.loads(forced.arguments), SCHEMA)


@pytest.mark.parametrize(
    ("start", "fields", "text"),
    [
        ("The capital of France is", {}, " Paris."),
        ("The capital of France is ", {}, "Paris."),
        ("The capital of France is Pa", {"continue_final_message": True, "add_generation_prompt": False}, "ris."),
        ("The capital of France is", {"continue_final_message": False}, GREETING),
        ("The capital of France is", {"add_generation_prompt": True}, GREETING),
    ],
)
def test_a_last_message_of_the_assistant_is_continued(chat, start, fields, text):
    messages = [*user("Hi"), {"role": "assistant", "content": start}]
    assert chat(messages, extra_body=fields).choices[0].message.content == text


@pytest.mark.parametrize(
    ("fields", "same_as"),
    [
        ({"max_tokens": -1, "top_k": -1, "stop": "", "cache_prompt": True, "keep_alive": "5m"}, {}),
        ({"n_predict": 2}, {"max_tokens": 2}),
        ({"stop": ["", " there"]}, {"stop": " there"}),
        ({"repeat_penalty": 1.5}, {"repetition_penalty": 1.5}),
        ({"guided_choice": ["yes", "no"]}, {"choices": ["yes", "no"]}),
        ({"structured_outputs": {"regex": "[0-9]{3}"}}, {"regex": "[0-9]{3}"}),
        ({"guided_json": SCHEMA}, {"response_format": {"type": "json_object", "schema": SCHEMA}}),
        ({"verbosity": "low"}, {"messages": [{"role": "system", "content": "Keep your answers brief."}, *user("Hi")]}),
        ({"messages": user("cut here \ud83d")}, {"messages": user("cut here \ufffd")}),
        (
            {"messages": [{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}, *user("Hi")]},
            {"messages": [{"role": "assistant", "content": "No."}, *user("Hi")]},
        ),
    ],
    ids=range(10),
)
def test_common_fields_have_their_usual_meaning(server, fields, same_as):
    def answer(more):
        whole = server.json(CHAT, {"messages": user("Hi"), "seed": 1} | more)
        return whole["choices"], whole["sampling"], whole["usage"]["total_tokens"]

    assert answer(fields) == answer(same_as)


def test_an_effort_reaches_the_template_or_limits_the_thinking(dunnock, tmp_path):
    """The model repeats one thought until it is made to stop."""
    folder = write_reciter(tmp_path / "brooder", [["<think>", "Hm.", "Hm."], ["</think>", "Yes."]])
    turns = "{% for m in messages %}{{ m.role }}:{{ m.content }}{% endfor %}"
    opening = "{% if enable_thinking %}<think>{% else %}<think></think>{% endif %}"

    def replies(template, *requests):
        (folder / "template.txt").write_text(template)
        with serve(dunnock, folder, "--template", folder / "template.txt") as thinker:
            return [thinker.json(CHAT, {"messages": user("Hi"), "max_tokens": 1100} | fields) for fields in requests]

    efforts = [{"reasoning_effort": word} for word in ("none", "minimal", "low", "high")]
    answers = replies(turns + opening, *efforts, {"think": False}, {"think": "minimal", "thinking_budget": 5})
    thoughts = [answer["choices"][0]["message"].get("reasoning_content", "").count("Hm.") for answer in answers]
    assert thoughts == [0, 128, 1024, 1100, 0, 5]
    low, medium = replies("{{ reasoning_effort }}" + turns + opening, efforts[2], {"reasoning_effort": "medium"})
    assert (low["choices"][0]["finish_reason"], medium["usage"]["prompt_tokens"] - low["usage"]["prompt_tokens"]) == (
        "length",
        len("medium") - len("low"),
    )
