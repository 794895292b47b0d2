"""The prefix cache on models with recurrent state or sliding windows."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from synthetic_models import KINDS, write_synthetic

FLAGS = ("--device", "cpu", "-t", 1, "-c", 2048)


@pytest.fixture(params=KINDS[:2])
def model(request, tmp_path):
    return write_synthetic(tmp_path / "m.gguf", request.param)


def long_chat(last):
    turns = [{"role": ("user", "assistant")[turn % 2], "content": f"{turn} 123456789 " * 8} for turn in range(8)]
    return [*turns, {"role": "user", "content": last}]


def ask(server, messages, **fields):
    """The scored tokens of each choice, and the prompt tokens that were computed."""
    body = {"messages": messages, "max_tokens": 12, "seed": 1, "logprobs": True, "ignore_eos": True, **fields}
    reply = server.json("/v1/chat/completions", body)
    computed = reply["usage"]["prompt_tokens"] - reply["usage"]["prompt_tokens_details"]["cached_tokens"]
    return [choice["logprobs"]["content"] for choice in reply["choices"]], computed


def test_an_edited_last_message_resumes_from_a_checkpoint_in_memory_and_on_disk(serve, model, tmp_path):
    edited = long_chat("1234567890 456")
    expected, whole = ask(serve(model, *FLAGS), edited)
    after_boundary = len("user: 1234567890 456.assistant: <think>")
    assert whole > 20 * after_boundary

    server = serve(model, *FLAGS, "--cache-dir", tmp_path / "cache")
    ask(server, long_chat("1234567890 123"))
    reply, computed = ask(server, edited)
    assert reply == expected and computed <= after_boundary
    server.stop()

    restarted = serve(model, *FLAGS, "--cache-dir", tmp_path / "cache")
    reply, computed = ask(restarted, edited)
    assert reply == expected and computed <= len("assistant: <think>")
    assert ask(restarted, long_chat("1234567890 789"))[1] <= after_boundary


def test_a_history_without_the_reasoning_resumes_before_the_last_reply(serve, model):
    server = serve(model, *FLAGS, "--checkpoints", 2)
    messages = long_chat("1")
    ask(server, messages)
    for _ in range(4):
        messages += [{"role": "assistant", "content": "12"}, {"role": "user", "content": "34"}]
        assert ask(server, messages)[1] <= len("assistant: 12.user: 34.assistant: <think>")


def test_random_traffic_in_a_small_pool_matches_a_server_that_keeps_nothing(serve, model):
    chance = random.Random(1)
    requests = []
    for seed in range(16):
        messages = long_chat(str(seed))[2 * chance.randrange(1, 3) :][: chance.choice([1, 3, 5])]
        requests.append((messages, {"seed": seed, "n": chance.choice([1, 2]), "max_tokens": chance.randrange(1, 120)}))
    flags = ("--device", "cpu", "-t", 1, "-c", 768)
    alone = serve(model, *flags, "--parallel", 1, "--no-prefix-cache", "--draft", "none")
    drafts = ("--disable", "adaptive-drafts", "--draft-max", 2)
    crowded = serve(model, *flags, "--parallel", 4, "--cache-tokens", 768, "--checkpoints", 3, *drafts)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda request: ask(crowded, request[0], **request[1])[0], requests))
    assert replies == [ask(alone, messages, **fields)[0] for messages, fields in requests]
    assert crowded.stats()["cached_tokens"] > 0 and crowded.stats()["drafted_tokens"] > 0
    crowded.wait_for(pages_in_use=0)
