"""`dunnock batch`, and Python's list forms."""

import csv
import datetime
import json
import resource
import subprocess

import pexpect
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion
from served_models import serve, wait_until, write_babbler, write_reciter, write_recurrent

import dunnock as package

TEXTS = ["A wren", 'It said "hi",\nand left', "=1+1", "Grüße 🐦", "<|endoftext|> {id}"]


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("batch") / "model")


@pytest.fixture(scope="module")
def model(babbler):
    return package.load(babbler, threads=1)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_csv(path, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([["id", "text"], *enumerate(TEXTS)])
    return path


def batch(model, source, output, *flags):
    return ["batch", model, "--input", source, "--output", output, "--threads", 1, *flags]


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t")])
def test_each_row_gets_what_a_chat_gives(dunnock, babbler, model, tmp_path, encoding, delimiter):
    source = write_csv(tmp_path / "in.csv", encoding, delimiter=delimiter)
    flags = ["--prompt", "Sort {id}: {text}", "--system", "Hm", "--max-tokens", 6, "--seed", 3, "--regex", "[a-z]+"]
    summary = dunnock.json(*batch(babbler, source, tmp_path / "out.jsonl", *flags))
    assert (summary["rows"], summary["failed"], summary["resumed"]) == (5, 0, 0)
    for i, (text, row) in enumerate(zip(TEXTS, read_lines(tmp_path / "out.jsonl"), strict=True)):
        messages = [{"role": "system", "content": "Hm"}, {"role": "user", "content": f"Sort {i}: {text}"}]
        reply = model.chat(messages, max_tokens=6, seed=3, regex="[a-z]+")
        assert row["input"] == {"id": str(i), "text": text}
        assert (row["text"], row["prompt_tokens"]) == (reply.text, reply.prompt_tokens)


def test_a_csv_has_the_decisions_and_no_formula(dunnock, babbler, model, tmp_path):
    source, output = write_csv(tmp_path / "in.csv", "utf-8-sig", delimiter=";"), tmp_path / "out.csv"
    dunnock(*batch(babbler, source, output, "--choice", "=a", "--choice", "@b"))
    assert output.read_bytes().startswith("\ufeffid;text;choice;p(=a);p(@b);error;key\r\n".encode())
    with output.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    assert [row["text"] for row in rows] == [text.replace("=", "'=") for text in TEXTS]
    for row, decision in zip(rows, model.decide_many(TEXTS, ["=a", "@b"]), strict=True):
        assert row["choice"] == "'" + decision.choice
        assert float(row["p(=a)"]) == pytest.approx(decision.probabilities["=a"], abs=1e-6)


def test_a_kill_or_a_full_disk_changes_no_byte(dunnock, babbler, tmp_path):
    source = write_lines(tmp_path / "in.jsonl", [{"text": f"row {i % 7}"} for i in range(300)])
    whole, broken = tmp_path / "whole.jsonl", tmp_path / "broken.jsonl"
    dunnock(*batch(babbler, source, whole, "--max-tokens", 8))
    assert len({row["text"] for row in read_lines(whole)}) > 200

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    assert "cannot write" in dunnock.error(*batch(babbler, source, broken, "--max-tokens", 8), caps=small_disk)
    kept = len(read_lines(broken))
    assert kept > 0

    # It cannot end before the kill, since its input stays open.
    command = [dunnock.path, *map(str, batch(babbler, "-", broken, "--max-tokens", 8, "--parallel", 3))]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(source.read_bytes())
        process.stdin.flush()
        wait_until(lambda: broken.stat().st_size > 10000)
        process.kill()
    summary = dunnock.json(*batch(babbler, source, broken, "--max-tokens", 8, "--speculate", "off"))
    assert kept < summary["resumed"] < 300
    assert broken.read_bytes() == whole.read_bytes()
    for other in ["--max-tokens", 9], ["--max-tokens", 8, "--quantize", "q8_0"]:
        assert "name another output" in dunnock.error(*batch(babbler, source, broken, *other))
    assert broken.read_bytes() == whole.read_bytes()


def test_a_changed_schema_is_another_setting(dunnock, babbler, tmp_path):
    schema, source = tmp_path / "schema.json", write_lines(tmp_path / "in.jsonl", [{"prompt": "Hi"}])
    command = batch(babbler, source, tmp_path / "out.jsonl", "--json-schema", schema, "--max-tokens", 9)
    schema.write_text('{"const": 1}')
    dunnock(*command)
    schema.write_text('{"const": 2}')
    assert "name another output" in dunnock.error(*command)


def test_pipes_and_failures(dunnock, babbler):
    command = batch(babbler, "-", "-", "--max-tokens", 2)
    done = dunnock(*command, stdin='{"text": "a"}\n{"text": \n{"text": "c"}\n')
    assert ["error" in json.loads(line) for line in done.stdout.encode().splitlines()] == [False, True, False]
    assert "1 failed (line 2: " in done.stderr
    assert "every row failed: line 1: " in dunnock(*command, stdin='{"body": "a"}', status=1).stderr


def test_a_terminal_shows_progress_and_ctrl_c_keeps_whole_rows(dunnock, babbler, tmp_path):
    source, output = write_lines(tmp_path / "in.jsonl", [{"text": "a"}] * 100_000), tmp_path / "out.jsonl"
    terminal = pexpect.spawn(
        str(dunnock.path), [*map(str, batch(babbler, source, output, "--max-tokens", 8))], timeout=120
    )
    terminal.expect(r"\] [1-9]\d* of 100000 rows")
    terminal.sendintr()
    terminal.expect("The same command goes on")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 130
    assert read_lines(output)


def test_openai_lines_get_answers_in_its_shape(dunnock, tmp_path):
    call = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
    reciter = write_reciter(tmp_path / "model", [["assistant:", "A", " wren"], ["Once", " upon"]])
    caller = write_reciter(tmp_path / "caller", [["assistant:", call]])
    chat = {"model": "mine", "messages": [{"role": "user", "content": "Hi"}]}
    schema = {"type": "json_schema", "json_schema": {"name": "one", "schema": {"const": 7}}}
    bodies = [
        chat | {"n": 2, "logprobs": True, "top_logprobs": 2},
        chat | {"max_completion_tokens": 1},
        chat | {"response_format": schema, "max_tokens": 50},
        chat | {"temprature": 1},
    ]
    requests = [{"url": "/v1/chat/completions", "body": body} for body in bodies]
    requests += [{"url": "/v1/completions", "body": {"prompt": "Once"}}, {"url": "/v1/images", "body": {}}]
    source = write_lines(tmp_path / "in.jsonl", [{"custom_id": f"r{i}"} | one for i, one in enumerate(requests)])
    dunnock(*batch(reciter, source, tmp_path / "out.jsonl", "--max-tokens", 5))

    rows = read_lines(tmp_path / "out.jsonl")
    assert [row["custom_id"] for row in rows] == [f"r{i}" for i in range(6)]
    two, cut, shaped = (ChatCompletion.model_validate(row["response"]["body"]) for row in rows[:3])
    assert [choice.message.content for choice in two.choices] == ["A wren"] * 2
    assert [(one.token, len(one.top_logprobs)) for one in two.choices[0].logprobs.content] == [("A", 2), (" wren", 2)]
    assert (two.model, two.usage.completion_tokens, cut.choices[0].finish_reason) == ("mine", 6, "length")
    assert json.loads(shaped.choices[0].message.content) == 7
    assert Completion.model_validate(rows[4]["response"]["body"]).choices[0].text == " upon"
    for row, cause in (rows[3], "'temprature'"), (rows[5], "/v1/images"):
        assert row["response"] is None
        assert cause in row["error"]["message"]

    tools = [{"type": "function", "function": {"name": "f"}}]
    write_lines(source, [{"custom_id": "a", "body": chat | {"tools": tools, "max_tokens": 5}}])
    dunnock(*batch(caller, source, tmp_path / "calls.jsonl"))
    [choice] = ChatCompletion.model_validate(read_lines(tmp_path / "calls.jsonl")[0]["response"]["body"]).choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.name) == ("tool_calls", "f")


def test_openai_lines_get_the_servers_answers(dunnock, babbler, tmp_path):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 12}
    fields = [
        {"n": 2, "logprobs": True, "top_logprobs": 20},
        {"verbosity": "low"},
        {"reasoning_effort": "minimal"},
        {"reasoning_effort": "none", "stop": "", "top_k": -1},
        {"top_p": 0},
        {"stop": ["", "e"], "max_completion_tokens": -2},
        {"response_format": {"type": "json_object", "schema": {"enum": ["ab", "cd"]}}},
    ]
    requests = [("/v1/chat/completions", chat | more) for more in fields]
    requests += [
        ("/v1/completions", {"prompt": "Once", "regex": "[a-z]{40}"} | more) for more in ({}, {"max_tokens": -1})
    ]
    lines = [{"url": url, "body": body | {"seed": 4}} for url, body in requests]
    dunnock(*batch(babbler, write_lines(tmp_path / "in.jsonl", lines), tmp_path / "out.jsonl"))
    with serve(dunnock, babbler) as server:
        for line, row in zip(lines, read_lines(tmp_path / "out.jsonl"), strict=True):
            served, batched = server.json(line["url"], line["body"]), row["response"]["body"]
            assert batched["choices"] == served["choices"], line
            assert batched["usage"].items() <= served["usage"].items(), line


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("out.jsonl", {"text": "Hi"}),
        ("out.csv", {"text": "Hi"}),
        ("out.jsonl", {"custom_id": "a", "body": {"messages": [{"role": "user", "content": "Hi"}]}}),
    ],
)
def test_a_batch_resumes_with_the_date_on_which_it_began(dunnock, babbler, tmp_path, name, row):
    (tmp_path / "dated.jinja").write_text("{{ messages[0].content }} {{ strftime_now('%a %d %b, day %j') }}")
    source, output = write_lines(tmp_path / "in.jsonl", [row] * 4), tmp_path / name
    command = batch(babbler, source, output, "--template", tmp_path / "dated.jinja", "--max-tokens", 20)
    # These zones are 26 hours apart, so they never have the same date.
    dunnock(*command, env={"TZ": "EAST-14"})
    whole = output.read_bytes()
    output.write_bytes(whole[: len(whole) * 2 // 3])
    assert dunnock.json(*command, env={"TZ": "WEST+12"})["resumed"] == 2
    assert output.read_bytes() == whole


def test_a_row_is_told_its_date(dunnock, babbler, model, tmp_path):
    form = "%A %d %B %Y, day %j, %H:%M"
    template = "{{ messages[0].content }} {{ strftime_now('FORM') }}".replace("FORM", form)
    (tmp_path / "dated.jinja").write_text(template)
    command = batch(babbler, "-", "-", "--template", tmp_path / "dated.jinja", "--choice", "a", "--choice", "b")

    def decided(*flags):
        return json.loads(dunnock(*command, *flags, stdin='{"text": "Hi"}').stdout)

    today, fixed = decided(), decided("--variables", '{"strftime_now": "2024-02-29"}')
    assert "date" not in fixed
    for row, date in (today, today["date"]), (fixed, "2024-02-29"):
        written = "{{ messages[0].content }} " + datetime.date.fromisoformat(date).strftime(form)
        assert row["choices"] == [dict(choice) for choice in model.decide("Hi", ["a", "b"], template=written).choices]
    wrong = ("--variables", '{"strftime_now": "2023-02-29"}')
    assert "must be a date" in dunnock.error(*command, *wrong, stdin='{"text": "Hi"}')


@pytest.mark.parametrize("write", [write_babbler, write_recurrent])
def test_the_list_forms_equal_single_calls_and_share_a_start(write, tmp_path):
    model = package.load(write(tmp_path / "model"), threads=1)
    prompts, options, told = [f"{'Sort it. ' * 20}{i}" for i in range(9)], {"max_tokens": 5, "seed": 1, "n": 2}, []
    replies = model.chat_many(prompts, progress=lambda *counts: told.append(counts), **options)
    assert replies == [model.chat(prompt, **options) for prompt in prompts]
    assert all(reply.reused_tokens >= 180 for reply in replies[2:])
    assert told == sorted(set(told))
    assert told[-1] == (9, 9)
    prompts.append([1, 2, 3])
    assert model.generate_many(prompts, parallel=4, **options) == [model.generate(one, **options) for one in prompts]


def test_the_list_forms_name_a_bad_input_and_can_be_interrupted(model):
    with pytest.raises(package.InvalidArgumentError, match="prompt 1: "):
        model.generate_many(["a", ""])
    with pytest.raises(package.InvalidArgumentError, match="conversation 1: "):
        model.chat_many(["a", [{"role": "user", "text": "b"}]])
    with pytest.raises(TypeError, match="not one string"):
        model.chat_many("Hello")
    with pytest.raises(TypeError, match="not one message"):
        model.chat_many([{"role": "user", "content": "Hello"}])

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.generate_many(["a"] * 100, max_tokens=2, progress=interrupt)
    assert model.kv_bytes == 0
