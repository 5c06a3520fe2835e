"""Models that do not fit the memory that the process may use."""

import json
import re

import pytest
from conftest import capped
from tiny_models import edit_json, write_llama

FLAGS = ["--threads", 1, "--prompt", "A dunnock", " sings"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has 114 MB of weights."""
    return write_llama(tmp_path_factory.mktemp("large") / "model", width=1024, hidden=3584)


def test_a_model_that_does_not_fit_runs_from_its_file(dunnock, model):
    whole, capped_run = (dunnock("score", "--json", model, *FLAGS, caps=caps) for caps in (None, capped(20, 80)))
    assert capped_run.stdout == whole.stdout
    assert re.search(r"room for \d+ MB of the weights' 114 MB", capped_run.stderr)
    assert whole.stderr == ""


def test_one_that_has_to_be_converted_is_refused_with_both_sizes(dunnock, model):
    error = dunnock.error("score", model, *FLAGS, "--quantize", "q8_0", caps=capped(20, 28))
    assert re.search(r"take 31 MB once converted, and only \d+ MB of memory are free", error)


def test_a_batch_gives_the_kv_only_what_the_weights_leave(dunnock, tmp_path):
    """A container's limit fails no allocation, so only the budget keeps the process from being killed."""
    model = write_llama(tmp_path / "model", width=1024, hidden=7168, layers=1)
    edit_json(model / "config.json", max_position_embeddings=8192)
    row = json.dumps({"prompt": "~" * 4000}) + "\n"
    flags = ["--input", "-", "--output", tmp_path / "out.jsonl", "--raw", "--max-tokens", 1, "--threads", 1]
    error = dunnock("batch", model, *flags, stdin=row, caps=capped(20, 90), status=1).stderr
    assert int(re.search(r"its budget is (\d+)", error)[1]) <= (90 << 20) / 16
