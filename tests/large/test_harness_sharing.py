"""What the prefix cache's blocks cost lm-evaluation-harness, counted in computed tokens."""

import re
from pathlib import Path

from lm_eval.models.openai_completions import LocalCompletionsAPI
from served_models import serve, write_babbler

from benchmarks.harness.tasks.bird_survey import question

MANUAL = Path(__file__).parents[2] / "docs" / "server.md"


def test_sharing_in_blocks_costs_little_at_the_batch_size_of_the_manual(dunnock, tmp_path):
    # One character is one token. The questions end at every place in a block.
    requests = [
        (None, list(f"{number} {one['question'][-100 - number % 64 :]}".encode()), list(choice.encode()))
        for number in range(256)
        for one in [question(number)]
        for choice in one["choices"]
    ]
    model = write_babbler(tmp_path / "tiny")

    def computed_tokens(batch_size):
        with serve(dunnock, model) as server:
            harness = LocalCompletionsAPI(base_url=f"{server.url}/v1/completions", batch_size=batch_size)
            usages, call = [], harness.model_call

            def counted(**arguments):
                answer = call(**arguments)
                usages.append(answer["usage"])
                return answer

            harness.model_call = counted
            harness._loglikelihood_tokens(requests)
        return sum(usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)

    # In one request, every prompt shares to the token.
    least = computed_tokens(len(requests))
    manual = computed_tokens(int(re.search(r"--batch_size (\d+)", MANUAL.read_text())[1]))
    assert least < manual <= 1.1 * least
