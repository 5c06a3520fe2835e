"""Decisions and scores of messages, on the command line and in Python."""

import json

import pytest
from served_models import write_babbler
from tiny_models import write_llama

import dunnock as package

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is a dunnock a bird? Yes or no?"}]


def choice_flags(choices):
    return [word for choice in choices for word in ("--choice", choice)]


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("decide") / "model")


@pytest.fixture
def chat_file(tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps(CHAT))
    return tmp_path / "chat.json"


def test_decisions_and_scores_match_transformers(dunnock, smollm, chat_file):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = dunnock.json("pull", smollm)["path"]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    start = len(tokenizer.encode(tokenizer.apply_chat_template(CHAT, tokenize=False, add_generation_prompt=True)))

    def logprobs(choice):
        """Of each token of the reply in a whole chat, up to the end of the turn."""
        text = tokenizer.apply_chat_template([*CHAT, {"role": "assistant", "content": choice}], tokenize=False)
        ids = torch.tensor(tokenizer.encode(text.removesuffix("\n")))
        assert ids[-1] == tokenizer.eos_token_id
        with torch.no_grad():
            rows = reference(ids[None]).logits[0, start - 1 : -1].log_softmax(-1)
        return rows.gather(1, ids[start:, None])[:, 0]

    choices = ["Yes", "Yes.", "Yes, it is.", "No."]
    each = [logprobs(choice) for choice in choices]
    expected = torch.stack([one.sum() for one in each]).log_softmax(0)
    decision = dunnock.json("decide", smollm, "--messages", chat_file, *choice_flags(choices), "--threads", 1)
    assert decision["choice"] == choices[expected.argmax()]
    found = torch.tensor([one["probability"] for one in decision["choices"]]).log()
    assert found.tolist() == pytest.approx(expected.tolist(), abs=0.03)

    scores = dunnock.json("score", smollm, "--messages", chat_file, *choices, "--threads", 1)["targets"]
    assert [one["logprob"] for one in scores] == pytest.approx([one[:-1].sum().item() for one in each], abs=0.03)


def test_every_way_to_ask_gives_the_same_bits(dunnock, babbler, chat_file):
    choices, (system, question) = ["yes", "no", "not so"], [message["content"] for message in CHAT]
    flags = [*choice_flags(choices), "--system", system]
    decision = dunnock.json("decide", babbler, question, *flags)
    assert list(decision) == ["choice", "choices"]
    assert [list(one) for one in decision["choices"]] == [["text", "probability"]] * 3
    assert [one["text"] for one in decision["choices"]] == choices
    assert dunnock.json("decide", babbler, *flags, stdin=question) == decision
    assert dunnock.json("decide", babbler, "--messages", chat_file, *choice_flags(choices)) == decision
    assert dunnock("decide", babbler, question, *flags).stdout == decision["choice"] + "\n"

    model = package.load(babbler, threads=1)
    in_python = model.decide(CHAT, choices)
    assert {"choice": in_python.choice, "choices": [dict(one) for one in in_python.choices]} == decision
    assert sum(in_python.probabilities.values()) == pytest.approx(1)
    assert model.decide_many([CHAT, "Hm?"], choices) == [in_python, model.decide("Hm?", choices)]
    scores = dunnock.json("score", babbler, "--messages", chat_file, *choices)["targets"]
    assert [dict(one) for one in model.score_chat(CHAT, choices)] == scores


def test_published_templates_can_decide(babbler, chat_templates):
    model = package.load(babbler, threads=1)
    for name, template in chat_templates.items():
        if not name.endswith("tool_use"):
            assert 0 < model.decide("Well?", ["a", "b"], template=template).probabilities["a"] < 1, name


def test_mistakes_are_named(dunnock, babbler, chat_file, tmp_path):
    assert "two or more" in dunnock.error("decide", babbler, "Well?", "--choice", "a", status=2)
    assert "QUESTION is required" in dunnock.error("decide", babbler, *choice_flags("ab"), status=2)
    assert "dunnock score" in dunnock.error("decide", write_llama(tmp_path / "base"), "Well?", *choice_flags("ab"))
    assert "not both" in dunnock.error("score", babbler, "a", "--prompt", "b", "--messages", chat_file, status=2)
    assert "need --messages" in dunnock.error("score", babbler, "a", "--prompt", "b", "--system", "c", status=2)
    with pytest.raises(TypeError, match="not one string"):
        package.load(babbler, threads=1).decide("Well?", "ab")
