"""Scores or embeds on many processes or machines with Ray Data, and gets the same bits as one process.

    python ray_scoring.py MODEL questions.jsonl --workers 4 > scores.jsonl
    python ray_scoring.py MODEL documents.jsonl --embed > embeddings.jsonl

Each input line is {"prompt": "...", "targets": ["...", ...]}, and each output line {"line": N, "logprobs": [...]}.
With --embed, they are {"text": "..."} and {"line": N, "embedding": [...]}.
With --address, the work goes to a cluster, whose nodes all need dunnock and a way to get the model.
"""

import argparse
import contextlib
import json
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dunnock


class Worker:
    """Ray makes one in each worker, so the model is loaded once for each."""

    def __init__(self, model: str, quantize: Any, threads: int) -> None:
        self.model = dunnock.load(model, quantize=quantize, threads=threads)


class Scorer(Worker):
    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        session = self.model.session()
        session.prefill(row["prompt"])
        return {"line": row["line"], "logprobs": [score.logprob for score in session.score(row["targets"])]}


class Embedder(Worker):
    """Takes many rows at once. How Ray cuts them into batches does not change any embedding."""

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"line": batch["line"], "embedding": self.model.embed(batch["text"], prompt_name="document")}


@contextlib.contextmanager
def private_cluster_settings() -> Iterator[None]:
    """Keeps a Ray that is started within it to this machine. Ray reads these settings when it is imported."""
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata servers where it runs, unless this file says so.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        os.environ.update(
            HOME=home,
            XDG_CACHE_HOME=str(cache),
            PYTHONUSERBASE=site.getuserbase(),
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this binds to loopback.
        )
        yield


def run_with_ray(rows: list[dict[str, Any]], options: argparse.Namespace) -> list[dict[str, Any]]:
    import ray

    if options.address:
        ray.init(options.address)
    else:
        ray.init("local", num_cpus=options.workers * options.threads, include_dashboard=False)
    try:
        data = ray.data.from_items(rows)
        pool: dict[str, Any] = {
            "fn_constructor_args": (options.model, options.quantize, options.threads),
            "compute": ray.data.ActorPoolStrategy(size=options.workers),
            "num_cpus": options.threads,
        }
        results = data.map_batches(Embedder, batch_size=256, **pool) if options.embed else data.map(Scorer, **pool)
        return sorted(results.take_all(), key=lambda row: row["line"])
    finally:
        ray.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("input", type=Path)
    parser.add_argument("--embed", action="store_true", help="embed each line's text")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument("--quantize", choices=["none", "q8_0", "q4_k_m", "q4_0"])
    parser.add_argument("--address", help="of a running cluster; by default one is started on this machine")
    options = parser.parse_args()

    if os.path.exists(options.model):
        options.model = os.path.abspath(options.model)
    lines = enumerate(options.input.read_text(encoding="utf-8-sig").split("\n"), start=1)
    rows = [json.loads(line) | {"line": number} for number, line in lines if line.strip()]
    settings = contextlib.nullcontext() if options.address else private_cluster_settings()
    with settings, contextlib.redirect_stdout(sys.stderr):
        results = run_with_ray(rows, options) if rows else []
    field = "embedding" if options.embed else "logprobs"
    for row in results:
        print(json.dumps({"line": int(row["line"]), field: [float(value) for value in row[field]]}))


if __name__ == "__main__":
    main()
