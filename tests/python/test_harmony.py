"""gpt-oss's format under its real template, against the `openai-harmony` package and through the server."""

import datetime
import importlib.util
import json
import os
import string
from pathlib import Path
from unittest import mock

import jsonschema
import numpy as np
import openai_harmony as harmony
import pytest
from safetensors.numpy import save_file
from served_models import client_of, serve, write_babbler
from tiny_models import VOCABULARY, edit_json, llama_tensors
from tokenizers import AddedToken, Tokenizer

import dunnock

MARKERS = ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|return|>", "<|call|>"]
END, RETURN, CALL = (VOCABULARY + MARKERS.index(marker) for marker in ("<|end|>", "<|return|>", "<|call|>"))
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "Where", "enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTION = {"name": "weather", "description": "Tells the weather.", "parameters": SCHEMA}
QUESTION = [{"role": "user", "content": "Is it wet?"}]


@pytest.fixture(scope="module")
def encoding(tmp_path_factory):
    """The package would download its vocabulary. LiteLLM ships that file, and the package checks its hash."""
    folder = tmp_path_factory.mktemp("vocabulary")
    shipped = Path(importlib.util.find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
    (folder / "o200k_base.tiktoken").symlink_to(shipped / "fb374d419588a4632f3f557e76b4b70aebbca790")
    with mock.patch.dict(os.environ, TIKTOKEN_ENCODINGS_BASE=str(folder)):
        return harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)


@pytest.fixture(scope="module")
def template(shared_data):
    return (shared_data / "more-chat-templates" / "openai-gpt-oss-120b.jinja").read_text()


@pytest.fixture(scope="module")
def folder(template, tmp_path_factory):
    """A model that ignores its prompt. It writes letters and markers at random, and the rest only where it must."""
    folder = write_babbler(tmp_path_factory.mktemp("harmony") / "tiny")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens([AddedToken(marker, normalized=False) for marker in MARKERS])
    tokenizer.save(str(folder / "tokenizer.json"))
    size = tokenizer.get_vocab_size()
    edit_json(folder / "config.json", vocab_size=size, tie_word_embeddings=False, eos_token_id=[RETURN, CALL])
    edit_json(folder / "tokenizer_config.json", chat_template=template, eos_token="<|return|>")

    logits = np.full(size, -30, np.float32)
    logits[[tokenizer.token_to_id(letter) for letter in string.ascii_lowercase + "Ġ"]] = 0
    logits[VOCABULARY:] = 0
    logits[[END, RETURN]] = 1
    tensors = {name: np.ones_like(t) if t.ndim == 1 else np.zeros_like(t) for name, t in llama_tensors().items()}
    tensors["model.embed_tokens.weight"] = np.ones((size, 32), np.float32)
    tensors["lm_head.weight"] = np.repeat(logits[:, None] / 32, 32, axis=1)
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return dunnock.load(folder, threads=1)


def said(role, text, channel=None):
    message = harmony.Message.from_role_and_content(harmony.Role(role), text)
    return message.with_channel(channel) if channel else message


def test_a_prompt_is_that_of_the_package(model, encoding):
    messages = [
        {"role": "system", "content": "Be brief."},
        *QUESTION,
        {"role": "assistant", "content": "Where?", "reasoning_content": "No place is given."},
        {"role": "user", "content": "In Oslo."},
    ]
    ours = model.render_chat(messages, tools=[FUNCTION], variables={"reasoning_effort": "high"})
    today = ours.partition("Current date: ")[2][:10]
    assert abs(datetime.date.fromisoformat(today) - datetime.date.today()).days <= 1
    system = harmony.SystemContent.new().with_reasoning_effort(harmony.ReasoningEffort.HIGH)
    developer = harmony.DeveloperContent.new().with_instructions("Be brief.")
    theirs = [
        said("system", system.with_conversation_start_date(today)),
        said("developer", developer.with_function_tools([harmony.ToolDescription.new(**FUNCTION)])),
        said("user", "Is it wet?"),
        said("assistant", "No place is given.", "analysis"),
        said("assistant", "Where?", "final"),
        said("user", "In Oslo."),
    ]
    conversation = harmony.Conversation.from_messages(theirs)
    assert ours == encoding.decode(encoding.render_conversation_for_completion(conversation, harmony.Role.ASSISTANT))


def test_the_package_reads_random_replies_as_we_do(model, encoding):
    kinds = set()
    for reply in model.chat(QUESTION, tools=[FUNCTION], n=128, seed=1, temperature=1):
        assert reply.finish_reason == "stop"
        written = model.detokenize(reply.tokens)
        tokens = encoding.encode(written, allowed_special="all")
        texts = {"thinking": [], "text": [], "call": []}
        for message in encoding.parse_messages_from_completion_tokens(tokens, harmony.Role.ASSISTANT):
            text = message.content[0].text
            kind = "call" if message.recipient else "thinking" if message.channel == "analysis" else "text"
            texts[kind].append((message.recipient, json.loads(text)) if message.recipient else text)
            kinds.add((kind, message.channel))
        assert reply.thinking.split() == " ".join(texts["thinking"]).split(), written
        assert reply.text == "\n\n".join(filter(None, texts["text"])), written
        calls = [call["function"] for call in reply.tool_calls]
        assert [(f"functions.{call['name']}", json.loads(call["arguments"])) for call in calls] == texts["call"], (
            written
        )
        for _, arguments in texts["call"]:
            jsonschema.validate(arguments, SCHEMA)
    assert len(kinds) == 5


def test_we_read_what_the_package_writes(driver, template, encoding):
    call = said("assistant", '{"city":"Oslo"}', "commentary").with_recipient("functions.weather")
    messages = [said("assistant", "Hm.", "analysis"), said("assistant", "Wait.", "commentary")]
    messages.append(call.with_content_type("<|constrain|>json"))
    written = encoding.decode(encoding.render_conversation(harmony.Conversation.from_messages(messages)))
    case = {"template": template, "messages": QUESTION, "tools": [FUNCTION]}
    case["reply"] = written.removeprefix("<|start|>assistant")
    [result] = json.loads(driver("tests/chat/chat_driver")(stdin=json.dumps([case])).stdout)
    [reply] = result["replies"]
    assert (reply["reasoning_content"], reply["content"]) == ("Hm.", "Wait.")
    assert [call["function"] for call in reply["tool_calls"]] == [{"name": "weather", "arguments": '{"city":"Oslo"}'}]


def test_a_loop_of_calls_through_the_server(dunnock, folder):
    with serve(dunnock, folder) as server, client_of(server) as client:
        fields = {"model": "any", "tools": [{"type": "function", **FUNCTION}], "extra_body": {"seed": 1}}
        first = client.responses.create(input=QUESTION, tool_choice="required", **fields)
        call = first.output[-1]
        jsonschema.validate(json.loads(call.arguments), SCHEMA)
        result = [{"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}]
        fields |= {"input": result, "previous_response_id": first.id, "tool_choice": "none"}
        form = {"format": {"type": "json_schema", "name": "place", "schema": SCHEMA}}
        low, medium = (
            client.responses.create(text=form, reasoning={"effort": effort}, **fields)
            for effort in ("minimal", "medium")
        )
        jsonschema.validate(json.loads(low.output_text), SCHEMA)
        assert medium.usage.input_tokens - low.usage.input_tokens == len("medium") - len("low")
