"""Sends dunnock's server good, bad, slow and abandoned requests at once, and checks its answers and its memory."""

import argparse
import hashlib
import http.client
import json
import random
import shlex
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .launch import Server, launch

COMPLETIONS = "/v1/completions"
WORDS = ["hedge", "sparrow", "nest", "egg", "moss", "twig", "song", "é", "語"]
SCHEMA = {"type": "object", "properties": {"sings": {"type": "boolean"}}, "required": ["sings"]}
BAD_BODIES = [b"", b"{", b"[" * 5000, b"\xff\xfe", b'{"prompt": 7}', b'{"prompt": "a", "n": 0}', b'{"prompt": [-1]}']


def text(chance: random.Random, sentences: int = 16) -> str:
    """Many start alike, as prompts do."""
    return "A bird. " * chance.randrange(sentences) + " ".join(chance.choices(WORDS, k=chance.randrange(1, 12)))


def expect(holds: bool, answer: object) -> None:
    if not holds:
        raise RuntimeError(f"a wrong answer: {answer}")


def joined(status: int, stream: bytes) -> object:
    """Each choice's text and log-probabilities, however they were cut into events."""
    *events, done, _ = stream.decode().split("\n\n")
    choices = [json.loads(event.removeprefix("data: ")).get("choices", [{}])[0] for event in events]
    expect(status == 200 and done == "data: [DONE]" and bool(choices[-1].get("finish_reason")), stream[-500:])
    texts: dict[int, str] = defaultdict(str)
    logprobs: dict[int, list[float]] = defaultdict(list)
    for choice in choices:
        texts[choice["index"]] += choice.get("text") or choice.get("delta", {}).get("content", "")
        logprobs[choice["index"]] += (choice["logprobs"] or {}).get("token_logprobs", [])
    return texts, logprobs


def completion(server: Server, chance: random.Random) -> object:
    n, tokens = chance.randrange(1, 4), chance.randrange(24)
    body = {"prompt": text(chance), "n": n, "max_tokens": tokens, "ignore_eos": True, "seed": 1}
    answer = server.json(COMPLETIONS, body)
    expect(len(answer["choices"]) == n and answer["usage"]["completion_tokens"] == n * tokens, answer)
    return answer["choices"]


def long_prompts(server: Server, chance: random.Random) -> object:
    """They share nothing, so a small --kv-memory makes requests give up their KV."""
    prompts = [f"{chance.random()} {text(chance, 100)}" for _ in range(4)]
    return server.json(COMPLETIONS, {"prompt": prompts, "max_tokens": 40, "logprobs": 0, "seed": 1})["choices"]


def echo(server: Server, chance: random.Random) -> object:
    answer = server.json(COMPLETIONS, {"prompt": text(chance), "echo": True, "logprobs": 2, "max_tokens": 1, "seed": 1})
    expect(len(answer["choices"][0]["logprobs"]["token_logprobs"]) == answer["usage"]["total_tokens"], answer)
    return answer["choices"]


def chat(server: Server, chance: random.Random) -> object:
    body: dict[str, Any] = {"messages": [{"role": "user", "content": text(chance)}], "max_tokens": 16, "seed": 1}
    if chance.random() < 0.3:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "bird", "schema": SCHEMA}}
    return joined(*server.request("/v1/chat/completions", body | {"stream": True}))


def score(server: Server, chance: random.Random) -> object:
    answer = server.json("/v1/score", {"prompt": text(chance), "targets": chance.sample(WORDS, 3)})
    expect([target["logprob"] < 0 for target in answer["targets"]] == [True] * 3, answer)
    return answer


def slow_reader(server: Server, chance: random.Random) -> object:
    """The answer is larger than all the buffers on its way, and is left unread for a while."""
    body = {"prompt": text(chance), "n": 4, "max_tokens": 250, "logprobs": 20, "ignore_eos": True, "seed": 1}
    with server.begin(COMPLETIONS, body | {"stream": True}) as connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        time.sleep(chance.random())
        return joined(response.status, response.read())


def bad_body(server: Server, chance: random.Random) -> object:
    status, answer = server.request(COMPLETIONS, chance.choice(BAD_BODIES))
    expect(status == 400, answer)
    return json.loads(answer)["error"]


def leave_early(server: Server, chance: random.Random) -> None:
    body = {"prompt": text(chance), "max_tokens": 10**6, "ignore_eos": True, "stream": chance.random() < 0.5}
    with server.begin(COMPLETIONS, body):
        time.sleep(chance.random() / 100)


def leave_inside_the_request(server: Server, chance: random.Random) -> None:
    start = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 90000\r\n\r\n" + b" " * 50
    with server.connect() as connection:
        connection.sendall(start[: chance.randrange(len(start))])


# How many of each hundred requests are of each kind.
SHARES: dict[Callable[[Server, random.Random], object], int] = {
    completion: 24,
    chat: 24,
    echo: 10,
    score: 10,
    long_prompts: 2,
    slow_reader: 1,
    bad_body: 9,
    leave_early: 10,
    leave_inside_the_request: 10,
}
KINDS = [kind for kind, share in SHARES.items() for _ in range(share)]


def send(server: Server, number: int) -> bytes:
    """Makes the request that has this number, and returns a digest of the reply."""
    reply = KINDS[number % len(KINDS)](server, random.Random(number))
    return hashlib.sha256(json.dumps(reply, sort_keys=True).encode()).digest()


def soak(server: Server, seeds: range, alone: list[bytes], clients: int = 16) -> Counter[str]:
    """For each seed, one of the requests whose replies `alone` holds. Returns how many there were of each kind."""

    def check(seed: int) -> str:
        number = random.Random(seed).randrange(len(alone))
        kind = KINDS[number % len(KINDS)].__name__
        expect(send(server, number) == alone[number], f"request {number}, a {kind}, differs from its reply alone")
        return kind

    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(check, seeds))


def resident_megabytes(server: Server) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving.soak", description=__doc__)
    parser.add_argument("command", help="starts dunnock on {port}, with a model that has a chat template")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--distinct", type=int, default=2000, help="how many different requests to draw them from")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--growth", type=float, default=0.1, help="the share by which memory may grow in the last half")
    options = parser.parse_args()

    command = shlex.split(options.command)
    with launch([*command, "--cache-entries", 0]) as server:
        alone = [send(server, number) for number in range(options.distinct)]
    sent: Counter[str] = Counter()
    sizes = []
    with launch(command) as server:
        for tenth in range(10):
            seeds = range(options.requests * tenth // 10, options.requests * (tenth + 1) // 10)
            sent += soak(server, seeds, alone, options.clients)
            sizes.append(resident_megabytes(server))
            kv, evictions = server.metric("kv_bytes") / 1e6, server.metric("restarts_total")
            print(f"{sent.total():6} requests: {sizes[-1]:.1f} MB, {kv:.1f} MB of it KV, {evictions:.0f} evictions")
    print("All as alone:", ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in sorted(sent.items())))
    if sizes[-1] > max(sizes[:5]) * (1 + options.growth):
        sys.exit("memory kept growing")


if __name__ == "__main__":
    main()
