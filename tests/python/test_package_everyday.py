"""`system`, `parsed`, functions as tools, results as text and the download's bar, on a scripted model."""

import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import io
import json
import pickle
import pty
import sys
from typing import Annotated, Literal, NotRequired, TypedDict

import jsonschema
import pydantic
import pytest
from scripted_agent import FORECAST, GREETING, SCRIPTS, TEMPLATE, Place
from served_models import write_babbler, write_reciter
from stand_in_hub import Hub
from tiny_models import edit_json

import dunnock

PARIS = '{"city": "Paris"}'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_reciter(tmp_path_factory.mktemp("reciter") / "model", SCRIPTS)
    edit_json(folder / "tokenizer_config.json", chat_template=TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return dunnock.load(folder, threads=1)


class City(enum.Enum):
    OSLO = "Oslo"
    LIMA = "Lima"


class Stop(pydantic.BaseModel):
    city: str


@dataclasses.dataclass
class Town:
    city: str
    people: int = 0


class Spot(TypedDict):
    city: str
    note: "NotRequired[str]"


class Route(pydantic.BaseModel):
    """A way to go."""

    stops: list[Stop]


def weather(city: City, unit: Literal["C", "F"] = "C"):
    """Tells the weather.

    Args:
        city: Where, as
            a name.
        unit (str): The scale: C or F.

    Returns:
        The sky.
    """
    return {"city": city.name, "sky": "☂", "unit": unit}


def test_system_is_the_first_message_of_every_call(model, tmp_path):
    plain = [{"role": "user", "content": "Hi"}]
    old, new = ([{"role": "system", "content": text}, *plain] for text in ("Be long, very long.", "Be brief."))
    assert model.render_chat(old, system="") == model.render_chat(plain)
    for given in "Hi", old:
        assert model.render_chat(given, system="Be brief.") == model.render_chat(new)
        size = model.chat(new).prompt_tokens
        assert model.chat(given, system="Be brief.").prompt_tokens == size
        assert model.chat_many([given], system="Be brief.")[0].prompt_tokens == size
        assert model.conversation(given, system="Be brief.").messages == new
    assert old[0]["content"] == "Be long, very long."

    # The reciter ignores all but the last word.
    babbler, choices = dunnock.load(write_babbler(tmp_path / "babbler"), threads=1), ["a", "b"]
    for call in babbler.decide, babbler.score_chat:
        assert call(old, choices, system="Be brief.") == call(new, choices) != call(old, choices)
    assert babbler.decide_many([old], choices, system="Be brief.") == [babbler.decide(new, choices)]

    chat = model.conversation(system="One.")
    chat.send("Hi", system="Two.")
    chat.send("Hi")
    assert [message["content"] for message in chat.messages] == ["Two.", "Hi", GREETING, "Hi", GREETING]
    with pytest.raises(TypeError, match="system must be a str"):
        model.chat("Hi", system=["a"])
    with pytest.raises(TypeError, match="unknown option 'system'"):
        model.generate("Hi", system="a")


@pytest.mark.parametrize("kind", [Stop, Town, Spot])
def test_parsed_is_an_instance_of_the_schemas_class(model, kind):
    stream = model.stream_chat("Where?", json_schema=kind)
    list(stream)
    for result in (
        stream.result,
        model.chat("Where?", json_schema=kind, n=2)[1],
        model.chat("Where?", constraint=dunnock.constraints.json_schema(kind)),
        model.chat_many(["Where?"], json_schema=kind)[0],
        model.generate("#where", json_schema=kind),
        model.generate_many(["#where"], json_schema=kind)[0],
    ):
        assert result.parsed == pickle.loads(pickle.dumps(result)).parsed == kind(city="Paris")
    assert json.loads(json.dumps(dataclasses.asdict(result[0])))["text"] == PARIS


def test_parsed_without_a_class_or_without_json(model):
    assert model.chat("Where?", json_schema={"type": "object"}).parsed == {"city": "Paris"}
    assert model.chat("Twice", tools=[weather]).parsed is None
    with pytest.raises(dunnock.BadOutputError, match="not JSON"):
        _ = model.chat("Hi").parsed
    for schema in Stop, {"type": "integer", "minimum": 1000}:
        with pytest.raises(dunnock.BadOutputError, match="finish_reason is 'length'"):
            _ = model.chat("Where?", json_schema=schema, max_tokens=1, max_whitespace=0).parsed

    class Local(Stop):
        pass

    result = model.chat("Where?", json_schema=Local)
    assert result.parsed == copy.deepcopy(result).parsed == Local(city="Paris")
    moved = pickle.loads(pickle.dumps(result))
    assert moved == result
    with pytest.raises(TypeError, match="Local cannot be imported"):
        _ = moved.parsed


def test_a_function_is_declared_called_and_answered(model):
    properties = {
        "city": {"type": "string", "enum": ["Oslo", "Lima"], "description": "Where, as a name."},
        "unit": {"type": "string", "enum": ["C", "F"], "description": "The scale: C or F."},
    }
    function = {
        "name": "weather",
        "description": "Tells the weather.\n\nReturns:\n    The sky.",
        "parameters": {"type": "object", "properties": properties, "required": ["city"]},
    }
    declared = {"type": "function", "function": function}
    assert dunnock.declare_tool(weather) == declared
    assert model.render_chat("Hi", tools=[weather]) == model.render_chat("Hi", tools=[declared])

    chat = model.conversation()
    calls = chat.send("Twice", tools=[weather, Route]).tool_calls
    results = dunnock.run_tools(calls, [weather, Route])
    assert [one["tool_call_id"] for one in results] == [call["id"] for call in calls]
    assert [one["content"] for one in results] == [
        f'{{"city": "{c}", "sky": "☂", "unit": "C"}}' for c in ("LIMA", "OSLO")
    ]
    assert chat.send(results, tools=[weather]).text == FORECAST

    [call] = model.chat("Hi", tools=[weather, Place], tool_choice=Place, parallel_calls=False, seed=1).tool_calls
    assert call["function"]["name"] == "Place"
    assert dunnock.declare_tool(Route)["function"]["description"] == "A way to go."
    assert dunnock.declare_tool(Town)["function"]["description"] == ""


def call_of(name, /, **arguments):
    return [{"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}}]


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (int | None, [1, None], ["1", 1.5]),
        (float | int | str, [1, 1.5, "a"], [None]),
        (list[City], [["Oslo"], []], [["Rome"], "Oslo"]),
        (set[int], [[1, 2]], [[1, 1]]),
        (tuple[int, str], [[1, "a"]], [[1], ["a", 1], [1, "a", 2]]),
        (tuple[float, ...], [[1, 2.5]], [["a"]]),
        (dict[str, Town], [{"a": {"city": "b", "people": 2}}], [{"a": {}}]),
        (Route | None, [{"stops": [{"city": "a"}]}, None], [{"stops": [{}]}]),
        ("list[Stop]", [[{"city": "a"}]], [[1]]),
        (Literal[1, "a"] | bool, [1, "a", False], [2]),
        (Annotated[datetime.date, "The day"], ["2024-02-29"], [1]),
    ],
)
def test_annotations_mean_what_they_do_to_pydantic(model, annotation, good, bad):
    seen = []

    def tool(value: annotation, /):
        seen.append(value)
        return value

    schema = dunnock.declare_tool(tool)["function"]["parameters"]
    model.chat("Hi", tools=[tool], tool_choice="required", max_tokens=1)  # The library can enforce it.
    for value in good:
        jsonschema.validate({"value": value}, schema)
        [message] = dunnock.run_tools(call_of("tool", value=value), [tool])
        reference = pydantic.TypeAdapter(list[Stop] if isinstance(annotation, str) else annotation)
        expected = reference.validate_json(json.dumps(value))
        assert (seen[-1], type(seen[-1])) == (expected, type(expected))
        assert message["content"] == value or json.loads(message["content"]) == value
    for value in bad:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"value": value}, schema)


def test_what_is_bound_is_out_of_the_models_reach():
    def read(name: str, user: "Unimported"):  # noqa: F821
        """Reads a note.

        :param name: Its name.
        """
        return f"{user}/{name}"

    tool = functools.partial(read, user="me")
    properties = dunnock.declare_tool(tool)["function"]["parameters"]["properties"]
    assert properties == {"name": {"type": "string", "description": "Its name."}}
    assert dunnock.run_tools(call_of("read", name="a"), [tool])[0]["content"] == "me/a"
    for call, words in [
        (call_of("read", name="a", user="you"), "'user' is unknown"),
        (call_of("read"), "'name' is missing"),
        (call_of("write"), "'write', which is no function"),
    ]:
        with pytest.raises(dunnock.BadOutputError, match=words):
            dunnock.run_tools(call, [tool])


def test_what_cannot_be_a_tool_is_named(model):
    def of(annotation):
        def tool(value: annotation): ...

        return [tool]

    for tools, words in [
        (weather, "must be a list"),
        ([lambda: 1], "<lambda>"),
        (of(complex), "'value' of tool has the type complex"),
        (of(dict[int, str]), r"dict\[int, str\]"),
        (of(Annotated[int, pydantic.Field(ge=0)]), "use a Pydantic class"),
        (of(Town | Stop), "look alike"),
        (of("Unimported"), "Unimported"),
    ]:
        with pytest.raises(TypeError, match=words):
            model.chat("Hi", tools=tools)


def test_results_show_as_text(model):
    reply = model.chat("Hi")
    assert str(reply) == f"{reply[0]}" == "".join(map(str, model.stream_chat("Hi"))) == GREETING
    assert str(model.generate("#hello")) == GREETING
    assert str(model.decide("Hi", ["No.", GREETING])) == GREETING
    assert repr(model.chat("Think")) == "[Reply(text='Yes.', thinking='Hm, well.', finish_reason='stop')]"


def test_a_download_shows_a_bar_where_someone_watches(folder, monkeypatch, tmp_path):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    weights = files["model.safetensors"]
    size = int.from_bytes(weights[:8], "little")  # Spaces after the header make it worth a bar.
    padded = weights[8 : 8 + size] + b" " * 2_000_000
    files["model.safetensors"] = len(padded).to_bytes(8, "little") + padded + weights[8 + size :]
    notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})

    def load(stderr, cache, **options):
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / cache))
        with contextlib.redirect_stderr(stderr):
            dunnock.load("owner/name", threads=1, **options)
            print("|", file=sys.stderr, flush=True)
        return stderr

    with contextlib.closing(Hub()) as hub:
        hub.publish("owner/name", files)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        whole = "\rmodel.safetensors [####################] 100%   2.1/2.1 MB"
        assert load(notebook(), "a").getvalue().endswith(whole + "\n|\n")
        assert load(notebook(), "a").getvalue() == "|\n"
        assert load(notebook(), "b", progress=False).getvalue() == "|\n"
        assert load(notebook(), "c", progress=lambda *_: None).getvalue() == "|\n"
        assert load(io.StringIO(), "d").getvalue() == "|\n"
        assert whole in load(io.StringIO(), "e", progress=True).getvalue()
        ours, theirs = pty.openpty()
        with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal:
            load(terminal, "f")
            shown = b""
            while b"|" not in shown:
                shown += screen.read(4096)
        assert whole in shown.decode()
