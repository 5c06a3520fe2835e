"""Pictures and sound through the command line, Python and each protocol's own client, which must all agree."""

import base64
import io
import json
import pickle
import socket
from pathlib import Path

import anthropic
import numpy as np
import ollama
import openai
import pytest
import soundfile
from PIL import Image
from served_models import client_of, serve, write_babbler
from tower_models import RATE, draw_picture, make_sound

import dunnock as package
from dunnock import Media

PICTURE, OTHER, SOUND = draw_picture(90, 60), draw_picture(90, 60, seed=1), make_sound(0.4)
QUESTION = "What is it?"
# A tiny model repeats one token if it is greedy, whatever it has seen.
DRAW = {"temperature": 1, "seed": 1}
OPTIONS = DRAW | {"max_tokens": 24}
RESPONSE = {"model": "any", "max_output_tokens": 24, "extra_body": DRAW}
OLLAMA = DRAW | {"num_predict": 24}
FLAGS = ["--max-tokens", 24, "--temperature", 1, "--seed", 1]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    PICTURE.save(folder / "a picture.png")
    OTHER.save(folder / "other.png")
    soundfile.write(folder / "sound.wav", (SOUND * 32768).astype(np.int16), RATE)
    return folder / "a picture.png", folder / "other.png", folder / "sound.wav"


@pytest.fixture(scope="module")
def model(multimodal):
    return package.load(multimodal, threads=1)


@pytest.fixture(scope="module")
def server(dunnock, multimodal):
    with serve(dunnock, multimodal) as running:
        yield running


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("blind") / "model")


@pytest.fixture(scope="module")
def answer(model, files):
    """The answer to the question after some files. It depends on each of them, or these tests would show nothing."""

    def ask(*media, seed=1):
        return model.chat([*media, QUESTION] if media else QUESTION, **OPTIONS | {"seed": seed})[0]

    assert len({ask(*media).text for media in [(), *zip(files), files]}) == 5
    return ask


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def data_url(path):
    return f"data:image/png;base64,{encoded(path)}"


def test_run_takes_files_and_standard_input(dunnock, multimodal, files, answer):
    picture, other, sound = files
    flags = ["--audio", sound, "--image", "-", "--image", other]
    [reply] = dunnock.json("run", multimodal, QUESTION, *flags, *FLAGS, stdin=picture.read_bytes())["candidates"]
    np.testing.assert_array_equal(np.float32(reply["logprobs"]), answer(*files).logprobs)
    assert dunnock("run", multimodal, "--image", picture, *FLAGS, stdin=QUESTION).stdout == answer(picture).text + "\n"
    assert dunnock("run", multimodal, "--image", picture, *FLAGS).stdout


def test_raw_prompts_and_saved_sessions(dunnock, multimodal, model, files, tmp_path):
    expected = model.generate([Media(files[0]), "It is"], **OPTIONS)[0].tokens
    saved = tmp_path / "seen.session"
    dunnock("run", multimodal, "--raw", "--image", files[0], "--max-tokens", 0, "--save-session", saved)
    for flags in ["--raw", "--image", files[0]], ["--load-session", saved]:
        assert dunnock.json("run", multimodal, "It is", *flags, *FLAGS)["candidates"][0]["tokens"] == expected


def test_score_and_decide(dunnock, multimodal, model, server, files, tmp_path):
    picture, choices = files[0], ["yes", "no"]
    chat = tmp_path / "chat.json"
    chat.write_text(json.dumps(user(QUESTION)))
    messages = user({"type": "image_url", "image_url": {"url": data_url(picture)}}, QUESTION)

    def post(route, **body):
        return client_of(server).post(route, body={"messages": messages} | body, cast_to=object)

    expected = [np.float32(score.logprob) for score in model.score_chat(messages, choices)]
    assert expected != [np.float32(score.logprob) for score in model.score_chat(QUESTION, choices)]
    printed = dunnock.json("score", multimodal, "--messages", chat, "--image", picture, *choices)
    for result in printed, post("/score", targets=choices):
        assert [np.float32(target["logprob"]) for target in result["targets"]] == expected

    session = model.session()
    session.prefill(Media(picture))
    [printed] = dunnock.json("score", multimodal, "--image", picture, "yes")["targets"]
    assert np.float32(printed["logprob"]) == np.float32(session.score(["yes"])[0].logprob)

    expected = [choice.probability for choice in model.decide(messages, choices).choices]
    assert expected != [choice.probability for choice in model.decide(QUESTION, choices).choices]
    printed = dunnock.json("decide", multimodal, QUESTION, "--image", picture, "--choice", "yes", "--choice", "no")
    for result in printed, post("/decide", choices=choices):
        assert [choice["probability"] for choice in result["choices"]] == expected


def test_chat_attaches_takes_back_saves_and_loads(dunnock, multimodal, files, answer, tmp_path):
    picture, other, sound = files
    dragged = str(picture).replace(" ", "\\ ")
    lines = [f"/image {other}", "/undo", f"/image {dragged}", f"/audio '{sound}'", QUESTION, f"/save {tmp_path}/chat"]
    lines += [f"/image {other}", "/clear", QUESTION, f"/load {tmp_path}/chat", "/retry"]
    replies = [answer(picture, sound), answer(), answer(picture, sound, seed=2)]
    printed = dunnock("chat", multimodal, *FLAGS, stdin="\n".join(lines)).stdout
    assert printed == "".join(reply.text + "\n" for reply in replies)


def test_the_command_line_names_what_is_wrong(dunnock, multimodal, blind, files):
    picture, _, sound = files
    for flags, message in [
        (["--image", sound], "sound.wav is a sound, not a picture"),
        (["--audio", picture], "picture.png is a picture, not a sound"),
        (["--image", "absent.png"], "absent.png"),
        (["--image", picture] * 65, "the limit of 64"),
        (["--image", picture, "--mmproj", "absent.gguf"], "cannot open absent.gguf"),
    ]:
        assert message in dunnock.error("run", multimodal, QUESTION, *flags)
    assert "pictures" in dunnock.error("run", blind, QUESTION, "--image", picture)
    assert "pictures" in dunnock.error("chat", blind, stdin=f"/image {picture}")


def test_python_takes_a_picture_in_every_form(model, files, answer):
    path, pixels = files[0], np.array(PICTURE)
    turned = io.BytesIO()
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.rotate(90, expand=True).save(turned, "PNG", exif=exif)
    bare = [path.read_bytes(), io.BytesIO(path.read_bytes()), PICTURE, Image.open(turned), Media(str(path))]
    bare += [pixels, pixels / 255, np.asfortranarray(pixels), pixels.transpose(2, 0, 1), PICTURE.convert("RGBA")]
    shaped = [{"type": "image", key: path} for key in ("image", "path", "url")]
    shaped += [{"type": "image_url", "image_url": {"url": url}} for url in (path, data_url(path), PICTURE)]
    shaped += [{"type": "image", "image": data_url(path)}, {"type": "input_image", "image_url": pixels}]
    chats = [user(part, QUESTION) for part in bare + shaped]
    chats += [[{"role": "user", "content": QUESTION, "images": [one]}] for one in (path, encoded(path), PICTURE)]
    expected = answer(path).logprobs
    for number, replies in enumerate(model.chat_many(chats, **OPTIONS)):
        assert replies[0].logprobs == expected, number

    grey = pixels[..., 0]
    assert Media(grey) == Media(grey[..., None].repeat(3, 2)) == Media(Image.fromarray(grey.astype(np.uint16) * 257))
    assert Media(np.zeros((5, 5, 4), np.uint8)) == Media(np.ones((5, 5)))


def test_a_message_of_plain_json_opens_no_file(model, files):
    for name in str(files[0]), files[0].as_uri():
        parts = [{"type": "image", "image": name}, {"type": "image_url", "image_url": {"url": name}}]
        for chat in [*(user(part, QUESTION) for part in parts), [{"role": "user", "content": "", "images": [name]}]]:
            with pytest.raises(package.Error, match=r"Path|URL|base64"):
                model.chat(chat, **OPTIONS)


def test_python_takes_a_sound_in_every_form(model, files, answer):
    arrays = [
        SOUND,
        SOUND.astype(float),
        (SOUND * 32768).astype(np.int16),
        np.stack([SOUND] * 2),
        np.stack([SOUND] * 2, 1),
    ]
    [sound] = {Media(array, sample_rate=RATE) for array in arrays}
    assert (sound.kind, pickle.loads(pickle.dumps(sound))) == ("audio", sound)
    np.testing.assert_array_equal(soundfile.read(io.BytesIO(bytes(sound)), dtype="float32")[0], SOUND)
    for part in [
        sound,
        {"type": "audio", "audio": SOUND, "sampling_rate": RATE},
        {"type": "audio", "audio": {"array": SOUND, "sampling_rate": RATE}},
        {"type": "input_audio", "input_audio": {"data": encoded(files[2]), "format": "wav"}},
    ]:
        assert model.chat(user(part, QUESTION), **OPTIONS)[0].logprobs == answer(files[2]).logprobs


def test_a_conversation_outlasts_its_files(model, tmp_path):
    PICTURE.save(path := tmp_path / "gone.png")
    chat = model.conversation()
    first = chat.send([path, QUESTION], **OPTIONS)
    path.unlink()
    again = model.conversation(json.loads(json.dumps(chat.messages)))
    reply = chat.send("More.", **OPTIONS)
    assert reply[0].logprobs == again.send("More.", **OPTIONS)[0].logprobs
    assert reply.timing.prefill_tokens <= reply.prompt_tokens - first.prompt_tokens
    assert "<|image|>What is it?" in model.render_chat(chat.messages)


def test_python_names_what_is_wrong(model, blind):
    for source, rate, error, message in [
        (SOUND, None, package.InvalidArgumentError, "a sound needs a sample_rate"),
        (SOUND * 32768, RATE, package.InvalidArgumentError, "full scale is from -1 to 1"),
        (SOUND, 0, package.InvalidArgumentError, "a sample rate of 0"),
        (np.full((4, 4), 200.0), None, package.InvalidArgumentError, "from 0 to 1"),
        (np.zeros((0, 4), np.uint8), None, package.InvalidArgumentError, "no pixels"),
        (b"%PDF-1.4", None, package.UnsupportedError, "a PDF document"),
        (Path("absent.png"), None, package.NotFoundError, "absent.png"),
        (5, None, TypeError, "not int"),
    ]:
        with pytest.raises(error, match=message):
            Media(source, sample_rate=rate)
    text_only = package.load(blind)
    assert (model.modalities, text_only.modalities) == (["text", "image", "audio"], ["text"])
    with pytest.raises(package.UnsupportedError, match="pictures"):
        text_only.chat([PICTURE, QUESTION])


def ask_chat(server, url):
    parts = user({"type": "image_url", "image_url": {"url": url, "detail": "low"}}, {"type": "text", "text": QUESTION})
    return client_of(server).chat.completions.create(model="any", messages=parts, **OPTIONS).choices[0].message.content


def ask_responses(server, url):
    parts = user({"type": "input_image", "image_url": url, "detail": "auto"}, {"type": "input_text", "text": QUESTION})
    return client_of(server).responses.create(input=parts, **RESPONSE).output_text


def ask_anthropic(server, url):
    source = {"type": "url", "url": url}
    if url.startswith("data:"):
        source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
    parts = user({"type": "image", "source": source}, {"type": "text", "text": QUESTION})
    with anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0) as client:
        return client.messages.create(model="any", messages=parts, max_tokens=24, extra_body=DRAW).content[0].text


def ask_ollama(server, url):
    """Not through Ollama's client, which would read a path by itself."""
    body = {"prompt": QUESTION, "images": [url], "stream": False, "options": OLLAMA}
    status, answer = server.request("/api/generate", body)
    if status == 400:
        raise ollama.ResponseError(answer.decode(), status)
    return json.loads(answer)["response"]


REFUSALS = (openai.BadRequestError, anthropic.BadRequestError, ollama.ResponseError)
ASKERS = [ask_chat, ask_responses, ask_anthropic, ask_ollama]


@pytest.mark.parametrize("ask", ASKERS)
def test_each_protocol_gives_the_same_answer(server, files, answer, ask):
    for picture in files[:2]:
        assert ask(server, data_url(picture)) == answer(picture).text


@pytest.mark.parametrize("ask", ASKERS)
def test_the_server_fetches_no_url_and_opens_no_path(server, files, ask):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        for url in f"http://127.0.0.1:{ours.getsockname()[1]}/a.png", str(files[1]), files[1].as_uri():
            with pytest.raises(REFUSALS, match="no URL is fetched and no file is opened"):
                ask(server, url)
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()
    with pytest.raises(REFUSALS, match="is cut short"):
        ask(server, data_url(files[0])[:222])
    with pytest.raises(REFUSALS, match="not base64"):
        ask(server, "data:image/png;base64,?")


def test_a_model_without_the_tower_says_so(dunnock, blind, files):
    with serve(dunnock, blind) as server:
        for ask in ASKERS:
            with pytest.raises(REFUSALS, match="pictures"):
                ask(server, data_url(files[0]))


def test_sound_and_order_in_the_server(server, model, files):
    picture, _, sound = files
    expected = model.chat(["Hear", sound, "and see", picture], **OPTIONS).text
    heard = {"type": "input_audio", "input_audio": {"data": encoded(sound), "format": "wav"}}
    hear, see = ({"type": "text", "text": text} for text in ("Hear", "and see"))
    client = client_of(server)
    parts = user(hear, heard, see, {"type": "image_url", "image_url": {"url": data_url(picture)}})
    assert client.chat.completions.create(model="any", messages=parts, **OPTIONS).choices[0].message.content == expected
    parts = user(hear, heard, see, {"type": "input_image", "image_url": data_url(picture)})
    assert client.responses.create(input=parts, **RESPONSE).output_text == expected


def test_a_stored_response_keeps_its_picture(server, model, files):
    chat = model.conversation()
    chat.send([files[0]], **OPTIONS)
    responses = client_of(server).responses
    first = responses.create(input=user({"type": "input_image", "image_url": data_url(files[0])}), **RESPONSE)
    second = responses.create(input=QUESTION, previous_response_id=first.id, **RESPONSE)
    assert second.output_text == chat.send(QUESTION, **OPTIONS).text
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens - 1


def test_a_tool_may_give_a_picture(server, model, files):
    source = {"type": "base64", "media_type": "image/png", "data": encoded(files[0])}
    result = {
        "type": "tool_result",
        "tool_use_id": "a",
        "is_error": True,
        "content": [{"type": "image", "source": source}],
    }
    call = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    messages = [*user({"type": "text", "text": "Look."}), {"role": "assistant", "content": [call]}, *user(result)]
    with anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0) as client:
        told = client.messages.create(model="any", messages=messages, max_tokens=24, extra_body=DRAW).content[0].text
    items = [
        {"role": "user", "content": "Look."},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "Error: "}]},
    ]
    items[-1]["output"].append({"type": "input_image", "image_url": data_url(files[0])})
    response = client_of(server).responses.create(input=items, **RESPONSE)
    messages[1:] = [
        {"role": "assistant", "tool_calls": [{"id": "a", "name": "look", "arguments": "{}"}]},
        {"role": "tool", "tool_call_id": "a", "content": ["Error: ", files[0]]},
    ]
    assert told == response.output_text == model.chat(messages, **OPTIONS).text


def test_ollamas_client(server, files, answer):
    with ollama.Client(server.url) as client:
        assert {"vision", "audio"} <= set(client.show("any").capabilities)
        reply = client.chat("any", [{"role": "user", "content": QUESTION, "images": files}], options=OLLAMA)
        assert reply.message.content == answer(*files).text
        first = client.generate("any", QUESTION, images=[files[0]], options=OLLAMA)
        assert first.response == answer(files[0]).text
        with pytest.raises(ollama.ResponseError, match="cannot hold a picture"):
            client.generate("any", "More.", context=first.context, options=OLLAMA)
        with pytest.raises(ollama.ResponseError, match="raw"):
            client.generate("any", QUESTION, images=[files[0]], raw=True)


def test_a_phones_photo_fits_in_a_request(server, model):
    photo = bytes(Media(np.zeros((1500, 2000, 3), np.uint8)))
    url = f"data:image/x-portable-pixmap;base64,{base64.b64encode(photo).decode()}"
    assert len(url) > 8_000_000
    assert ask_chat(server, url) == model.chat([photo, QUESTION], **OPTIONS).text
    [listed] = server.json("/v1/models")["data"]
    assert (listed["images"], listed["audio"]) == (True, True)
