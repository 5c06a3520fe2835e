"""Embedding and reranking on the command line, in `batch` and in Python. All of them must give the same bits."""

import base64
import csv
import json

import numpy as np
import pytest

import dunnock as package

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "Where do dunnocks nest?"
TEXTS = ["The train leaves at noon.", "Dunnocks nest low in hedges.", "", "Ein Vogel, 小鳥."]
LONG = "bird " * 600
ONE = ("--threads", 1)


@pytest.fixture(scope="module")
def embedder():
    return package.load(EMBEDDER, threads=1)


@pytest.fixture(scope="module")
def reranker():
    return package.load(RERANKER, threads=1)


def same(printed, expected):
    return np.array_equal(np.float32(printed), expected)


def test_python_embeds_lists_and_single_texts(embedder):
    told = []
    vectors = embedder.embed(np.array(TEXTS), progress=lambda *counts: told.append(counts))
    assert (vectors.shape, vectors.dtype, vectors.flags.writeable) == ((4, 384), np.float32, True)
    assert told[-1][0] == told[-1][1] > 0
    assert np.argmax(vectors @ embedder.embed(QUERY)) == 1
    assert same(embedder.embed(TEXTS[1]), vectors[1])
    assert same(embedder.embed("low in hedges.", prompt="Dunnocks nest "), vectors[1])
    assert embedder.embed([]).shape == (0, 384)
    short = vectors[:, :8] / np.linalg.norm(vectors[:, :8], axis=1, keepdims=True)
    np.testing.assert_allclose(embedder.embed(TEXTS, dimensions=8), short, atol=1e-6)
    assert np.linalg.norm(embedder.embed(QUERY, normalize=False)) > 2


def test_python_names_mistakes(embedder, reranker):
    with pytest.raises(package.ContextOverflowError, match=r"index 1 has 602 tokens.* 256"):
        embedder.embed(["a", LONG])
    assert same(embedder.embed(LONG, truncate=True), embedder.embed("bird " * 254))
    for dimensions in (0, 385):
        with pytest.raises(package.InvalidArgumentError, match="dimensions"):
            embedder.embed("a", dimensions=dimensions)
    with pytest.raises(TypeError, match="a text must be a str"):
        embedder.embed([[1, 2]])
    with pytest.raises(TypeError, match="not one string"):
        reranker.rerank(QUERY, "a document")
    with pytest.raises(package.UnsupportedError, match="is a reranker"):
        reranker.embed("a")


def test_embed_prints_what_python_gives(dunnock, embedder, tmp_path):
    expected = embedder.embed(TEXTS)
    printed = dunnock.json("embed", EMBEDDER, *TEXTS, *ONE)
    assert set(printed) == {"embeddings", "tokens"}
    assert same(printed["embeddings"], expected)
    assert printed["tokens"] == sum(len(embedder.tokenize(text)) + 2 for text in TEXTS)
    for end in ("\r\n", "\r"):
        (tmp_path / "texts.txt").write_bytes(end.join([*TEXTS, "", "  ", ""]).encode("utf-8-sig"))
        lines = dunnock("embed", EMBEDDER, "--input", tmp_path / "texts.txt", *ONE).stdout.splitlines()
        assert same(np.loadtxt(lines), expected)
    flags = ("--dimensions", 8, "--truncate", "--normalize", "off", "--prompt", "a ")
    piped = dunnock.json("embed", EMBEDDER, *flags, *ONE, stdin=f"two\nlines {LONG}")["embeddings"]
    assert same(piped, embedder.embed([f"a two lines {LONG}"], dimensions=8, truncate=True, normalize=False))


def test_rerank_prints_what_python_gives(dunnock, reranker):
    expected = reranker.rerank(QUERY, TEXTS)
    printed = dunnock.json("rerank", RERANKER, "--query", QUERY, *TEXTS, *ONE)
    assert printed == {"results": [dict(result) for result in expected]}
    assert [set(result) for result in printed["results"]] == [{"index", "logit", "score"}] * 4
    table = dunnock("rerank", RERANKER, "--query", QUERY, "--input", "-", *ONE, stdin="\n".join(TEXTS)).stdout
    assert table.splitlines()[1].split(maxsplit=3)[2:] == ["1", TEXTS[1]]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["embed", EMBEDDER], 2, "TEXT or --input is required"),
        (["embed", EMBEDDER, "a", "--input", "-"], 2, "not both"),
        (["embed", EMBEDDER, "--input", "-"], 1, "standard input has no text"),
        (["embed", EMBEDDER, "--input", "rows.JSONL"], 2, "use 'dunnock batch'"),
        (["embed", EMBEDDER, LONG], 1, "602 tokens, but the model takes at most 256"),
        (["embed", RERANKER, "a"], 1, "is a reranker"),
        (["rerank", RERANKER, "a"], 2, "--query is required"),
        (["rerank", RERANKER, "--query", "a"], 2, "DOCUMENT or --input"),
        (["rerank", RERANKER, "--query", "a", LONG], 1, "--truncate"),
        (["rerank", EMBEDDER, "--query", "a", "b"], 1, "is an embedding model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(dunnock, arguments, status, cause):
    assert cause in dunnock.error(*arguments, *ONE, status=status)


def test_batch_embeds_each_row_and_resumes(dunnock, embedder, tmp_path):
    texts = [LONG if number == 5 else f"bird {number}" for number in range(40)]
    rows, output = tmp_path / "rows.jsonl", tmp_path / "out.jsonl"
    rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    command = ("batch", EMBEDDER, "--input", rows, "--output", output, *ONE)
    assert dunnock.json(*command)["failed"] == 1
    whole = output.read_bytes()
    results = [json.loads(line) for line in whole.splitlines()]
    assert "line 6: the text has 602 tokens" in results.pop(5)["error"]
    assert same([result["embedding"] for result in results], embedder.embed(texts[:5] + texts[6:]))
    output.write_bytes(whole[: len(whole) // 2])
    assert dunnock.json(*command, "--parallel", 3)["resumed"] > 10
    assert output.read_bytes() == whole
    for flags in (["--truncate"], ["--dimensions", 8]):
        dunnock.error(*command, *flags)
        assert output.read_bytes() == whole


def test_batch_embeds_the_fields_of_a_table(dunnock, embedder, tmp_path):
    (tmp_path / "rows.csv").write_text(f"title,body\nNests,In hedges\nLong,{LONG}\n")
    flags = ("--prompt", "{title}: {body}", "--dimensions", 8, "--truncate", *ONE)
    dunnock("batch", EMBEDDER, "--input", tmp_path / "rows.csv", "--output", tmp_path / "out.csv", *flags)
    cells = [json.loads(row["embedding"]) for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())]
    assert same(cells, embedder.embed(["Nests: In hedges", f"Long: {LONG}"], dimensions=8, truncate=True))


def test_batch_takes_openais_lines(dunnock, embedder, tmp_path):
    bodies = [{"input": TEXTS}, {"input": QUERY, "dimensions": 8, "encoding_format": "base64"}, {"input": [1, 2]}]
    lines = [{"custom_id": str(n), "url": "/v1/embeddings", "body": body} for n, body in enumerate(bodies)]
    (tmp_path / "lines.jsonl").write_text("\n".join(map(json.dumps, lines)))
    printed = dunnock("batch", EMBEDDER, "--input", tmp_path / "lines.jsonl", "--output", "-", *ONE).stdout
    floats, packed, ids = map(json.loads, printed.splitlines())
    assert same([one["embedding"] for one in floats["response"]["body"]["data"]], embedder.embed(TEXTS))
    [one] = packed["response"]["body"]["data"]
    assert base64.b64decode(one["embedding"]) == embedder.embed(QUERY, dimensions=8).tobytes()
    assert "input" in ids["error"]["message"]


def test_batch_refuses_options_that_the_model_cannot_use(dunnock, smollm, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "a"}\n')
    files = ("--input", tmp_path / "rows.jsonl", "--output", tmp_path / "out.jsonl", *ONE)
    assert "is an embedding model" in dunnock.error("batch", EMBEDDER, *files, "--max-tokens", 3)
    assert "is not an embedding model" in dunnock.error("batch", smollm, *files, "--dimensions", 3)
    assert "can do none of these" in dunnock.error("batch", RERANKER, *files)
    assert not (tmp_path / "out.jsonl").exists()
