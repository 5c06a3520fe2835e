"""`dunnock chat` through a real terminal and through pipes, and `run` with tools and thinking."""

import json
import os
import re

import jsonschema
import pexpect
import pytest

UP, LEFT, HOME = "\x1b[A", "\x1b[D", "\x01"
SPEED = r"(\d+) prompt tokens at [\d.]+/s, (\d+) tokens at [\d.]+/s, seed (\d+)([^\r\n]*)"
QUICK = ["--threads", "1", "--temperature", "0"]
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 12}, "unit": {"enum": ["C", "F"]}},
    "required": ["city"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def model(dunnock, smollm, tmp_path_factory):
    """A GGUF starts faster than the folder."""
    path = tmp_path_factory.mktemp("chat") / "smol.gguf"
    dunnock("quantize", smollm, path)
    return path


@pytest.fixture
def tools(tmp_path):
    function = {"name": "weather", "description": "The weather in a city", "parameters": PARAMETERS}
    (tmp_path / "tools.json").write_text(json.dumps([{"type": "function", "function": function}]))
    return tmp_path / "tools.json"


class Terminal:
    def __init__(self, program, arguments, folder):
        self.folder = folder
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "LC_ALL": "C", "HOME": str(folder)}
        self.child = pexpect.spawn(
            str(program), ["chat", *map(str, arguments)], cwd=folder, env=environment, encoding="utf-8", timeout=300
        )
        self.child.delaybeforesend = None
        self.wait()

    def wait(self):
        """Returns all that was shown before the next prompt."""
        self.child.expect(r"\x1b\[\?2004h[^>.]*[>.] ")
        return self.child.before

    def type(self, keys):
        self.child.send(keys)
        return self.wait()

    def enter(self, line):
        return self.type(line + "\r")

    def messages(self, role=None):
        assert "Saved" in self.enter("/save ~/seen.json")
        saved = json.loads((self.folder / "seen.json").read_text())
        return [message["content"] for message in saved if role in (None, message["role"])]

    def leave(self, keys="\x04"):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        self.child.close()
        assert self.child.exitstatus == 0


@pytest.fixture
def terminal(dunnock, model, tmp_path):
    opened = []

    def start(*arguments):
        opened.append(Terminal(dunnock.path, [model, *QUICK, *arguments], tmp_path))
        return opened[-1]

    yield start
    for one in opened:
        one.child.close(force=True)


def test_a_chat_remembers_and_reads_only_what_is_new(terminal):
    chat = terminal("--max-tokens", 16)
    first = chat.enter("What is the capital of France?")
    assert "Paris" in first
    second = chat.enter("And of Italy?")
    assert "Rome" in second
    assert int(re.search(SPEED, second)[1]) < 20 < int(re.search(SPEED, first)[1])
    chat.leave()


def test_lines_are_edited_and_recalled(terminal):
    chat = terminal("--max-tokens", 1)
    chat.enter(f"wrd 語é{HOME}Hello, \x1b[C\x1b[Co")
    chat.enter(f"{UP}{LEFT}\x7f!")
    assert "^C" in chat.type("never sent\x03")
    chat.enter("")
    chat.enter("//etc is a folder")
    assert chat.messages("user") == ["Hello, wrod 語é", "Hello, wrod !é", "/etc is a folder"]
    chat.leave("/exit\r")


def test_a_message_may_have_several_lines(terminal):
    chat = terminal("--max-tokens", 1)
    for line in ["one\\", "two", '"""', "/undo", "", ' b"""', "a\x1b\rb", "\x1b[200~x\r\n\ty\rz\x1b[201~!", '"""lost']:
        chat.enter(line)
    chat.type("\x03")
    assert chat.messages("user") == ["one\ntwo", "/undo\n\n b", "a\nb", "x\n\ty\nz!"]
    chat.leave()


def test_ctrl_c_ends_the_reply_and_keeps_the_chat(terminal):
    chat = terminal("--ignore-stops")
    for turn in (1, 2):
        chat.child.send("What is the capital of France?\r")
        chat.child.expect("Paris")
        assert re.search(SPEED, chat.type("\x03"))[4] == ", interrupted"
        replies = chat.messages("assistant")
        assert len(replies) == turn
        assert "Paris" in replies[-1]
    chat.leave()


def test_ctrl_c_while_the_prompt_is_read_leaves_the_chat_as_it_was(terminal, tmp_path):
    (tmp_path / "long.json").write_text(json.dumps([{"role": "user", "content": "bird " * 7000}]))
    chat = terminal("--load", "long.json", "--prefill-chunk", 16)
    chat.child.send("/retry\r")
    chat.child.expect("Reading")
    assert "Interrupted" in chat.type("\x03")
    assert len(chat.messages()) == 1
    chat.leave()


def test_commands_edit_the_chat(terminal, tmp_path):
    chat = terminal("--max-tokens", 8, "--temperature", 2, "--seed", 1, "--system", "Be brief.")
    assert "nothing to undo" in chat.enter("/undo")
    assert "nothing to retry" in chat.enter("/retry")
    chat.enter("One")
    first = chat.messages()
    retried = re.search(SPEED, chat.enter("/retry"))
    assert (retried[1], retried[3]) == ("0", "2")
    second = chat.messages()
    assert second[:2] == first[:2] == ["Be brief.", "One"]
    assert len(second) == 3
    assert second[2] != first[2]

    chat.enter("Two")
    chat.enter("/undo")
    chat.enter("/save 'my chat.json'")
    chat.enter("/system Be kind.")
    chat.enter("/clear")
    assert chat.messages() == ["Be kind."]
    chat.enter("/system -")
    assert chat.messages() == []
    chat.enter("/load my chat.json")

    (tmp_path / "notes.txt").write_text("mine")
    for line, cause in [
        ("/save notes.txt", "left as it is"),
        ("/load notes.txt", "not a saved chat"),
        ("/load absent.json", "absent.json"),
        ("/save", "missing"),
        ("/undo 3", "takes no text"),
        ("/tool 1", "no tool call"),
        ("/nonsense", "/help"),
    ]:
        assert re.search(f"error: .*{cause}", chat.enter(line))
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert chat.messages() == second
    assert "/retry" in chat.enter("/help")
    chat.leave()


def test_a_full_context_is_reported_and_the_chat_goes_on(terminal):
    chat = terminal("--context", 24, "--ignore-stops", "--system", "Hi")
    assert "The context is full" in chat.enter("One")
    assert re.search(r"error: .* \d+ tokens.* 24.*--drop-old-turns", chat.enter("Two"))
    chat.enter("/undo")
    chat.enter("Three")
    assert chat.messages("user") == ["Three"]
    chat.leave()


def test_old_turns_are_dropped_if_asked(dunnock, model):
    flags = ["--context", 40, "--max-tokens", 6, "--system", "Hi", "--drop-old-turns"]
    assert "Dropped the oldest 2 messages" in dunnock("chat", model, *QUICK, *flags, stdin="One\nTwo\nThree\n").stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_piped_lines_are_messages_and_stdout_has_only_replies(dunnock, model, tmp_path, encoding):
    script = f"Café?\r\n\r\n/save {tmp_path / 'chat.json'}".encode(encoding)
    done = dunnock("chat", model, *QUICK, "--max-tokens", 4, stdin=script)
    question, answer = json.loads((tmp_path / "chat.json").read_text())
    assert question == {"role": "user", "content": "Café?"}
    assert done.stdout == answer["content"] + "\n"


def test_failures_outside_a_terminal_end_the_program(dunnock, model, gpt2, tmp_path):
    assert "/nonsense" in dunnock.error("chat", model, stdin="/nonsense\nHi\n")
    assert "--template" in dunnock.error("chat", gpt2)
    assert "--tools" in dunnock.error("chat", model, "--tool-choice", "required", status=2)
    (tmp_path / "bad.json").write_text('[{"function": {}}]')
    assert re.search("bad.json.*name", dunnock.error("chat", model, "--tools", tmp_path / "bad.json"))


def test_a_tool_is_called_and_answered(dunnock, model, tools, tmp_path):
    flags = ["--tools", tools, "--tool-choice", "weather", "--max-tokens", 80]
    done = dunnock("chat", model, *QUICK, *flags, stdin=f"Weather in Oslo?\n/tool Rain\n/save {tmp_path / 'chat.json'}")
    call = json.loads(done.stdout.splitlines()[0])
    jsonschema.validate(call["arguments"], PARAMETERS)
    _, asked, result, _ = json.loads((tmp_path / "chat.json").read_text())
    assert result == {
        "role": "tool",
        "content": "Rain",
        "tool_call_id": asked["tool_calls"][0]["id"],
        "name": "weather",
    }


def test_run_gives_required_calls_that_fit_the_schema(dunnock, model, tools):
    flags = ["--tools", tools, "--tool-choice", "required", "-n", 4, "--temperature", 1.5, "--seed", 1]
    flags += ["--parallel-calls", "off"]
    for candidate in dunnock.json("run", model, "Weather in Oslo?", *QUICK, *flags)["candidates"]:
        [call] = candidate["tool_calls"]
        assert (candidate["text"], call["function"]["name"]) == ("", "weather")
        jsonschema.validate(json.loads(call["function"]["arguments"]), PARAMETERS)


def test_run_thinks_within_a_budget_before_a_constrained_answer(dunnock, model, tmp_path):
    template = "<|im_start|>user\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n<think>\n"
    (tmp_path / "thinks.jinja").write_text(template)
    arguments = ["run", model, "Is a wren a bird?", *QUICK, "--template", tmp_path / "thinks.jinja"]
    arguments += ["--thinking-budget", 6, "--choice", "yes", "--choice", "no"]
    [candidate] = dunnock.json(*arguments)["candidates"]
    assert candidate["text"] in ("yes", "no")
    done = dunnock(*arguments)
    assert done.stdout == candidate["text"] + "\n"
    assert done.stderr.startswith(candidate["thinking"] + "\n")


def test_run_feeds_the_ids_that_transformers_does(dunnock, smollm, model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(smollm)
    text = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hé"}], add_generation_prompt=True, tokenize=False
    )
    flags = [*QUICK, "--max-tokens", 4]
    templated, raw = dunnock.json("run", model, "Hé", *flags), dunnock.json("run", model, text, "--raw", *flags)
    assert templated["prompt_tokens"] == len(tokenizer.encode(text))
    assert templated["candidates"] == raw["candidates"]
