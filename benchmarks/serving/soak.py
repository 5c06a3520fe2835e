"""Sends dunnock's server good, bad and abandoned requests at once, checks every answer, and watches its memory."""

import argparse
import json
import random
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .launch import Server, launch

COMPLETIONS = "/v1/completions"
WORDS = ["hedge", "sparrow", "nest", "egg", "moss", "twig", "song", "é", "語"]
SCHEMA = {"type": "object", "properties": {"sings": {"type": "boolean"}}, "required": ["sings"]}
BAD_BODIES = [b"", b"{", b"[" * 5000, b"\xff\xfe", b'{"prompt": 7}', b'{"prompt": "a", "n": 0}', b'{"prompt": [-1]}']


def text(chance: random.Random) -> str:
    """Many start alike, as prompts do."""
    return "A bird. " * chance.randrange(8) + " ".join(chance.choices(WORDS, k=chance.randrange(1, 12)))


def expect(holds: bool, answer: object) -> None:
    if not holds:
        raise RuntimeError(f"a wrong answer: {answer}")


def completion(server: Server, chance: random.Random) -> None:
    n, tokens = chance.randrange(1, 4), chance.randrange(24)
    answer = server.json(COMPLETIONS, {"prompt": text(chance), "n": n, "max_tokens": tokens, "ignore_eos": True})
    expect(len(answer["choices"]) == n and answer["usage"]["completion_tokens"] == n * tokens, answer)


def echo(server: Server, chance: random.Random) -> None:
    answer = server.json(COMPLETIONS, {"prompt": text(chance), "echo": True, "logprobs": 2, "max_tokens": 1})
    expect(len(answer["choices"][0]["logprobs"]["token_logprobs"]) == answer["usage"]["total_tokens"], answer)


def chat(server: Server, chance: random.Random) -> None:
    body: dict[str, Any] = {"messages": [{"role": "user", "content": text(chance)}], "max_tokens": 16, "stream": True}
    if chance.random() < 0.3:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "bird", "schema": SCHEMA}}
    status, answer = server.request("/v1/chat/completions", body)
    *_, last, done, _ = answer.decode().split("\n\n")
    finish_reason = json.loads(last.removeprefix("data: "))["choices"][0]["finish_reason"]
    expect(status == 200 and done == "data: [DONE]" and finish_reason in ("stop", "length"), answer)


def score(server: Server, chance: random.Random) -> None:
    answer = server.json("/v1/score", {"prompt": text(chance), "targets": chance.sample(WORDS, 3)})
    expect([target["logprob"] < 0 for target in answer["targets"]] == [True] * 3, answer)


def bad_body(server: Server, chance: random.Random) -> None:
    status, answer = server.request(COMPLETIONS, chance.choice(BAD_BODIES))
    expect(status == 400 and "error" in json.loads(answer), answer)


def leave_early(server: Server, chance: random.Random) -> None:
    body = {"prompt": text(chance), "max_tokens": 10**6, "ignore_eos": True, "stream": chance.random() < 0.5}
    with server.begin(COMPLETIONS, body):
        time.sleep(chance.random() / 100)


def leave_inside_the_request(server: Server, chance: random.Random) -> None:
    start = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 90000\r\n\r\n" + b" " * 50
    with server.connect() as connection:
        connection.sendall(start[: chance.randrange(len(start))])


KINDS: list[Callable[[Server, random.Random], None]] = [
    *[completion, chat] * 2,
    echo,
    score,
    bad_body,
    leave_early,
    leave_inside_the_request,
]


def soak(server: Server, seeds: range, clients: int = 8) -> Counter[str]:
    """One request for each seed. Raises at a wrong answer, and returns how many there were of each kind."""

    def send(seed: int) -> str:
        chance = random.Random(seed)
        kind = chance.choice(KINDS)
        kind(server, chance)
        return kind.__name__

    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(send, seeds))


def resident_megabytes(server: Server) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving.soak", description=__doc__)
    parser.add_argument("command", help="starts dunnock on {port}, with a model that has a chat template")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--growth", type=float, default=0.1, help="the share by which memory may grow in the last half")
    options = parser.parse_args()

    sent: Counter[str] = Counter()
    sizes = []
    with launch(shlex.split(options.command)) as server:
        for tenth in range(10):
            sent += soak(server, range(options.requests * tenth // 10, options.requests * (tenth + 1) // 10))
            sizes.append(resident_megabytes(server))
            print(f"{sent.total():6} requests: {sizes[-1]:.1f} MB, {server.metric('kv_bytes') / 1e6:.1f} MB of it KV")
    print("All as expected:", ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in sorted(sent.items())))
    if sizes[-1] > max(sizes[:5]) * (1 + options.growth):
        sys.exit("memory kept growing")


if __name__ == "__main__":
    main()
