"""Prompts that end inside a token, and llama.cpp's /infill."""

import json

import pytest
from served_models import serve, write_babbler, write_reciter

PREFIX, SUFFIX, MIDDLE, FILE = "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"
SCRIPTS = [
    [MIDDLE, "return", " x;", "\n    y;", "\n  z;", FILE, "next file"],
    ["#1", "wren", " sings"],
    [PREFIX],
    [SUFFIX],
]
GAP = {"input_prefix": "int f() {\n", "input_suffix": "\n}", "temperature": 0}
FILLED = "return x;\n    y;\n  z;"


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    """The markers are added tokens that are not special, as Qwen's are."""
    folder = tmp_path_factory.mktemp("served")
    with serve(dunnock, write_reciter(folder / "coder", SCRIPTS), write_babbler(folder / "plain")) as running:
        yield running


def infill(server, **fields):
    """Asks for the answer whole and streamed, checks that the two agree, and returns the whole one."""
    body = GAP | {"model": "coder"} | fields
    whole = server.json("/infill", body)
    events = server.request("/infill", body | {"stream": True})[1].decode().split("\n\n")
    *parts, last = [json.loads(event.removeprefix("data: ")) for event in events[:-1]]
    assert "".join(part["content"] for part in parts) == whole["content"]
    assert not any(part["stop"] for part in parts)
    assert (last["stop"], last["content"], last["stop_type"]) == (True, "", whole["stop_type"])
    return whole


@pytest.mark.parametrize(
    ("fields", "content", "stop_type", "word"),
    [
        ({"n_predict": -1}, FILLED, "eos", ""),
        ({"n_predict": 1}, "return", "limit", ""),
        ({"stop": ["z", "y;"]}, "return x;\n    ", "word", "y;"),
        ({"n_indent": 4}, "return x;\n    y;\n  ", "limit", ""),
        ({"n_indent": 2}, FILLED, "eos", ""),
        ({"t_max_predict_ms": 1e-9}, "return x;", "limit", ""),
    ],
)
def test_what_ends_the_middle(server, fields, content, stop_type, word):
    answer = infill(server, **fields)
    assert (answer["content"], answer["stop_type"], answer["stopping_word"]) == (content, stop_type, word)


def test_the_unfinished_line_is_healed(server):
    healed, plain = infill(server, prompt="ret"), infill(server, prompt="ret", token_healing=False)
    assert (healed["prompt"], healed["content"]) == (f"{PREFIX}int f() {{\n{SUFFIX}\n}}{MIDDLE}ret", FILLED[3:])
    assert (plain["prompt"], plain["content"]) == (f"{PREFIX}int f() {{\nret{SUFFIX}\n}}{MIDDLE}", FILLED)


def test_a_marker_in_the_text_is_text(server):
    def tokens(text):
        extra = [{"filename": text, "text": text}]
        return infill(server, input_prefix=text, input_suffix=text, input_extra=extra, n_predict=0)["tokens_evaluated"]

    assert tokens(MIDDLE + FILE) == tokens("x" * len(MIDDLE + FILE))


def test_a_request_as_an_editor_sends_it(server):
    wanted = ["content", "timings/prompt_n", "timings/predicted_per_second", "truncated", "tokens_cached"]
    body = GAP | {"model": "coder", "input_extra": [{"filename": "a.c", "text": "int x;", "time": 1}], "prompt": ""}
    body |= {"n_predict": 128, "n_indent": 0, "top_k": 40, "top_p": 0.9, "samplers": ["top_k", "top_p", "infill"]}
    body |= {"cache_prompt": True, "t_max_prompt_ms": 500, "t_max_predict_ms": 600_000, "stop": [], "id_slot": 0}
    first = server.json("/infill", body)
    assert first["prompt"].startswith(f"{FILE}a.c\nint x;{FILE}")
    assert [first["generation_settings"][name] for name in ("top_k", "min_p", "temperature")] == [40, 0, 1]
    again = server.json("/infill", body | {"response_fields": wanted})
    assert (sorted(again), again["content"], again["timings/prompt_n"]) == (sorted(wanted), FILLED, 1)
    assert server.json("/infill", body | {"cache_prompt": False})["tokens_cached"] == 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": "plain"}, "plain cannot fill in the middle"),
        ({"input_suffix": None}, "'input_suffix' is required"),
        ({"input_extra": [{"text": ""}] * 1025}, "at most 1024"),
        ({"input_suffix": "a" * 140_000}, "too long"),
        ({"n": 2}, "'n'"),
    ],
    ids=range(5),
)
def test_a_refusal_has_its_shape_and_cause(server, fields, cause):
    status, answer = server.request("/infill", GAP | {"model": "coder"} | fields)
    error = json.loads(answer)["error"]
    assert (status, error["code"], cause in error["message"]) == (400, 400, True)


def test_a_completion_is_healed_on_request(server):
    body = {"model": "coder", "prompt": "é#1wr", "temperature": 0, "logprobs": 0}
    assert server.json("/v1/completions", body)["choices"][0]["text"] == ""
    body |= {"token_healing": True, "max_tokens": 2}
    (choice,) = server.json("/v1/completions", body)["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("en sings", [3, 7])
    answer = server.json("/v1/completions", body | {"echo": True})
    text, logprobs = answer["choices"][0]["text"], answer["choices"][0]["logprobs"]
    assert text == "".join(logprobs["tokens"]) == "é#1wren sings"
    assert logprobs["text_offset"] == [0, 1, 3, 7]
    assert answer["usage"]["total_tokens"] == 4
