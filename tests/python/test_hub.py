"""Downloads and the cache, against a stand-in Hub and huggingface_hub."""

import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest
from conftest import capped
from huggingface_hub.utils import WeakFileLock
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store
from served_models import serve, write_babbler
from stand_in_hub import LOGIN_PAGE, Hub, etag

NAME = "owner/model"
WEIGHTS = "model.safetensors"
SIZE = 400_000
SETTINGS = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"{}",
    "additional_chat_templates/tool use é.jinja": b"{{ tools }}",
}
NEEDED = SETTINGS | {WEIGHTS: random.Random(1).randbytes(SIZE)}
UNNEEDED = {"README.md": b"# Model", "pytorch_model.bin": b"PK", "onnx/model.safetensors": b"other"}
GGUFS = {
    name: name.encode()
    for name in [
        *(f"Tiny-1B.{kind}.gguf" for kind in ["BF16", "F16", "Q4_K_M", "Q4_K", "Q8_0"]),
        *(f"Q6_K/tiny-q6_k-0000{part}-of-00002.gguf" for part in (1, 2)),
        "mmproj-F16.gguf",
    ]
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "hôme dir" / "hub"


@pytest.fixture
def hub(cache, monkeypatch):
    """A Hub that has NAME, and an environment that knows nothing else."""
    hub = Hub()
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
    monkeypatch.setenv("HF_HOME", str(cache.parent))
    hub.publish(NAME, NEEDED | UNNEEDED)
    yield hub
    hub.close()


@pytest.fixture
def pull(hub, dunnock):
    return lambda name=NAME, **env: Path(dunnock("pull", name, env=env).stdout.strip())


@pytest.fixture
def refusal(hub, dunnock):
    return lambda name=NAME, **env: dunnock("pull", name, env=env, status=1).stderr.splitlines()[-1]


@pytest.fixture
def library(hub, driver):
    return driver("tests/hub/hub_driver")


@pytest.fixture
def load(library):
    return lambda name=NAME, mode="load", **env: Path(library(mode, name, env=env).stdout.strip())


@pytest.fixture
def start_pull(hub, dunnock):
    started = []

    def start(**options):
        started.append(subprocess.Popen([dunnock.path, "pull", NAME], stdout=subprocess.DEVNULL, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def content(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_half(cache):
    return any(path.stat().st_size == SIZE // 2 for path in cache.rglob(etag(WEIGHTS, NEEDED[WEIGHTS]) + ".incomplete"))


def asked_about_weights(hub):
    return sum(request.method == "HEAD" and request.path.endswith(WEIGHTS) for request in hub.requests)


def answer(hub, ending, *reply, method="GET"):
    """From now on, `reply` answers each request whose path has this ending."""
    hub.intercept = lambda request: reply if request.path.endswith(ending) and request.method in method else None


@pytest.fixture
def half_pulled(hub, start_pull, cache):
    """Kills a download in the middle of the weights, and gives the path of those on the storage server."""
    hub.faults[WEIGHTS] = ["paused"]
    process = start_pull()
    wait_until(lambda: has_half(cache))
    process.kill()
    process.wait()
    return etag(WEIGHTS, NEEDED[WEIGHTS])


def test_only_the_needed_files_are_downloaded(pull, cache):
    snapshot = pull()
    assert content(snapshot) == NEEDED
    assert snapshot.is_relative_to(cache)
    assert len(content(cache / "models--owner--model" / "blobs")) == len(NEEDED)


def test_a_cached_model_needs_no_request(hub, pull, load):
    snapshot = pull()
    hub.requests.clear()
    assert load() == load("OWNER/Model") == load("hf.co/" + NAME) == pull(HF_HUB_OFFLINE="yes") == snapshot
    assert hub.requests == []
    hub.close()
    assert pull() == snapshot


def test_offline_without_a_copy_says_so(hub, refusal):
    assert "HF_HUB_OFFLINE" in refusal(HF_HUB_OFFLINE=1)
    assert hub.requests == []


def test_huggingface_hub_uses_our_cache(hub, pull, cache):
    snapshot = pull()
    assert huggingface_hub.snapshot_download(NAME, cache_dir=cache, local_files_only=True) == str(snapshot)
    scan = huggingface_hub.scan_cache_dir(cache)
    assert not scan.warnings
    assert [repo.nb_files for repo in scan.repos] == [len(NEEDED)]
    huggingface_hub.hf_hub_download(NAME, WEIGHTS, cache_dir=cache, endpoint=hub.url, token=False)
    assert hub.large_downloads() == [0]


def test_we_use_the_cache_of_huggingface_hub(hub, load, cache):
    snapshot = huggingface_hub.snapshot_download(NAME, cache_dir=cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert load() == Path(snapshot)
    assert hub.requests == []


def test_what_another_program_left_out_is_fetched_from_the_same_commit(hub, load, cache):
    for name in ("config.json", WEIGHTS):
        huggingface_hub.hf_hub_download(NAME, name, cache_dir=cache, endpoint=hub.url, token=False)
    hub.publish(NAME, NEEDED | {WEIGHTS: b"newer"})
    hub.refusals = [(503,)]
    assert set(content(load())) == {"config.json", WEIGHTS}
    assert content(load()) == NEEDED
    assert hub.large_downloads() == [0]


def test_the_tokenizer_alone(hub, load):
    assert content(load(mode="tokenizer")) == SETTINGS
    assert content(load()) == NEEDED


def test_pull_updates_and_keeps_what_is_unchanged(hub, pull, load):
    old = pull()
    hub.publish(NAME, NEEDED | {"config.json": b"[]"})
    assert load() == old
    assert content(pull()) == NEEDED | {"config.json": b"[]"}
    assert load() != old
    assert hub.large_downloads() == [0]


def test_a_failed_update_leaves_the_old_revision_in_use(hub, pull, load, refusal):
    old = pull()
    hub.publish(NAME, NEEDED | {WEIGHTS: b"newer"})
    hub.faults[WEIGHTS] = ["damaged"]
    assert "SHA-256" in refusal()
    assert load() == old


def test_revisions(hub, pull, load, refusal):
    commit = hub.publish(NAME, NEEDED | {WEIGHTS: b"early"}, branch="refs/pr/1")
    assert pull(f"{NAME}@refs/pr/1") == load(f"{NAME}@{commit}")
    assert (load(f"{NAME}@refs/pr/1", HF_HUB_OFFLINE=1) / WEIGHTS).read_bytes() == b"early"
    assert f"has no {NAME}@absent" in refusal(f"{NAME}@absent")
    hub.branches[NAME]["f" * 40] = commit
    assert "not the commit that was asked for" in refusal(f"{NAME}@{'f' * 40}")


def test_shards_come_by_their_index(hub, pull, load):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
    files = SETTINGS | {"model.safetensors.index.json": index, "1.safetensors": b"one", "2.safetensors": b"two"}
    hub.publish(NAME, files | {"consolidated.safetensors": b"both"})
    snapshot = pull()
    assert content(snapshot) == files
    (snapshot / "2.safetensors").resolve().unlink()
    assert content(load()) == files


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("", ["Tiny-1B.Q4_K_M.gguf"]),
        (":q4_k_m", ["Tiny-1B.Q4_K_M.gguf"]),
        (":Q4_K", ["Tiny-1B.Q4_K.gguf"]),
        (":F16", ["Tiny-1B.F16.gguf"]),
        (":tiny-1b.bf16.GGUF", ["Tiny-1B.BF16.gguf"]),
        (":Q6_K", ["Q6_K/tiny-q6_k-00001-of-00002.gguf", "Q6_K/tiny-q6_k-00002-of-00002.gguf"]),
    ],
)
def test_a_tag_picks_one_gguf(hub, pull, load, cache, tag, expected):
    snapshot = cache / "models--owner--model" / "snapshots" / hub.publish(NAME, GGUFS)
    assert pull(NAME + tag) == snapshot / expected[0]
    assert sorted(content(snapshot)) == [*expected, "mmproj-F16.gguf"]
    hub.requests.clear()
    assert load(NAME + tag) == snapshot / expected[0]
    assert hub.requests == []


def test_a_model_with_a_tower_gets_its_processor_also_where_the_cache_lacks_it(hub, pull, load):
    processor = {"preprocessor_config.json": b"{}"}
    files = NEEDED | processor | {"config.json": b'{"model_type": "gemma3", "vision_config": {}}'}
    hub.publish(NAME, files)
    snapshot = pull()
    (snapshot / "preprocessor_config.json").unlink()
    assert content(load()) == files
    hub.requests.clear()
    load()
    assert hub.requests == []


def test_a_tag_that_picks_none_or_several_lists_the_choices(hub, refusal):
    hub.publish(NAME, GGUFS | {"Large-Q8_0.gguf": b"large"})
    assert 'for "Q2_K"; it has Large-Q8_0.gguf, q6_k, BF16, F16, Q4_K, Q4_K_M,' in refusal(NAME + ":Q2_K")
    assert refusal(NAME + ":Q8_0").endswith("Large-Q8_0.gguf, Tiny-1B.Q8_0.gguf")


@pytest.mark.parametrize(
    "companion",
    [
        "MTP/x-{}-MTP.gguf",
        "mtp-x-{}.gguf",
        "eagle3-x-{}.gguf",
        "Q/DFlash-x-{}.gguf",
        "x-{}-MTP.gguf",
        "x.mmproj-{}.gguf",
    ],
)
def test_a_companion_is_never_the_model(hub, pull, refusal, load, tmp_path, companion):
    files = {"x-Q8_0.gguf": b"model"} | {companion.format(kind): kind.encode() for kind in ("F16", "Q8_0", "Q4_K_M")}
    hub.publish(NAME, files)
    assert 'no GGUF file for "F16"; it has ' in refusal(NAME + ":F16")
    assert pull(NAME + ":Q8_0").read_bytes() == pull().read_bytes() == b"model"
    for name, data in files.items():
        (tmp_path / "local" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "local" / name).write_bytes(data)
    assert load(tmp_path / "local").read_bytes() == b"model"


def test_a_model_that_includes_its_drafter_is_a_model(hub, pull):
    hub.publish(NAME, {"x-MTP-Q8_0.gguf": b"whole", "x-MTP-F16.gguf": b"larger", "mtp-x-Q8_0.gguf": b"drafter"})
    assert pull(NAME + ":Q8_0").read_bytes() == b"whole"
    hub.publish(NAME, {"x-MTP-F16.gguf": b"larger", "x-F16.gguf": b"plain"})
    assert pull(NAME + ":x-MTP-F16.gguf").read_bytes() == b"larger"


def test_list_shows_what_is_whole_by_names_that_load(hub, dunnock, pull, load):
    assert dunnock.json("list") == {"models": []}
    hub.publish("owner/gguf", GGUFS)
    hub.publish("owner/unfinished", NEEDED)
    pull()
    pull("owner/gguf:q8_0")
    hub.publish("owner/gguf", GGUFS | {"README.md": b"new"})
    pull("owner/gguf:Q6_K")
    load("owner/unfinished", mode="tokenizer")

    models = [model for model in dunnock.json("list")["models"] if "@" not in model["name"]]

    assert {model["name"]: model["bytes"] for model in models} == {
        "owner/gguf:Q8_0": 17,
        "owner/gguf:q6_k": 68,
        NAME: SIZE,
    }
    assert all(load(model["name"], HF_HUB_OFFLINE=1) == Path(model["path"]) for model in models)


@pytest.mark.parametrize(
    ("faults", "starts"),
    [(["broken", "broken"], [0, SIZE // 2, SIZE * 3 // 4]), (["broken", "no ranges"], [0, SIZE // 2])],
)
def test_a_broken_connection_resumes(hub, pull, faults, starts):
    hub.faults[WEIGHTS] = list(faults)
    assert content(pull()) == NEEDED
    assert hub.large_downloads() == starts


def test_a_stalled_connection_resumes(hub, pull):
    hub.faults[WEIGHTS] = ["paused"]
    assert content(pull(HF_HUB_DOWNLOAD_TIMEOUT=1)) == NEEDED
    assert hub.large_downloads() == [0, SIZE // 2]


def test_a_kill_loses_nothing(hub, half_pulled, pull, refusal, cache):
    assert not list(cache.rglob(WEIGHTS))
    assert "not in the cache" in refusal(HF_HUB_OFFLINE=1)
    assert content(pull()) == NEEDED
    assert hub.large_downloads() == [0, SIZE // 2]


def test_wrong_answers_are_named_and_cost_nothing_of_the_part(hub, half_pulled, pull, refusal, cache):
    weights = NEEDED[WEIGHTS]
    for reply, cause in [
        ((200, {}, LOGIN_PAGE), f"{hub.storage} sent an HTML page"),
        ((200, {"Content-Length": None}, LOGIN_PAGE), "sent an HTML page"),
        ((200, {}, weights[:1000]), "it has 400000 bytes, but the server offers 1000"),
        ((206, {"Content-Range": f"bytes 1-{SIZE - 1}/{SIZE}"}, weights[1:]), "another range"),
        ((403,), f"{hub.storage} answered HTTP 403"),
        ((304,), "HTTP 304"),
    ]:
        answer(hub, half_pulled, *reply)
        assert cause in refusal()
        assert has_half(cache)
    answer(hub, "nothing")
    assert content(pull()) == NEEDED


def test_a_range_that_is_refused_starts_afresh(hub, half_pulled, pull):
    hub.intercept = lambda request: (416,) if request.server == "storage" and request.start else None
    assert content(pull()) == NEEDED
    assert hub.large_downloads() == [0, SIZE // 2, 0]


@pytest.mark.parametrize(
    ("headers", "body", "cause"),
    [
        ({"Content-Type": "text/html; charset=utf-8"}, LOGIN_PAGE, "sent an HTML page"),
        ({}, LOGIN_PAGE, "sent an HTML page"),
        ({}, b'{"model_', "it has 23 bytes, but the server offers 8"),
    ],
)
def test_a_proxys_page_or_half_a_small_file_never_enters_the_cache(hub, refusal, pull, headers, body, cause):
    answer(hub, "/config.json", 200, headers | {"ETag": '"proxy"'}, body, method="GET HEAD")
    assert cause in refusal()
    answer(hub, "nothing")
    assert content(pull()) == NEEDED


def test_pull_mends_weights_that_were_cut_short_and_keeps_edited_settings(pull):
    snapshot = pull()
    os.truncate(snapshot / WEIGHTS, 1000)
    (snapshot / "config.json").write_bytes(b"{}")
    assert content(pull()) == NEEDED | {"config.json": b"{}"}


@pytest.mark.parametrize("layout", ["links", "no links", "no checksums listed"])
def test_pull_mends_files_of_the_right_size_and_wrong_bytes(hub, pull, cache, layout):
    hub.has_tree = layout != "no checksums listed"
    snapshot = pull()
    for name, data in NEEDED.items():
        if layout == "no links":
            (snapshot / name).resolve().replace(snapshot / name)
        (snapshot / name).write_bytes(data.replace(b"llama", b"llamb") if name == "config.json" else data[::-1])
    assert content(pull()) == NEEDED
    assert b'{"model_type": "llamb"}' in content(cache).values()  # It may have been an edit.
    hub.requests.clear()
    pull()
    assert all(request.path.startswith("/api/") for request in hub.requests)


def test_pull_mends_settings_that_were_cut_short(pull):
    snapshot = pull()
    for name in SETTINGS:
        os.truncate(snapshot / name, 1 if name.endswith(".json") else 0)
    assert content(pull()) == NEEDED


def test_small_files_of_any_length_are_checked_as_they_come(hub, pull, refusal):
    files = NEEDED | {f"additional_chat_templates/{size}.jinja": b"x" * size for size in (0, 47, 48, 55, 56, 1000)}
    hub.publish(NAME, files)
    hub.intercept = lambda request: hub.faults.update({"config.json": ["damaged"]})
    assert "config.json of owner/model came damaged" in refusal()
    answer(hub, "nothing")
    hub.faults.clear()
    assert content(pull()) == files


def test_pull_mends_a_shard_that_a_new_commit_still_has(hub, pull):
    index = json.dumps({"weight_map": {"a": "1.safetensors"}}).encode()
    files = SETTINGS | {"model.safetensors.index.json": index, "1.safetensors": NEEDED[WEIGHTS]}
    hub.publish(NAME, files)
    os.truncate(pull() / "1.safetensors", 1000)
    hub.publish(NAME, files | UNNEEDED)
    assert content(pull()) == files


def test_a_file_that_cannot_fit_is_refused_before_it_is_fetched(hub, refusal):
    hub.has_tree = False
    answer(hub, WEIGHTS, 302, {"Location": "/x", "X-Linked-Etag": "a", "X-Linked-Size": 2**62}, method="HEAD")
    assert "no room in" in refusal()


def test_a_cache_that_takes_no_notes_is_still_used(hub, load, cache):
    for name in NEEDED:
        huggingface_hub.hf_hub_download(NAME, name, cache_dir=cache, endpoint=hub.url, token=False)
    (cache / "models--owner--model" / ".no_exist").touch()  # Permissions would not hold root back.
    assert content(load()) == NEEDED


def test_a_full_disk_loses_nothing(hub, start_pull, pull, cache):
    def fill_up_early():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    process = start_pull(preexec_fn=fill_up_early, stderr=subprocess.PIPE)
    assert b"cannot write" in process.communicate()[1]
    assert not list(cache.rglob(WEIGHTS))
    assert content(pull()) == NEEDED
    assert hub.large_downloads() == [0, 1000]


def test_cancelling_keeps_the_part_and_a_damaged_part_is_replaced(hub, library, pull, cache):
    hub.faults[WEIGHTS] = ["paused"]
    assert "cancelled" in library.error("cancel", NAME)
    (part,) = cache.rglob("*.incomplete")
    part.write_bytes(b"rot")
    assert content(pull()) == NEEDED
    assert hub.large_downloads() == [0, 3, 0]


@pytest.mark.parametrize(("fault", "cause"), [("damaged", "SHA-256"), ("too long", "more than its 400000 bytes")])
def test_wrong_bytes_never_enter_the_cache(hub, refusal, pull, cache, fault, cause):
    hub.faults[WEIGHTS] = [fault]
    assert cause in refusal()
    assert not list(cache.rglob(WEIGHTS))
    assert content(pull()) == NEEDED


def test_two_downloads_at_once_fetch_once(hub, start_pull, load, cache):
    hub.faults[WEIGHTS] = ["paused"]
    processes = [start_pull(), start_pull()]
    wait_until(lambda: has_half(cache) and asked_about_weights(hub) == 2)
    hub.go_on.set()
    assert [process.wait() for process in processes] == [0, 0]
    assert content(load()) == NEEDED
    assert hub.large_downloads() == [0]


def test_we_wait_for_the_lock_of_huggingface_hub(hub, start_pull, cache):
    locks = cache / ".locks" / "models--owner--model"
    locks.mkdir(parents=True)
    with WeakFileLock(locks / f"{etag(WEIGHTS, NEEDED[WEIGHTS])}.lock"):
        process = start_pull()
        wait_until(lambda: asked_about_weights(hub))
        time.sleep(0.3)
        assert hub.large_downloads() == []
    assert process.wait() == 0


@pytest.mark.parametrize("header", [{"Retry-After": 1}, {"RateLimit": '"api"; r=0; t=1'}])
def test_a_busy_hub_is_given_the_time_it_asks_for(hub, pull, header):
    hub.refusals, times = [(429, header)], []
    hub.intercept = lambda _: times.append(time.monotonic())
    assert content(pull()) == NEEDED
    assert times[1] - times[0] >= 1


def test_server_errors_are_retried_but_not_for_ever(hub, refusal):
    hub.refusals = [(503,)] * 10
    assert "HTTP 503" in refusal()
    assert len(hub.requests) == 6


def test_a_hub_that_is_down_or_is_no_hub(hub, refusal):
    hub.refusals = [(200, {}, LOGIN_PAGE)]
    assert "HTML page" in refusal()
    hub.close()
    assert hub.url in refusal()


def test_renamed_repositories_and_mirrors_without_a_tree(hub, pull):
    hub.renamed["owner/before"] = NAME
    hub.has_tree = False
    hub.private.add(NAME)
    assert content(pull("owner/before", HF_TOKEN="secret")) == NEEDED


def test_a_redirect_that_describes_the_file_names_its_blob_as_for_huggingface_hub(hub, pull, cache):
    hub.blobs["stored"] = "config.json", NEEDED["config.json"]
    headers = {"Location": f"{hub.storage}/stored", "ETag": '"own"', "X-Repo-Commit": hub.branches[NAME]["main"]}
    answer(hub, "/config.json", 302, headers, b"Found", method="GET HEAD")
    theirs = huggingface_hub.hf_hub_download(
        NAME, "config.json", cache_dir=cache / "theirs", endpoint=hub.url, token=False
    )
    assert (pull() / "config.json").resolve().name == Path(theirs).resolve().name


@pytest.mark.parametrize(
    "tag", ["1700000000.25-23-8812", "80bc2d1e7ad81:0", "17-q1+Zk="], ids=["Flask", "IIS", "base64"]
)
def test_a_mirror_may_have_etags_of_its_own(hub, pull, tag):
    hub.etags["config.json"] = tag
    snapshot = pull()
    assert content(snapshot) == NEEDED
    assert (snapshot / "config.json").resolve().name == tag


def test_the_next_page_may_be_relative_and_gets_no_token_elsewhere(hub, pull, refusal):
    hub.link = "</first>; rel=first, <{}>; rel=next"
    assert content(pull()) == NEEDED
    hub.link = "<" + hub.storage + '{}>; rel="next"'
    hub.intercept = lambda request: (400,) if request.server == "storage" else None
    hub.publish("owner/other", NEEDED)
    assert "HTTP 400" in refusal("owner/other", HF_TOKEN="secret")
    assert (hub.requests[-1].server, hub.requests[-1].token) == ("storage", None)


def test_what_begins_encrypted_stays_encrypted(hub, pull, refusal, tmp_path):
    pem = tmp_path / "loopback.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    endpoint = hub.encrypted("hub", pem)
    assert f"cannot trust {endpoint}" in refusal(HF_ENDPOINT=endpoint)
    settings = {"HF_ENDPOINT": endpoint, "SSL_CERT_FILE": pem}
    assert f"leads to {hub.url}, which is not encrypted" in refusal(**settings)
    hub.link = '<{}>; rel="next"'
    assert f"leads to {hub.storage}, which is not encrypted" in refusal(**settings)
    hub.storage = hub.encrypted("storage", pem)
    assert content(pull(**settings)) == NEEDED


def test_a_hub_that_never_ends_is_refused(hub, dunnock):
    commit, again = hub.branches[NAME]["main"], {"Link": '<?more>; rel="next"'}
    for reply, cause in [
        ((302, {"Location": commit}), "redirects more than 10 times"),
        ((200, again, b"[]"), "longer than 200 pages"),
        ((200, again, b" " * (2**26 - 10)), "longer than 67108864 bytes"),  # With the page before it.
    ]:
        answer(hub, f"/tree/{commit}", *reply)
        assert cause in dunnock.error("pull", NAME, caps=capped(10, 500))


def test_names_of_many_parts_cost_no_more_than_their_listing(hub, dunnock):
    hub.has_tree = False
    hub.publish(NAME, {f"m{i}-00001-of-99999.gguf": b"" for i in range(20_000)})
    assert "several GGUF files" in dunnock.error("pull", NAME, caps=capped(10, 500))


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_nowhere_else(hub, pull, cache, source):
    hub.private.add(NAME)
    cache.mkdir(parents=True)
    (cache.parent / "token").write_text("secret\r\n" if source == "file" else "older")
    assert content(pull(HF_TOKEN="secret" if source == "variable" else "")) == NEEDED
    assert {(request.server, request.token) for request in hub.requests} == {
        ("hub", "Bearer secret"),
        ("storage", None),
    }


def test_refusals_name_their_cause(hub, refusal):
    assert "not found on the Hub (HTTP 401); if it is private, set HF_TOKEN" in refusal("owner/absent")
    assert "(HTTP 404); if it is private, check that HF_TOKEN" in refusal("owner/absent", HF_TOKEN="other")
    assert len(hub.requests) == 2
    hub.gated.add(NAME)
    assert f"is gated: accept its terms at {hub.url}/{NAME}" in refusal()
    hub.publish("owner/old", SETTINGS | {"pytorch_model.bin": b"PK"})
    assert "no weights as safetensors or GGUF" in refusal("owner/old")


def test_names_from_a_hub_cannot_leave_their_folder(hub, refusal, tmp_path, cache):
    outside = "../../../../escaped.gguf"
    hub.publish(NAME, {outside: b"data"})
    assert "not a file in the model's folder" in refusal()
    index = json.dumps({"weight_map": {"a": outside}}).encode()
    hub.publish(NAME, SETTINGS | {"model.safetensors.index.json": index})
    assert "not a file in the model's folder" in refusal()
    hub.publish(NAME, NEEDED)
    for hub.etags[WEIGHTS] in [outside, "", "..", "0a1b.incomplete", "a" * 300]:
        assert "ETag" in refusal()
    hub.refusals = [(200, {}, json.dumps({"sha": outside}).encode())]
    assert "not a commit" in refusal()
    hub.refusals = [(302, {"Location": (cache / "config.json").as_uri()})]
    assert "not an http or https address" in refusal()
    assert not list(tmp_path.rglob("escaped*"))


def test_odd_names_of_files_that_are_not_needed_do_no_harm(hub, pull, tmp_path):
    same = NEEDED["config.json"]
    hub.publish(NAME, NEEDED | {"Icon\r": b"", "run\\log.txt": b"", "../../../../escaped": same})
    assert content(pull()) == NEEDED
    assert not list(tmp_path.rglob("escaped*"))


@pytest.mark.parametrize("text", ["\x1b[2J", "\x9b2J", "\x7f"])
def test_a_hubs_text_puts_no_control_character_on_the_terminal(hub, library, text):
    def shown():
        return library.error("load", NAME)  # The library's own message, which C++ and Python callers print.

    hub.publish(NAME, {f"a{text}.gguf": b"data"})
    messages = [shown()]
    hub.publish(NAME, {f"a{text}.gguf": b"", f"b{text}.gguf": b""})
    messages.append(shown())
    hub.link = f'<{hub.url}/{text}>; rel="next"'
    hub.intercept = lambda request: (302, {"Location": "/loop"}) if not request.path.startswith("/api") else None
    hub.publish(NAME, NEEDED)
    for reply in [(400, {"X-Error-Message": text}), (200, {}, json.dumps({"sha": text}).encode()), None]:
        hub.refusals = [reply] if reply else []
        messages.append(shown())
    assert not re.search("[\0-\x1f\x7f-\x9f]", "".join(messages))


def test_local_paths_never_reach_the_hub(hub, library, load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    Path("models/tiny.gguf").touch()
    assert load("models/tiny.gguf") == load("models") == Path("models/tiny.gguf")
    for name in ["models/tny", "modls/tiny.GGUF", "tiny.gguf", "./a/b", "../a", "/a/b", "a/b/c", "gpt2", "a/b@../c"]:
        assert f"{name}: no such file or folder" in library.error("load", name)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub"), ("HOME", ".cache/huggingface/hub")],
)
def test_the_cache_lies_where_huggingface_hub_has_it(pull, tmp_path, variable, below):
    snapshot = pull(**{"HF_HOME": "", "XDG_CACHE_HOME": "", variable: tmp_path})
    assert snapshot.parents[2] == tmp_path / below


def test_variables_in_the_caches_path_are_expanded_as_in_python(pull, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DISK", "$HOME")
    path = "~/$DISK.${DISK}s/$NO_SUCH_VARIABLE/${DISK/$"
    assert pull(HF_HUB_CACHE=path).parents[2] == Path(os.path.expandvars(os.path.expanduser(path)))


def test_the_files_of_sentence_transformers_come_too(hub, load):
    names = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "1_Pooling/config.json"]
    modules = dict.fromkeys([*names, "2_Dense/config.json"], b"{}") | {"2_Dense/model.safetensors": b"dense"}
    hub.publish(NAME, NEEDED | UNNEEDED | modules | {"2_Dense/pytorch_model.bin": b"PK"})
    folder = load()
    assert content(folder) == NEEDED | modules
    # A copy that transformers fetched lacks them, and would embed in another way.
    for name in modules:
        (folder / name).unlink()
    assert content(load()) == NEEDED | modules


def test_a_cached_model_answers_to_its_short_name(hub, pull, load, library):
    assert "model: no such file or folder (a model on the Hub is owner/name)" in library.error("load", "model")
    hub.publish("owner/Tiny-GGUF", GGUFS)
    hub.publish(NAME, NEEDED, branch="v2")
    paths = pull(), pull(NAME + "@v2"), pull("owner/Tiny-GGUF:Q8_0")
    hub.requests.clear()
    assert (load("MODEL"), load("model@v2"), load("tiny-gguf:q8_0")) == paths
    for typed, meant in ("tiny", "owner/Tiny-GGUF:Q8_0"), ("modle", NAME), ("tiny:1b", "owner/Tiny-GGUF:Q8_0"):
        assert f"did you mean {meant}" in library.error("load", typed)
    assert "did you mean" not in library.error("load", "sparrow")
    assert hub.requests == []
    assert pull("Tiny-GGUF:F16").read_bytes() == b"Tiny-1B.F16.gguf"


def test_a_slip_in_a_full_name_is_told_the_cached_one(pull, refusal):
    pull()
    assert refusal("owner/modle").endswith(f"; did you mean {NAME}?")
    assert refusal("onwer/model", HF_HUB_OFFLINE=1).endswith(f"; did you mean {NAME}?")
    assert "did you mean" not in refusal(NAME + "@absent")


def test_a_short_name_that_two_owners_have_lists_them(hub, dunnock, pull, load, library, tmp_path, monkeypatch):
    hub.publish("other/Model", NEEDED)
    snapshot = pull()
    load("other/Model", mode="tokenizer")
    assert load("model") == snapshot
    assert dunnock.error("rm", "model").endswith("other/Model, owner/model")
    pull("other/Model")
    assert library.error("load", "model").endswith("other/Model, owner/model")
    assert dunnock("__complete", "run", "mod").stdout.split() == ["files", "model"]
    assert dunnock("__complete", "rm", "o").stdout.split() == ["words", "other/Model", NAME]

    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    assert load("model") == Path("model")


def test_the_server_knows_short_names(hub, dunnock, pull, tmp_path):
    files = content(write_babbler(tmp_path / "model"))
    for name in "owner/wren", "owner/robin", "other/robin":
        hub.publish(name, files)
    pull("owner/wren")
    with serve(dunnock, "WREN", "owner/robin", "other/robin") as server:
        assert server.json("/v1/completions", {"model": "wren", "prompt": "a"})["model"] == "owner/wren"
        status, body = server.request("/v1/completions", {"model": "robin", "prompt": "a"})
        assert (status, b"'owner/robin', 'other/robin'" in body) == (404, True)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "mamba"}, 'the model type "mamba" is not supported (known: bert, '),
        ({"model_type": "llama", "quantization_config": {"quant_method": "awq"}}, 'weights quantized by "awq"'),
        ({"model_type": "llama", "quantization_config": {"bits": 4}}, 'weights quantized by "quantization_config"'),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights(hub, dunnock, refusal, load, config, cause):
    hub.publish(NAME, NEEDED | {"config.json": json.dumps(config).encode()})
    assert f"{NAME}: {cause}" in refusal()
    assert cause in dunnock("run", NAME, "Hi", status=1).stderr
    assert "tokenizer.json" in content(load(mode="tokenizer"))
    assert hub.large_downloads() == []


def gguf_bytes(folder, architecture, kind):
    """A header of a few hundred kB, which arrives in several pieces, and 2 MB of weights."""
    writer = gguf.GGUFWriter(folder / "made.gguf", architecture)
    writer.add_token_list([f"token {i}" for i in range(10_000)])
    writer.add_tensor("blk.0.ffn_up.weight", np.zeros((2000, 4 * gguf.GGML_QUANT_SIZES[kind][1]), "B"), raw_dtype=kind)
    writer.add_tensor("output.weight", np.zeros((1000, 512), "f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return (folder / "made.gguf").read_bytes()


@pytest.mark.parametrize(
    ("architecture", "kind", "cause"),
    [("mamba", "Q8_0", 'the model type "mamba" is not supported'), ("llama", "NVFP4", "the unsupported type NVFP4")],
)
def test_a_gguf_that_cannot_run_is_refused_by_its_header(hub, dunnock, cache, tmp_path, architecture, kind, cause):
    file = f"tiny-{kind}.gguf"
    hub.publish(NAME, {file: gguf_bytes(tmp_path, architecture, gguf.GGMLQuantizationType[kind])})
    hub.faults[file] = ["paused", "damaged"]  # The second half never comes.
    message = dunnock("pull", f"{NAME}:{kind}", status=1).stderr.splitlines()[-1]
    assert f"error: {NAME}:{file}: " in message
    assert cause in message
    assert hub.large_downloads() == [0]
    assert content(cache / "models--owner--model") == {}


def test_a_gguf_of_another_version_is_refused_under_its_own_name(hub, dunnock):
    hub.publish(NAME, {"old.gguf": b"GGUF\1" + bytes(1000)})
    assert f"error: {NAME}:old.gguf has GGUF version 1" in dunnock("pull", NAME, status=1).stderr


def test_a_gguf_under_ollamas_name_for_its_type_is_not_refused(hub, pull, tmp_path):
    data = gguf_bytes(tmp_path, "gptoss", gguf.GGMLQuantizationType.MXFP4)
    hub.publish(NAME, {"tiny.gguf": data})
    assert pull().read_bytes() == data


def scanned(cache):
    """The cache as huggingface_hub sees it: its size, and the files of each repository's branches."""
    scan = huggingface_hub.scan_cache_dir(cache)
    assert scan.warnings == []
    revisions = [(repo.repo_id, revision) for repo in scan.repos for revision in repo.revisions]
    files = {f"{name}@{ref}": {file.file_name for file in one.files} for name, one in revisions for ref in one.refs}
    return scan.size_on_disk, files


def share(cache, blob):
    """Has huggingface_hub move a blob to its store, as it does after a download through Xet. Gives the content."""
    size = blob.stat().st_size
    assert publish_blob_to_shared_store(blob_path=str(blob), xet_hash="ab" * 32, cache_dir=cache, expected_size=size)
    return blob.resolve()


def test_rm_removes_what_either_program_downloaded_and_nothing_else(hub, dunnock, pull, load, cache):
    hub.publish("owner/model-2", NEEDED)
    kept = pull("owner/model-2")
    before = scanned(cache)
    huggingface_hub.snapshot_download(NAME, cache_dir=cache, endpoint=hub.url, token=False)
    hub.publish(NAME, NEEDED | {WEIGHTS: b"newer"})
    pull()
    used = scanned(cache)[0] - before[0]
    hub.requests.clear()

    removed = dunnock.json("rm", "MODEL")

    assert removed["name"] == NAME
    assert used <= removed["freed_bytes"] < used + 2000  # huggingface_hub does not count its refs and lists.
    assert (scanned(cache), content(kept), hub.requests) == (before, NEEDED, [])
    assert not (cache / "models--owner--model").exists()
    assert re.search(f"{NAME} is not in the cache.*did you mean owner/model-2", dunnock.error("rm", NAME))
    assert content(load())[WEIGHTS] == b"newer"


@pytest.mark.parametrize("other", ["models--other--copy", "datasets--other--copy"])
@pytest.mark.parametrize("listed", [True, False])
def test_rm_frees_a_shared_blob_with_its_last_user(hub, dunnock, pull, cache, other, listed):
    hub.publish("other/copy", NEEDED)
    stored = share(cache, (pull() / WEIGHTS).resolve())
    pull("other/copy")
    (cache / "models--other--copy").rename(cache / other)
    blob = cache / other / "blobs" / etag(WEIGHTS, NEEDED[WEIGHTS])
    assert share(cache, blob) == stored
    if not listed:
        stored.with_suffix(".refs").write_text("")

    assert dunnock.json("rm", NAME)["freed_bytes"] < 1000
    assert blob.read_bytes() == NEEDED[WEIGHTS]
    assert list(scanned(cache)[1]) == ["other/copy@main"]

    (cache / other).rename(cache / "models--other--copy")
    assert dunnock("rm", "copy").stdout == "Removed other/copy, which freed 400 kB\n"
    assert scanned(cache) == (0, {})
    assert not stored.with_suffix(".refs").exists()


@pytest.mark.parametrize("layout", ["links", "plain files"])
def test_rm_of_one_type_keeps_the_others_and_their_mmproj(hub, dunnock, pull, cache, layout):
    files = GGUFS | {"Tiny-1B.Q4_K.gguf": GGUFS["Tiny-1B.Q8_0.gguf"]}  # These two have one blob.
    hub.publish(NAME, files)
    for tag in "Q8_0", "Q4_K", "Q6_K":
        pull(f"{NAME}:{tag}")
    hub.publish(NAME, files | {"README.md": b"new"})
    kept = pull(NAME + ":Q4_K")
    if layout == "links":
        share(cache, kept.resolve())
    else:
        for file, data in content(cache / "models--owner--model/snapshots").items():
            (cache / "models--owner--model/snapshots" / file).unlink()
            (cache / "models--owner--model/snapshots" / file).write_bytes(data)
        shutil.rmtree(cache / "models--owner--model/blobs")

    assert "not in the cache" in dunnock.error("rm", NAME + ":F16")
    assert "Tiny-1B.Q4_K.gguf, Tiny-1B.Q8_0.gguf" in dunnock.error("rm", NAME + ":1B")
    freed = [dunnock.json("rm", f"model:{tag}")["freed_bytes"] for tag in ("q8_0", "Q6_K")]
    assert freed == ([0, 68] if layout == "links" else [2 * 17, 2 * 68])
    assert scanned(cache)[1] == {NAME + "@main": {"Tiny-1B.Q4_K.gguf", "mmproj-F16.gguf"}}
    assert kept.read_bytes() == files["Tiny-1B.Q4_K.gguf"]

    dunnock("rm", NAME + ":Q4_K")
    assert scanned(cache) == (0, {})


def test_rm_of_one_revision_keeps_the_others(hub, dunnock, pull, cache):
    main = pull()
    before = scanned(cache)
    hub.branches[NAME]["same"] = main.name
    hub.publish(NAME, NEEDED | {WEIGHTS: b"newer"}, branch="refs/pr/1")
    commit = hub.publish(NAME, NEEDED | {WEIGHTS: b"newest"}, branch="v3")
    for revision in "same", "refs/pr/1", "v3":
        pull(f"{NAME}@{revision}")
    for revision in "same", "refs/pr/1", commit:
        dunnock("rm", f"model@{revision}")
    assert (scanned(cache), content(main)) == (before, NEEDED)
    assert len(content(cache / "models--owner--model/blobs")) == len(NEEDED)
    assert "not in the cache" in dunnock.error("rm", NAME + "@v3")


def test_rm_of_one_revisions_type_spares_another_name_of_its_commit(hub, dunnock, pull):
    commit = hub.branches[NAME]["v2"] = hub.publish(NAME, GGUFS)
    file = pull(NAME + ":Q8_0")
    pull(NAME + "@v2:Q8_0")
    message = dunnock.error("rm", "model@v2:Q8_0")
    assert re.search(f"@v2 is the same commit as @main.* @{commit}:Q8_0", message)
    assert file.exists()
    dunnock("rm", f"model@{commit}:Q8_0")
    assert not file.exists()


def test_rm_spares_what_another_repository_links_to(hub, dunnock, pull, cache):
    hub.publish("other/copy", NEEDED)
    own, copy = pull() / WEIGHTS, pull("other/copy") / WEIGHTS
    renamed = cache / "models--owner--renamed"
    renamed.symlink_to("models--owner--model")
    assert "models--owner--renamed still links to" in dunnock.error("rm", NAME)
    dunnock("rm", "renamed")

    copy.unlink()
    copy.symlink_to(own.resolve())
    for name in NAME, NAME + "@main":
        assert re.search("models--other--copy.* still links to", dunnock.error("rm", name))
    assert content(own.parent) == NEEDED

    copy.unlink()
    copy.symlink_to(share(cache, own.resolve()))
    dunnock("rm", NAME)
    assert content(copy.parent) == NEEDED


def test_rm_clears_an_unfinished_download_but_not_a_running_one(hub, dunnock, start_pull, cache):
    hub.faults[WEIGHTS] = ["paused"]
    process = start_pull()
    wait_until(lambda: has_half(cache))
    assert "is downloading" in dunnock.error("rm", NAME)
    process.kill()
    process.wait()
    assert dunnock.json("rm", "model")["freed_bytes"] >= SIZE // 2
    assert scanned(cache) == (0, {})


def test_rm_deletes_no_path_and_follows_no_link(hub, dunnock, pull, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.publish("owner/gguf", GGUFS)
    snapshot, gguf_file = pull(), pull("owner/gguf:Q8_0")
    Path("mine").mkdir()
    Path(NAME).mkdir(parents=True)
    for name in "mine/a.gguf", "mine/b", f"mine/{'cd' * 32}":
        Path(name).write_text("mine")
    gguf_file.parent.rename("mine/moved")
    gguf_file.parent.symlink_to(tmp_path / "mine/moved")
    gguf_file.unlink()  # The move broke this relative link.
    gguf_file.write_text("mine")
    (snapshot / "folder").symlink_to(tmp_path / "mine")
    (snapshot / "file").symlink_to(tmp_path / "mine/b")
    (snapshot.parents[1] / "blobs/odd").symlink_to(tmp_path / "mine" / ("cd" * 32))
    mine, cached = sorted(Path("mine").rglob("*")), content(cache)

    for name in "mine", "mine/a.gguf", NAME, ".", "owner/..", snapshot:
        assert "only downloads are removed" in dunnock.error("rm", name)
    for name in "", "other/..", "hf.co/owner", "model@../..", "model:", "*":
        assert "not in the cache" in dunnock.error("rm", name)
    assert "behind a link" in dunnock.error("rm", "gguf:Q8_0")
    assert content(cache) == cached

    dunnock("rm", "hf.co/" + NAME)
    dunnock("rm", "gguf")
    assert (sorted(Path("mine").rglob("*")), Path(NAME).is_dir(), scanned(cache)) == (mine, True, (0, {}))
