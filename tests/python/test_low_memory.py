"""Models that do not fit the memory that the process may use."""

import re

import pytest
from conftest import capped
from tiny_models import write_llama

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
