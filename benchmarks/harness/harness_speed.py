"""Times lm-evaluation-harness's `hf` model type in float32 against `dunnock`, on the task in tasks/.

Only the answering of the task's requests is timed, and not loading.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
from lm_eval.api.registry import get_model
from lm_eval.tasks import TaskManager

from dunnock.harness import DunnockLM


def requests_of(questions: int) -> list[Any]:
    manager = TaskManager(include_path=str(Path(__file__).parent / "tasks"), include_defaults=False)
    task = manager.load("bird_survey")["tasks"]["bird_survey"]
    task.build_all_requests(limit=questions)
    return list(task.instances)


def timed(name: str, model: Any, requests: list[Any]) -> tuple[float, list[float]]:
    start = time.perf_counter()
    results = model.loglikelihood(requests)
    seconds = time.perf_counter() - start
    print(f"{name:<24}{seconds:7.2f} s{len(requests) / seconds:8.1f} requests/s", flush=True)
    return seconds, [logprob for logprob, _ in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=int, default=4)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    requests = requests_of(options.questions)
    peer = get_model("hf")(pretrained=options.model, dtype="float32", device="cpu")
    peer.loglikelihood(requests[:1])
    runs = []
    for size in options.batch_sizes:
        peer.batch_size_per_gpu = size
        runs.append(timed(f"hf, batch size {size}", peer, requests))
    best_seconds, expected = min(runs)

    for quantize in ("none", "q8_0"):
        ours = DunnockLM(options.model, quantize, options.threads)
        ours.loglikelihood(requests[:1])
        seconds, logprobs = timed(f"dunnock, quantize={quantize}", ours, requests)
        error = max(abs(a - b) for a, b in zip(logprobs, expected, strict=True))
        print(f"  {best_seconds / seconds:.1f} times as fast as hf at its best; largest difference {error:.4f}")


if __name__ == "__main__":
    main()
