"""Ollama's API, through Ollama's own client."""

import json

import ollama
import pytest
from scripted_agent import (
    FORECAST,
    FUNCTION,
    GREETING,
    HISTORY,
    NO_END,
    PLACE,
    TEMPLATE,
    Place,
    chat_reply,
    serve_babbler,
    serve_reciter,
    shut_down_meanwhile,
)
from served_models import CONTEXT, client_of, serve, wait_until, write_babbler, write_reciter

TOOLS = [{"type": "function", "function": FUNCTION}]


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    with serve_reciter(dunnock, tmp_path_factory.mktemp("ollama")) as running:
        yield running


@pytest.fixture(scope="module")
def babbler(dunnock, tmp_path_factory):
    with serve_babbler(dunnock, tmp_path_factory.mktemp("ollama")) as running:
        yield running


def user(text):
    return {"role": "user", "content": text}


def chat(server, *messages, options=None, **fields):
    """Asks whole and streamed, checks that the two agree, and returns the whole answer."""
    fields |= {"model": "any", "messages": messages, "options": {"seed": 7} | (options or {})}
    with ollama.Client(server.url) as client:
        whole, parts = client.chat(**fields), list(client.chat(stream=True, **fields))
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    assert (parts[-1].done_reason, parts[-1].eval_count) == (whole.done_reason, whole.eval_count)
    assert "".join(part.message.content for part in parts) == whole.message.content
    assert "".join(part.message.thinking or "" for part in parts) == (whole.message.thinking or "")
    assert [call for part in parts for call in part.message.tool_calls or []] == (whole.message.tool_calls or [])
    assert [entry for part in parts for entry in part.logprobs or []] == (whole.logprobs or [])
    return whole


def generate(server, prompt, **fields):
    with ollama.Client(server.url) as client:
        whole, parts = (
            client.generate("any", prompt, **fields),
            list(client.generate("any", prompt, stream=True, **fields)),
        )
    assert ("".join(part.response for part in parts), parts[-1].context) == (whole.response, whole.context)
    return whole


def test_it_answers_thinks_and_keeps_to_a_format(server):
    answer = chat(server, user("Hello"))
    assert (answer.message.content, answer.done_reason, answer.eval_count) == (GREETING, "stop", 4)
    assert answer.total_duration == answer.load_duration + answer.prompt_eval_duration + answer.eval_duration
    Place.model_validate_json(chat(server, user("Where?"), format=PLACE).message.content)
    assert (
        chat(server, user("Hello"), format="json", think=False, options={"num_predict": 30}).message.content.lstrip()[0]
        == "{"
    )
    for think in True, "low":
        message = chat(server, user("Think"), think=think, format="").message
        assert (message.thinking, message.content) == ("Hm, well.", "Yes.")
    assert chat(server, user("Hello"), think=False).prompt_eval_count > answer.prompt_eval_count


def test_it_streams_lines_by_default(server):
    lines = server.request("/api/chat", {"model": "any", "messages": [user("Hello")]})[1].splitlines()
    assert [json.loads(line)["message"]["content"] for line in lines] == ["Good", " day", ", you.", ""]


def test_a_loop_of_calls(server):
    # For a union, the client makes up the type "string, integer".
    def weather(city: str, day: int | str | None = None) -> str:
        """Tells the weather."""
        return f"Rain in {city}"

    first = chat(server, user("Twice"), tools=[weather])
    results = [weather(**call.function.arguments) for call in first.message.tool_calls]
    assert (results, first.done_reason) == (["Rain in Lima", "Rain in Oslo"], "stop")
    answers = [{"role": "tool", "tool_name": "weather", "content": result} for result in results]
    assert chat(server, user("Twice"), first.message, *answers, tools=[weather]).message.content == FORECAST


def test_a_cut_call_is_left_out(server):
    answer = chat(server, user("Weather?"), tools=TOOLS, options={"num_predict": 3})
    assert (answer.message.content, answer.message.tool_calls, answer.done_reason) == ("Wait.", None, "length")


def test_a_seeded_conversation_gives_the_text_of_chat(babbler):
    text, length = chat_reply(babbler)
    call = {"id": "call_1", "function": {"index": 0, "name": "weather", "arguments": {"city": "Oslo"}}}
    reply = {"role": "assistant", "content": "I will look.", "thinking": "A tool knows.", "tool_calls": [call]}
    body = {"messages": [*HISTORY[:2], reply, *HISTORY[3:]], "tools": TOOLS, "stream": False}
    answer = babbler.json("/api/chat", body | {"options": {"seed": 7, "num_predict": 24}})
    assert (answer["message"]["content"], answer["prompt_eval_cached_count"]) == (text, length - 1)

    # The Python client leaves out ids, and parts of schemas.
    plain = [*HISTORY[:2], *HISTORY[4:]]
    text, _ = chat_reply(babbler, plain, tools=[])
    assert chat(babbler, *plain, options={"num_predict": 24}).message.content == text
    assert chat(babbler, *plain, options={"num_predict": 24, "seed": 8}).message.content != text


def test_options_and_logprobs_are_those_of_chat(babbler):
    sampling = {"temperature": 1.3, "top_k": 9, "top_p": 0.9, "min_p": 0.01, "presence_penalty": 1, "seed": 3} | NO_END
    fields = {"logprobs": True, "top_logprobs": 2}
    extra = sampling | {"repetition_penalty": 1.5, "max_tokens": 24}
    [choice] = (
        client_of(babbler)
        .chat.completions.create(model="any", messages=[user("Hi")], extra_body=extra, **fields)
        .choices
    )
    ignored = {"num_ctx": 2048, "num_thread": 8, "mirostat": 0, "tfs_z": 1.0, "repeat_last_n": -1}
    answer = chat(
        babbler, user("Hi"), options=sampling | ignored | {"repeat_penalty": 1.5, "num_predict": 24}, **fields
    )
    assert answer.message.content == choice.message.content
    listed = [
        [(e.token, e.logprob, len(e.top_logprobs)) for e in one] for one in (answer.logprobs, choice.logprobs.content)
    ]
    assert listed[0] == listed[1]

    def text(**options):
        return chat(babbler, user("Hi"), options={"num_predict": 24} | NO_END | options).message.content

    assert text(repeat_penalty=5, repeat_last_n=0) == text(repeat_last_n=64) == text() != text(repeat_penalty=5)


def test_generate(server):
    assert generate(server, "Hello", options={"stop": [" you"], "num_predict": -1}).response == "Good day,"
    assert generate(server, "Think").thinking == "Hm, well."
    Place.model_validate_json(generate(server, "Where?", format=PLACE, options={"seed": 1}).response)
    for raw in {"raw": True}, {"template": "{{ .Prompt }}"}:
        answer = generate(server, "#done", **raw)
        assert (answer.response, answer.context) == (FORECAST, None)

    first = generate(server, "Hello é", system="Be kind.")
    second = generate(server, "More", system="Be brief.", context=first.context)
    same = chat(server, HISTORY[0], user("Hello é"), {"role": "assistant", "content": GREETING}, user("More"))
    assert second.prompt_eval_count == same.prompt_eval_count


def test_a_suffix_fills_in_the_middle(dunnock, tmp_path):
    scripts = [["<|fim_middle|>", "return", " x;"], ["<|fim_prefix|>"], ["<|fim_suffix|>"]]
    with serve(dunnock, write_reciter(tmp_path / "coder", scripts)) as coder:
        assert generate(coder, "int f() {\nret", suffix="\n}").response == "urn x;"


def test_models_are_listed_shown_loaded_and_unloaded(dunnock, tmp_path, server):
    shown = ollama.Client(server.url).show("any")
    assert (shown.template, shown.capabilities) == (TEMPLATE, ["completion", "tools", "thinking"])
    assert (shown.details.family, shown.modelinfo["llama.context_length"]) == ("llama", CONTEXT)
    assert ollama.Client(server.url).chat("any", keep_alive=0).done_reason == "load"
    assert server.json("/api/version") == {"version": "0.14.0"}

    with serve(dunnock, write_babbler(tmp_path / "one"), write_babbler(tmp_path / "two")) as several:
        client = ollama.Client(several.url)

        def loaded():
            return [model.model for model in client.ps().models]

        one, two = client.list().models
        assert (one.model, two.model, loaded()) == ("one", "two", [])
        assert one.size > 0
        assert one.digest != two.digest
        assert (client.generate("two:latest").done_reason, loaded()) == ("load", ["two"])
        assert client.chat("two", keep_alive=0).done_reason == "unload"
        wait_until(lambda: loaded() == [])
        assert client.generate("one", "Hello", options={"num_predict": 1}).model == "one"
        assert client.show("one").capabilities == ["completion", "tools"]
        with pytest.raises(ollama.ResponseError, match=r"'one', 'two', not 'three' \(status code: 404\)"):
            client.show("three")


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda client: client.pull("a"), "/api/pull is not supported"),
        (lambda client: client.push("a"), "/api/push is not supported"),
        (lambda client: client.create("a", from_="b"), "/api/create is not supported"),
        (lambda client: client.copy("a", "b"), "/api/copy is not supported"),
        (lambda client: client.delete("a"), "/api/delete is not supported"),
        (lambda client: client.chat("a", [user("a") | {"images": [b"picture"]}]), "is neither a picture"),
        (lambda client: client.generate("a", "a", images=[b"picture"]), "is neither a picture"),
        (lambda client: client.generate("a", "a", template="{{ .System }}"), "'template'"),
        (lambda client: client.generate("a", "a", suffix="b"), "fill"),
        (lambda client: client.generate("a", "a", raw=True, system="b"), "'raw'"),
        (lambda client: client.generate("a", "a", context=[1, 50000]), "'context'"),
        (lambda client: client.generate("a", "a", options={"mirostat": 2}), "'options.mirostat'"),
        (lambda client: client.generate("a", "a", options={"max_tokens": 2}), "'options.max_tokens'"),
        (lambda client: client.generate("a", "a", options={"repeat_last_n": 8, "repeat_penalty": 2}), "repeat_last_n"),
    ],
)
def test_refusals_name_their_cause(server, ask, cause):
    with ollama.Client(server.url) as client, pytest.raises(ollama.ResponseError) as raised:
        ask(client)
    assert raised.value.status_code == 400
    assert cause in raised.value.error


def test_errors_before_the_body(dunnock, tmp_path):
    with serve_reciter(dunnock, tmp_path, "--api-key", "a") as server:
        for path, body, expected in ("/api/tags", None, 401), ("/api/chat", None, 405), ("/api/other", {}, 404):
            status, text = server.request(path, body)
            assert (status, type(json.loads(text)["error"])) == (expected, str)
        assert len(ollama.Client(server.url, headers={"Authorization": "Bearer a"}).list().models) == 1


def test_an_error_within_a_stream_is_raised(dunnock, tmp_path):
    with (
        shut_down_meanwhile(dunnock, tmp_path) as (server, read),
        pytest.raises(ollama.ResponseError, match="shutting"),
    ):
        read(ollama.Client(server.url).generate("any", "Hello", stream=True, options=NO_END))
