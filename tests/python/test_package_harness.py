"""The model type for lm-evaluation-harness against the harness's own `hf` type, and the example for Ray Data."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import dunnock

ROOT = Path(__file__).parents[2]
TASKS = ROOT / "benchmarks" / "harness" / "tasks"
SHORT = 24


@pytest.fixture(scope="module")
def make():
    from lm_eval.api.registry import get_model

    import dunnock.harness  # noqa: F401

    return lambda kind, **options: get_model(kind)(**options)


@pytest.fixture(scope="module")
def peer(make, smollm):
    return make("hf", pretrained=smollm, dtype="float32", device="cpu")


@pytest.fixture(scope="module")
def short(make, smollm):
    return make("dunnock", pretrained=smollm, max_length=SHORT, batch_size=2, threads=1)


@pytest.fixture
def short_peer(peer, monkeypatch):
    monkeypatch.setattr(peer, "_max_length", SHORT)
    return peer


def ask(model, kind, *arguments):
    from lm_eval.api.instance import Instance

    return getattr(model, kind)([Instance(kind, {}, one, index) for index, one in enumerate(arguments)])


def assert_close(ours, theirs):
    assert [logprob for logprob, _ in ours] == pytest.approx([logprob for logprob, _ in theirs], abs=0.05)
    assert [greedy for _, greedy in ours] == [greedy for _, greedy in theirs]


def test_the_command_scores_a_task_as_hf_does(peer, smollm, monkeypatch, tmp_path):
    import lm_eval.tasks

    from dunnock.harness import main

    class LocalTasks(lm_eval.tasks.TaskManager):
        """Skips the index of the harness's own thousands of tasks."""

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options | {"include_defaults": False})

    monkeypatch.setattr(lm_eval.tasks, "TaskManager", LocalTasks)
    flags = f"--model dunnock --model_args pretrained={smollm},threads=1 --tasks bird_survey --limit 2 --log_samples"
    paths = ["--include_path", str(TASKS), "--output_path", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["dunnock-eval", *flags.split(), *paths])
    main()

    (log,) = tmp_path.rglob("samples_*.jsonl")
    samples = [json.loads(line) for line in log.read_text().splitlines()]
    pairs = [tuple(pair.values()) for sample in samples for pair in sample["arguments"].values()]
    ours = [(float(logprob), greedy == "True") for sample in samples for logprob, greedy in sample["filtered_resps"]]
    assert len(ours) == 8
    assert_close(ours, ask(peer, "loglikelihood", *pairs))


def test_odd_pairs_score_as_with_hf(short, short_peer):
    long = "The wren sang in the hedge all morning, and " * 4
    pairs = [
        ("", "Hello there"),
        ("The capital of France is", " Paris"),
        ("The capital of France is ", "Lyon, I think"),
        ("The capital of Fra", "nce is Paris"),  # Tokenized jointly, the word does not end where the context does.
        ("The capital of", " France"),
        (long + "then", " it slept"),
        (long + "then", " it flew away over the field"),
    ]
    assert_close(ask(short, "loglikelihood", *pairs), ask(short_peer, "loglikelihood", *pairs))


def test_a_question_is_computed_once(short, monkeypatch):
    prefilled, prefill = [], dunnock.Session.prefill
    monkeypatch.setattr(dunnock.Session, "prefill", lambda self, ids: (prefilled.extend(ids), prefill(self, ids)))
    pairs = [(f"One two three {last}", choice) for choice in (" a b", " c d") for last in ("four", "five")]
    ask(short, "loglikelihood", *pairs)
    assert len(prefilled) == 5


def test_rolling_scores_are_those_of_hf(short, short_peer):
    texts = [("A small brown bird crept along the foot of the hedge, looking for seeds. " * 3,), ("Hi",)]
    assert ask(short, "loglikelihood_rolling", *texts) == pytest.approx(
        ask(short_peer, "loglikelihood_rolling", *texts), abs=0.05
    )


def test_generated_text_is_that_of_hf(short, short_peer):
    requests = [
        ("1, 2, 3, 4,", {"until": ["7"], "max_gen_toks": 10}),
        ("The capital of France is", {"until": ["."], "max_gen_toks": 3, "do_sample": False}),
        ("a b c d " * 9 + "a b", {"max_gen_toks": 2}),
    ]
    assert ask(short, "generate_until", *requests) == ask(short_peer, "generate_until", *requests)


def test_chat_prompts_are_those_of_hf(short, peer):
    messages = [{"role": "user", "content": "Pick one."}, {"role": "assistant", "content": "I pick"}]
    assert short.apply_chat_template(messages[:1]) == peer.apply_chat_template(messages[:1])
    assert short.apply_chat_template(messages, False) == peer.apply_chat_template(messages, False)
    assert short.chat_template(True) == peer.chat_template(True)


def test_ray_gets_the_bits_of_one_process(smollm, tmp_path):
    rows = [{"prompt": f"{n} plus {n} is", "targets": [f" {2 * n}", " not known", ""][: 2 + n % 2]} for n in range(8)]
    questions = tmp_path / "questions.jsonl"
    questions.write_text("".join(json.dumps(row) + "\n" for row in rows))
    example = [sys.executable, ROOT / "examples" / "python" / "ray_scoring.py"]
    done = subprocess.run([*example, smollm, questions, "--quantize", "q8_0"], capture_output=True, timeout=900)
    assert done.returncode == 0, done.stderr.decode()

    model, expected = dunnock.load(smollm, quantize="q8_0", threads=2), []
    for line, row in enumerate(rows, start=1):
        session = model.session()
        session.prefill(row["prompt"])
        expected.append({"line": line, "logprobs": [score.logprob for score in session.score(row["targets"])]})
    assert [json.loads(line) for line in done.stdout.splitlines()] == expected
