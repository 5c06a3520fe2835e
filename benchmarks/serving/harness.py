"""Runs a multiple-choice task of lm-evaluation-harness through the server, and through the harness's own back end."""

import argparse
import sys
from pathlib import Path

import lm_eval
from lm_eval.tasks import TaskManager

from .launch import launch

TASKS = Path(__file__).parents[1] / "harness" / "tasks"
TASK = "bird_survey"
TOLERANCE = 0.05


def likelihoods(kind: str, arguments: dict[str, object], questions: int | None) -> list[tuple[float, bool]]:
    """For each choice of each question, its log-likelihood and whether it is the model's greedy one."""
    results = lm_eval.simple_evaluate(
        model=kind,
        model_args=arguments,
        tasks=[TASK],
        task_manager=TaskManager(include_path=str(TASKS), include_defaults=False),
        limit=questions,
        batch_size=4,
        device="cpu",
        bootstrap_iters=0,
    )
    samples = sorted(results["samples"][TASK], key=lambda sample: sample["doc_id"])
    return [choice for sample in samples for choice in sample["filtered_resps"]]


def differences(dunnock: Path, model: str, questions: int | None, *flags: object) -> list[float]:
    """How far each log-likelihood from the server is from that of transformers in float32."""
    with launch([dunnock, "serve", model, "--port", "{port}", *flags]) as server:
        served = likelihoods("local-completions", {"base_url": f"{server.url}/v1/completions"}, questions)
    expected = likelihoods("hf", {"pretrained": model, "dtype": "float32"}, questions)
    return [abs(ours - theirs) for (ours, _), (theirs, _) in zip(served, expected, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving.harness", description=__doc__)
    parser.add_argument("dunnock", type=Path, help="the program")
    parser.add_argument("model", help="a model folder, or a name on the Hub")
    parser.add_argument("--questions", type=int, help="only the first so many")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    flags = ["--threads", options.threads] if options.threads else []
    found = differences(options.dunnock, options.model, options.questions, *flags)
    print(
        f"{len(found)} log-likelihoods differ by {sum(found) / len(found):.4f} on average, and {max(found):.4f} at most"
    )
    if max(found) > TOLERANCE:
        sys.exit(f"that is more than {TOLERANCE}")


if __name__ == "__main__":
    main()
