"""The model type `dunnock` for lm-evaluation-harness. Importing this module registers it.

The harness finds no plug-ins by itself, so `dunnock-eval` is its command with this module imported:

    dunnock-eval --model dunnock --model_args pretrained=HuggingFaceTB/SmolLM2-135M-Instruct --tasks hellaswag
"""

import random
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .errors import ContextOverflowError, InvalidArgumentError
from .model import load
from .session import Session

try:
    import lm_eval.models  # noqa: F401  The harness lists its own types only if it finds the registry empty.
    from lm_eval.api.model import TemplateLM
    from lm_eval.api.registry import register_model
    from lm_eval.models.utils import normalize_gen_kwargs
    from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
    from tqdm import tqdm
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: dunnock.harness needs `pip install lm_eval`", name=error.name) from None

_DEFAULT_NEW_TOKENS = 256
_AUTOMATIC_BATCH = 8


def _move_to(session: Session, tokens: list[int]) -> None:
    """Makes the session hold `tokens`, and computes only those that it does not share with them."""
    held = session.tokens
    shared = next((i for i, (a, b) in enumerate(zip(held, tokens, strict=False)) if a != b), None)
    shared = min(len(held), len(tokens)) if shared is None else shared
    session.rewind(shared)
    if shared < len(tokens):
        session.prefill(tokens[shared:])


@register_model("dunnock")
class DunnockLM(TemplateLM):  # type: ignore[misc]
    """Scores all choices of a question on one prefix, and reuses what a question shares with the one before.

    Args:
        pretrained: What `dunnock.load` takes, as are `quantize`, `threads` and `kv_type`.
        max_length: Longer inputs lose their start, as with the harness's `hf` type.
        add_bos_token: By default, a beginning-of-text token is added where the model asks for one.
        batch_size: How many answers are generated together. Scoring does not depend on it.
        device: Only "cuda" itself asks for a GPU, since the harness passes "cuda:0" when the user has named none.
    """

    def __init__(
        self,
        pretrained: str,
        quantize: Any = None,
        threads: int | None = None,
        max_length: int | None = None,
        add_bos_token: bool | None = None,
        enable_thinking: bool | None = None,
        batch_size: int | str = 1,
        max_batch_size: int | None = None,
        device: str = "cpu",
        kv_type: Any = "f16",
    ) -> None:
        super().__init__()
        # The harness's length leaves out the last token of a continuation, which is scored but never run.
        context = None if max_length is None else max_length + 1
        self.model = load(
            pretrained, quantize, threads, "cuda" if device == "cuda" else "cpu", context=context, kv_type=kv_type
        )
        self.max_length = self.model.context_limit - 1
        automatic = str(batch_size).startswith("auto")
        self.batch_size = (max_batch_size or _AUTOMATIC_BATCH) if automatic else int(batch_size)
        self._add_begin = add_bos_token
        self._thinking = enable_thinking

    @property
    def eot_token_id(self) -> int:
        return self.model.end_tokens[0]

    @property
    def prefix_token_id(self) -> int:
        begin = self.model.tokenizer.begin_token
        return self.eot_token_id if begin is None else begin

    @property
    def tokenizer_name(self) -> str:
        return self.model.name.replace("/", "__")

    def tok_encode(self, string: str, add_special_tokens: bool | None = None, **_: object) -> list[int]:
        wanted = self._add_begin if add_special_tokens is None else add_special_tokens
        tokens = self.model.tokenize(string, add_begin=wanted is None)
        begin = self.model.tokenizer.begin_token
        return [begin, *tokens] if wanted and begin is not None and tokens[:1] != [begin] else tokens

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        if isinstance(chat_template, str) and chat_template != "default":
            raise InvalidArgumentError(f"only the model's default chat template can be used, not {chat_template!r}")
        return self.model.chat_templates.get("default") if chat_template else None

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        text = self.model.render_chat(chat_history, open_reply=add_generation_prompt, thinking=self._thinking)
        if add_generation_prompt:
            return text
        # The last message is the start of an answer, so what the template closes it with must go.
        start = chat_history[-1]["content"]
        kept = start if start in text else start.strip()
        return text[: text.rindex(kept) + len(kept)]

    def _loglikelihood_tokens(
        self, requests: list[tuple[Any, list[int], list[int]]], disable_tqdm: bool = False, **_: object
    ) -> list[tuple[float, bool]]:
        questions: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, (_key, context, continuation) in enumerate(requests):
            room = self.max_length + 1 - len(continuation)
            if room < 1:
                raise ContextOverflowError(
                    f"a continuation has {len(continuation)} tokens, but the maximum length is {self.max_length}"
                )
            # A context of nothing but whitespace has moved into the continuation.
            questions[tuple(context[-min(room, self.max_length) :] or [self.prefix_token_id])].append(index)

        session = self.model.session()
        results: dict[int, tuple[float, bool]] = {}
        with tqdm(total=len(requests), disable=disable_tqdm, desc="Running loglikelihood requests") as bar:
            # Sorted, questions that start with the same examples follow one another.
            for prefix, indices in sorted(questions.items()):
                _move_to(session, list(prefix))
                for index, score in zip(indices, session.score(requests[i][2] for i in indices), strict=True):
                    results[index] = (score.logprob, score.greedy)
                    if (key := requests[index][0]) is not None:
                        self.cache_hook.add_partial("loglikelihood", key, results[index])
                bar.update(len(indices))
        return [results[index] for index in range(len(requests))]

    def loglikelihood_rolling(self, requests: list[Any], disable_tqdm: bool = False) -> list[float]:
        totals = []
        for request in tqdm(requests, disable=disable_tqdm, desc="Running loglikelihood_rolling requests"):
            tokens = self.tok_encode(request.args[0])
            windows = get_rolling_token_windows(tokens, self.prefix_token_id, self.max_length, context_len=1)
            pairs = [(None, context, rest) for context, rest in map(make_disjoint_window, windows)]
            parts = self._loglikelihood_tokens(pairs, disable_tqdm=True)
            totals.append(sum(logprob for logprob, _ in parts))
            self.cache_hook.add_partial("loglikelihood_rolling", request.args, totals[-1])
        return totals

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        # Seeds are drawn in order, from the generator that the harness seeds, so the batch size changes no answer.
        jobs = [self._prompt_and_options(*request.args[:2]) for request in requests]
        own, ended = threading.local(), threading.Event()
        sessions: list[Session] = []

        def answer(job: tuple[list[int], dict[str, Any]]) -> str:
            if not hasattr(own, "session"):
                own.session = self.model.session()
                sessions.append(own.session)
            _move_to(own.session, job[0])
            return "" if ended.is_set() else str(own.session.decode(**job[1]).text)

        answers = []
        with ThreadPoolExecutor(self.batch_size) as pool:  # The model batches the sessions of all threads.
            try:
                texts = tqdm(pool.map(answer, jobs), "Running generate_until requests", len(jobs), disable=disable_tqdm)
                for request, text in zip(requests, texts, strict=True):
                    answers.append(text)
                    self.cache_hook.add_partial("generate_until", request.args, text)
            finally:
                ended.set()
                pool.shutdown(wait=False, cancel_futures=True)
                for session in sessions:
                    session.cancel()
        return answers

    def _prompt_and_options(self, context: str, settings: dict[str, Any]) -> tuple[list[int], dict[str, Any]]:
        options = dict(normalize_gen_kwargs(settings, _DEFAULT_NEW_TOKENS))
        if options.pop("num_beams", 1) != 1:
            raise InvalidArgumentError("dunnock has no beam search")
        options["max_tokens"] = options.pop("max_gen_toks")
        options["stop"] = [stop for stop in options.pop("until") if stop]
        if not options.pop("do_sample"):
            options["temperature"] = 0
        room = self.max_length - options["max_tokens"]
        if room < 1:
            raise ContextOverflowError(
                f"{options['max_tokens']} new tokens leave no room for a prompt in the length of {self.max_length}"
            )
        prompt = self.tok_encode(context)[-room:] or [self.prefix_token_id]
        # A stated min-p turns dunnock's default sampling off, so a task samples as it does with the `hf` type.
        return prompt, {"seed": random.getrandbits(32), "logprobs": False, "min_p": 0} | options


def main() -> None:
    from lm_eval.__main__ import cli_evaluate

    cli_evaluate()


if __name__ == "__main__":
    main()
