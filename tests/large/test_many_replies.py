"""Hundreds of replies of SmolLM2-135M, none of which may break its schema."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_chat_calls import check_nudged_calls
from test_extraction import TICKETS, extract

import dunnock


@pytest.fixture(scope="module")
def model(smollm):
    return dunnock.load(smollm, quantize="q8_0", threads=1)


def test_200_tickets_give_200_finished_documents(model):
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda seed: extract(model, TICKETS[seed], seed), range(200)))
    assert [reply.finish_reason for reply in replies] == ["stop"] * 200
    assert [list(json.loads(reply.text)) for reply in replies] == [["product", "priority"]] * 200


def test_500_calls_at_a_high_temperature_fit_their_schemas(model):
    for seed in range(10):
        check_nudged_calls(model, 50, seed)
