"""The routes that embed, rerank and decide, with real clients. They must give the bits that Python gives."""

import contextlib
import http.client
import json
import select

import numpy as np
import ollama
import openai
import pytest
from served_models import client_of, logged, serve, wait_until, write_babbler
from test_embedding_commands import EMBEDDER, LONG, QUERY, RERANKER, TEXTS, same

import dunnock as package

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is it a bird?"}]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return {"embedder": EMBEDDER, "reranker": RERANKER, "chat": write_babbler(tmp_path_factory.mktemp("chat") / "m")}


@pytest.fixture(scope="module")
def models(sources):
    return {name: package.load(source, threads=1) for name, source in sources.items()}


@pytest.fixture(scope="module")
def server(dunnock, sources, models):
    with serve(dunnock, *sources.values(), *(word for name in sources for word in ("--name", name))) as running:
        yield running


def test_openais_client(server, models):
    create, embed = client_of(server).embeddings.create, models["embedder"].embed
    with logged(server, "/v1/embeddings") as line:
        answer = create(model="embedder", input=TEXTS)
    assert same([one.embedding for one in answer.data], embed(TEXTS))
    assert [one.index for one in answer.data] == [0, 1, 2, 3]
    assert answer.usage.prompt_tokens == sum(len(models["embedder"].tokenize(text)) + 2 for text in TEXTS)
    assert f"={answer.usage.total_tokens} " in line.text
    [short] = create(model="embedder", input=QUERY, dimensions=7, encoding_format="float", user="me").data
    assert same(short.embedding, embed(QUERY, dimensions=7))
    with pytest.raises(openai.BadRequestError, match=r"input\[2\]: the text has 602 tokens.* 256") as refusal:
        create(model="embedder", input=["a", "b", LONG])
    assert refusal.value.code == "context_length_exceeded"
    for cutting in ({"truncate": True}, {"truncate_prompt_tokens": -1}):
        [cut] = create(model="embedder", input=LONG, extra_body=cutting).data
        assert same(cut.embedding, embed("bird " * 254))


def test_a_long_list_keeps_its_order(server, models):
    texts = [f"{number} " + "birds " * (number % 3) for number in range(400)]
    answer = client_of(server).embeddings.create(model="embedder", input=texts)
    assert same([one.embedding for one in answer.data], models["embedder"].embed(texts))


def test_langchains_client(server, models, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    from langchain_openai import OpenAIEmbeddings

    client = OpenAIEmbeddings(
        model="embedder", base_url=f"{server.url}/v1", api_key="none", check_embedding_ctx_length=False
    )
    assert same(client.embed_documents(TEXTS), models["embedder"].embed(TEXTS))
    assert same(client.embed_query(QUERY), models["embedder"].embed(QUERY))


def test_ollamas_client(server, models):
    client, embed = ollama.Client(host=server.url), models["embedder"].embed
    answer = client.embed("embedder", [*TEXTS, LONG])
    assert same(answer.embeddings, embed([*TEXTS, LONG], truncate=True))
    assert answer.prompt_eval_count > 256
    assert answer.total_duration >= answer.load_duration
    short = client.embed("embedder", QUERY, dimensions=8, keep_alive="1h", options={"temperature": 0})
    assert same(short.embeddings, embed([QUERY], dimensions=8))
    assert client.embed("embedder").embeddings == []
    assert same(client.embeddings("embedder", QUERY).embedding, embed(QUERY))
    with pytest.raises(ollama.ResponseError, match="602 tokens"):
        client.embed("embedder", LONG, truncate=False)


def test_rerank_gives_the_best_first(server, models):
    expected = sorted(models["reranker"].rerank(QUERY, TEXTS), key=lambda result: -result.logit)
    body = {"model": "reranker", "query": QUERY, "documents": TEXTS}
    results = server.json("/v1/rerank", body)["results"]
    assert results[0]["index"] == 1
    assert results == [
        {"index": one.index, "relevance_score": one.score, "logit": one.logit, "document": {"text": TEXTS[one.index]}}
        for one in expected
    ]
    objects = {"documents": [{"text": text} for text in TEXTS], "top_n": 2, "return_documents": False}
    assert server.json("/v2/rerank", body | objects)["results"] == [
        {name: value for name, value in result.items() if name != "document"} for result in results[:2]
    ]
    assert server.json("/v1/rerank", body | {"documents": []})["results"] == []


@pytest.mark.parametrize(
    ("cutting", "kept"),
    [({"truncation": True}, LONG), ({"truncate": True}, LONG), ({"max_tokens_per_doc": 3}, "bird " * 3)],
    ids=["truncation", "truncate", "max_tokens_per_doc"],
)
def test_rerank_cuts_when_asked(server, models, cutting, kept):
    [result] = server.json("/v1/rerank", {"model": "reranker", "query": QUERY, "documents": [LONG]} | cutting)[
        "results"
    ]
    assert result["logit"] == models["reranker"].rerank(QUERY, [kept], truncate=True)[0].logit
    assert result["document"]["text"] == LONG


def test_decide_and_score_take_messages(server, models):
    choices = ["yes", "yes, but", "no"]
    for given, messages in [
        ({"messages": MESSAGES}, MESSAGES),
        ({"question": "Is it a bird?"}, MESSAGES[1:]),
        ({"messages": MESSAGES[:1], "question": "Is it a bird?"}, MESSAGES),
    ]:
        expected = models["chat"].decide(messages, choices)
        answer = server.json("/v1/decide", {"model": "chat", "choices": choices} | given)
        assert answer == {"choice": expected.choice, "choices": [dict(choice) for choice in expected.choices]}
    scored = server.json("/v1/score", {"model": "chat", "messages": MESSAGES, "targets": choices})["targets"]
    expected = models["chat"].score_chat(MESSAGES, choices)
    assert same([one["logprob"] for one in scored], np.float32([one.logprob for one in expected]))


@pytest.mark.parametrize(
    ("route", "model", "body", "cause"),
    [
        ("/v1/embeddings", "embedder", {"input": [[9906, 1917]]}, "check_embedding_ctx_length=False"),
        ("/v1/embeddings", "embedder", {"input": [9906, 1917]}, "check_embedding_ctx_length=False"),
        ("/v1/embeddings", "embedder", {"input": []}, "at least one text"),
        ("/v1/embeddings", "embedder", {"input": ["a"] * 16385}, "at most 16384"),
        ("/v1/embeddings", "embedder", {"input": "a", "dimensions": 385}, "from 1 to 384"),
        ("/v1/embeddings", "embedder", {"input": "a", "encoding_format": "int8"}, "float or base64"),
        ("/v1/embeddings", "embedder", {"input": "a", "prompt_name": "poem"}, "no prompt named"),
        ("/v1/embeddings", "embedder", {"input": "a", "pooling": "max"}, "'pooling' is not supported"),
        ("/v1/embeddings", "chat", {"input": "a"}, "chat is not an embedding model"),
        ("/api/embed", "reranker", {"input": "a"}, "reranker is not an embedding model"),
        ("/v1/rerank", "embedder", {"query": "a", "documents": ["b"]}, "embedder is not a reranker"),
        ("/v1/rerank", "reranker", {"query": "a", "documents": ["b", LONG]}, "documents[1]"),
        ("/v1/rerank", "reranker", {"documents": ["b"]}, "'query' is required"),
        ("/v1/decide", "embedder", {"question": "a", "choices": ["b", "c"]}, "cannot generate"),
        ("/v1/decide", "chat", {"question": "a", "choices": ["b"] * 1025}, "2 to 1024"),
        ("/v1/decide", "chat", {"choices": ["b", "c"]}, "'question' is required"),
        ("/v1/score", "chat", {"prompt": "a", "messages": MESSAGES, "targets": ["b"]}, "cannot be combined"),
    ],
)
def test_a_mistake_is_named(server, route, model, body, cause):
    status, answer = server.request(route, body | {"model": model})
    assert status == 400
    assert cause in answer.decode()


def test_a_large_request_makes_way_and_ends_with_its_client(server):
    def received():
        return server.request("/metrics")[1].decode()

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as large:
        # Minutes of work.
        large.request("POST", "/v1/embeddings", json.dumps({"model": "embedder", "input": ["a bird " * 50] * 16384}))
        for _ in range(3):
            assert len(server.json("/v1/embeddings", {"model": "embedder", "input": QUERY})["data"]) == 1
        assert select.select([large.sock], [], [], 0)[0] == []
    wait_until(lambda: 'route="/v1/embeddings",status="499"' in received())
