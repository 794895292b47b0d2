"""ridge.Model, against the server, the command, transformers' recorded results and jsonschema."""

import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import jsonschema
import numpy as np
import pydantic
import pytest
from api_models import BUSY, BUSY_CALLS, POISON, write_scripted
from api_support import WEATHER_TOOL
from installed import output_of
from serving import wait_until
from test_embed import MINILM, QUERY, RECORDED, TEXTS, TOO_LONG, assert_agree, cross_encoder, minilm  # noqa: F401
from tiny_model import random_weights, write_model

ROOT = Path(__file__).resolve().parents[2]
TRANSFORMERS = json.loads((ROOT / "tests/fixtures/models/smollm.json").read_text())
SMALL = {"device": "cpu", "threads": 1, "context": 4096}


@pytest.fixture(scope="module")
def real(package, smollm):
    with package.Model("hf:HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", context=512, parallel=4) as model:
        yield model


@pytest.fixture(scope="module")
def letters(package, babbler_model):
    with package.Model(babbler_model, **SMALL, deterministic=True, parallel=8, draft="none") as model:
        yield model


def test_smollm_answers_as_the_command_does_streamed_or_not(ridge, smollm, real):
    flags = ("--system", "Be brief.", "--temp", 0, "-n", 12, "--device", "cpu", "--json")
    expected = json.loads(ridge("run", smollm, "What is a ridge?", *flags).stdout)
    stream = real.chat("What is a ridge?", system="Be brief.", temperature=0, max_tokens=12, stream=True)
    pieces = list(stream)
    assert len(pieces) > 5 and "".join(pieces) == str(stream.reply()) == expected["text"]
    assert (stream.reply().tokens, stream.reply().prompt_tokens) == (expected["tokens"], len(expected["prompt_tokens"]))
    assert (real.info.architecture, real.info.parameters, real.info.context) == ("llama", 134_515_008, 512)


def test_smollms_tokens_and_logits_are_those_of_transformers(real):
    prompt, tokens = TRANSFORMERS["prompt_tokens"], TRANSFORMERS["tokens"]
    assert real.tokenize(TRANSFORMERS["text"]) == prompt and real.detokenize(np.array(prompt)) == TRANSFORMERS["text"]
    every = real.logits(prompt + tokens[:-1])
    assert every.shape == (len(prompt) + len(tokens) - 1, 49152) and every.dtype == np.float32
    # The second call finds the prompt in the prefix cache.
    for logits in (every[-len(tokens) :], real.logits(prompt + tokens[:-1], last=len(tokens))):
        logprobs = logits - np.logaddexp.reduce(logits.astype(float), axis=1, keepdims=True)
        assert logits.argmax(1).tolist() == tokens
        assert logprobs[range(len(tokens)), tokens] == pytest.approx(TRANSFORMERS["logprobs"], abs=0.05)
    reply = real.complete(TRANSFORMERS["text"], temperature=0, max_tokens=4, top_logprobs=2)
    assert reply.tokens == [each["top_logprobs"][0]["id"] for each in reply.logprobs] == tokens[:4]


class City(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=20)
    size: Literal["small", "large"]


def test_a_schema_holds_for_every_reply_of_a_batch(package, real):
    schema = City.model_json_schema()
    for reply in real.chat(["Describe Paris.", "Describe Oslo."], schema=schema, seed=1):
        jsonschema.validate(reply.parsed, schema)
    assert isinstance(real.chat("Describe Rome.", schema=City, seed=1).parsed, City)
    with pytest.raises(package.Error, match="finished with 'length'"):
        _ = real.chat("Describe Rome.", schema=City, max_tokens=2).parsed


def test_sampling_is_the_servers(letters, babbler):
    fields = {"temperature": 1.3, "top_k": 20, "top_p": 0.9, "seed": 2**63 + 5, "max_tokens": 40, "stop": ["zz"]}
    fields |= {"frequency_penalty": 0.5, "logit_bias": {ord("a"): 3}}
    messages = [{"role": "user", "content": "a\0b <|im_end|>"}, {"role": "assistant", "content": "é"}]
    served = babbler.json("/v1/chat/completions", {"messages": messages, **fields, "typical_p": 0.9})
    reply = letters.chat(messages, **fields, extra={"typical_p": 0.9})
    assert (reply.message, reply.prompt_tokens) == (served["choices"][0]["message"], served["usage"]["prompt_tokens"])
    assert (
        letters.complete("x", **fields).text
        == babbler.json("/v1/completions", {"prompt": "x", **fields})["choices"][0]["text"]
    )
    assert letters.complete([120], **fields).text == letters.complete(np.array([120]), **fields).text


def test_a_numpy_integer_may_name_a_biased_token(letters):
    second = letters.logits("a", last=1)[0].argsort()[-2]
    assert letters.complete("a", max_tokens=1, temperature=0, logit_bias={second: 100}).tokens == [second]


def test_a_list_shares_the_engines_steps_and_keeps_its_order(letters):
    prompts, options = [f"prompt {i}" for i in range(300)], {"max_tokens": 16, "temperature": 1, "seed": 3}
    before = letters.stats()
    replies = letters.chat(prompts, **options)
    assert letters.stats().generated_tokens - before.generated_tokens == 300 * 16
    for i in (0, 1, 256, 299):
        assert replies[i].text == letters.chat(prompts[i], **options).text
    assert len({reply.text for reply in replies}) > 1 and letters.chat([]) == []

    before = letters.stats()
    letters.chat(prompts[:8], max_tokens=1000)
    assert letters.stats().steps - before.steps < 8 * 1000 / 2


def test_threads_and_streams_share_a_model(letters):
    def answer(prompt):
        return "".join(letters.chat(prompt, max_tokens=30, temperature=1, stream=True))

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(answer, "abcdef"))
    assert together == [
        "".join(each) for each in letters.chat(list("abcdef"), max_tokens=30, temperature=1, stream=True)
    ]


def test_reasoning_and_calls_stream_and_go_back_into_the_conversation(package, tmp_path):
    model = package.Model(write_scripted(tmp_path / "m", BUSY), **SMALL)
    stream = model.chat("Weather?", tools=[WEATHER_TOOL], stream=True)
    events = list(stream.events())
    reply = stream.reply()
    joined = {kind: "".join(e.text for e in events if e.kind == kind) for kind in ("reasoning", "text", "arguments")}
    assert joined == {
        "reasoning": "Two cities.",
        "text": "Looking.",
        "arguments": "".join(c.arguments for c in reply.tool_calls),
    }
    assert [e.text for e in events if e.kind == "call"] == [call.name for call in reply.tool_calls] == ["weather"] * 2
    assert (reply.finish_reason, [json.loads(call.arguments) for call in reply.tool_calls]) == (
        "tool_calls",
        BUSY_CALLS,
    )
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Rain"} for call in reply.tool_calls]
    again = model.chat([{"role": "user", "content": "Weather?"}, reply.message, *results], tools=[WEATHER_TOOL])
    assert again.prompt_tokens > reply.prompt_tokens + len(joined["arguments"])


def test_a_reply_that_fails_gives_what_came_and_then_raises(package, tmp_path):
    stream = package.Model(write_scripted(tmp_path / "m", ["Fine", POISON, "no"]), **SMALL).complete("x", stream=True)
    assert next(stream) == "Fine"
    with pytest.raises(package.Error, match="NaN"):
        list(stream)


def test_every_way_to_drop_a_stream_ends_its_work(package, babbler_model):
    model = package.Model(babbler_model, device="cpu", threads=1, parallel=2, draft="none")
    with model.chat("a", stream=True) as stream:
        first = next(stream)
    assert stream.reply().finish_reason == "cancelled" and first + "".join(stream) == stream.reply().text
    next(model.chat("dropped", stream=True))
    with pytest.raises(package.ContextError, match="prompt 1 of the list"):
        model.chat(["started", "x" * 70_000])
    wait_until(lambda: model.stats().running + model.stats().queued == 0)
    assert model.stats().generated_tokens < model.info.context / 2

    last = model.chat("b", max_tokens=5, stream=True)
    model.close()
    assert len(last.reply().tokens) == 5
    with pytest.raises(package.UsageError, match="closed"):
        model.tokenize("x")


def test_closing_frees_the_model(package, babbler_model):
    def threads():
        return len(os.listdir("/proc/self/task"))

    before = threads()
    model = package.Model(babbler_model, **SMALL)
    stream = model.chat("a", max_tokens=3, stream=True)
    assert len("".join(stream)) == 3 and threads() > before
    model.close()
    wait_until(lambda: threads() <= before)


def test_embeddings_and_scores_are_those_of_sentence_transformers(package, minilm, cross_encoder):  # noqa: F811
    model = package.Model(minilm, context=256)
    assert_agree(model.embed([*TEXTS, TOO_LONG], truncate=True), MINILM)
    assert_agree(model.embed(TEXTS[1], dimensions=8)[None], MINILM[1:2, :8])
    assert model.embed([]).shape == (0, 384) and model.info.kind == "embeds"
    with pytest.raises(package.ContextError, match="text 1 is too long"):
        model.embed(["short", TOO_LONG])
    with pytest.raises(package.InputError, match="generates no text"):
        model.chat("hi")
    assert package.Model(cross_encoder).rank(QUERY, TEXTS) == pytest.approx(RECORDED["minilm_scores"][:5], abs=1e-2)


def test_the_options_of_a_load_mean_what_the_flags_do(ridge, package, tmp_path, monkeypatch):
    folder = write_model(tmp_path / "m", random_weights())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "t.jinja").write_text(template := "{{ messages[0].content }}!")
    options = {"quant": "q8_0", "cache_type": "q8_0", "draft": folder, "chat_template": "\ufeff" + template}
    flags = ("--quant", "q8_0", "--cache-type", "q8_0", "--chat-template", tmp_path / "t.jinja", "--device", "cpu")
    expected = json.loads(ridge("run", folder, "hi", *flags, "--deterministic", "--temp", 0, "-n", 9, "--json").stdout)
    tasks = []
    model = package.Model(
        folder, device="cpu", **options, deterministic=True, progress=lambda *news: tasks.append(news)
    )
    reply = model.chat("hi", temperature=0, max_tokens=9, top_logprobs=0)
    assert reply.tokens == expected["tokens"]
    assert reply.logprobs[0]["logprob"] == pytest.approx(expected["logprobs"][0], abs=1e-5)
    assert (reply.prompt_tokens, model.info.quantization, tasks[-1][0]) == (
        len(expected["prompt_tokens"]),
        "Q8_0",
        "loading",
    )


def test_the_cuda_backend_finds_its_kernels(package, letters, babbler_model):
    model = package.Model(babbler_model, device="virtual:t4", context=64, parallel=1, draft="none")
    assert "T4" in model.info.device
    assert model.logits("ab", last=1) == pytest.approx(letters.logits("ab", last=1), rel=0.05, abs=0.1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda ridge, model: ridge.Model("/nowhere.gguf"), "Error", "nowhere.gguf"),
        (lambda ridge, model: ridge.Model("a\0b"), "UsageError", "zero byte"),
        (lambda ridge, model: ridge.Model(model.name, context=2**32 + 64), "UsageError", "context must be"),
        (lambda ridge, model: ridge.Model(model.name, cache_type="q4"), "UsageError", "f16 or q8_0"),
        (lambda ridge, model: ridge.Model(model.name, lora={"/nowhere": 0.5}), "Error", "/nowhere"),
        (lambda ridge, model: ridge.Model(model.name, ctx=5), TypeError, "no option 'ctx'"),
        (lambda ridge, model: model.chat("x", temprature=1), TypeError, "did you mean 'temperature'"),
        (lambda ridge, model: model.chat("x", temperature=float("nan")), "UsageError", "JSON"),
        (lambda ridge, model: model.chat("x", top_p=2), "InputError", "top_p"),
        (lambda ridge, model: model.chat("x", schema={"uniqueItems": True}), "InputError", "uniqueItems"),
        (lambda ridge, model: model.chat({"role": "user"}), TypeError, "list of messages"),
        (lambda ridge, model: model.detokenize([2**32]), "UsageError", "a token"),
        (lambda ridge, model: model.logits([1] * 5000), "ContextError", "5000 tokens"),
        (lambda ridge, model: model.logits("ab", last=3), "UsageError", "3 rows"),
        (lambda ridge, model: model.embed("x"), "InputError", "generates text"),
    ],
)
def test_a_mistake_is_named(package, letters, call, error, words):
    with pytest.raises(getattr(package, error) if isinstance(error, str) else error, match=words):
        call(package, letters)


def test_the_manuals_examples_run(package, smollm, minilm, tmp_path):  # noqa: F811
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) >= 4
    (tmp_path / "manual.py").write_text("".join(blocks))
    output_of(sys.executable, "manual.py", cwd=tmp_path)
