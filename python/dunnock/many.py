"""Decisions, and the calls that take a list of inputs."""

import json
from collections.abc import Iterable, Mapping
from typing import Unpack

from . import _core
from ._inputs import Input, Progress, as_list, native_input, native_json, native_text
from .conversation import Messages, as_messages, as_replies
from .model_base import ModelBase
from .options import ChatOptions, DecodeOptions, TemplateOptions, native_options, schema_class
from .results import Candidate, Choice, Decision, Generation, Reply


class ManyInputs(ModelBase):
    """The part of `Model` that decides, and that runs many inputs together.

    Results are in the order of the inputs, and each has the bits that a call of its own would give. A start that
    inputs share is computed once. Every input is checked before any is run, and an error names its index. `parallel` is
    the most inputs in one step, 32 by default, and `progress` is told how many inputs of how many are done.
    """

    def decide(
        self,
        question: Messages,
        choices: Iterable[str],
        *,
        template: str | None = None,
        **options: Unpack[TemplateOptions],
    ) -> Decision:
        """How probable each choice is as the whole reply to a question or to messages. Nothing is sampled."""
        decider = self._decider(choices, template, options)
        return _as_decision(decider.decide(native_json(as_messages(question, options.get("system")))))

    def decide_many(
        self,
        questions: Iterable[Messages],
        choices: Iterable[str],
        *,
        template: str | None = None,
        parallel: int | None = None,
        progress: Progress | None = None,
        **options: Unpack[TemplateOptions],
    ) -> list[Decision]:
        """`decide` for each question, with the same choices."""
        decider = self._decider(choices, template, options)
        texts = _native_conversations(questions, options.get("system"), "the questions")
        return [_as_decision(one) for one in _core.decide_many(self._runnable(), decider, texts, parallel, progress)]

    def generate_many(
        self,
        prompts: Iterable[Input],
        *,
        parallel: int | None = None,
        progress: Progress | None = None,
        **options: Unpack[DecodeOptions],
    ) -> list[Generation[Candidate]]:
        """`generate` for each raw prompt."""
        native = native_options(options, DecodeOptions.__optional_keys__, self)
        inputs = [native_input(prompt) for prompt in as_list(prompts, "the prompts")]
        results = _core.generate_many(self._runnable(), inputs, native, parallel, progress)
        schema = schema_class(options)
        return [Generation((Candidate(**one) for one in result["candidates"]), result, schema) for result in results]

    def chat_many(
        self,
        conversations: Iterable[Messages],
        *,
        template: str | None = None,
        parallel: int | None = None,
        progress: Progress | None = None,
        **options: Unpack[ChatOptions],
    ) -> list[Generation[Reply]]:
        """`chat` for each conversation, which is a list of messages or the user's text."""
        native = native_options(options, ChatOptions.__optional_keys__, self, template)
        texts = _native_conversations(conversations, options.get("system"), "the conversations")
        results = _core.chat_many(self._runnable(), texts, native, parallel, progress)
        return [as_replies(result, schema_class(options)) for result in results]

    def _decider(self, choices: Iterable[str], template: str | None, options: TemplateOptions) -> _core.Decider:
        texts = [native_text(choice, "a choice") for choice in as_list(choices, "the choices")]
        native = native_options(options, TemplateOptions.__optional_keys__, template=template)
        return _core.decider(self._runnable(), texts, native)


def _native_conversations(conversations: Iterable[Messages], system: str | None, name: str) -> list[str]:
    given = as_list(conversations, name)
    if any(isinstance(one, Mapping) for one in given):
        raise TypeError(f"each of {name} must be a text or a list of messages, not one message")
    return [native_json(as_messages(one, system)) for one in given]


def _as_decision(text: str) -> Decision:
    fields = json.loads(text)
    return Decision(fields["choice"], [Choice(one["text"], float(one["probability"])) for one in fields["choices"]])
