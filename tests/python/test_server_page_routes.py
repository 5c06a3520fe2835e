"""What the server does for its page: replies that go on from given tokens, Markdown, and the page's own files."""

import json
import random

import pytest
from scripted_agent import FUNCTION, SCRIPTS, TEMPLATE
from served_models import serve, write_babbler, write_reciter
from tiny_models import END_ID, VOCABULARY, edit_json

CHAT, COMPLETIONS, MARKDOWN = "/v1/chat/completions", "/v1/completions", "/page/markdown"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "logprobs": True, "top_logprobs": 2}
ONCE = {"prompt": "Once", "logprobs": 2, "chat_logprobs": True}


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    with serve(dunnock, write_babbler(tmp_path_factory.mktemp("served") / "tiny"), "--context", 400) as running:
        yield running


def ids_of(server, text):
    return server.json("/tokenize", {"prompt": text})["tokens"]


def check_every_start(server, path, body):
    """A reply that starts with any part of itself is the same reply, with the same bits. Returns it."""
    (whole,) = server.json(path, body)["choices"]
    entries = whole["logprobs"]["content"]
    for count in range(1, len(entries) + 1):
        start = {"reply_start": [entry["id"] for entry in entries[:count]], "max_tokens": body["max_tokens"] - count}
        (choice,) = server.json(path, body | start)["choices"]
        assert choice == whole | {"logprobs": whole["logprobs"] | {"content": entries[count:]}}
    return whole


@pytest.mark.parametrize(("path", "body"), [(CHAT, HELLO), (COMPLETIONS, ONCE)], ids=["chat", "completion"])
@pytest.mark.parametrize("regex", [None, "[a-f]{3}(語|😀|é){9}"], ids=["free", "characters"])
def test_a_reply_goes_on_from_any_of_its_tokens(server, path, body, regex):
    sampling = {"seed": 3, "temperature": 2, "max_tokens": 60, "regex": regex}
    whole = check_every_start(server, path, body | sampling)
    assert sum(entry["token"].startswith("bytes:") for entry in whole["logprobs"]["content"]) > 5


def test_it_goes_on_within_thinking_and_calls(dunnock, tmp_path):
    edit_json(write_reciter(tmp_path / "reciter", SCRIPTS) / "tokenizer_config.json", chat_template=TEMPLATE)
    with serve(dunnock, tmp_path / "reciter") as reciter:

        def body(text):
            messages = [{"role": "user", "content": text}]
            return HELLO | {"messages": messages, "tools": [FUNCTION], "seed": 1, "max_tokens": 20}

        assert check_every_start(reciter, CHAT, body("Think"))["message"]["reasoning_content"] == "Hm, well."
        assert len(check_every_start(reciter, CHAT, body("Twice"))["message"]["tool_calls"]) == 2
        call = check_every_start(reciter, CHAT, body("Weather?"))
        start = [entry["id"] for entry in call["logprobs"]["content"][:3]] + ids_of(reciter, "!")
        status, answer = reciter.request(CHAT, body("Weather?") | {"reply_start": start})
        assert (status, b"at index 3 that the tools" in answer) == (400, True)


def test_a_start_comes_from_the_cache_and_may_end_the_reply(server):
    body = HELLO | {"seed": 1, "max_tokens": 200, "ignore_eos": True, "logit_bias": {END_ID: -100}, "user": "start"}
    first = server.json(CHAT, body)
    ids = [entry["id"] for entry in first["choices"][0]["logprobs"]["content"]]
    usage = server.json(CHAT, body | {"reply_start": [*ids[:150], *ids_of(server, "!")], "max_tokens": 1})["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (first["usage"]["prompt_tokens"] + 151, 1)
    assert usage["prompt_tokens_details"]["cached_tokens"] == 128

    (choice,) = server.json(CHAT, HELLO | {"reply_start": [*ids_of(server, "Bye"), END_ID]})["choices"]
    assert (choice["message"]["content"], choice["finish_reason"], choice["logprobs"]["content"]) == ("Bye", "stop", [])
    plain = {"prompt": "Once", "logprobs": 0, "max_tokens": 1, "reply_start": ids_of(server, " up")}
    assert server.json(COMPLETIONS, plain)["choices"][0]["logprobs"]["text_offset"] == [7]


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        (CHAT, {"reply_start": "text"}, "array"),
        (CHAT, {"reply_start": [VOCABULARY]}, str(VOCABULARY)),
        (COMPLETIONS, {"reply_start": [-1]}, "-1"),
        (CHAT, {"reply_start": [1] * 400}, "too long"),
        (CHAT, {"reply_start": [END_ID, 1]}, "after an end token"),
        (CHAT, {"reply_start": [END_ID], "regex": "a"}, "index 0"),
        (CHAT, {"n": 2}, "one choice"),
        (CHAT, {"messages": [*HELLO["messages"], {"role": "assistant", "content": "A"}]}, "a continued message"),
        (COMPLETIONS, {"prompt": ["a", "b"]}, "one prompt"),
        (COMPLETIONS, {"echo": True, "chat_logprobs": False}, "echo"),
    ],
)
def test_a_bad_start_is_refused(server, path, fields, cause):
    status, answer = server.request(path, (HELLO if path == CHAT else ONCE) | {"reply_start": [1]} | fields)
    error = json.loads(answer)["error"]
    assert (status, error["param"]) == (400, "reply_start")
    assert cause in error["message"]


def test_markdown_is_a_tree_without_html(server):
    assert server.json(MARKDOWN, {"text": "<b>\r\n*é*\0"}) == [
        *("doc", {}),
        ["p", {}, "<b>", ["br", {}], ["em", {}, "é"], "\ufffd"],
    ]
    assert server.json(MARKDOWN, {"text": ""}) == ["doc", {}]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("```\na:\n\tb\n \t c\n  \n" + "\t" * 9 + "d\n```", "a:\n\tb\n \t c\n  \n" + "\t" * 9 + "d\n"),
        ("1. ```\r\n   \ta\r\n   ```", "\ta\n"),
        ("> ```\n> \t\ta", "\t\ta\n"),
        ("- ```\n\t\ta", "  \ta\n"),
        ("\t\ta", "\ta\n"),
    ],
    ids=["fenced", "listed", "quoted", "cut", "indented"],
)
def test_code_keeps_its_tabs(server, text, code):
    node = server.json(MARKDOWN, {"text": text})
    while node[0] != "pre":
        node = node[2]
    assert "".join(node[2:]) == code


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a" * 262145, "262144 bytes"),
        (">" * 100_000, "48 levels"),
        ("*a " * 30_000 + " a*" * 30_000, "48 levels"),
        (f"[a]: {'b' * 100_000}\n\n" + "[a] " * 30_000, "4194304 bytes"),
    ],
    ids=["size", "blocks", "spans", "references"],
)
def test_markdown_past_a_limit_is_refused(server, text, cause):
    status, answer = server.request(MARKDOWN, {"text": text})
    assert (status, cause in answer.decode()) == (400, True)


def test_any_markdown_gives_a_whole_tree(server):
    pieces = [
        *"*_`~[]()<>!|-#:&;\\\n\n\t é\0",
        "```",
        "1. ",
        "- [x] ",
        "    ",
        "http://a.b",
        "&amp;",
        "|-|-|\n",
        "[a]: b",
    ]
    draw = random.Random(1)
    for _ in range(500):
        assert server.json(MARKDOWN, {"text": "".join(draw.choices(pieces, k=40))})[0] == "doc"


def test_only_the_files_of_the_page_are_served(server):
    assert server.request("/page/main.js")[0] == 200
    for path in "/page/", "/page/tsconfig.json", "/page/../routes.cpp":
        assert server.request(path)[0] == 404
