"""The prefix cache saves work, and tells no client what another has sent."""

import json

import pytest
from served_models import logged, serve, write_babbler

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
LABELS = ["user", "safety_identifier", "prompt_cache_key", "cache_salt"]
BLOCK = 64


@pytest.fixture(scope="module")
def server(dunnock, tmp_path_factory):
    """One character is one token, and the cache has room for every request of these tests."""
    model = write_babbler(tmp_path_factory.mktemp("served") / "tiny")
    with serve(dunnock, model, "--api-key", "a", "--api-key", "ab", "--cache-entries", 4096) as running:
        post(running, COMPLETIONS, {"prompt": "KV memory is in use from here on"})
        yield running


def post(server, path, body, key="a"):
    status, answer = server.request(path, body, {"Authorization": f"Bearer {key}"})
    assert status == 200, answer
    return answer if body is None else json.loads(answer)


def counts(server):
    """Every metric but those of time and of HTTP's own."""
    lines = [line.split() for line in post(server, "/metrics", None).decode().splitlines() if not line.startswith("#")]
    skipped = ("_seconds", "requests_total", "body_bytes")
    return {name.removeprefix("dunnock_"): float(n) for name, n in lines if not any(word in name for word in skipped)}


def observe(server, path, text, key="a", **labels):
    """All that a client can learn from one request: its own usage, and how the metrics grew. The log tells the rest."""
    body = {
        COMPLETIONS: {"prompt": text, "max_tokens": 0},
        CHAT: {"messages": [{"role": "user", "content": text}], "max_tokens": 0},
        "/v1/score": {"prompt": text, "targets": ["!"]},
    }[path]
    before = counts(server)
    with logged(server, path) as line:
        usage = post(server, path, body | labels, key).get("usage")
    assert not usage or usage["prompt_tokens_details"]["cached_tokens"] == line.cached_tokens
    return {name: value - before[name] for name, value in counts(server).items()} | {"cached": line.cached_tokens}


@pytest.mark.parametrize("path", [COMPLETIONS, CHAT, "/v1/score"])
@pytest.mark.parametrize("padding", [0, BLOCK + 10])
def test_a_prompt_cannot_be_read_back_token_by_token(server, path, padding):
    known = "-" * padding + "The PIN is "
    guesses = [f"{start}{digit}{rest}" for start in ("", "4", "48") for digit in "12458" for rest in ("", "??")]

    def seen_by_a_guesser(secret):
        """The guesser is in the victim's own partition."""
        shared = {"user": f"everyone at {path} {padding} {secret}"}
        observe(server, path, f"{known}{secret}. Keep it safe.", **shared)
        return [observe(server, path, known + guess, **shared) for guess in [*guesses, "482. Keep it safe."]]

    # Right and wrong guesses look alike, until one holds the whole prompt.
    (*right, whole), (*wrong, other) = seen_by_a_guesser("482"), seen_by_a_guesser("907")
    assert right == wrong
    assert right[0]["cached"] == padding // BLOCK * BLOCK
    assert other["cached"] < whole["cached"] == whole["prompt_tokens_total"] - 1


def test_nothing_shows_which_planted_guess_a_victim_reused(server):
    def seen_by_a_planter(secret):
        shared = {"user": f"everyone beside {secret}"}
        for digit in range(1, 5):
            post(server, COMPLETIONS, {"prompt": f"The PIN is {digit}", "max_tokens": 0} | shared)
        grown = observe(server, COMPLETIONS, f"The PIN is {secret}. Keep it safe.", **shared)
        probes = [observe(server, COMPLETIONS, f"The PIN is {digit}??", **shared) for digit in range(1, 5)]
        return grown.pop("cached"), (grown, probes)

    (reused, right), (missed, wrong) = seen_by_a_planter("482"), seen_by_a_planter("907")
    assert reused > missed
    assert right == wrong


@pytest.mark.parametrize("path", [COMPLETIONS, CHAT, "/v1/score"])
def test_nothing_is_learnt_across_partitions(server, path):
    partitions = [{}, {"key": "ab"}, {"key": "ab", "user": "b"}, {"user": "bb"}, {"user": "b", "cache_salt": "b"}]
    partitions += [{label: "b"} for label in LABELS] + [{"cache_salt": "buser:1:b"}]
    secret = f"{path} " + "A long secret. " * 12
    for number, partition in enumerate(partitions):
        unsent = observe(server, path, f"{number}{secret[1:]}", **partition)
        # All the partitions before this one have sent the secret.
        assert observe(server, path, secret, **partition) == unsent
        assert unsent["cached"] == 0
        assert observe(server, path, secret, **partition)["cached"] >= len(secret) - 1


@pytest.mark.parametrize("fields", [{"max_tokens": 1, "echo": True, "logprobs": 1}, {"max_tokens": 0}])
def test_the_prompts_of_one_request_share_to_the_token(server, fields):
    question = f"Which bird, in {len(fields)} words? "
    prompts = [question + choice for choice in ("wren", "owl", "tit")]
    usage = post(server, COMPLETIONS, fields | {"prompt": prompts})["usage"]
    # The score of a choice's first token needs the token before it to be computed.
    assert 2 * (len(question) - 1) <= usage["prompt_tokens_details"]["cached_tokens"] <= 2 * len(question)


def test_the_tenth_turn_of_a_chat_prefills_only_what_is_new(server):
    messages = [{"role": "user", "content": "Name a bird."}]
    # The template writes a space before each reply, so the model has to.
    body = {"messages": messages, "regex": " [a-z]{20}", "user": "chatter"}
    for turn in range(9):
        answer = post(server, CHAT, body)
        messages.append({"role": "assistant", "content": answer["choices"][0]["message"]["content"].strip()})
        messages.append({"role": "user", "content": f"And bird {turn + 2}?"})
    earlier = answer["usage"]["total_tokens"]
    tenth = post(server, CHAT, body | {"max_tokens": 0})["usage"]
    # The end token of the last reply had not been through the model.
    assert tenth["prompt_tokens_details"]["cached_tokens"] >= earlier - 1
