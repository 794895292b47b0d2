"""/v1/chat/completions and /v1/models, through the official openai package."""

import json
import math

import openai
import pytest
from api_models import BUSY, BUSY_CALLS, BUSY_THINKING_TOKENS, POISON
from api_support import (
    CAPITAL,
    HELLO,
    SCHEMA,
    UNENFORCEABLE,
    WEATHER_TOOL,
    Weather,
    openai_client,
    read_events,
    unknown_keys,
)

GREEDY = {"model": "smollm", "temperature": 0}


@pytest.fixture(scope="module")
def chat(server):
    return openai_client(server).chat.completions


@pytest.fixture(scope="module")
def babble(babbler):
    client = openai_client(babbler)
    return lambda **fields: client.chat.completions.create(
        **{"model": "any", "messages": HELLO, "max_tokens": 24, "temperature": 1} | fields
    )


def streamed(chat, **fields):
    """What the SDK's own accumulator makes of the stream."""
    with chat.stream(stream_options={"include_usage": True}, **fields) as stream:
        list(stream)
        return stream.current_completion_snapshot


def test_a_reply_is_what_run_gives(ridge, smollm, chat):
    run = json.loads(ridge("run", smollm, "-p", CAPITAL[0]["content"], "--temp", 0, "-n", 8, "--json").stdout)
    reply = chat.create(messages=CAPITAL, max_completion_tokens=8, logprobs=True, top_logprobs=3, **GREEDY)
    (choice,) = reply.choices
    assert choice.message.content == run["text"] and "Paris" in run["text"]
    assert (choice.finish_reason, reply.model) == (run["finish_reason"], "smollm")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(run["prompt_tokens"]), len(run["tokens"]))
    assert unknown_keys(reply) == {"timings"}

    scores = choice.logprobs.content
    assert b"".join(bytes(score.bytes) for score in scores).decode() == run["text"]
    assert [score.logprob for score in scores] == pytest.approx(run["logprobs"][: len(scores)], abs=0.05)
    for score in scores:
        top = [alternative.logprob for alternative in score.top_logprobs]
        assert len(top) == 3 and top == sorted(top, reverse=True) and sum(map(math.exp, top)) <= 1.001
        assert (score.top_logprobs[0].token, top[0]) == (score.token, pytest.approx(score.logprob, abs=1e-4))


def test_a_stream_joins_to_the_same_reply(chat):
    fields = {"messages": CAPITAL, "max_tokens": 8, "logprobs": True, **GREEDY}
    whole, joined = chat.create(**fields), streamed(chat, **fields)
    for reply in (whole, joined):
        assert reply.choices[0].message.role == "assistant"
    assert joined.choices[0].message.content == whole.choices[0].message.content
    assert joined.choices[0].finish_reason == whole.choices[0].finish_reason
    assert [score.token for score in joined.choices[0].logprobs.content] == [
        score.token for score in whole.choices[0].logprobs.content
    ]
    assert joined.usage.total_tokens == whole.usage.total_tokens


def test_usage_comes_in_a_last_chunk_only_when_asked_for(babbler):
    body = {"messages": HELLO, "max_tokens": 3, "stream": True}
    reply = babbler.request("/v1/chat/completions", body | {"stream_options": {"include_usage": True}})
    assert reply.headers["Content-Type"].startswith("text/event-stream")
    *chunks, last, done = (data for _, data in read_events(reply.text))
    assert done == "[DONE]" and last["choices"] == [] and last["usage"]["completion_tokens"] == 3
    assert all(chunk["usage"] is None and chunk["id"] == last["id"] for chunk in chunks)
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks] == [None] * 4 + ["length"]

    *chunks, _ = (data for _, data in read_events(babbler.request("/v1/chat/completions", body).text))
    assert all("usage" not in chunk and len(chunk["choices"]) == 1 for chunk in chunks)
    assert chunks[-1]["timings"]["predicted_n"] == 3


def test_a_seed_repeats_each_of_several_replies(babbler, babble):
    def texts(reply):
        assert [choice.index for choice in reply.choices] == list(range(len(reply.choices)))
        return [choice.message.content for choice in reply.choices]

    three = babble(n=3, seed=1)
    assert len(set(texts(three))) == 3
    assert (three.usage.prompt_tokens, three.usage.completion_tokens) == (babble().usage.prompt_tokens, 72)
    assert texts(babble(seed=1)) == texts(three)[:1]
    assert not set(texts(babble(n=3, seed=2))) & set(texts(three))
    fields = {"model": "any", "messages": HELLO, "max_tokens": 24, "temperature": 1, "n": 3, "seed": 1}
    assert texts(streamed(openai_client(babbler).chat.completions, **fields)) == texts(three)


def test_replies_differ_without_a_seed(serve, babbler_model):
    chat = openai_client(serve(babbler_model, "-c", 256, "-t", 1)).chat.completions
    replies = [chat.create(model="any", messages=HELLO, max_tokens=64, temperature=2) for _ in range(2)]
    assert replies[0].choices[0].message.content != replies[1].choices[0].message.content


def test_a_stop_string_ends_only_its_own_reply(babble):
    full = [choice.message.content for choice in babble(n=2, seed=1).choices]
    stop = next(full[0][at : at + 3] for at in range(2, 20) if full[0][at : at + 3] not in full[1])
    first, second = babble(n=2, seed=1, stop=stop).choices
    assert (first.message.content, first.finish_reason) == (full[0][: full[0].index(stop)], "stop")
    assert (second.message.content, second.finish_reason) == (full[1], "length")


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}])
def test_each_filter_can_leave_only_the_likeliest_token(babble, narrow):
    greedy = babble(temperature=0).choices[0].message.content
    assert babble(seed=3).choices[0].message.content != greedy
    assert babble(seed=3, extra_body=narrow).choices[0].message.content == greedy


def test_biases_and_penalties_reach_the_sampler(babble):
    assert babble(logit_bias={str(ord("q")): 100}).choices[0].message.content == "q" * 24
    plain = babble(temperature=0).choices[0].message.content
    assert len(set(plain)) < 24
    assert (
        plain[0]
        not in babble(temperature=0, extra_body={"logit_bias": [[ord(plain[0]), False]]}).choices[0].message.content
    )
    for penalty in ("presence_penalty", "frequency_penalty"):
        assert len(set(babble(temperature=0, **{penalty: 12}).choices[0].message.content)) == 24


def test_ignore_eos_goes_past_the_end(chat):
    assert chat.create(messages=CAPITAL, max_tokens=12, **GREEDY).choices[0].finish_reason == "stop"
    reply = chat.create(messages=CAPITAL, max_tokens=12, extra_body={"ignore_eos": True}, **GREEDY)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 12)


def test_usage_counts_cached_tokens(babble):
    messages = [{"role": "user", "content": "Count the cached ones. " * 20}]
    assert babble(messages=messages).usage.prompt_tokens_details.cached_tokens < 64
    again = babble(messages=messages)
    assert again.usage.prompt_tokens - 64 <= again.usage.prompt_tokens_details.cached_tokens < again.usage.prompt_tokens
    assert again.timings["cache_n"] + again.timings["prompt_n"] == again.usage.prompt_tokens


def test_a_schema_gives_an_object_that_pydantic_takes(chat):
    reply = chat.parse(messages=CAPITAL, response_format=Weather, max_tokens=60, **GREEDY)
    assert isinstance(reply.choices[0].message.parsed, Weather)


@pytest.mark.parametrize(
    "constraint",
    [
        {"grammar": 'root ::= "{\\"city\\": \\"Oslo\\", \\"days\\": " [1-9] "}"'},
        {"regex": r'\{"city": "Oslo", "days": [1-9]\}'},
        {"json_schema": SCHEMA},
        {"response_format": {"type": "json_object", "schema": SCHEMA}},
    ],
)
def test_other_servers_spellings_of_a_constraint(babble, constraint):
    (choice,) = babble(max_tokens=200, reasoning_effort="none", extra_body=constraint).choices
    assert choice.finish_reason == "stop" and Weather.model_validate_json(choice.message.content)


def test_a_tool_is_called_and_its_result_is_taken(chat):
    fields = {"tools": [openai.pydantic_function_tool(Weather, name="weather")], "max_tokens": 80, **GREEDY}
    call = streamed(chat, messages=CAPITAL, tool_choice="required", parallel_tool_calls=False, **fields).choices[0]
    (made,) = call.message.tool_calls
    assert call.finish_reason == "tool_calls" and isinstance(made.function.parsed_arguments, Weather)
    history = [*CAPITAL, call.message, {"role": "tool", "tool_call_id": made.id, "content": "Sunny"}]
    assert chat.create(messages=history, tool_choice="none", **fields | {"max_tokens": 2}).choices[0].message.content


def test_reasoning_text_and_parallel_calls_stay_apart(busy):
    chat = openai_client(busy).chat.completions
    fields = {"model": "any", "messages": HELLO, "tools": [WEATHER_TOOL]}
    whole = chat.create(**fields, logprobs=True)
    chunks = list(chat.create(**fields, stream=True))
    assert unknown_keys([whole, *chunks]) == {"timings", "reasoning_content"}
    assert sum(bool(chunk.choices[0].delta.tool_calls) for chunk in chunks) > 4
    assert whole.usage.completion_tokens == len(BUSY)
    assert whole.usage.completion_tokens_details.reasoning_tokens == BUSY_THINKING_TOKENS
    assert not any("Two" in score.token or "Oslo" in score.token for score in whole.choices[0].logprobs.content)
    for (choice,) in (
        whole.choices,
        streamed(chat, **fields | {"tools": [openai.pydantic_function_tool(Weather, name="weather")]}).choices,
    ):
        message = choice.message
        assert (message.reasoning_content, message.content) == ("Two cities.", "Looking.")
        assert [json.loads(call.function.arguments) for call in message.tool_calls] == BUSY_CALLS
        assert len({call.id for call in message.tool_calls}) == 2 and choice.finish_reason == "tool_calls"


def test_allowed_tools_narrows_the_choice(babble):
    other = {"type": "function", "function": {"name": "a_clock"}}
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "weather"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    reply = babble(
        tools=[other, WEATHER_TOOL],
        tool_choice=choice,
        parallel_tool_calls=False,
        n=4,
        max_tokens=300,
        reasoning_effort="none",
    )
    assert [choice.message.tool_calls[0].function.name for choice in reply.choices] == ["weather"] * 4
    assert reply.choices[0].message.content is None


def test_a_loose_tool_is_served_and_what_is_not_enforced_is_named(babbler):
    tool = {"type": "function", "function": {"name": "pick", "parameters": UNENFORCEABLE}}
    reply = babbler.request("/v1/chat/completions", {"messages": HELLO, "tools": [tool], "max_tokens": 1})
    assert reply.status == 200 and "uniqueItems" in reply.headers["Ridge-Unenforced"]


@pytest.mark.parametrize(
    "fields, parameter, words",
    [
        ({"messages": []}, "messages", "is empty"),
        ({"temperature": "hot"}, "temperature", "must be a number, not a string"),
        ({"top_p": 1.5}, "top_p", "at most 1, not 1.5"),
        ({"n": 129}, "n", "at most 128"),
        ({"max_tokens": 1.5}, "max_tokens", "must be an integer"),
        ({"top_logprobs": 2}, "top_logprobs", "needs logprobs"),
        ({"logit_bias": {"a": 1}}, "logit_bias", "token ids"),
        ({"logit_bias": {"645": 1}}, None, "no token 645"),
        ({"modalities": ["text", "audio"]}, "modalities[1]", "only text"),
        ({"functions": [{"name": "f"}]}, "functions", "use tools"),
        ({"web_search_options": {}}, "web_search_options", "cannot search"),
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "tools[0].type", "/v1/responses"),
        ({"dynatemp_range": 2}, "dynatemp_range", "not supported"),
        ({"guided_json": SCHEMA}, "guided_json", "response_format"),
        ({"ignore_eos": True, "regex": "a"}, None, "ignore_eos"),
        ({"stream_options": True}, "stream_options", "must be an object"),
    ],
)
def test_a_bad_field_is_named_before_any_stream(babble, fields, parameter, words):
    with pytest.raises(openai.BadRequestError, match=words) as caught:
        babble(stream=True, extra_body=fields)
    assert (caught.value.type, caught.value.param) == ("invalid_request_error", parameter)


def test_unknown_fields_nulls_and_samplers_that_are_off_change_nothing(babble):
    extra = {"future": {"a": [1]}, "user": "u", "store": True, "stop": None, "n": None, "tools": [], "mirostat": 0}
    assert babble(seed=1, extra_body=extra | {"max_tokens": 24.0}).choices == babble(seed=1).choices


def test_a_failure_in_mid_stream_raises(scripted):
    chat = openai_client(scripted(["So ", POISON])).chat.completions
    said = []
    with pytest.raises(openai.APIError, match="NaN") as caught:
        for chunk in chat.create(model="any", messages=HELLO, stream=True):
            said.append(chunk.choices[0].delta.content)
    assert "".join(said).startswith("So") and caught.value.type == "server_error"


def test_models_are_listed(server):
    client = openai_client(server)
    (model,) = client.models.list()
    assert (model.id, model.max_model_len) == ("smollm", 4096) and unknown_keys(model) == {"max_model_len"}
    assert client.models.retrieve("smollm") == model
    assert server.json("/models") == server.json("/v1/models")
