"""A session that the first release saved. It opens only while the model's fingerprint is worked out in the same way."""

from pathlib import Path

import dunnock


def test_a_session_of_the_first_format_still_opens(smollm):
    model = dunnock.load(smollm, quantize="q8_0", threads=1)
    saved, fresh = model.load_session(Path(__file__).with_name("smollm_format_1.session")), model.session()
    fresh.prefill("The capital of France is")
    assert saved.score([" Paris"])[0].logprob == fresh.score([" Paris"])[0].logprob
