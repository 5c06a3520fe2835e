"""Several models in one server, and what its operator sees and sets."""

import json
import re
import shutil
import subprocess
import urllib.request

import openai
import pytest
from served_models import ENDLESS, client_of, logged, serve, wait_until, write_babbler

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
SEEDED = {"prompt": "Once", "seed": 1}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Each has between 0.34 and 0.5 MB of weights, so that two fit in 1 MB."""
    folder = tmp_path_factory.mktemp("served")
    return [write_babbler(folder / name, hidden=size) for name, size in {"a": 416, "b": 448, "c": 480}.items()]


def loaded(server):
    return "".join(model["id"] for model in server.json("/v1/models")["data"] if model["loaded"])


def ask(server, name, **fields):
    answer = server.json(COMPLETIONS, SEEDED | {"model": name} | fields)
    return answer["model"], answer["choices"][0]["text"]


def test_models_load_on_first_use_and_the_least_recently_used_goes(dunnock, models):
    def alone(model):
        run = dunnock.json("run", model, "--raw", "Once", "--seed", 1, "--max-tokens", 16)
        return model.name, run["candidates"][0]["text"]

    expected = dict(map(alone, models))
    assert len(set(expected.values())) == 3
    with serve(dunnock, *models, "--model-memory", 1, "--kv-memory", 8) as server:
        before = server.json("/v1/models")["data"]
        assert loaded(server) == ""
        for name, afterwards in [("a", "a"), ("b", "ab"), ("a", "ab"), ("c", "ac"), ("b", "bc"), ("a", "ab")]:
            assert (ask(server, name), loaded(server)) == ((name, expected[name]), afterwards)
        assert (server.metric("model_loads_total"), server.metric("kv_budget_bytes")) == (5, 8e6)
        assert [model | {"loaded": False} for model in server.json("/v1/models")["data"]] == before

        ask(server, "a", keep_alive="1h30m")
        ask(server, "b", keep_alive=0)
        wait_until(lambda: loaded(server) == "a")
        with server.begin(COMPLETIONS, ENDLESS | {"model": "b", "keep_alive": "1ms"}):
            wait_until(lambda: server.metric("requests_running") == 1)
            assert (ask(server, "c")[0], loaded(server)) == ("c", "bc")
        wait_until(lambda: loaded(server) == "c")


def test_a_request_reaches_only_the_models_that_were_given(dunnock, models):
    a, b, c = models
    with serve(dunnock, a, b, "--name", "first one", "--name", "second") as server:
        for name in (str(c), "c", "../c", "b"):
            with pytest.raises(openai.NotFoundError, match=r"first one.*second") as caught:
                client_of(server).chat.completions.create(model=name, messages=[{"role": "user", "content": "Hi"}])
            assert caught.value.code == "model_not_found"
        for path, body in [(COMPLETIONS, SEEDED), ("/tokenize", {"prompt": "a"}), ("/tokenizer_info", None)]:
            status, answer = server.request(path, body)
            assert (status, b"'model' is required: the models here are 'first one', 'second'" in answer) == (400, True)
        assert client_of(server).models.retrieve("second").id == "second"
        assert loaded(server) == ""
        assert [ask(server, name)[0] for name in (str(b), "second:latest")] == ["second"] * 2
        assert server.json("/tokenizer_info?x=1&model=first+one")["eos_token"]


def test_a_model_that_cannot_load_fails_only_its_own_requests(dunnock, models, tmp_path):
    copy = shutil.copytree(models[1], tmp_path / "copy")
    with serve(dunnock, models[0], copy) as server:
        copy.rename(tmp_path / "away")
        status, answer = server.request(COMPLETIONS, SEEDED | {"model": "copy"})
        assert (status, json.loads(answer)["error"]["message"].startswith("cannot load copy: ")) == (500, True)
        assert ask(server, "a")[0] == "a"
        (tmp_path / "away").rename(copy)
        assert ask(server, "copy")[0] == "copy"


def test_models_that_cannot_be_served_together_are_refused_at_the_start(dunnock, models, tmp_path):
    a, b, _ = models
    assert "two models are called 'a'" in dunnock.error("serve", a, a, "--port", 0)
    assert "absent" in dunnock.error("serve", a, tmp_path / "absent", "--port", 0)
    assert "one --name for each" in dunnock.error("serve", a, b, "--name", "x", status=2)
    assert "single MODEL" in dunnock.error("serve", a, b, "--draft", a, status=2)
    large = write_babbler(tmp_path / "large", hidden=2048)
    assert "large takes 2 MB" in dunnock.error("serve", a, large, "--port", 0, "--model-memory", 1)


def test_flags_set_the_sampling_that_a_request_leaves_out(dunnock, models):
    with serve(dunnock, models[0], "--temperature", 0.25, "--top-k", 3) as server:
        used = [server.json(COMPLETIONS, SEEDED | fields)["sampling"] for fields in ({}, {"top_k": -1})]
        assert [(sampling["temperature"], sampling["top_k"]) for sampling in used] == [(0.25, 3), (0.25, 0)]
    assert "--top-p" in dunnock.error("serve", models[0], "--top-p", 2, status=2)


def test_each_request_has_a_line_of_log_with_no_text_of_its_user(dunnock, models):
    secret = "secret\x1b[2J\nword"
    said = {"messages": [{"role": "user", "content": secret}], "max_tokens": 3, "ignore_eos": True, "model": secret}
    cases = [
        (CHAT, said, r'200 model="a" key=2 prompt_tokens=\d+ cached_tokens=0 completion_tokens=3 first_piece_ms=\d+'),
        (CHAT, said | {"temperature": secret}, '400 cause=invalid_request field=temperature model="a" key=2'),
        (
            CHAT,
            said | {"regex": "(" + secret, "ignore_eos": None},
            '400 cause=invalid_request field=regex model="a" key=2',
        ),
        (CHAT, said | {secret: 1}, '400 cause=unknown_parameter model="a" key=2'),
        (CHAT, secret.encode(), "400 cause=invalid_json key=2"),
        ("/secret", None, "404 cause=not_found"),
    ]
    with serve(dunnock, models[0], "--api-key", "secret1", "--api-key", "secret2") as server:
        for path, body, expected in cases:
            route = path if path == CHAT else "other"
            with logged(server, route) as line:
                server.request(path, body, {"x-api-key": "secret2"})
            assert re.fullmatch(rf"\d{{4}}-\d\d-\d\dT[\d:]{{8}}Z {route} {expected} total_ms=\d+", line.text)
        with logged(server, CHAT) as line:
            assert server.request(CHAT, said, {"x-api-key": "secret"})[0] == 401
        assert " 401 cause=invalid_api_key total_ms" in line.text
        assert "secret" not in server.log().replace(str(models[0]), "")


def test_a_log_that_nobody_reads_does_not_stop_the_server(dunnock, models):
    command = [dunnock.path, "serve", models[0], "--port", "0", "--threads", "1", "--name", "n" * 1500]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[\d.:]+", process.stderr.readline())[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(100):
                opener.open(f"{url}/tokenizer_info", timeout=120).close()
            process.terminate()
            assert process.wait(120) == 0
        finally:
            process.kill()
