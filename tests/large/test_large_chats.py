"""Chats whose pictures take hundreds of megabytes."""

import json

from PIL import Image

import dunnock as package


def test_a_chat_that_could_not_be_loaded_does_not_replace_a_saved_one(dunnock, multimodal, tmp_path):
    picture, chat = tmp_path / "picture.png", tmp_path / "chat"
    Image.new("RGB", (90, 60)).save(picture)
    picture.write_bytes(picture.read_bytes().ljust(51 << 20, b"\0"))
    lines = ["Hello", f"/save {chat}", *[f"/image {picture}"] * 4, "What are they?", f"/save {chat}"]
    done = dunnock("chat", multimodal, "--max-tokens", 1, stdin="\n".join(lines), status=1)
    assert "/load reads up to 268435456" in done.stderr
    assert len(json.loads(chat.read_text())) == 2


def test_a_message_takes_the_pixels_of_six_phone_photos(multimodal):
    photos = [Image.new("RGB", (4032, 3024), (shade, 0, 0)) for shade in range(6)]
    model = package.load(multimodal)
    one, six = (model.chat([*some, "What is it?"], max_tokens=1).prompt_tokens for some in (photos[:1], photos))
    none = model.chat("What is it?", max_tokens=1).prompt_tokens
    assert six - none == 6 * (one - none)
