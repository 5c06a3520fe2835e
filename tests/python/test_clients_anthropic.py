"""Anthropic's Messages, through Anthropic's own client."""

import json

import anthropic
import pytest
from scripted_agent import (
    FORECAST,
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

TOOL = {"name": "weather", "description": "Tells the weather.", "input_schema": PLACE}
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Is it wet "}, {"type": "text", "text": "in Oslo? ☂"}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "A tool knows.", "signature": "another's"},
            {"type": "text", "text": "I will look."},
            {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"city": "Oslo"}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "Rain"}]},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "And in Lima?"},
]


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    with serve_reciter(dunnock, tmp_path_factory.mktemp("anthropic")) as running:
        yield running


@pytest.fixture(scope="module")
def babbler(dunnock, tmp_path_factory):
    with serve_babbler(dunnock, tmp_path_factory.mktemp("anthropic")) as running:
        yield running


def client_of(server, key="none", **options):
    return anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0, **options)


def asking(said, **fields):
    messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
    return {"model": "any", "max_tokens": 100, "messages": messages} | fields


def answer(server, said, **fields):
    """Asks whole and streamed, checks both against Anthropic's types and each other, and returns the whole message."""
    messages = client_of(server, _strict_response_validation=True).messages
    fields = asking(said, **fields) | {"extra_body": {"seed": 7} | fields.get("extra_body", {})}
    whole = messages.create(**fields)
    with messages.stream(**fields) as stream:
        types = [event.type for event in stream]
        streamed = stream.get_final_message()
    assert (types[0], types[-2:]) == ("message_start", ["message_delta", "message_stop"])
    edges = [kind for kind in types if kind in ("content_block_start", "content_block_stop")]
    assert edges == ["content_block_start", "content_block_stop"] * len(streamed.content)
    assert [block.to_dict(exclude_none=True) for block in streamed.content] == [b.to_dict() for b in whole.content]
    assert (streamed.stop_reason, streamed.stop_sequence) == (whole.stop_reason, whole.stop_sequence)
    assert (length_of(streamed), streamed.usage.output_tokens) == (length_of(whole), whole.usage.output_tokens)
    return whole


def length_of(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def count(server, said, **fields):
    return server.json("/v1/messages/count_tokens", asking(said, **fields))["input_tokens"]


def test_it_answers_streams_parses_and_counts(server):
    message = answer(server, "Hello", system="Be kind.")
    assert (message.content[0].text, message.stop_reason, message.usage.output_tokens) == (GREETING, "end_turn", 4)
    messages = client_of(server).messages
    with messages.stream(**asking("Hello")) as stream:
        assert list(stream.text_stream) == ["Good", " day", ", you."]
    assert isinstance(messages.parse(output_format=Place, **asking("Where?")).parsed_output, Place)
    counted = messages.count_tokens(model="any", system="Be kind.", messages=asking("Hello")["messages"])
    assert counted.input_tokens == length_of(message)


def test_a_loop_of_calls(server):
    first = answer(server, "Weather?", tools=[TOOL])
    text, call = first.content
    assert (text.text, call.name, call.input, first.stop_reason) == ("Wait.", "weather", {"city": "Oslo"}, "tool_use")
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "Rain"}]}
    history = [{"role": "user", "content": "Weather?"}, {"role": "assistant", "content": first.content}, result]
    assert answer(server, history, tools=[TOOL]).content[0].text == FORECAST
    with client_of(server).messages.stream(**asking("Weather?", tools=[TOOL])) as stream:
        assert len([event for event in stream if event.type == "input_json"]) > 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_runner_of_tools(server, stream):
    asked = []

    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Tells the weather."""
        asked.append(city)
        return "Rain"

    runner = client_of(server).beta.messages.tool_runner(tools=[weather], stream=stream, **asking("Twice"))
    assert (runner.until_done().content[0].text, asked) == (FORECAST, ["Lima", "Oslo"])


def test_a_thread_is_sent_whole_each_time(server):
    thread = client_of(server).beta.messages.thread(model="any", max_tokens=100)
    for said in "Hello", "Think":
        thread.append({"role": "user", "content": said})
        last = thread.send()
    assert (last.content[-1].text, length_of(last) > count(server, "Think")) == ("Yes.", True)


def test_choices_of_tools(server):
    def called(said, **choice):
        tools = [TOOL, {"name": "clock", "input_schema": {"type": "object", "properties": {}}}]
        return [b.name for b in answer(server, said, tools=tools, tool_choice=choice).content if b.type == "tool_use"]

    assert called("Twice", type="auto") == ["weather", "weather"]
    assert called("Twice", type="auto", disable_parallel_tool_use=True) == ["weather"]
    assert called("Twice", type="none") == []
    assert called("Hello", type="any") != []
    assert called("Hello", type="tool", name="clock") == ["clock"]


def test_a_cut_call_is_left_out(server):
    message = client_of(server).messages.create(**asking("Weather?", tools=[TOOL], max_tokens=3))
    assert ([block.type for block in message.content], message.stop_reason) == (["text"], "max_tokens")


@pytest.mark.parametrize(
    ("fields", "text", "reason", "stop"),
    [
        ({"stop_sequences": ["you", "y, y", ", y", "never"]}, "Good da", "stop_sequence", "y, y"),
        ({"stop_sequences": ["Good"]}, "", "stop_sequence", "Good"),
        ({"stop_sequences": ["you.!"]}, GREETING, "end_turn", None),
        ({"max_tokens": 2}, "Good day", "max_tokens", None),
    ],
)
def test_reasons_to_stop(server, fields, text, reason, stop):
    message = answer(server, "Hello", **fields)
    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == (text, reason, stop)


def test_thinking_is_shown_or_not_and_comes_back_either_way(server):
    def history_with(message):
        reply = {"role": "assistant", "content": [block.to_dict() for block in message.content]}
        return [{"role": "user", "content": "Think"}, reply, {"role": "user", "content": "Hello"}]

    shown = answer(server, "Think", thinking={"type": "enabled", "budget_tokens": 1024})
    hidden = answer(server, "Think", thinking={"type": "adaptive", "display": "omitted"})
    assert [(m.content[0].thinking, m.content[1].text) for m in (shown, hidden)] == [
        ("Hm, well.", "Yes."),
        ("", "Yes."),
    ]
    assert count(server, history_with(shown)) == count(server, history_with(hidden))
    assert answer(server, "Think", thinking={"type": "enabled", "budget_tokens": 1}).content[0].thinking != "Hm, well."
    assert count(server, "Think", thinking={"type": "disabled"}, output_config={"effort": "high"}) > count(
        server, "Think"
    )

    def length(keep):
        edits = [{"type": "clear_thinking_20251015", "keep": keep}]
        return count(server, history_with(shown) * 2, context_management={"edits": edits})

    assert (
        length({"type": "thinking_turns", "value": 1}) < length({"type": "thinking_turns", "value": 2}) == length("all")
    )


def test_a_seeded_conversation_gives_the_text_of_chat(babbler):
    text, length = chat_reply(babbler)
    fields = {"system": "Be brief.", "tools": [TOOL], "max_tokens": 24}
    message = answer(babbler, MESSAGES, **fields)
    assert (message.content[0].text, message.usage.cache_read_input_tokens) == (text, length - 1)
    assert answer(babbler, MESSAGES, extra_body={"seed": 8}, **fields).content[0].text != text
    assert answer(babbler, MESSAGES, metadata={"user_id": "ann"}, **fields).usage.cache_read_input_tokens == 0


def test_a_last_message_of_the_assistant_is_continued(babbler):
    text, length = chat_reply(babbler, HISTORY[:5])
    fields = {"system": "Be brief.", "tools": [TOOL], "max_tokens": 24}
    message = answer(babbler, MESSAGES[:4], **fields)
    assert (message.content[0].text, length_of(message)) == (text, length)
    assert length < count(babbler, MESSAGES[:4], continue_final_message=False, **fields)


def test_a_failed_result_says_so(server):
    def length(**result):
        return count(server, [*MESSAGES[:2], {"role": "user", "content": [MESSAGES[2]["content"][0] | result]}])

    assert length(is_error=True) == length(content="Error: Rain") == length(content="Error: Rain", is_error=True)


def test_what_claude_code_sends(server):
    def send(nonce):
        cached = {"cache_control": {"type": "ephemeral"}}
        body = asking(
            [{"role": "user", "content": [{"type": "text", "text": "Weather?"} | cached]}],
            system=[
                {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={nonce};"},
                {"type": "text", "text": "You are Claude Code."} | cached,
            ],
            tools=[TOOL | {"input_schema": PLACE | {"$schema": "https://json-schema.org/draft/2020-12/schema"}}],
            metadata={"user_id": '{"session_id": "1"}'},
            max_tokens=32000,
            thinking={"type": "adaptive"},
            output_config={"effort": "high"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            temperature=1,
        )
        return server.json("/v1/messages?beta=true", body)

    assert send("36ee5")["stop_reason"] == "tool_use"
    assert send("0aaa9")["usage"]["input_tokens"] == 1


def user_with(block):
    return {"messages": [{"role": "user", "content": [block]}]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "'web_search_20250305'"),
        ({"tools": [TOOL | {"parameters": PLACE}]}, "'parameters'"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "clock"}}, "'clock'"),
        (user_with({"type": "image", "source": {"type": "file", "file_id": "a"}}), "'file'"),
        (user_with({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "document"}]}), "'document'"),
        ({"mcp_servers": [{"name": "a"}]}, "'mcp_servers' needs a service"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "'compact_20260112'"),
        ({"thinking": {"type": "enabled", "budget": 5}}, "'thinking.budget'"),
        ({"max_tokens": -1}, "max_tokens must be a whole number from 0 up"),
        ({"stop": ["a"], "n": 2}, "'stop', 'n'"),
    ],
)
def test_refusals_name_their_cause(server, fields, cause):
    with pytest.raises(anthropic.BadRequestError) as raised:
        client_of(server).messages.create(**asking("Hello", extra_body=fields))
    assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", "invalid_request_error")
    assert cause in raised.value.body["error"]["message"]


def test_keys_limits_and_errors_before_the_body(dunnock, tmp_path):
    with serve_babbler(dunnock, tmp_path, "--api-key", "a", "--context", 64) as server:

        def error_of(path, body=None, **headers):
            status, text = server.request(path, body, {"x-api-key": "a"} | headers)
            return status, json.loads(text)["error"]["type"]

        with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
            client_of(server, "b").messages.create(**asking("Hello"))
        assert error_of("/v1/messages", {}, Origin="https://other.test") == (403, "permission_error")
        assert error_of("/v1/messages/batches") == (404, "not_found_error")
        assert error_of("/v1/messages") == (405, "invalid_request_error")
        assert error_of("/v1/messages", b"", **{"Content-Length": "9000000"}) == (413, "request_too_large")

        messages = client_of(server, "a").messages
        assert messages.create(**asking("Hello", extra_body=NO_END)).stop_reason == "model_context_window_exceeded"
        with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
            messages.create(**asking("Hello" * 20))
        assert messages.count_tokens(model="any", messages=asking("Hello" * 20)["messages"]).input_tokens > 64


def test_an_error_within_a_stream_is_raised(dunnock, tmp_path):
    endless = asking("Hello", max_tokens=100_000, stream=True, extra_body=NO_END)
    with (
        shut_down_meanwhile(dunnock, tmp_path) as (server, read),
        pytest.raises(anthropic.APIError, match="overloaded"),
    ):
        read(client_of(server).messages.create(**endless))
