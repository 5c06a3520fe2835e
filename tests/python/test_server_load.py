"""Requests share the server fairly, however long, slow or many they are, and on a small machine too."""

import contextlib
import json
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from served_models import ENDLESS, response_on, serve, wait_until, write_babbler
from tiny_models import END_ID

from benchmarks.serving.launch import launch
from benchmarks.serving.soak import KINDS, joined, send, soak

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
ONE_TOKEN = {"prompt": "z", "max_tokens": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("served") / "tiny")


def in_progress(server):
    lines = server.request("/metrics")[1].decode().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("dunnock_requests_r", "dunnock_requests_w")))


@pytest.mark.parametrize(
    ("path", "body", "clients"),
    [
        (COMPLETIONS, ENDLESS | {"prompt": list("abcdefgh")}, 2),
        (CHAT, {"messages": [{"role": "user", "content": "Go on"}], "logit_bias": {END_ID: -100}}, 16),
    ],
    ids=["prompts", "chats"],
)
def test_a_short_request_does_not_wait_for_long_ones(dunnock, model, path, body, clients):
    with serve(dunnock, model) as server, contextlib.ExitStack() as held:
        for _ in range(clients):
            held.enter_context(server.begin(path, body))
        wait_until(lambda: in_progress(server) == 16)
        assert server.json(COMPLETIONS, ONE_TOKEN)["usage"]["completion_tokens"] == 1
        assert (in_progress(server), server.metric("completion_tokens_total")) == (16, 1)


def test_a_slow_reader_holds_up_nobody_and_loses_nothing(dunnock, model):
    fields = {"max_tokens": 1500, "ignore_eos": True, "seed": 1}
    slow = fields | {"prompt": "s" * 3500, "logprobs": 20, "stream": True}
    other = fields | {"prompt": "o" * 3500}
    with serve(dunnock, model, "--kv-memory", 2, "--timeout", 600) as server:
        alone = joined(*server.request(COMPLETIONS, slow)), server.json(COMPLETIONS, other)["choices"]
        with server.begin(COMPLETIONS, slow) as connection:
            response = response_on(connection)
            start = response.read(20_000)
            choices = server.json(COMPLETIONS, other)["choices"]
            assert server.json(COMPLETIONS, ONE_TOKEN)["usage"]["completion_tokens"] == 1
            assert in_progress(server) == 1
            assert (joined(response.status, start + response.read()), choices) == alone
        assert server.metric("restarts_total") > 0


def test_forty_clients_on_a_small_machine_get_answers_or_a_503(dunnock, model):
    cap = 2_000_000_000
    command = ["prlimit", f"--as={cap}", dunnock.path, "serve", model, "--port", "{port}", "--threads", 1]
    bodies = [
        {"prompt": f"{i} " * 50, "n": 4, "max_tokens": 30, "logprobs": 5, "stream": i % 2 == 0} for i in range(40)
    ]
    with launch(command) as server, ThreadPoolExecutor(len(bodies)) as pool:
        assert cap / 8 < server.metric("kv_budget_bytes") <= cap / 4
        threads = len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))
        with contextlib.ExitStack() as held:
            for _ in bodies:
                held.enter_context(server.connect())
            statuses = [status for status, _ in pool.map(lambda body: server.request(COMPLETIONS, body), bodies)]
            assert len(list(Path(f"/proc/{server.process.pid}/task").iterdir())) == threads
        assert 200 in statuses
        assert set(statuses) <= {200, 503}


def test_a_request_for_which_the_system_has_no_memory_is_a_503(dunnock, model):
    with serve(dunnock, model) as server:
        assert server.request(COMPLETIONS, ONE_TOKEN)[0] == 200
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        used = int(status.partition("VmData:")[2].split()[0]) << 10
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + (6 << 20),) * 2)
        for size in (7_000_000, 2_000_000):  # One cannot arrive, and one cannot be parsed.
            status, answer = server.request("/tokenize", {"prompt": "a" * size})
            assert (status, json.loads(answer)["error"]["code"]) == (503, "out_of_memory")
        assert server.request(COMPLETIONS, ONE_TOKEN)[0] == 200


def test_every_good_request_is_answered_as_alone_among_bad_slow_and_abandoned_ones(dunnock, model):
    with serve(dunnock, model, "--cache-entries", 0) as lonely:
        alone = [send(lonely, number) for number in range(len(KINDS))]
    with serve(dunnock, model, "--kv-memory", 1) as server:
        assert set(soak(server, range(250), alone)) == {kind.__name__ for kind in KINDS}
        wait_until(lambda: in_progress(server) + server.metric("body_bytes") == 0)
