"""The C example through ctypes, as any language's bindings would call it. Usage: stream_and_score.py LIBRARY [MODEL]"""

import json
import sys
from ctypes import CDLL, POINTER, Structure, byref, c_char_p, c_double, c_int, c_size_t, c_void_p, string_at
from typing import Any


class Piece(Structure):
    """The library owns it, so a binding may stop at the last member that it reads."""

    _fields_ = (("candidate", c_size_t), ("text", c_void_p), ("text_size", c_size_t))


class Score(Structure):
    _fields_ = (
        ("logprob", c_double),
        ("tokens", c_void_p),
        ("logprobs", c_void_p),
        ("token_count", c_size_t),
        ("greedy", c_int),
    )


library = CDLL(sys.argv[1])
library.dunnock_error_message.restype = c_char_p


def call(name: str, *arguments: Any) -> None:
    function = library[f"dunnock_{name}"]
    function.restype = c_void_p
    if error := c_void_p(function(*arguments)):
        message = library.dunnock_error_message(error).decode()
        library.dunnock_error_free(error)
        sys.exit(message)


def make(name: str, *arguments: Any) -> c_void_p:
    """Calls a function whose last argument gets a new handle."""
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def answer(model: c_void_p, question: str) -> None:
    session = make("session_new", model, None)
    messages = make("messages_new", json.dumps([{"role": "user", "content": question}]).encode())
    stream = make("session_chat", session, messages, json.dumps({"max_tokens": 32, "temperature": 0}).encode(), None)
    piece = POINTER(Piece)()
    while True:
        call("stream_next", stream, byref(piece))
        if not piece:
            break
        print(string_at(piece[0].text, piece[0].text_size).decode(), end="", flush=True)
    print()
    library.dunnock_stream_free(stream)
    library.dunnock_messages_free(messages)
    library.dunnock_session_free(session)


def compare(model: c_void_p, prompt: str, targets: list[str]) -> None:
    session = make("session_new", model, None)
    call("session_prefill", session, prompt.encode(), None, None)
    texts = (c_char_p * len(targets))(*map(str.encode, targets))
    scores = POINTER(Score)()
    call("session_score", session, texts, c_size_t(len(targets)), None, None, byref(scores))
    for index, target in enumerate(targets):
        print(f"{scores[index].logprob:.6f}{target}")
    library.dunnock_free(scores)
    library.dunnock_session_free(session)


source = sys.argv[2] if len(sys.argv) > 2 else "HuggingFaceTB/SmolLM2-135M-Instruct"
loaded = make("model_load", source.encode(), None, None)
answer(loaded, "What is the capital of France?")
compare(loaded, "The capital of France is", [" Paris", " Lyon"])
library.dunnock_model_free(loaded)
