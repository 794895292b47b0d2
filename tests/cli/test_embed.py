import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import ollama
import openai
import pytest
from api_support import HELLO, ollama_client, openai_client
from serving import Server, wait_until
from tiny_model import random_weights, write_model, write_qwen3_encoder

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "embeddings"
RECORDED = json.loads((FIXTURES / "recorded.json").read_text())
QUERY, TEXTS, TOO_LONG = RECORDED["query"], RECORDED["texts"], RECORDED["walk"] * 60
MINILM = np.load(FIXTURES / "minilm.npy").astype(float)  # of TEXTS, and of TOO_LONG cut to 256 tokens
QWEN3 = dict(zip(("mean", "cls", "last"), np.load(FIXTURES / "qwen3.npy"), strict=True))


def downloaded(ridge, name):
    if (held := ridge("pull", name, env={"HF_HUB_OFFLINE": 1}, check=False)).returncode != 0:
        held = ridge("pull", name, check=False)
    if held.returncode != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(held.stderr)
    return held.stdout.strip()


@pytest.fixture(scope="module")
def minilm(ridge):
    return downloaded(ridge, "hf:sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="module")
def cross_encoder(ridge):
    return downloaded(ridge, "hf:cross-encoder/ms-marco-MiniLM-L6-v2")


@pytest.fixture(scope="module")
def embedding(ridge, minilm):
    with Server(ridge.path, minilm, "-c", 256, "--alias", "mini") as server:
        yield server


@pytest.fixture(scope="module")
def ranking(ridge, cross_encoder):
    with Server(ridge.path, cross_encoder, "--alias", "cross") as server:
        yield server


def embed(ridge, *arguments, **options):
    return np.array(json.loads(ridge("embed", "--json", *arguments, **options).stdout)["embeddings"])


def scores(results, key="score"):
    assert [result[key] for result in results] == sorted((result[key] for result in results), reverse=True)
    return [result[key] for result in sorted(results, key=lambda result: result["index"])]


def rank(ridge, *arguments):
    return scores(json.loads(ridge("embed", "--json", "--query", QUERY, *arguments).stdout)["results"])


def assert_agree(embeddings, expected, least=0.9999):
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(np.ones(len(expected)), abs=1e-5)
    assert min((embeddings * expected).sum(1) / np.linalg.norm(expected, axis=1)) >= least


def test_a_guess_at_the_pooling_is_named(ridge, minilm, tmp_path):
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(Path(minilm) / name)
    assert "states no pooling" in ridge("embed", tmp_path, "a").stderr
    assert "states no pooling" not in ridge("embed", tmp_path, "a", "--pooling", "cls").stderr


@pytest.mark.parametrize("device", ["auto", "reference"])
def test_minilm_embeds_as_sentence_transformers_does(ridge, minilm, device):
    count = 4 if device == "reference" else 6
    texts = [*TEXTS, TOO_LONG][:count]
    assert_agree(embed(ridge, minilm, *texts, "--device", device, "-c", 256, "--truncate"), MINILM[:count])


@pytest.mark.parametrize("device", ["auto", "reference"])
def test_the_cross_encoder_scores_as_sentence_transformers_does(ridge, cross_encoder, device):
    count = 3 if device == "reference" else 6
    got = rank(ridge, cross_encoder, *[*TEXTS, TOO_LONG][:count], "--device", device, "--truncate")
    assert got == pytest.approx(RECORDED["minilm_scores"][:count], abs=1e-2)


def test_both_give_the_same_as_a_gguf(ridge, minilm, cross_encoder, tmp_path):
    ridge("quantize", minilm, tmp_path / "e.gguf", "Q8_0")
    assert_agree(embed(ridge, tmp_path / "e.gguf", *TEXTS), MINILM[:5], least=0.999)
    ridge("quantize", cross_encoder, tmp_path / "r.gguf", "F16")
    assert rank(ridge, tmp_path / "r.gguf", *TEXTS) == pytest.approx(RECORDED["minilm_scores"][:5], abs=2e-2)


@pytest.mark.parametrize("batch", [2048, 50])
@pytest.mark.parametrize("pooling", [None, "mean", "cls"])
def test_qwen3_pools_as_transformers_does_in_steps_of_any_size(ridge, tmp_path, pooling, batch):
    model = write_qwen3_encoder(tmp_path / "m", ranks=False)
    got = embed(ridge, model, *TEXTS, "--no-normalize", "-b", batch, *(["--pooling", pooling] if pooling else []))
    assert got == pytest.approx(QWEN3[pooling or "last"], abs=1e-2)


def test_qwen3_ranks_inside_its_prompt_and_truncation_keeps_that(ridge, tmp_path):
    model = write_qwen3_encoder(tmp_path / "m", ranks=True)
    assert rank(ridge, model, *TEXTS) == pytest.approx(RECORDED["qwen3_scores"], abs=1e-2)
    cut = json.loads(ridge("embed", model, "-q", "q", "x" * 900, "x" * 999, "-c", 400, "--truncate", "--json").stdout)
    assert 790 <= cut["tokens"] <= 800 and len(set(scores(cut["results"]))) == 1


def test_texts_come_from_arguments_files_and_standard_input_in_order(ridge, minilm, tmp_path):
    (tmp_path / "whole").write_bytes(TEXTS[3].replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "lines").write_bytes(f"{TEXTS[4]}\r\n{TEXTS[0]}".encode("utf-8-sig"))
    got = embed(ridge, "-m", minilm, TEXTS[1], TEXTS[2], "--file", tmp_path / "whole", "--lines", tmp_path / "lines")
    assert_agree(got, MINILM[[1, 2, 3, 4, 0]])
    lines = ridge("embed", minilm, "--dimensions", 8, input=f"{TEXTS[0]}\n{TEXTS[2]}\n" * 70).stdout.splitlines()
    assert_agree(np.array([line.split() for line in lines], float), MINILM[[0, 2] * 70, :8])
    (best,) = ridge("embed", minilm, *TEXTS[:3], "--query", TEXTS[2], "--top", 1).stdout.splitlines()
    assert best == f"1.0000\t2\t{TEXTS[2]}"


def test_a_model_of_the_wrong_kind_or_a_long_text_is_explained(ridge, minilm, cross_encoder, tmp_path):
    chat = write_model(tmp_path / "chat", random_weights())
    for arguments, status, words in (
        (("run", minilm, "hi"), 1, "an embedding model, which generates no text"),
        (("bench", cross_encoder), 1, "a reranker"),
        (("embed", chat, "hi"), 1, "--pooling"),
        (("embed", cross_encoder, "hi"), 2, "needs --query"),
        (("embed", minilm, "hi", TOO_LONG), 1, "text 2 is too long: it has 902 tokens, and the context holds 512"),
        (("embed", minilm, "hi", "--dimensions", 385), 2, "384"),
        (("embed", minilm), 2, "no text"),
    ):
        result = ridge(*arguments, check=False)
        assert (result.returncode, result.stdout) == (status, "") and words in result.stderr, result.stderr
    assert embed(ridge, chat, "hi", "--pooling", "LAST").shape == (1, 64)


def test_openai_embeddings(ridge, minilm, embedding):
    def create(input, **more):
        reply = openai_client(embedding, strict=False).embeddings.create(model="any", input=input, **more)
        assert [item.index for item in reply.data] == list(range(len(reply.data))) and reply.model == "mini"
        return [item.embedding for item in reply.data], reply.usage.prompt_tokens

    floats = openai_client(embedding).embeddings.create(model="any", input=TEXTS, encoding_format="float").data
    assert_agree([item.embedding for item in floats], MINILM[:5])
    assert_agree(create(TEXTS)[0], MINILM[:5])  # the package asks for base64, and decodes it
    (encoded,), _ = create(TEXTS[0], encoding_format="base64", dimensions=100)
    assert_agree([np.frombuffer(base64.b64decode(encoded), "<f4")], MINILM[:1, :100])
    tokens = json.loads(ridge("tokenize", minilm, TEXTS[0], "--json").stdout)
    assert create(tokens) == create([tokens]) == create(TEXTS[0]) and create(tokens)[1] == len(tokens)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"input": ["a", TOO_LONG]}, "context_length_exceeded"),
        ({"input": "word " * 2_000_000}, "context_length_exceeded"),
        ({"input": [5] * 257}, "context_length_exceeded"),
        ({"input": ""}, "is empty"),
        ({"input": ["a", None]}, "is empty"),
        ({"input": ["a"] * 2049}, "2048"),
        ({"input": [[30522]]}, "no token 30522"),
        ({"input": {"text": "a"}}, "must be a string"),
        ({"input": "a", "dimensions": 385}, "dimensions"),
        ({"input": "a", "encoding_format": "hex"}, "float or base64"),
    ],
)
def test_openai_embeddings_refuses(embedding, fields, words):
    reply = embedding.request("/v1/embeddings", fields)
    assert reply.status == 400 and words in reply.text, reply.text


def test_ollama_embeddings(embedding):
    client = ollama_client(embedding)
    reply = client.embed("mini", [*TEXTS, TOO_LONG])
    assert_agree(reply.embeddings, MINILM)
    assert reply.prompt_eval_count > 256 and reply.total_duration > reply.load_duration
    assert_agree(client.embed("mini", TEXTS[0], dimensions=16).embeddings, MINILM[:1, :16])
    assert client.embed("mini", TOO_LONG, options={"num_ctx": 32}).prompt_eval_count == 32
    assert client.embed("mini", "").embeddings == client.embeddings("mini", "").embedding == []
    older = np.array(client.embeddings("mini", TEXTS[0]).embedding)
    assert np.linalg.norm(older) > 2
    assert_agree([older / np.linalg.norm(older)], MINILM[:1])
    assert client.show("mini").capabilities == ["embedding"]
    for action in (lambda: client.embed("mini", TOO_LONG, truncate=False), lambda: client.embeddings("mini", TOO_LONG)):
        with pytest.raises(ollama.ResponseError, match="the input length exceeds the context length"):
            action()


def test_requests_at_once_get_their_own_embeddings(embedding):
    def ask(first):
        order = [(first + i) % 4 for i in range(first + 1)]
        reply = embedding.json("/api/embed", {"input": [TEXTS[index] for index in order]})
        assert_agree(reply["embeddings"], MINILM[order])

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(ask, range(12)))


def test_a_client_that_leaves_cancels_its_texts(serve, minilm):
    server = serve(minilm, "--device", "cpu", "-t", 1, "-b", 512, "--max-queue", 0, "--heartbeat", "50ms")
    with server.open("/api/embed", {"input": [TOO_LONG] * 2048}):  # minutes of work
        assert server.request("/api/embed", {"input": "a"}).status == 503
    wait_until(lambda: server.request("/api/embed", {"input": "a"}).status == 200)


def test_an_encoder_stays_loaded_under_a_longer_context_than_its_own(serve, minilm):
    server = serve(minilm, "-c", 4096)
    server.json("/v1/embeddings", {"input": "a"})
    assert "unloaded" not in server.log()


def test_rerank(ranking):
    expected = RECORDED["minilm_scores"]
    reply = ranking.json("/v1/rerank", {"model": "any", "query": QUERY, "documents": [*TEXTS, TOO_LONG]})
    assert scores(reply["results"], "relevance_score") == pytest.approx(expected, abs=1e-2)
    assert (reply["model"], reply["object"]) == ("cross", "list") and reply["usage"]["total_tokens"] > 512
    body = {
        "query": QUERY,
        "documents": [{"text": text} for text in TEXTS[2::-1]],
        "top_n": 1,
        "return_documents": True,
    }
    (best,) = ranking.json("/rerank", body)["results"]
    assert (best["index"], best["document"]) == (2, {"text": TEXTS[0]})
    assert scores(ranking.json("/rerank", {"query": QUERY, "texts": TEXTS[:2]})) == pytest.approx(
        expected[:2], abs=1e-2
    )

    def tokens(query, document, **more):
        return ranking.json("/v1/rerank", {"query": query, "documents": [document], **more})["usage"]["total_tokens"]

    assert tokens("a", TOO_LONG, max_tokens_per_doc=6) == 10
    assert tokens("a", "[SEP]") > tokens("a", "b") == 5
    for fields, words in (
        ({"documents": [TOO_LONG], "truncate": False}, "exceed_context_size_error"),
        ({"documents": []}, "documents"),
        ({"documents": [1]}, "documents"),
        ({"documents": ["a"], "top_n": 0}, "top_n"),
    ):
        reply = ranking.request("/v1/rerank", {"query": QUERY} | fields)
        assert reply.status == 400 and words in reply.text, reply.text


def test_each_route_says_what_the_model_is_for(embedding, ranking, server):
    with pytest.raises(openai.BadRequestError, match="an embedding model, which generates no text"):
        openai_client(embedding).chat.completions.create(model="any", messages=HELLO, stream=True)
    with pytest.raises(ollama.ResponseError, match="a reranker"):
        ollama_client(ranking).chat("any", HELLO)
    body = {"input": "a", "query": "a", "documents": ["a"]}
    for asked, route, words in (
        (ranking, "/v1/embeddings", "use /v1/rerank"),
        (embedding, "/v1/rerank", "use /v1/embeddings"),
        (server, "/v1/embeddings", "generates text"),
    ):
        reply = asked.request(route, body)
        assert reply.status == 400 and words in reply.text
