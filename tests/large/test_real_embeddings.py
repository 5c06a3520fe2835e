"""Real embedding models on real text against sentence-transformers, and the example that embeds with Ray Data."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_embedding_models import QUERY, REAL_TEXTS, call, cosines, encode, predict

EXAMPLE = Path(__file__).parents[2] / "examples" / "python" / "ray_scoring.py"
MINI = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def texts(shared_data):
    lines = (shared_data / "text" / "wiki.test.raw").read_text(encoding="utf-8").splitlines()
    return [*filter(None, REAL_TEXTS), *[line for line in lines if line.strip()][::40]]


@pytest.mark.parametrize(
    "name", [MINI, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "intfloat/e5-small-v2"]
)
def test_embeddings(name, texts):
    expected = encode(name, texts)
    error = np.abs(call(name, texts=texts, truncate=True) - expected).max()
    cosine = cosines(call(name, "q8_0", texts=texts, truncate=True), expected).min()
    print(f"{name}, {len(texts)} texts: {error:.1e} as stored, a cosine of {cosine:.5f} in Q8_0")
    assert error < 1e-4
    assert cosine > 0.999


def test_scores(texts):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    documents = [text for text in texts if "[MASK]" not in text]  # We take that for text, and the reference does not.
    error = np.abs(call(name, query=QUERY, documents=documents, truncate=True) - predict(name, QUERY, documents)).max()
    print(f"{name}: {error:.1e} as stored")
    assert error < 1e-3


def test_ray_embeds_with_the_bits_of_one_process(tmp_path):
    texts = [f"Bird {n} " + "sings " * n for n in range(8)]
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    command = [sys.executable, EXAMPLE, MINI, tmp_path / "texts.jsonl", "--embed"]
    done = subprocess.run(command, capture_output=True, timeout=900)
    assert done.returncode == 0, done.stderr.decode()
    assert [json.loads(line)["embedding"] for line in done.stdout.splitlines()] == call(MINI, texts=texts).tolist()
