"""The Python package on a real model. The program's JSON, NumPy and jsonschema are the references."""

import ast
import copy
import gc
import graphlib
import json
import math
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import jsonschema
import numpy as np
import pytest

import dunnock

PROMPT = "The capital of France is"
STORY = "Once upon a time"
NEVER_ENDS = {"ignore_stops": True, "temperature": 0}


@pytest.fixture(scope="module")
def model(smollm):
    return dunnock.load(smollm, quantize="q8_0", threads=1, prefill_chunk=16)


@pytest.fixture
def session(model):
    session = model.session()
    session.prefill(PROMPT)
    return session


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "dunnock", *arguments], capture_output=True, text=True, timeout=600)


def same_floats(ours, printed):
    return np.array_equal(np.float32(ours), np.float32(printed))


def test_decode_gives_what_the_command_prints(session, smollm):
    flags = "--raw --json --quantize q8_0 --threads 1 --max-tokens 5 -n 2 --seed 3 --temperature 0.9 --top-k 30"
    printed = json.loads(command("run", smollm, PROMPT, *flags.split()).stdout)
    ours = session.decode(max_tokens=5, n=2, seed=3, temperature=0.9, top_k=30)
    assert isinstance(ours, list)
    assert (ours.seed, ours.prompt_tokens) == (3, printed["prompt_tokens"])
    assert set(printed) <= set(dict(ours))
    assert ours.sampling == printed["sampling"]
    assert set(ours.timing) == set(printed["timing"])
    for candidate, expected in zip(ours, printed["candidates"], strict=True):
        assert same_floats(candidate.logprobs, expected.pop("logprobs"))
        assert {name: candidate[name] for name in expected} == expected
    assert session.tokens[ours.prompt_tokens :] == ours[0].tokens
    session.choose(1)
    assert session.tokens[ours.prompt_tokens :] == ours[1].tokens


def test_a_result_has_its_own_fields_and_those_of_its_first_candidate(model):
    result = model.generate(STORY, max_tokens=3, n=2, seed=1)
    assert result["text"] == result.text == result[0].text != result[1].text
    assert (result.finish_reason, result["seed"], result["candidates"]) == ("length", 1, result[:])
    assert set(dict(result)) == {
        *result[0],
        "prompt_tokens",
        "reused_tokens",
        "seed",
        "sampling",
        "timing",
        "candidates",
    }
    assert (result.sampling["temperature"], result.sampling["min_p"]) == (0.7, 0.05)
    assert model.generate(STORY, max_tokens=3, n=2, seed=1, **result.sampling) == result
    assert dict(pickle.loads(pickle.dumps(result))) == dict(copy.deepcopy(result)) == dict(result)
    assert not hasattr(result, "tool_calls")
    with pytest.raises(KeyError):
        result["sort"]
    reply = model.chat("Hi", max_tokens=2)
    assert (reply.message["content"], reply["tool_calls"]) == (reply.text, [])


def test_seed_minus_one_is_random_and_reported(model):
    options = {"max_tokens": 8, "temperature": 5, "ignore_stops": True}
    results = [model.generate(STORY, seed=-1, **options) for _ in range(3)]
    assert len({result.text for result in results}) == 3
    assert model.generate(STORY, seed=results[0].seed, **options) == results[0]
    first, second = (dunnock.sampling.sample(np.zeros((20, 1000)), seed=-1).ids for _ in range(2))
    assert list(first) != list(second)


def test_options_may_be_numpy_values_and_any_iterables(model):
    plain = {
        "max_tokens": 4,
        "seed": 1,
        "top_p": 0.5,
        "stop": ["."],
        "stop_tokens": [[28]],
        "logit_bias": {665: -math.inf},
    }
    other = {"max_tokens": np.int8(4), "seed": np.uint64(1), "top_p": np.float32(0.5), "stop": iter(".")}
    other |= {"stop_tokens": np.array([[28]]), "logit_bias": {np.int32(665): -np.inf}}
    assert model.generate(STORY, **other) == model.generate(STORY, **plain)


def test_the_keywords_are_the_commands_flags():
    text = command("run", "--help").stdout
    flags = re.findall(r"^  --([a-z-]+)", text[text.index("Generating:") : text.index("Loading:")], re.MULTILINE)
    shared = {flag.replace("-", "_") for flag in flags} - {"template"}
    assert dunnock.ChatOptions.__optional_keys__ == shared | {"n", "logprobs", "top_logprobs", "sampler", "constraint"}


def test_json_language_decides_on_keys_that_the_schema_does_not_name(model):
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    wanted = model.tokenize('{"a":1,"b":2}') + model.end_tokens[:1]

    def sampler(logits, draw):
        token = wanted[draw.position - draw.prompt_size]
        return token if np.isfinite(logits[token]) else logits.argmax()

    options = {"json_schema": schema, "sampler": sampler, "max_tokens": len(wanted)}
    assert json.loads(model.generate("JSON:", json_language="full", **options).text) == {"a": 1, "b": 2}
    assert '"b"' not in model.generate("JSON:", **options).text


def test_score_gives_what_the_command_prints(model, session, smollm):
    targets = [" Paris", " not known", ""]
    flags = ["--json", "--quantize", "q8_0", "--threads", "1", "--temperature", "2", "--prompt", PROMPT]
    printed = json.loads(command("score", smollm, *flags, *targets).stdout)["targets"]
    scores = session.score(targets, temperature=2)
    for score, expected in zip(scores, printed, strict=True):
        fields = dict(score)
        assert same_floats(fields.pop("logprobs"), expected.pop("logprobs"))
        assert fields == expected
    (by_ids,) = session.score([np.array(scores[1].tokens)], temperature=2)
    assert (by_ids.text, by_ids.logprobs) == (None, scores[1].logprobs)
    assert session.position == len(model.tokenize(PROMPT))


def test_the_command_keeps_its_exit_status():
    assert command("frobnicate").returncode == 2
    assert dunnock.__version__ in command("--version").stdout


def test_text_and_ids(model):
    text = "naïve 語 \0 🐦<|im_end|>"
    ids = model.tokenize(text)
    assert model.detokenize(np.array(ids, np.uint16)) == text
    assert b"".join(model.tokenizer.token_bytes[token] for token in ids) == text.encode()
    assert model.tokenizer.is_control(ids[-1])
    assert ids[-1] not in model.tokenize(text, control_tokens=False)
    assert model.tokenizer.piece(model.tokenize(" the")[0]) == "Ġthe"
    assert model.detokenize(model.tokenize("🐦")[:1]) == "\ufffd"


def test_whatever_can_be_iterated_serves_as_a_list(session):
    class Dataset:
        def __getitem__(self, index):
            return [" Paris", " Rome"][index]

    assert session.score(Dataset()) == session.score([" Paris", " Rome"])


def test_logits_agree_with_scores_and_alternatives(session):
    logits = session.logits().astype(np.float64)
    expected = logits - np.logaddexp.reduce(logits)
    (top,) = session.decode(max_tokens=1, top_logprobs=3)[0].top_logprobs
    assert list(top) == list(np.argsort(-logits)[:3])
    assert list(top.values()) == pytest.approx(expected[list(top)], abs=1e-4)


def test_perplexity_is_that_of_the_scores(model):
    ids = model.tokenize(PROMPT)
    session = model.session()
    session.prefill(ids[:1])
    result = model.perplexity(PROMPT)
    assert result.tokens == len(ids) - 1
    assert result.perplexity == pytest.approx(math.exp(-session.score([ids[1:]])[0].logprob / result.tokens))


def test_perplexity_reads_a_control_tokens_spelling_as_text_as_the_command_does(model, smollm, tmp_path):
    text = "A wren <|im_end|> sang."
    (tmp_path / "text.txt").write_text(text)
    printed = json.loads(command("perplexity", smollm, tmp_path / "text.txt", "--quantize", "q8_0", "--json").stdout)
    for result in model.perplexity(text), model.perplexity_against(model, text):
        assert (result.tokens, result.perplexity) == (printed["tokens"], printed["perplexity"])


def test_many_long_messages_are_refused_before_they_are_tokenized_whole(model):
    messages = [{"role": "user", "content": "wren " * 20_000}] * 40
    for call in (
        lambda: model.score_chat(messages, ["a"]),
        lambda: model.decide(messages, ["a", "b"]),
        lambda: model.chat_many([messages]),
    ):
        with pytest.raises(dunnock.ContextOverflowError, match=r"the conversation has at least \d{5} tokens"):
            call()


def test_fork_rewind_save_and_load_go_on_alike(model, session, tmp_path):
    options, start = {"max_tokens": 3, "seed": 1}, session.position
    session.save(tmp_path / "é.session")
    others = [session.fork(), copy.deepcopy(session), model.load_session(tmp_path / "é.session")]
    expected = session.decode(**options)
    session.rewind(start)
    assert all(other.decode(**options) == expected for other in [session, *others])


def test_a_session_outlives_its_model_and_frees_its_memory(model, smollm):
    gc.collect()
    before = model.kv_bytes
    session = model.session()
    session.prefill(PROMPT)
    with pytest.raises(dunnock.InvalidArgumentError):
        session.decode(top_k=-1)
    next(session.stream())
    assert model.kv_bytes > before
    del session
    assert model.kv_bytes == before

    again = pickle.loads(pickle.dumps(model)).session()
    gc.collect()
    again.prefill(PROMPT)
    assert again.decode(max_tokens=2, seed=1) == model.generate(PROMPT, max_tokens=2, seed=1)


def test_streamed_pieces_join_to_the_blocking_result(model):
    options = {"max_tokens": 6, "n": 2, "seed": 5, "stop": "\n"}
    stream = model.stream(STORY, **options)
    pieces = list(stream)
    assert stream.result == model.generate(STORY, **options)
    for index, candidate in enumerate(stream.result):
        own = [piece for piece in pieces if piece.candidate == index]
        assert "".join(piece.text for piece in own) == candidate.text
        assert [token for piece in own for token in piece.tokens] == candidate.tokens
        assert [piece.finish_reason for piece in own] == [None] * (len(own) - 1) + [candidate.finish_reason]


def test_closing_a_stream_keeps_exactly_what_was_taken(session):
    expected = session.tokens
    with session.stream(**NEVER_ENDS) as stream:
        expected += next(stream).tokens + next(stream).tokens
        with pytest.raises(dunnock.BusyError, match="stream is still open"):
            session.prefill("more")
    assert session.tokens == expected
    assert list(stream) == []
    for piece in session.stream(**NEVER_ENDS):
        expected += piece.tokens
        break
    assert session.tokens == expected


def test_closing_a_stream_drops_what_a_step_gave_beyond_the_last_piece(model):
    session = model.session()
    session.prefill("Count:" + " one two three four" * 8)
    options = {"draft": model, "n": 1, **NEVER_ENDS}
    for count in range(1, 5):
        branch = session.fork()
        with branch.stream(**options) as stream:
            taken = [token for _ in range(count) for token in next(stream).tokens]
        assert branch.tokens == session.tokens + taken


def test_an_interrupt_is_not_excused_as_the_error_of_a_guess(model, session):
    class Interrupted(Digits):
        def copy(self):
            raise KeyboardInterrupt

    session.decode(max_tokens=2, n=2, seed=1)
    before = session.tokens
    with pytest.raises(KeyboardInterrupt):
        session.decode(constraint=Interrupted(np.asarray), draft=model)
    assert session.tokens == before
    session.choose(1)


def test_another_thread_runs_during_a_decode_and_can_cancel_it(model, session):
    before, done = model.kv_bytes, threading.Event()

    def cancel_once_it_runs():
        # Only the native call takes pages, so this needs the GIL while that call is running.
        while model.kv_bytes <= before and not done.wait(0.005):
            pass
        session.cancel()

    thread = threading.Thread(target=cancel_once_it_runs)
    thread.start()
    (candidate,) = session.decode(max_tokens=2000, **NEVER_ENDS)
    done.set()
    thread.join()
    assert candidate.finish_reason == "cancelled"


def test_progress_runs_on_the_callers_thread_and_can_cancel(session):
    before, seen = session.tokens, []

    def progress(done, total):
        seen.append((done, total, threading.current_thread()))
        with pytest.raises(dunnock.BusyError, match="callbacks"):
            session.rewind(0)
        session.cancel()

    with pytest.raises(dunnock.CancelledError):
        session.prefill([100] * 99, progress=progress)
    assert seen == [(15, 99, threading.current_thread())]
    assert session.tokens == before


def test_threads_that_share_a_session_get_the_bits_of_one_thread(session):
    def work(seed):
        return session.score([" a city"]), session.fork().decode(max_tokens=3, seed=seed)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [work(seed) for seed in range(4)]


def test_a_python_sampler_can_equal_the_built_in_one(model):
    filters = {"temperature": 1.3, "top_p": 0.9, "repetition_penalty": 1.5, "presence_penalty": 0.5}
    threads = set()

    def sampler(logits, draw):
        threads.add(threading.current_thread())
        return dunnock.sampling.sample(logits, **vars(draw), **filters).ids

    options = {"max_tokens": 5, "n": 2, "seed": 11}
    assert model.generate(STORY, sampler=sampler, **options) == model.generate(STORY, **filters, **options)
    assert threads == {threading.current_thread()}


class Digits(dunnock.Constraint, dunnock.ConstraintState):
    """Three digits."""

    def __init__(self, form, digits=()):
        self.form, self.digits, self.count = form, digits, 0

    def start(self, tokenizer):
        return type(self)(self.form, np.array([len(b) == 1 and b.isdigit() for b in tokenizer.token_bytes]))

    def allowed(self):
        return self.form(self.digits & (self.count < 3))

    def complete(self):
        return self.count == 3

    def advance(self, token):
        self.count += 1


class CopiedDigits(Digits):
    def copy(self):
        return copy.copy(self)


@pytest.mark.parametrize(
    "constraint", [Digits(np.asarray), Digits(np.flatnonzero), CopiedDigits(lambda mask: set(np.flatnonzero(mask)))]
)
def test_a_python_constraint_can_equal_a_built_in_one(model, constraint):
    prompt, options = "Codes: 4711, 4711, 4", {"n": 2, "seed": 2}
    ours = model.generate(prompt, constraint=constraint, **options)
    assert ours == model.generate(prompt, regex=r"\d{3}", **options)
    drafted = model.generate(prompt, constraint=constraint, draft=model, **options)
    assert drafted == ours
    assert isinstance(constraint, CopiedDigits) or drafted.timing.drafted_tokens == 0
    assert all(len(candidate.text) == 3 and candidate.text.isdigit() for candidate in ours)


def test_built_in_constraints(model):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "maxProperties": 1}
    compact = pickle.loads(pickle.dumps(dunnock.constraints.json_schema(schema, max_whitespace=0)))
    jsonschema.validate(json.loads(model.generate("JSON: ", constraint=compact, seed=1).text), schema)
    assert model.generate(PROMPT, choice=[" Lyon", " Paris"], temperature=0).text == " Paris"
    assert model.generate(PROMPT, grammar='root ::= " Oslo"').text == " Oslo"


def test_an_error_in_a_callback_comes_through_and_leaves_the_session(session):
    before = session.tokens

    def sampler(logits, draw):
        return 100 if draw.position < len(before) + 2 else 1 // 0

    for call in (
        lambda: session.decode(sampler=sampler),
        lambda: list(session.stream(sampler=sampler)),
        lambda: session.decode(constraint=Digits(lambda _: 1 // 0)),
        lambda: session.prefill(" Paris", progress=lambda *_: 1 // 0),
    ):
        with pytest.raises(ZeroDivisionError):
            call()
        assert session.tokens == before


MISTAKES = [
    (lambda s: s.prefill(""), dunnock.InvalidArgumentError, "empty"),
    (lambda s: s.prefill(b"bytes"), TypeError, "not bytes"),
    (lambda s: s.prefill("\ud800"), UnicodeEncodeError, "surrogates"),
    (lambda s: s.prefill([1.5]), ValueError, "a token id cannot be 1.5"),
    (lambda s: s.prefill([2**40]), ValueError, "a token id cannot be"),
    (lambda s: s.prefill([99999]), ValueError, "99999"),
    (lambda s: s.prefill([5] * 9000), dunnock.ContextOverflowError, "9000"),
    (lambda s: s.score(" Paris"), TypeError, "not one string"),
    (lambda s: s.score([" a"], temperature=0), ValueError, "above 0"),
    (lambda s: s.rewind(-1), ValueError, "position cannot be -1"),
    (lambda s: s.rewind(99), ValueError, "99"),
    (lambda s: s.choose(1), ValueError, "no candidate 1"),
    (lambda s: s.rewind(None), ValueError, "position cannot be None"),
    (lambda s: s.choose(None), ValueError, "candidate cannot be None"),
    (lambda s: s.score([" a"], temperature=None), ValueError, "temperature cannot be None: it must be a float"),
    (lambda s: s.decode(stop=b"."), TypeError, "stop must be a list, not bytes"),
    (lambda s: s.decode(stop_tokens=[5]), TypeError, "each of stop_tokens must be a list, not int"),
    (lambda s: s.decode(logit_bias=5), ValueError, "logit_bias must be token ids, each with a number"),
    (lambda s: s.decode(max_tokens=1.5), ValueError, "max_tokens must be a whole number from 0 up, not 1.5"),
    (lambda s: s.decode(seed=np.eye(2)), ValueError, "seed must be a whole number"),
    (lambda s: s.model.tokenizer.piece(2**40), ValueError, "it must be an int of 32 bits"),
    (lambda s: s.model.conversation(template=Path("a.jinja")), TypeError, "template must be a str"),
    (lambda s: s.model.render_chat("Hi", template="\ud800"), UnicodeEncodeError, "surrogates"),
    (
        lambda s: s.model.chat("Hi", tool_choice={"function": "f"}),
        ValueError,
        "tool_choice must be auto, none, required",
    ),
    (lambda s: dunnock.constraints.json_schema({}, max_whitespace=-1), ValueError, "max_whitespace must be"),
    (lambda s: dunnock.constraints.json_schema(None), ValueError, "JSON Schema"),
    (lambda s: dunnock.constraints.regex(None), TypeError, "must be a str"),
    (lambda s: s.decode(json_language="full"), ValueError, "json_language needs json_schema"),
    (lambda s: s.decode(json_schema={"maximum": math.inf}), ValueError, "json_schema"),
    (lambda s: s.model.chat([{"role": "user", "text": "Hi"}]), ValueError, "text"),
    (lambda s: s.model.chat("Hi", tools=[{"name": "f", "params": {"type": "object"}}]), dunnock.Error, "params"),
    (lambda s: s.model.render_chat("Hi", temperature=0), TypeError, "unknown option"),
    (lambda s: dunnock.sampling.filter([0], seed=1), TypeError, "unknown option"),
    (lambda s: s.save("/no/such\nfolder/file"), OSError, r"such\\nfolder"),
    (lambda s: pickle.dumps(s.model.conversation()), TypeError, "its messages"),
    (lambda s: s.decode(max_token=1), TypeError, "did you mean 'max_tokens'"),
    (lambda s: s.stream(tools=[]), TypeError, "unknown option 'tools'"),
    (lambda s: s.decode(max_tokens=-1), ValueError, "max_tokens must be a whole number from 0 up, not -1"),
    (lambda s: s.decode(temperature="hot"), ValueError, 'temperature must be a number from 0 to 1e9, not "hot"'),
    (lambda s: s.decode(speculate="yes"), ValueError, 'must be off or lookup, not "yes"'),
    (lambda s: s.decode(stop=""), ValueError, "empty"),
    (lambda s: s.decode(regex="(", max_tokens=1), ValueError, "column 1"),
    (lambda s: s.decode(regex="a", choice=["a"]), ValueError, "choice cannot be combined with regex"),
    (lambda s: s.decode(regex="a", constraint=Digits(list)), ValueError, "regex cannot be combined with constraint"),
    (lambda s: s.decode(constraint="a"), TypeError, "dunnock.constraints"),
    (lambda s: s.decode(draft="small"), TypeError, "loaded Model"),
    (lambda s: s.decode(sampler=lambda *_: None), dunnock.BadOutputError, "NoneType"),
    (lambda s: s.decode(sampler=lambda *_: 1, logit_bias={1: -9}), dunnock.InvalidArgumentError, "logit_bias"),
    (lambda s: s.decode(sampler=lambda *_: -5), dunnock.BadOutputError, "-5"),
    (lambda s: s.decode(constraint=Digits(lambda _: [-1])), dunnock.BadOutputError, "-1"),
    (lambda s: s.save("/no/such/folder/file"), OSError, "/no/such/folder"),
    (lambda s: s.model.load_session(__file__), dunnock.BadFileError, "test_package.py"),
    (lambda s: s.model.chat([{"content": "Hi"}]), ValueError, "role"),
    (lambda s: dunnock.load("/no/such/model.gguf"), FileNotFoundError, "/no/such/model.gguf"),
    (lambda s: dunnock.load("/no/such/model.gguf", quantize="q3"), ValueError, "'q8_0'"),
    (lambda s: pickle.dumps(s), TypeError, "load_session"),
]


def test_mistakes_name_their_cause_and_leave_the_session(session):
    before = session.tokens
    for call, kind, words in MISTAKES:
        with pytest.raises(kind, match=words) as raised:
            call(session)
        assert "\n" not in str(raised.value)
        assert session.tokens == before


def test_chat_is_generation_from_the_rendered_prompt(model):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Name a bird."}]
    prompt = model.render_chat(messages)
    assert prompt.endswith("<|im_start|>user\nName a bird.<|im_end|>\n<|im_start|>assistant\n")
    options = {"max_tokens": 4, "seed": 1}
    (reply,) = model.chat(messages, **options)
    assert reply.tokens == model.generate(prompt, **options)[0].tokens
    assert reply.message == {"role": "assistant", "content": reply.text}
    assert "".join(piece.text for piece in model.stream_chat(messages, **options)) == reply.text


def test_a_conversation_keeps_its_messages_and_its_cache(model):
    chat = model.conversation([{"role": "system", "content": "Be brief."}])
    first = chat.send("Hi", max_tokens=3, seed=1)
    with chat.stream("Never mind", max_tokens=3, seed=1) as stream:
        next(stream)
    second = chat.send("Why?", max_tokens=3, seed=1)
    assert [message["content"] for message in chat.messages] == ["Be brief.", "Hi", first.text, "Why?", second.text]
    assert second.reused_tokens >= first.prompt_tokens
    assert chat.session().position == second.prompt_tokens + len(second[0].tokens)


def test_a_copied_conversation_goes_its_own_way(model):
    chat = model.conversation([MappingProxyType({"role": "user", "content": "Hi"})])
    chat.send(max_tokens=2, seed=1)
    branch = copy.copy(chat)
    reply = branch.send("Why?", max_tokens=2, seed=1)
    assert (len(chat.messages), len(branch.messages)) == (2, 4)
    assert reply.reused_tokens > 0
    assert chat.send("Why?", max_tokens=2, seed=1) == reply


def test_a_full_conversation_drops_its_oldest_turns(model):
    old = [{"role": "user", "content": "word " * 40}, {"role": "assistant", "content": "Yes."}]
    system = {"role": "system", "content": "Be brief."}
    chat = dunnock.Conversation(model.session(context=48), [system, *old], drop_old_turns=True)
    reply = chat.send("Hi", max_tokens=2)
    assert chat.messages == [system, {"role": "user", "content": "Hi"}, reply[0].message]


def test_a_required_tool_is_called(model):
    parameters = {"type": "object", "properties": {"on": {"const": 1}}, "required": ["on"], "maxProperties": 1}
    tool = {"type": "function", "function": {"name": "lamp", "parameters": parameters}}
    stream = model.stream_chat("Light!", tools=[tool], tool_choice=tool, temperature=0, max_tokens=80)
    (call,) = [call for piece in stream for call in piece.tool_calls]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("lamp", {"on": 1})
    assert stream.result[0].tool_calls == [call]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ">f2"])
def test_filter_agrees_with_numpy(dtype):
    logits = np.random.default_rng(1).normal(size=(40, 2, 3)).astype(dtype).T  # Not contiguous.
    expected = logits.astype(np.float32) / 2
    np.put_along_axis(expected, np.argsort(-expected, kind="stable")[..., 5:], -np.inf, axis=-1)
    filtered = dunnock.sampling.filter(logits, temperature=2, top_k=5)
    assert filtered.dtype == np.float32
    np.testing.assert_array_equal(filtered, expected)


def test_penalties_take_one_history_or_one_for_each_row():
    def penalized(history):
        return dunnock.sampling.filter(np.zeros((2, 3)), history=history, frequency_penalty=1, logit_bias={2: 5})

    assert penalized([0, 0]).tolist() == [[-2, 0, 5], [-2, 0, 5]]
    assert penalized(np.array([[0], [1]])).tolist() == [[-1, 0, 5], [0, -1, 5]]
    with pytest.raises(ValueError, match="3 histories for 2 rows"):
        penalized([[0], [1], [2]])


def test_sample_follows_the_distribution():
    logits = np.log([0.4, 0.3, 0.2, 0.1])
    ids, probabilities = dunnock.sampling.sample(np.tile(logits, (4000, 1)), seed=1, top_k=3)
    expected = np.array([4, 3, 2, 0]) / 9
    assert np.bincount(ids, minlength=4) / 4000 == pytest.approx(expected, abs=0.03)
    assert probabilities == pytest.approx(expected[ids], abs=1e-6)
    assert [dunnock.sampling.sample(logits, seed=1, top_k=3, candidate=i).ids for i in range(20)] == list(ids[:20])
    assert dunnock.sampling.sample(logits, top_k=2, top_p=0.5) == (0, 1)
    assert dunnock.sampling.sample(np.zeros((0, 4))).ids.shape == (0,)


@pytest.mark.parametrize("logits", [[0, np.nan], [0, np.inf], [-np.inf], [], 1.0, ["a"]])
def test_unusable_logits_are_refused(logits):
    for function in (dunnock.sampling.filter, dunnock.sampling.sample):
        with pytest.raises(dunnock.Error):
            function(logits)


@pytest.mark.parametrize("option", ["quantize", "kv_type", "device"])
def test_the_annotations_of_load_list_the_words_that_the_library_takes(option):
    with pytest.raises(dunnock.InvalidArgumentError) as refusal:
        dunnock.load("/no/such/model.gguf", **{option: "other"})
    taken = re.findall(r"'(\w+)'", str(refusal.value).partition("one of")[2])
    assert taken == re.findall(r"'(\w+)'", str(dunnock.load.__annotations__[option])) != []


def test_no_modules_import_one_another_in_a_circle():
    imports = {}
    for path in Path(dunnock.__file__).parent.glob("*.py"):
        imports[path.stem] = used = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("dunnock") for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                assert not node.module.startswith("dunnock")
            elif isinstance(node, ast.ImportFrom):
                used.update([node.module] if node.module else [alias.name for alias in node.names])
    assert set().union(*imports.values()) <= {*imports, "_core"}  # No module takes a name from the package itself.
    assert "session" in imports["model"]
    graphlib.TopologicalSorter(imports).prepare()


def test_the_stub_lists_what_the_native_module_has():
    def declared(node):
        return {getattr(item, "name", None) for item in node.body} - {None, "__init__"}

    def public(thing):
        return {name for name, value in vars(thing).items() if not name.startswith("_") and callable(value)}

    stub = ast.parse(Path(dunnock.__file__).with_name("_core.pyi").read_text())
    assert declared(stub) == public(dunnock._core)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) == public(getattr(dunnock._core, node.name))
