"""`dunnock chat` through a real terminal and through pipes, and `run` with tools and thinking."""

import json
import os
import re

import jsonschema
import pexpect
import pytest
import soundfile
from PIL import Image
from served_models import write_babbler, write_reciter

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
    def __init__(self, program, arguments, folder, columns, variables):
        self.folder = folder
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "LC_ALL": "C", "HOME": str(folder)}
        self.child = pexpect.spawn(
            str(program),
            list(map(str, arguments)),
            cwd=folder,
            env=environment | variables,
            encoding="utf-8",
            timeout=300,
            dimensions=(24, columns),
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

    def start(*arguments, command="chat", model=model, columns=80, **variables):
        opened.append(Terminal(dunnock.path, [command, model, *QUICK, *arguments], tmp_path, columns, variables))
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


def test_a_system_message_may_have_several_lines(terminal):
    chat = terminal("--max-tokens", 1)
    for line in '/set system """', "Be brief.", 'Be kind."""':
        chat.enter(line)
    assert chat.messages() == ["Be brief.\nBe kind."]
    chat.enter('/system """Be loud."""')
    assert chat.messages() == ["Be loud."]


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


REPLY = """## A wren

The **wren** is a *very* small bird, of `9 cm`. It has 2 * 3 eggs, **kwargs and a_b_c.

* It nests in hedges and in the holes of old walls
10. It sings at https://example.com/birds/wren/song.mp3 aloud
> Small is the wren, and loud is its song
---
```py
x = a*b*c  # **not bold**, and not wrapped at all
```
鹪鹩是一种很小的鸟它住在树篱里，歌声很响。\x1b[2J\x9b"""
SHOWN = """<1>A</> <1>wren</>

The <1>wren</> is a <3>very</> small bird,
of <36>9</> <36>cm</>. It has 2 * 3 eggs,
**kwargs and a_b_c.

• It nests in hedges and in
  the holes of old walls
10. It sings at
    https://example.com/birds/wren/song.mp3
    aloud
<2>│ </>Small is the wren, and loud
<2>│ </>is its song
<2>──────────────────────────────</>
<2>```py</>
<36>x = a*b*c  # **not bold**, and not wrapped at all</>
<2>```</>
鹪鹩是一种很小的鸟它住在树篱
里，歌声很响。\\u001b[2J\\u009b
"""


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    """Its tokens end in the middle of words and of marks."""
    pieces = [REPLY[start : start + 14] for start in range(0, len(REPLY), 14)]
    return write_reciter(tmp_path_factory.mktemp("chat") / "reciter", [["assistant:", *pieces]])


def reply_on(terminal):
    """What follows the question up to the line of speeds, with <1> for the escape of bold and </> for its end."""
    shown = terminal.enter("Hi").replace("\r", "").split("\x1b[?2004l")[1]
    shown = re.sub(r"\x1b\[0;(\d+)m", r"<\1>", shown).replace("\x1b[0m", "</>")
    while (joined := re.sub(r"(<\d+>)([^<]*)</>\1", r"\1\2", shown)) != shown:
        shown = joined
    return shown[: shown.rindex("\n", 0, re.search(SPEED, shown).start()) + 1]


def test_a_terminal_gets_wrapped_markdown_and_the_chat_keeps_the_text(terminal, reciter):
    chat = terminal(model=reciter, columns=31, NO_COLOR="")
    assert reply_on(chat) == SHOWN
    assert chat.messages("assistant") == [REPLY]
    chat.child.setwinsize(24, 200)
    assert "• It nests in hedges and in the holes of old walls\n" in reply_on(chat)
    chat.enter("/set markdown off")
    assert reply_on(chat) == REPLY.replace("\x1b", "\\u001b").replace("\x9b", "\\u009b") + "\n"
    chat.leave("/bye\r")


def test_without_styles_the_marks_stay_and_a_pipe_gets_the_text_as_it_is(dunnock, terminal, reciter):
    shown = reply_on(terminal(model=reciter, columns=31))
    assert shown.startswith("## A wren\n\nThe **wren** is a *very* small\nbird, of `9 cm`.")
    assert not re.search("[<\x1b•]", shown)
    assert dunnock("chat", reciter, *QUICK, stdin="Hi").stdout == REPLY + "\n"


def test_thinking_is_wrapped_and_a_cut_reply_loses_nothing(terminal, tmp_path):
    script = ["assistant:", "<think>", "A wren is **small** I think", "</think>", "It is **very", " small**"]
    model = write_reciter(tmp_path / "thinker", [script])
    chat = terminal("--thinking", "on", "--max-tokens", 4, model=model, columns=20, NO_COLOR="")
    shown = reply_on(chat).replace("\x1b[2m", "").replace("</>", "")
    assert shown == "A wren is **small**\nI think\nIt is **very\n"


def test_a_star_in_brackets_or_quotes_is_no_mark(terminal, tmp_path):
    lines = ["COUNT(*) or COUNT(*)\n", 'Use "*" or "*"\n', "f(*, a) and x[*]\n"]
    model = write_reciter(tmp_path / "stars", [["assistant:", *lines, '("*so*")']])
    assert reply_on(terminal(model=model, NO_COLOR="")) == "".join(lines) + '("<3>so</>")\n'


def test_an_answer_under_a_constraint_is_shown_as_it_is(terminal, reciter):
    assert reply_on(terminal("--choice", "# a **b**", model=reciter, NO_COLOR="")) == "# a **b**\n"


def test_run_with_no_prompt_is_a_chat_on_a_terminal(dunnock, terminal, model):
    chat = terminal("--max-tokens", 16, "--system", "Be brief.", command="run")
    assert "Paris" in chat.enter("What is the capital of France?")
    assert chat.messages("system") == ["Be brief."]
    chat.leave("/bye\r")
    shown, status = pexpect.run(f"{dunnock.path} run {model} --json", withexitstatus=True)
    assert (status, b"PROMPT or --prompt-file is required" in shown) == (2, True)


def test_set_does_what_the_flags_do(dunnock, tmp_path):
    model = write_babbler(tmp_path / "model")
    (tmp_path / "schema.json").write_text('{"type": "integer", "enum": [1, 2]}')
    settings = [("temperature", 1.5), ("top_k", 40), ("--seed", 7), ("max-tokens", 30), ("stop", "b"), ("stop", "c")]
    flags = [word for name, value in settings for word in ("--" + name.strip("-").replace("_", "-"), value)]
    script = "".join(f"/set {name} {value}\n" for name, value in settings) + "/set min-p default\nHi"
    expected = dunnock("chat", model, *flags, stdin="Hi").stdout
    assert dunnock("chat", model, "--min-p", 0.9, "--temperature", 0.1, stdin=script).stdout == expected

    lines = ['/set choice "a\\nb"', "Hi", "/set choice default", '/set json-schema {"const": [true]}', "Hi"]
    lines += ["/set max-whitespace 0", f"/set json_schema '{tmp_path}/schema.json'", "Hi"]
    replies = dunnock("chat", model, "--seed", 1, stdin="\n".join(lines)).stdout
    assert re.fullmatch(r"a\nb\n\[\s*true\s*]\n[12]\n", replies)


def test_set_shows_the_settings_and_a_mistake_changes_none(terminal, reciter, tools):
    chat = terminal("--seed", 5, "--regex", "a", model=reciter)
    assert "top-p 0.5" in chat.enter("/set parameter top_p 0.5")
    assert "System message: Be kind." in chat.enter("/set system Be kind.")
    assert "max-tokens default" in chat.enter("/set max-tokens")
    before = chat.enter("/set")
    settings = before.split("\x1b[?2004l")[1].splitlines()
    assert {"temperature 0", "top-p 0.5", "seed 5", 'regex "a"', "markdown on"} <= set(settings)
    for line, cause in [
        ("/set temperature hot", "temperature must be a number"),
        ("/set temp 1", "did you mean temperature?"),
        ("/set num_predict 1", "did you mean max-tokens?"),
        ("/set num_ctx 9", "start again with --context"),
        ("/set template a.jinja", "start again with --template"),
        ("/set thinking maybe", "thinking expects on|off"),
        ("/set ignore-stops on", "cannot be combined"),
        ("/set regex (", "error"),
        ("/set tools absent.json", "cannot open absent.json"),
        ("/quit", "did you mean /bye?"),
        (str(tools), "write /file"),
    ]:
        assert cause in chat.enter(line)
    assert chat.enter("/set") == before
    chat.enter("/set regex default")
    chat.enter(f"/set tools {tools}")
    chat.enter("/set tool-choice weather")
    assert "tools" in chat.enter("/set tools default").split("error")[1]


def test_a_file_goes_with_the_next_message(terminal, reciter, tmp_path):
    (tmp_path / "my notes.md").write_text("Café\r\n```\r\nx\r\n```", encoding="utf-16")
    (tmp_path / "b.txt").write_text("b\n")
    (tmp_path / "long.txt").write_text("z" * 900)
    (tmp_path / "paper.pdf").write_text("%PDF-1.7")
    (tmp_path / "program").write_bytes(b"\x7fELF\0")
    (tmp_path / "empty").touch()
    Image.new("RGB", (8, 8)).save(tmp_path / "bird.gif")
    chat = terminal("--max-tokens", 1, "--context", 800, model=reciter)
    assert "Its 14 tokens" in chat.enter(f"/file {tmp_path}/my\\ notes.md")
    chat.enter("/file b.txt")
    assert "Took back the file" in chat.enter("/undo")
    for name, cause in [
        ("long.txt", "900 tokens.* 800.*--context"),
        ("paper.pdf", "a PDF"),
        ("program", "not UTF-8 text"),
        ("bird.gif", "a GIF picture"),
        ("empty", "is empty"),
        ("absent", "cannot open absent"),
        ("", "missing"),
    ]:
        assert re.search(f"error: .*{cause}", chat.enter(f"/file {name}"))
    chat.enter("/file ~/b.txt")
    chat.enter("Sum up")
    chat.enter("Thanks")
    first = "my notes.md:\n````\nCafé\n```\nx\n```\n````\n\nb.txt:\n```\nb\n```\n\nSum up"
    assert chat.messages("user") == [first, "Thanks"]


def test_pictures_and_sounds_are_attached_on_a_terminal(terminal, multimodal, tmp_path):
    Image.new("RGB", (48, 48), "brown").save(tmp_path / "bird.png")
    soundfile.write(tmp_path / "song.wav", [0.1, -0.1] * 4000, 16000)
    chat = terminal("--max-tokens", 1, model=multimodal)
    for line in "/image bird.png", "/audio song.wav", "/file bird.png":
        assert "goes with your next message" in chat.enter(line)
    assert "a sound, not a picture" in chat.enter("/image song.wav")
    assert re.search(SPEED, chat.enter("Which bird?"))
    [parts] = chat.messages("user")
    assert [part["type"] for part in parts] == ["image_url", "input_audio", "image_url", "text"]
