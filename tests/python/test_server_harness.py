"""lm-evaluation-harness as a client of the server."""

from benchmarks.serving.harness import TOLERANCE, differences


def test_local_completions_agrees_with_transformers(dunnock, smollm):
    found = differences(dunnock.path, smollm, 1, "--threads", 1)
    assert len(found) == 4
    assert max(found) <= TOLERANCE
