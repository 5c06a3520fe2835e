"""OpenAI's Responses, through `openai`, the Agents SDK and pydantic-ai."""

import asyncio
import contextlib
import json
import re
from http.client import HTTPConnection

import agents
import openai
import pydantic_ai
import pytest
from openai.types.responses import Response
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from scripted_agent import (
    ARGUMENTS,
    FORECAST,
    FUNCTION,
    GREETING,
    HISTORY,
    NO_END,
    PLACE,
    Place,
    chat_reply,
    serve_babbler,
    serve_reciter,
    shut_down_meanwhile,
)
from served_models import client_of

agents.set_tracing_disabled(True)

TOOL = {"type": "function"} | FUNCTION
ITEMS = [
    {
        "role": "user",
        "content": [{"type": "input_text", "text": "Is it wet "}, {"type": "input_text", "text": "in Oslo? ☂"}],
    },
    {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": "A tool knows."}],
    },
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "I will look."}]},
    {"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "call_1", "output": "Rain"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "And in Lima?"},
]


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    with serve_reciter(dunnock, tmp_path_factory.mktemp("responses")) as running:
        yield running


@pytest.fixture(scope="module")
def babbler(dunnock, tmp_path_factory):
    with serve_babbler(dunnock, tmp_path_factory.mktemp("responses")) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


def text_of(item):
    if item.type in ("message", "reasoning"):
        return "".join(part.text for part in item.content)
    return item.arguments if item.type == "function_call" else item.input


def respond(server, given, **fields):
    """Asks whole and streamed, checks both against OpenAI's types and each other, and returns the whole response."""
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", _strict_response_validation=True)
    fields = {"model": "any", "input": given} | fields | {"extra_body": {"seed": 7} | fields.get("extra_body", {})}
    whole = client.responses.create(**fields)
    events = list(client.responses.create(stream=True, **fields))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", f"response.{whole.status}")
    last = events[-1].response
    assert [item.model_dump(exclude={"id"}) for item in last.output] == [
        item.model_dump(exclude={"id"}) for item in whole.output
    ]
    assert last.usage.total_tokens == whole.usage.total_tokens
    places = [event.output_index for event in events[2:-1]]
    assert places == sorted(places)
    for index, item in enumerate(last.output):
        added, *within, done = [event for event in events[2:-1] if event.output_index == index]
        assert (added.item.id, added.item.status, text_of(added.item), done.item) == (item.id, "in_progress", "", item)
        assert {event.item_id for event in within} == {item.id}
        assert "".join(event.delta for event in within if event.type.endswith(".delta")) == text_of(item)
    return whole


def result_of(call):
    return {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}


def test_openai_answers_streams_and_parses(server, client):
    response = respond(server, "Hello", instructions="Be kind.", metadata={"a": "b"}, temperature=0.3)
    assert (response.output_text, response.status, response.usage.output_tokens) == (GREETING, "completed", 4)
    assert (response.instructions, response.metadata, response.temperature) == ("Be kind.", {"a": "b"}, 0.3)
    with client.responses.stream(model="any", input="Hello") as stream:
        assert [event.delta for event in stream if event.type == "response.output_text.delta"] == [
            "Good",
            " day",
            ", you.",
        ]
        assert stream.get_final_response().output_text == GREETING
    assert isinstance(client.responses.parse(model="any", input="Where?", text_format=Place).output_parsed, Place)
    as_json = respond(
        server, "Hello", text={"format": {"type": "json_object"}}, reasoning={"effort": "none"}, max_output_tokens=30
    )
    assert as_json.output_text.lstrip().startswith("{")


@pytest.mark.parametrize("way", ["items", "previous", "references"])
def test_openai_goes_through_a_loop_of_calls(server, client, way):
    first = respond(server, "Weather?", tools=[TOOL])
    text, call = first.output
    assert (text_of(text), call.name, json.loads(call.arguments)) == ("Wait.", "weather", {"city": "Oslo"})
    question = {"role": "user", "content": "Weather?"}
    references = [{"type": "item_reference", "id": text.id}, {"id": call.id}]
    fields = {
        "items": {"given": [question, *first.output, result_of(call)]},
        "previous": {"given": [result_of(call)], "previous_response_id": first.id},
        "references": {"given": [question, *references, result_of(call)]},
    }
    second = respond(server, tools=[TOOL], **fields[way])
    assert second.output_text == FORECAST
    counted = client.responses.input_tokens.count(model="any", input=fields["items"]["given"], tools=[TOOL])
    assert second.usage.input_tokens == counted.input_tokens


def test_arguments_come_as_deltas(client):
    events = client.responses.create(model="any", input="Weather?", tools=[TOOL], stream=True)
    assert len([event for event in events if event.type == "response.function_call_arguments.delta"]) > 1


def test_choices_of_tools(server):
    def called(given, **fields):
        output = respond(server, given, tools=[TOOL, {"type": "function", "name": "clock"}], **fields).output
        return [item.name for item in output if item.type == "function_call"]

    assert called("Twice") == ["weather", "weather"]
    assert called("Twice", parallel_tool_calls=False) == ["weather"]
    assert called("Twice", tool_choice="none") == []
    assert called("Hello") == []
    assert called("Hello", tool_choice="required") != []
    clock = {"type": "function", "name": "clock"}
    assert called("Hello", tool_choice=clock) == ["clock"]
    assert called("Hello", tool_choice={"type": "allowed_tools", "mode": "required", "tools": [clock]}) == ["clock"]


def test_a_cut_call_is_incomplete_and_the_conversation_goes_on(server):
    cut = respond(server, "Weather?", tools=[TOOL], max_output_tokens=3)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [(item.type, item.status) for item in cut.output] == [
        ("message", "completed"),
        ("function_call", "incomplete"),
    ]
    hello = {"role": "user", "content": "Hello"}
    assert respond(server, [hello], tools=[TOOL], previous_response_id=cut.id).output_text == GREETING
    assert respond(server, [hello, *cut.output, hello], tools=[TOOL]).output_text == GREETING


def test_custom_tools_and_namespaces(server):
    maps = {"type": "namespace", "name": "maps", "description": "Of the world.", "tools": [TOOL]}
    lark = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    tools = [maps, {"type": "custom", "name": "patch", "format": lark}]
    [patch] = (first := respond(server, "Patch", tools=tools)).output
    assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "patch", "a\nb")
    result = result_of(patch) | {"type": "custom_tool_call_output"}
    assert respond(server, [result], tools=tools, previous_response_id=first.id).output_text == FORECAST
    [look] = respond(server, "Look", tools=tools).output
    assert (look.type, look.namespace, look.name) == ("function_call", "maps", "weather")

    digits = {
        "type": "custom",
        "name": "pin",
        "format": {"type": "grammar", "syntax": "regex", "definition": "[0-9]{4}"},
    }
    [pin] = respond(server, "Hello", tools=[digits], tool_choice={"type": "custom", "name": "pin"}).output
    assert re.fullmatch("[0-9]{4}", pin.input)


def test_thinking(server):
    response = respond(server, "Think", reasoning={"effort": "low", "summary": "auto"})
    assert [(item.type, text_of(item)) for item in response.output] == [("reasoning", "Hm, well."), ("message", "Yes.")]
    assert response.usage.output_tokens_details.reasoning_tokens == 2

    def length(**reasoning):
        return respond(server, "Hello", previous_response_id=response.id, reasoning=reasoning).usage.input_tokens

    assert length(context="current_turn") < length(context="all_turns") == length() < length(effort="none")


def test_logprobs_are_those_of_chat(babbler):
    client, fields = client_of(babbler), {"model": "any", "top_logprobs": 2, "extra_body": {"seed": 7}}
    chat = client.chat.completions.create(messages=HISTORY[:2], logprobs=True, max_completion_tokens=6, **fields)
    response = respond(babbler, HISTORY[:2], include=["message.output_text.logprobs"], max_output_tokens=6, **fields)
    expected = [entry.model_dump() for entry in chat.choices[0].logprobs.content]
    assert [entry.model_dump() for entry in response.output[0].content[0].logprobs] == expected != []


def test_a_seeded_conversation_gives_the_text_of_chat(babbler):
    text, length = chat_reply(babbler)
    fields = {"instructions": "Be brief.", "tools": [TOOL], "max_output_tokens": 24}
    response = respond(babbler, ITEMS, **fields)
    assert (response.output_text, response.usage.input_tokens_details.cached_tokens) == (text, length - 1)
    assert respond(babbler, ITEMS, extra_body={"seed": 8}, **fields).output_text != text


def test_a_last_message_of_the_assistant_is_not_continued(babbler):
    text, length = chat_reply(babbler, HISTORY[:5], extra_body={"continue_final_message": False})
    response = respond(babbler, ITEMS[:6], instructions="Be brief.", tools=[TOOL], max_output_tokens=24)
    assert (response.output_text, response.usage.input_tokens) == (text, length)


def test_what_codex_sends(server):
    body = {
        "model": "gpt-5",
        "instructions": "You are a coding agent.",
        "input": [
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Permissions"}]},
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "gAAAA"},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        ],
        "tools": [TOOL | {"strict": False}, {"type": "web_search", "external_web_access": False}],
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "text": {"verbosity": "low"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "a session",
        "client_metadata": {"x-codex-installation-id": "1"},
    }
    response = Response.model_validate(server.json("/v1/responses", body))
    assert (response.output[-1].name, [tool.type for tool in response.tools]) == ("weather", ["function"])


def test_a_stored_response_is_read_and_deleted(client):
    first = client.responses.create(model="any", input="Hello", instructions="Only for this request.")
    assert re.fullmatch("resp_[0-9a-f]{32}", first.id)
    assert client.responses.retrieve(first.id) == first
    *_, streamed = client.responses.create(model="any", input="More", previous_response_id=first.id, stream=True)
    assert client.responses.retrieve(streamed.response.id) == streamed.response
    client.responses.delete(first.id)

    third = client.responses.create(model="any", input="Last", previous_response_id=streamed.response.id)
    said = ["Hello", GREETING, "More", GREETING, "Last"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
    unstored = client.responses.create(model="any", input=messages, store=False)
    assert third.usage.input_tokens == unstored.usage.input_tokens
    for gone in first.id, unstored.id:
        for ask in client.responses.retrieve, client.responses.delete:
            with pytest.raises(openai.NotFoundError, match="is not stored"):
                ask(gone)
        with pytest.raises(openai.NotFoundError) as raised:
            client.responses.create(model="any", input="Hello", previous_response_id=gone)
        assert raised.value.code == "previous_response_not_found"


def test_the_store_has_the_partitions_of_the_cache(dunnock, tmp_path):
    with serve_reciter(dunnock, tmp_path, "--api-key", "a", "--api-key", "b") as server:
        mine, other = client_of(server, "a").responses, client_of(server, "b").responses
        first = mine.create(model="any", input="Hello", user="ann")
        for fields in {"input": "More", "previous_response_id": first.id}, {"input": [{"id": first.output[0].id}]}:
            for asked, user in (other, "ann"), (mine, "bob"), (mine, openai.omit):
                with pytest.raises(openai.NotFoundError):
                    asked.create(model="any", user=user, **fields)
            assert mine.create(model="any", user="ann", **fields).status == "completed"
        for ask in other.retrieve, other.delete:
            with pytest.raises(openai.NotFoundError):
                ask(first.id)
        assert mine.retrieve(first.id) == first
        with pytest.raises(openai.AuthenticationError):
            client_of(server, "c").responses.retrieve(first.id)


@pytest.mark.parametrize(("count", "padding"), [(4096, 0), (9, 7_000_000)], ids=["entries", "bytes"])
def test_the_store_drops_the_least_recently_used(dunnock, tmp_path, count, padding):
    body = json.dumps({"input": "a", "max_output_tokens": 0, "metadata": {"a": "a" * padding}}).encode()
    with (
        serve_reciter(dunnock, tmp_path, "--quiet") as server,
        contextlib.closing(HTTPConnection("127.0.0.1", server.port)) as connection,
    ):

        def store():
            connection.request("POST", "/v1/responses", body)
            return json.load(connection.getresponse())["id"]

        ids = [store() for _ in range(count)]
        assert server.request(f"/v1/responses/{ids[0]}")[0] == 200
        store()
        assert [server.request(f"/v1/responses/{one}")[0] for one in ids[:3]] == [200, 404, 200]


def test_stored_conversations_and_references_have_limits(server, client):
    many = [{"role": "user", "content": ""}] * 100_000
    status, answer = server.request("/v1/responses", {"input": many})
    assert (status, json.loads(answer)["error"]["param"]) == (400, "store")
    item = client.responses.create(model="any", input="Hello").output[0]
    status, answer = server.request("/v1/responses", {"input": [{"id": item.id}] * 100_000})
    assert (status, "the references stand for more than" in answer.decode()) == (400, True)


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"tools": [{"type": "web_search"}]}, "tools", "'web_search'"),
        ({"tools": [{"type": "mcp", "server_label": "a"}]}, "tools", "'mcp'"),
        ({"tools": [TOOL | {"input_schema": PLACE}]}, "tools", "'input_schema'"),
        ({"tools": [TOOL | {"allowed_callers": ["programmatic"]}]}, "tools", "runs no code"),
        ({"tools": [TOOL], "tool_choice": {"type": "file_search"}}, "tool_choice", "'file_search'"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "name": "clock"}}, "tool_choice", "'clock'"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "a"}]}]},
            "input",
            "'file_id'",
        ),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "input", "'input_file'"),
        ({"input": [{"type": "web_search_call", "id": "a"}]}, "input", "'web_search_call'"),
        ({"input": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}, "input", "'tool_calls'"),
        ({"input": None}, "input", "required"),
        (
            {"text": {"format": {"type": "json_schema", "json_schema": {"schema": PLACE}}}},
            "text.format",
            "'json_schema'",
        ),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode", "standard"),
        ({"conversation": "conv_1"}, "conversation", "OpenAI hosts"),
        ({"background": True}, "background", "false"),
        ({"messages": []}, "messages", "not supported"),
    ],
)
def test_refusals_name_their_cause(client, fields, param, cause):
    with pytest.raises(openai.BadRequestError) as raised:
        client.responses.create(model="any", input="Hello", extra_body=fields)
    assert raised.value.param == param
    assert cause in raised.value.body["message"]


def test_an_error_within_a_stream_is_raised(dunnock, tmp_path):
    with (
        shut_down_meanwhile(dunnock, tmp_path) as (server, read),
        pytest.raises(openai.APIError, match="shutting down"),
    ):
        read(client_of(server).responses.create(model="any", input="Hello", stream=True, extra_body=NO_END))


def weather_tool():
    """A tool, and the list of the cities that it is asked about."""
    asked = []

    def weather(city: str) -> str:
        """Tells the weather."""
        asked.append(city)
        return "Rain"

    return weather, asked


def test_the_agents_sdk(server):
    weather, asked = weather_tool()

    async def run(client):
        model = agents.OpenAIResponsesModel("any", client)
        agent = agents.Agent(name="a", instructions="Be brief.", model=model, tools=[agents.function_tool(weather)])
        assert (await agents.Runner.run(agent, "Hello")).final_output == GREETING
        assert (await agents.Runner.run(agent, "Weather?")).final_output == FORECAST
        assert (await agents.Runner.run(agent, "Weather?", auto_previous_response_id=True)).final_output == FORECAST
        streamed = agents.Runner.run_streamed(agent, "Twice")
        events = [event.data async for event in streamed.stream_events() if event.type == "raw_response_event"]
        assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == FORECAST
        thought = await agents.Runner.run(agent, "Think")
        more = await agents.Runner.run(agent, [*thought.to_input_list(), {"role": "user", "content": "Hello"}])
        assert (thought.final_output, more.final_output) == ("Yes.", GREETING)
        assert isinstance(
            (await agents.Runner.run(agent.clone(output_type=Place, tools=[]), "Where?")).final_output, Place
        )
        await client.close()

    asyncio.run(run(openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none")))
    assert sorted(asked) == ["Lima", "Oslo", "Oslo", "Oslo"]


def test_pydantic_ai(server):
    weather, asked = weather_tool()

    async def run(provider):
        model = OpenAIResponsesModel("any", provider=provider)
        plain, agent = pydantic_ai.Agent(model), pydantic_ai.Agent(model, instructions="Be brief.", tools=[weather])
        assert (await plain.run("Hello")).output == GREETING
        assert (await agent.run("Weather?")).output == FORECAST
        async with agent.run_stream("Twice") as streamed:
            assert "".join([text async for text in streamed.stream_text(delta=True)]) == FORECAST
        thought = await plain.run("Think")
        more = await plain.run("Hello", message_history=thought.all_messages())
        assert (thought.output, more.output) == ("Yes.", GREETING)
        for output_type in Place, pydantic_ai.NativeOutput(Place):
            assert isinstance((await plain.run("Where?", output_type=output_type)).output, Place)
        await provider.client.close()

    asyncio.run(run(OpenAIProvider(base_url=f"{server.url}/v1", api_key="none")))
    assert sorted(asked) == ["Lima", "Oslo", "Oslo"]
