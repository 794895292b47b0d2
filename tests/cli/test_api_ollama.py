"""Ollama's routes, through the official ollama package."""

import json
import os
from datetime import UTC, datetime, timedelta

import ollama
import pytest
from api_models import BUSY_CALLS, POISON, SMALL
from api_support import (
    CAPITAL,
    HELLO,
    PROOF_TOKENS,
    SCHEMA,
    WEATHER,
    WEATHER_TOOL,
    Weather,
    answers,
    call_text,
    ollama_client,
    openai_client,
    tool_line,
    turns,
    unique_sampling,
)
from mock_hub import MockHub
from serving import wait_until

GREEDY = {"temperature": 0, "num_predict": 12}


def proof_options():
    return {"num_predict": PROOF_TOKENS, **unique_sampling()}


@pytest.fixture(scope="module")
def client(server):
    return ollama_client(server)


@pytest.fixture
def on_demand(serve, babbler_model, tmp_path):
    """A server without a model, an empty cache, and a hub that has o/babbler."""
    hub = MockHub()
    hub.repositories["o/babbler"] = {path.name: path.read_bytes() for path in babbler_model.iterdir()}
    env = {name: None for name in os.environ if name.startswith(("HF_", "HUGGING"))}
    yield serve(
        *SMALL, "-c", 256, env=env | {"HF_HOME": tmp_path, "HF_ENDPOINT": hub.endpoint, "no_proxy": "127.0.0.1"}
    )
    hub.close()


def test_chat_and_generate_are_the_chat_completion_streamed_or_not(server, client):
    chat = openai_client(server).chat.completions.create(model="smollm", messages=CAPITAL, temperature=0, max_tokens=12)
    expected = chat.choices[0].message.content
    whole = client.chat("smollm", CAPITAL, options=GREEDY, logprobs=True, top_logprobs=2)
    assert whole.message.content == "".join(score.token for score in whole.logprobs) == expected
    assert len(whole.logprobs[0].top_logprobs) == 2
    *lines, last = client.generate("smollm", CAPITAL[0]["content"], options=GREEDY, stream=True)
    assert "".join(line.response for line in lines) == expected and not any(line.done for line in lines)
    for end in (whole, last):
        assert (end.done, end.done_reason, end.model) == (True, "stop", "smollm")
        assert (end.prompt_eval_count, end.eval_count) == (chat.usage.prompt_tokens, chat.usage.completion_tokens)
        assert end.total_duration >= end.prompt_eval_duration + end.eval_duration > 0
        assert abs(datetime.fromisoformat(end.created_at) - datetime.now(UTC)) < timedelta(minutes=10)


def test_a_format_is_enforced(client, babbler):
    reply = client.chat("smollm", CAPITAL, format=SCHEMA, options={"temperature": 0})
    assert Weather.model_validate_json(reply.message.content)
    assert (
        ollama_client(babbler).generate("any", "a", format="json", options={"num_predict": 9}).response.lstrip()[0]
        == "{"
    )


def test_a_stream_is_the_default_and_has_a_line_for_each_piece(babbler):
    reply = babbler.request("/api/chat", {"messages": HELLO, "options": {"num_predict": 3}})
    lines = [json.loads(line) for line in reply.text.splitlines()]
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert [len(line["message"]["content"]) for line in lines] == [1, 1, 1, 0] and lines[-1]["done_reason"] == "length"


def test_thinking_text_and_calls_stay_apart(busy):
    def weather(city: str, days: int):
        """Gives a forecast."""

    client = ollama_client(busy)
    for tools, stream in (([weather], False), ([WEATHER_TOOL], True)):
        reply = client.chat("any", HELLO, tools=tools, think=True, stream=stream)
        messages = [line.message for line in (reply if stream else [reply])]
        assert "".join(message.thinking or "" for message in messages) == "Two cities."
        assert "".join(message.content for message in messages) == "Looking."
        assert [call.function.arguments for message in messages for call in message.tool_calls or []] == BUSY_CALLS


@pytest.mark.parametrize("think, before, after", [(False, "", "<think></think>"), ("high", "Effort: high\n", "")])
def test_messages_reach_the_template_as_turns(babbler, think, before, after):
    call = {"function": {"name": "weather", "arguments": {"days": 1}}}
    messages = [*HELLO, {"role": "Assistant", "thinking": "Hm", "content": "", "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_name": "weather", "content": "Sun"})
    body = {"messages": messages, "tools": [WEATHER_TOOL], "think": think, "options": proof_options(), "stream": False}
    reply = babbler.json("/api/chat", body)
    history = turns(
        "user", "hello", "assistant", "<think>Hm</think>" + call_text("weather", {"days": 1}), "tool", "Sun"
    )
    assert answers(babbler, reply["message"]["content"], before + tool_line(WEATHER) + history + after)


def test_generate_takes_a_system_prompt_a_context_or_a_raw_prompt(babbler):
    def said(prompt, **fields):
        return ollama_client(babbler).generate("any", prompt, options=proof_options(), **fields)

    start = turns("system", "Be brief", "user", "One")
    first = said("One", system="Be brief")
    assert answers(babbler, first.response, start)
    assert answers(babbler, said("Two", context=first.context).response, start + first.response + turns("user", "Two"))
    for fields in ({"raw": True}, {"template": "{{ .Prompt }}"}):
        reply = said("One", **fields)
        assert answers(babbler, reply.response, "One") and reply.context is None
    constrained = ollama_client(babbler).generate("any", "Two", context=first.context, format=SCHEMA, think=False)
    assert Weather.model_validate_json(constrained.response)


def test_options_limit_the_reply(babbler):
    generate = ollama_client(babbler).generate
    filled = generate("any", "abc", raw=True, options={"num_ctx": 20, "num_predict": -1, "num_gpu": 99, "seed": 1})
    assert (filled.eval_count, filled.done_reason) == (17, "length")
    stop = filled.response[6:8]
    stopped = generate("any", "abc", raw=True, options={"stop": [stop], "seed": 1})
    assert (stopped.response, stopped.done_reason) == (filled.response.split(stop)[0], "stop")
    with pytest.raises(ollama.ResponseError, match="30 tokens.* 20"):
        generate("any", "a" * 30, raw=True, options={"num_ctx": 20})


@pytest.mark.parametrize(
    "fields, words",
    [
        ({"options": {"tfs_z": 0.5}}, "'options.tfs_z' is not supported"),
        ({"keep_alive": "soon"}, "'keep_alive' is 'soon'"),
        ({"template": "{{ .System }}"}, "no Go templates"),
        ({"context": [645]}, "no token 645"),
    ],
)
def test_a_bad_request_has_ollamas_shape(babbler, fields, words):
    with pytest.raises(ollama.ResponseError, match=words) as caught:
        list(ollama_client(babbler).generate("any", "a", stream=True, **fields))
    assert caught.value.status_code == 400 and isinstance(caught.value.error, str)


def test_a_failure_in_mid_stream_raises(scripted):
    with pytest.raises(ollama.ResponseError, match="NaN"):
        list(ollama_client(scripted(["So ", POISON])).chat("any", HELLO, stream=True))


def test_the_model_is_described(server, client, babbler):
    (listed,), (running,) = client.list().models, client.ps().models
    shown = client.show("smollm")
    assert listed.model == running.name == "smollm" and len(listed.digest) == 64
    assert listed.details == running.details == shown.details
    assert (shown.details.family, shown.details.parameter_size) == ("llama", "134.52M")
    assert (shown.modelinfo["llama.block_count"], shown.modelinfo["general.parameter_count"]) == (30, 134_515_008)
    assert shown.modelinfo["llama.context_length"] == running.context_length == 4096 and running.size_vram == 0
    assert "<|im_start|>" in shown.template and shown.capabilities == ["completion", "tools"]
    assert ollama_client(babbler).show("any").capabilities == ["completion", "tools", "thinking", "insert"]
    assert [int(part) for part in server.json("/api/version")["version"].split(".")] > [0, 13, 3]


def test_a_model_is_pulled_loaded_and_unloaded(on_demand):
    client = ollama_client(on_demand)
    assert client.list().models == []
    for action in (client.show, client.generate, lambda name: client.chat(name, HELLO)):
        with pytest.raises(ollama.ResponseError) as caught:
            action("hf.co/o/babbler")
        assert caught.value.status_code == 404

    first, *progress, last = client.pull("hf.co/o/babbler", stream=True)
    assert (first.status, last.status) == ("pulling manifest", "success")
    assert any(line.digest == "model.safetensors" and line.completed == line.total > 0 for line in progress)
    assert client.pull("hf.co/o/babbler").status == "success"
    (listed,) = client.list().models
    assert "thinking" in client.show(listed.model).capabilities and client.ps().models == []
    assert openai_client(on_demand).models.retrieve(listed.model).id == listed.model

    assert client.generate(listed.model, keep_alive="1h30m").done_reason == "load"
    (running,) = client.ps().models
    assert timedelta(minutes=80) < running.expires_at - datetime.now(UTC) <= timedelta(minutes=90)
    assert (
        client.generate(listed.model, "a" * 300, raw=True, options={"num_ctx": 512, "num_predict": 1}).eval_count == 1
    )
    assert client.ps().models[0].context_length == 512
    assert client.chat(listed.model, keep_alive=0).done_reason == "unload"
    wait_until(lambda: client.ps().models == [])


def test_a_pull_that_cannot_work_says_why(on_demand):
    for name, words in (("llama3", "ollama:llama3:latest.*not found"), ("hf.co/o/absent", "o/absent")):
        with pytest.raises(ollama.ResponseError, match=words):
            list(ollama_client(on_demand).pull(name, stream=True))
