"""The server's guards and limits, and clients that are slow, wrong or gone."""

import json
import re
import resource
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest
from conftest import ROOT
from served_models import (
    CONTEXT,
    ENDLESS,
    client_of,
    logged,
    response_on,
    serve,
    wait_until,
    write_babbler,
    write_reciter,
    write_recurrent,
)

from benchmarks.serving.scale import JOBS, processor_seconds

COMPLETIONS = "/v1/completions"
SHORT = {"prompt": "a", "max_tokens": 2}
POST = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\n"

# OpenAI's package marks plain completions as deprecated, but evaluation harnesses need them.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("served") / "tiny")


@pytest.fixture(scope="module")
def server(dunnock, model):
    flags = ["--max-body", 200_000, "--allow-host", "Birds.test", "--allow-origin", "https://app.test"]
    with serve(dunnock, model, *flags) as running:
        yield running


def send_raw(server, data):
    with server.connect() as connection:
        connection.sendall(data)
        response = response_on(connection)
        return response, response.read()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:1"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "birds.test:8080"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "127.0.0.1.other.test"}, 403),
        ({"Host": "localhost:80", "Origin": "http://localhost:80"}, 200),
        ({"Host": "localhost:80", "Origin": "http://localhost:81"}, 403),
        ({"Origin": "https://app.test"}, 200),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(server, headers, status):
    assert server.request(COMPLETIONS, SHORT, headers)[0] == status


def test_an_allowed_site_gets_through_the_preflight(server):
    asking = b"Origin: https://app.test\r\nAccess-Control-Request-Headers: authorization\r\n\r\n"
    response, _ = send_raw(server, POST.replace(b"POST", b"OPTIONS") + asking)
    allowed = [response.headers[f"Access-Control-Allow-{what}"] for what in ("Origin", "Headers")]
    assert (response.status, allowed) == (200, ["https://app.test", "authorization"])


@pytest.mark.parametrize("flags", [["--api-key", "secret"], []], ids=["flag", "environment"])
def test_an_api_key_guards_all_but_the_page_and_health(dunnock, model, monkeypatch, flags):
    monkeypatch.setenv("DUNNOCK_API_KEY", "unused" if flags else "secret")
    with serve(dunnock, model, *flags) as keyed:
        assert client_of(keyed, "secret").models.list().data
        for wrong in ("unused", "secre", "secretsecret"):
            with pytest.raises(openai.AuthenticationError):
                client_of(keyed, wrong).completions.create(model="any", prompt="a")
        assert [keyed.request(path)[0] for path in ("/", "/health", "/metrics", "/tokenizer_info")] == [
            200,
            200,
            401,
            401,
        ]


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (b"Hello there\r\n\r\n", 400, "not HTTP"),
        (POST + b"Content-Length: many\r\n\r\n", 400, "not HTTP"),
        (POST + b"Content-Length: 200001\r\n\r\n", 413, "200000 bytes"),
        (POST + b"Content-Length: 900000\r\n\r\n" + b" " * 900_000, 413, "200000 bytes"),
        (
            POST + b"Transfer-Encoding: chunked\r\n\r\n" + (b"3e8\r\n" + b" " * 1000 + b"\r\n") * 201,
            413,
            "200000 bytes",
        ),
        (POST + b"X: " + b"x" * 40_000, 431, "headers"),
        (POST + b"Content-Length: 100\r\n\r\n" + b"[" * 100, 400, "64"),
        (POST + b"Content-Length: 2\r\n\r\n[]", 400, "JSON object"),
        (POST.replace(b"POST", b"GET") + b"\r\n", 405, "takes POST"),
        (POST.replace(b"tokenize", b"v1/moderations") + b"\r\n", 404, "/v1/moderations"),
    ],
    ids=range(10),
)
def test_a_refusal_names_its_cause(server, data, status, cause):
    response, body = send_raw(server, data)
    assert response.status == status
    assert cause in json.loads(body)["error"]["message"]


def test_the_ways_that_clients_send_a_request(server):
    body = b'{"prompt": "ab"}'
    sized = b"Content-Length: 16\r\n\r\n"
    with server.connect() as connection:
        connection.sendall(POST + b"Expect: 100-continue\r\n" + sized)
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        chunked = POST + b"Transfer-Encoding: chunked\r\n\r\n10\r\n" + body + b"\r\n0\r\n\r\n"
        connection.sendall(body + chunked + b"HEAD /health?x HTTP/1.1\r\nHost: localhost\r\n\r\n")
        for byte in POST.replace(b"1.1", b"1.0") + sized + body:
            connection.sendall(bytes([byte]))
        answers = connection.makefile("rb").read()
    assert (answers.count(b"HTTP/1.1 200 OK"), answers.count(b'"count":2'), answers.count(b"status")) == (4, 3, 0)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (COMPLETIONS, ENDLESS),
        (COMPLETIONS, ENDLESS | {"stream": True}),
        (COMPLETIONS, {"prompt": "b" * (CONTEXT - 1)}),
        (COMPLETIONS, {"prompt": "c" * (CONTEXT - 1), "echo": True, "logprobs": 1}),
        ("/v1/score", {"targets": ["d" * (CONTEXT - 1)]}),
    ],
    ids=["decode", "stream", "prefill", "echo", "score"],
)
def test_work_stops_when_its_client_leaves(server, path, body):
    """The tests in C++ count the steps."""
    with logged(server, path) as line, server.begin(path, body):
        wait_until(lambda: server.metric("requests_running") == 1)
    assert " 499 cause=client_left " in line.text
    wait_until(lambda: server.metric("requests_running") == 0)


def test_slow_clients_are_dropped(dunnock, model):
    with serve(dunnock, model, "--timeout", 1) as hasty, hasty.connect() as idle, hasty.connect() as slow:
        slow.sendall(POST + b"Content-Length: 50\r\n\r\n{")
        with hasty.begin(COMPLETIONS, ENDLESS | {"stream": True, "n": 16, "logprobs": 20}):
            assert response_on(slow).status == 408
            assert idle.recv(1) == b""
            wait_until(lambda: hasty.metric(f'requests_total{{route="{COMPLETIONS}",status="499"}}') == 1)


def test_requests_take_turns_and_a_full_queue_is_a_429(dunnock, model):
    with serve(dunnock, model, "--parallel", 1, "--queue", 1) as small, small.begin(COMPLETIONS, ENDLESS) as first:
        wait_until(lambda: small.metric("requests_running") == 1)
        with small.begin(COMPLETIONS, ENDLESS | {"stream": True}) as second:
            wait_until(lambda: small.metric("requests_waiting") == 1)
            with pytest.raises(openai.RateLimitError) as caught:
                client_of(small).completions.create(model="any", prompt="a")
            assert caught.value.response.headers["Retry-After"] == "1"
            assert response_on(second).status == 200
            first.close()
            wait_until(lambda: small.request(COMPLETIONS, SHORT)[0] == 200)


def test_large_bodies_fill_the_queue_sooner(server):
    large = {"user": "x" * 190_000}
    held = [server.begin(COMPLETIONS, ENDLESS | large) for _ in range(4)]
    wait_until(lambda: server.metric("requests_running") == 4)
    assert [server.request(COMPLETIONS, body)[0] for body in (SHORT | large, SHORT)] == [429, 200]
    for connection in held:
        connection.close()
    wait_until(lambda: server.request(COMPLETIONS, SHORT | large)[0] == 200)


def test_bodies_count_while_they_arrive(server):
    held = [server.connect() for _ in range(4)]
    for connection in held:
        connection.sendall(POST + b"Content-Length: 200000\r\n\r\n" + b" " * 190_000)
    wait_until(lambda: server.metric("body_bytes") == 4 * 190_000)
    assert [server.request(COMPLETIONS, SHORT | {"user": "x" * size})[0] for size in (50_000, 10)] == [429, 200]
    for connection in held:
        connection.close()
    wait_until(lambda: server.metric("body_bytes") == 0)


def cap(server, seconds, megabytes):
    """From now on, the server is killed after that much more processor time, and cannot allocate more than that."""
    end = int(processor_seconds(server)) + 1 + seconds
    resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (end, end))
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))


@pytest.mark.parametrize("write", [partial(write_babbler, window=128), write_recurrent], ids=["window", "recurrent"])
def test_large_jobs_fit_in_caps(dunnock, tmp_path, write):
    """In these models, the work itself grows only with the size."""
    with serve(dunnock, write(tmp_path / "tiny"), "--kv-memory", 4) as capped:
        cap(capped, seconds=5, megabytes=300)
        for job, size in {"prompt": 32768, "stops": 4096, "targets": 16384}.items():
            JOBS[job](capped, size)


def test_text_far_past_the_context_is_refused_without_tokenizing_it_all(dunnock, model):
    text = "A bird sang. " * 600_000
    with serve(dunnock, model, "--context", 1000) as capped:
        cap(capped, seconds=7, megabytes=300)
        for path, body in [
            (COMPLETIONS, {"prompt": text}),
            ("/v1/chat/completions", {"messages": [{"role": "user", "content": text}]}),
            ("/v1/score", {"targets": ["a", text]}),
        ]:
            status, answer = capped.request(path, body)
            error = json.loads(answer)["error"]
            assert (status, error["code"], [error["param"]]) == (400, "context_length_exceeded", list(body))
            assert re.search(r"at least \d{5} tokens.* limit of 1000 \(--context", error["message"])


def test_long_tokens_fit_the_context_but_ids_cannot_spell_without_end(dunnock, tmp_path):
    word = "long" * 100
    with serve(dunnock, write_reciter(tmp_path / "wordy", [[word]]), "--context", 2000) as capped:
        cap(capped, seconds=3, megabytes=300)
        assert capped.json(COMPLETIONS, {"prompt": word * 1999})["usage"]["prompt_tokens"] == 1999
        (token,) = capped.json("/tokenize", {"prompt": word})["tokens"]
        status, answer = capped.request("/detokenize", {"tokens": [token] * 1_000_000})
        assert (status, b"32000000 bytes" in answer) == (400, True)


def test_alternatives_are_refused_before_any_work_if_they_would_not_fit(server):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "logprobs": True, "top_logprobs": 20}
    before = server.metric("first_piece_seconds_count")
    for path, body, allowed in [
        ("/v1/chat/completions", chat | {"n": 128, "max_tokens": 1000}, 390),
        ("/v1/chat/completions", chat | {"n": 128}, 390),
        ("/v1/chat/completions", chat | {"n": 128, "stream": True, "max_tokens": CONTEXT}, 24966),
        (COMPLETIONS, {"prompt": ["a"] * 2048, "logprobs": 0, "max_tokens": 513}, 512),
    ]:
        status, answer = server.request(path, body)
        error = json.loads(answer)["error"]
        assert (status, error["param"]) == (400, "max_tokens")
        assert f"at most {allowed} " in error["message"]
    assert server.metric("first_piece_seconds_count") == before
    assert server.json("/v1/chat/completions", chat | {"regex": "ok"})["choices"][0]["message"]["content"] == "ok"


def test_too_many_connections_are_a_503(dunnock, model):
    with serve(dunnock, model, "--connections", 3) as small:
        held = [small.connect() for _ in range(4)]
        answered, _, _ = select.select(held, [], [], 120)
        assert response_on(answered[0]).status == 503
        for connection in held:
            connection.close()
        wait_until(small.healthy)


def test_when_memory_is_short_requests_take_turns_and_one_too_large_is_a_503(dunnock, model, server):
    bodies = [{"prompt": f"{i}" * 600, "max_tokens": 200, "ignore_eos": True, "seed": 1} for i in range(4)]
    with serve(dunnock, model, "--kv-memory", 1) as small, ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda body: small.json(COMPLETIONS, body)["choices"], bodies)
        assert list(answers) == [server.json(COMPLETIONS, body)["choices"] for body in bodies]
        assert 0 < small.metric("kv_bytes") <= small.metric("kv_budget_bytes") == 1e6
        too_large = {"model": "any", "prompt": "a", "n": 16, "max_tokens": 900, "extra_body": {"ignore_eos": True}}
        with pytest.raises(openai.InternalServerError, match=r"503.*budget"):
            client_of(small).completions.create(**too_large)
        with pytest.raises(openai.APIError, match="budget"):
            list(client_of(small).completions.create(stream=True, **too_large))
        assert small.request(COMPLETIONS, SHORT)[0] == 200


def test_sigterm_lets_requests_finish_and_takes_no_more(dunnock, model):
    with serve(dunnock, model, "--parallel", 1, "--drain", 600) as ending, ending.connect() as idle:
        first = ending.begin(COMPLETIONS, ENDLESS)
        wait_until(lambda: ending.metric("requests_running") == 1)
        # This answer is too large to be finished before it is read.
        wordy = ENDLESS | {"n": 8, "max_tokens": 200, "logprobs": 20, "stream": True}
        with first, ending.begin(COMPLETIONS, wordy) as second:
            response = response_on(second)
            ending.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                ending.connect()
            first.close()
            assert response.read().count(b'"finish_reason":"length"') == 8
        assert ending.process.wait(180) == 0


def test_what_outlasts_the_drain_gets_a_503(dunnock, model):
    with serve(dunnock, model, "--drain", 0) as ending, ending.begin(COMPLETIONS, ENDLESS) as connection:
        wait_until(lambda: ending.metric("requests_running") == 1)
        ending.process.send_signal(signal.SIGINT)
        assert response_on(connection).status == 503
        connection.shutdown(socket.SHUT_WR)
        assert ending.process.wait(180) == 130


def test_what_cannot_start_says_why(dunnock, model, server, tmp_path):
    assert "in use" in dunnock.error("serve", model, "--port", server.port)
    assert "--api-key" in dunnock.error("serve", model, "--api-key", "", status=2)
    mute = write_babbler(tmp_path / "mute")
    for file in mute.glob("tokenizer*"):
        file.unlink()
    assert "no tokenizer" in dunnock.error("serve", mute, "--port", 0)
    (tmp_path / "broken.jinja").write_text("{% if %}")
    assert "line 1" in dunnock.error("serve", model, "--port", 0, "--template", tmp_path / "broken.jinja")


def test_the_throughput_benchmark_runs(dunnock, smollm):
    command = f"'{dunnock.path}' serve {smollm} --threads 1 --port {{port}}"
    sizes = ["--clients", "2", "--requests", "1", "--prompt", "2", "--tokens", "3", "--rounds", "1"]
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.serving.throughput", command, *sizes], cwd=ROOT)
    assert float(output.splitlines()[1].split()[0]) > 0
