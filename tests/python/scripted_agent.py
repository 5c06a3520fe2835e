"""What the tests of Responses, Anthropic's Messages and Ollama's API share: two tiny models, and one conversation."""

import contextlib
from typing import Literal

import pydantic
from served_models import client_of, serve, write_babbler, write_reciter
from tiny_models import END_ID, edit_json

# It shows all of a conversation. Its last word picks the reciter's script.
TEMPLATE = """
{%- if tools %}{{ tools | tojson }} Write <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call>{% endif %}
{%- for m in messages %}{{ m.role }}{{ m.tool_call_id }}:
{%- if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}{{ eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}assistant:{% if enable_thinking is false %}<think></think>{% endif %}
{%- set scripts = {'Think': '#think', 'Weather?': '#call', 'Twice': '#two', 'Patch': '#patch', 'Look': '#look',
  'Where?': '#where'} %}
{{- '#done' if messages[-1].role == 'tool' else scripts.get(messages[-1].content, '#hello') }}
{%- endif %}"""
SCRIPTS = [
    ["#hello", "Good", " day", ", you."],
    ["#think", "<think>", "Hm, ", "well.", "</think>", "Yes."],
    ["#call", "Wait.<tool_", 'call>{"name": "weather", "arguments": {"ci', 'ty": "Os', 'lo"}}</tool_call>'],
    [
        "#two",
        '<tool_call>{"name": "weather", "arguments": {"city": "Lima"}}</tool_call>',
        '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>',
    ],
    ["#patch", '<tool_call>{"name": "patch", "arguments": {"input": "a\\nb"}}</tool_call>'],
    ["#look", '<tool_call>{"name": "maps__weather", "arguments": {"city": "Oslo"}}</tool_call>'],
    ["#where", '{"city": "', 'Paris"}'],  # Only a schema makes a Place of it.
    ["#done", "It rains", " there."],
]
GREETING, FORECAST = "Good day, you.", "It rains there."
NO_END = {"logit_bias": {str(END_ID): -100}}


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Lima"]


PLACE = Place.model_json_schema()
FUNCTION = {"name": "weather", "description": "Tells the weather.", "parameters": PLACE}
ARGUMENTS = '{"city": "Oslo"}'

# In the shape of OpenAI's chat. The test of each protocol has the same in its own.
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is it wet in Oslo? ☂"},
    {
        "role": "assistant",
        "content": "I will look.",
        "reasoning_content": "A tool knows.",
        "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": "Rain"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "And in Lima?"},
]


def serve_reciter(dunnock, folder, *flags):
    edit_json(write_reciter(folder / "reciter", SCRIPTS) / "tokenizer_config.json", chat_template=TEMPLATE)
    return serve(dunnock, folder / "reciter", *flags)


def serve_babbler(dunnock, folder, *flags):
    edit_json(write_babbler(folder / "babbler") / "tokenizer_config.json", chat_template=TEMPLATE)
    return serve(dunnock, folder / "babbler", *flags)


def chat_reply(server, messages=HISTORY, **fields):
    """The text and the prompt's length from OpenAI's chat, with the seed 7 and at most 24 tokens.

    A later request finds all but one of that many tokens in the cache only if its prompt is the same.
    """
    fields = {"tools": [{"type": "function", "function": FUNCTION}], "seed": 7, "max_completion_tokens": 24} | fields
    answer = client_of(server).chat.completions.create(model="any", messages=messages, **fields)
    assert len(answer.choices[0].message.content) > 8
    return answer.choices[0].message.content, answer.usage.prompt_tokens


@contextlib.contextmanager
def shut_down_meanwhile(dunnock, folder):
    """Gives a babbler's server, and a function that reads a stream and ends the server after its first event."""
    with serve_babbler(dunnock, folder, "--drain", 0) as server:

        def read(events):
            next(events)
            server.process.terminate()
            list(events)

        yield server, read
