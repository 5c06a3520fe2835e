"""Measures the tokens per second that servers give to several clients at once. The servers take turns."""

import argparse
import random
import shlex
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from .launch import Server, launch

# Ordinary ids in any real vocabulary, so that every server does the same work whatever its tokenizer.
PROMPT_IDS = range(300, 10_000)
# Lower ids hold the single bytes. Random weights would draw them, and llama.cpp fails on text that is not UTF-8.
NO_BYTES = {str(token): -100 for token in range(PROMPT_IDS.start)}


def complete(server: Server, prompt: list[int], tokens: int, seed: int) -> None:
    """Every filter is set, since servers differ in their defaults."""
    sampling = {"temperature": 1, "top_k": 40, "top_p": 1, "min_p": 0, "logit_bias": NO_BYTES, "seed": seed}
    answer = server.json("/v1/completions", {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True} | sampling)
    counts = answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]
    if counts != (len(prompt), tokens):
        raise RuntimeError(f"asked for {len(prompt)} prompt tokens and {tokens} more, but the server counted {counts}")


def tokens_per_second(server: Server, clients: int, requests: int, prompt: int, tokens: int) -> float:
    """Generated tokens over the whole time, prompts included. No two prompts share a prefix."""
    chance = random.Random(tokens)
    starts = chance.sample(PROMPT_IDS, clients * requests)
    prompts = [[start, *chance.choices(PROMPT_IDS, k=prompt - 1)] for start in starts]
    with ThreadPoolExecutor(clients) as pool:
        began = time.perf_counter()
        list(pool.map(lambda i: complete(server, prompts[i], tokens, i), range(len(prompts))))
        return len(prompts) * tokens / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving.throughput", description=__doc__)
    parser.add_argument("commands", nargs="+", metavar="COMMAND", help="starts a server on {port}")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--requests", type=int, default=2, help="from each client, one after another")
    parser.add_argument("--prompt", type=int, default=64, help="tokens in a prompt")
    parser.add_argument("--tokens", type=int, default=64, help="tokens to generate for each")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not all("{port}" in command for command in options.commands):
        parser.error("each command must hold {port}")

    speeds: list[list[float]] = [[] for _ in options.commands]
    for _ in range(options.rounds):
        for command, measured in zip(options.commands, speeds, strict=True):
            with launch(shlex.split(command)) as server:
                tokens_per_second(server, options.clients, 1, 2, 2)
                measured.append(
                    tokens_per_second(server, options.clients, options.requests, options.prompt, options.tokens)
                )
    print(f"{'tokens/s':>9} {'least':>7} {'most':>7} {'first/this':>10}  command")
    for command, measured in zip(options.commands, speeds, strict=True):
        median = statistics.median(measured)
        ratio = statistics.median(speeds[0]) / median
        print(f"{median:9.1f} {min(measured):7.1f} {max(measured):7.1f} {ratio:10.2f}  {command}")


if __name__ == "__main__":
    main()
