"""Speculative decoding, which changes the speed of a reply and nothing else."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from synthetic_models import KINDS, write_synthetic
from tiny_model import random_weights, write_endless_model, write_model

# Whether drafts pay depends on the clock, which a test must not.
ALWAYS = ("--disable", "adaptive-drafts", "--draft-max", 3)
PROMPT = "one two three one two three one two"
STEERING = [
    ("--temp", 0),
    ("--temp", 1, "--repeat-penalty", 1.2, "--dry-multiplier", 1, "--regex", "([a-f]{2,9} ){30}"),
    ("--temp", 1, "--mirostat", 2),
]


def reply(ridge, model, *flags, device="cpu", tokens=70):
    arguments = ("-p", PROMPT, "-n", tokens, "--device", device, "-t", 1, "-c", 256, "--deterministic", "--json")
    result = json.loads(ridge("run", model, *arguments, *flags).stdout)
    return (result["tokens"], result["logprobs"]), result["drafts"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_drafter_leaves_the_reply_as_it_is(ridge, tmp_path, kind):
    model = write_synthetic(tmp_path / "m.gguf", kind)
    other = write_synthetic(tmp_path / "other.gguf", KINDS[0], ffn=512)
    for steering in STEERING:
        expected, none = reply(ridge, model, *steering, "--draft", "none")
        assert none["drafted"] == 0
        assert reply(ridge, model, *steering)[0] == expected
        for source in ("ngram", other, model):
            actual, drafts = reply(ridge, model, *steering, "--draft", source, *ALWAYS)
            assert actual == expected and drafts["drafted"] > 0, (source, steering)
        if "--mirostat" not in steering:
            assert drafts["accepted"] == drafts["drafted"], "a model that drafts for itself is always right"


def test_a_batch_with_drafts_gives_what_each_request_gets_alone(serve, tmp_path):
    model = write_synthetic(tmp_path / "m.gguf", KINDS[0])
    flags = ("--device", "cpu", "-t", 1, "-c", 512, "--parallel", 4)
    plain, drafting = serve(model, *flags, "--draft", "none"), serve(model, *flags, "--draft", model, *ALWAYS)
    extras = [{}, {"regex": "[a-f ]{90}"}, {"presence_penalty": 1}, {"typical_p": 0.5}] * 2
    bodies = [{"prompt": PROMPT * seed, "seed": seed, "n_predict": 40, **extra} for seed, extra in enumerate(extras, 1)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(lambda body: drafting.json("/completion", body), bodies))
    assert [each["content"] for each in replies] == [plain.json("/completion", body)["content"] for body in bodies]
    for key, total in (("draft_n", "drafted_tokens"), ("draft_n_accepted", "accepted_tokens")):
        assert 0 < sum(each["timings"].get(key, 0) for each in replies) == drafting.stats()[total]


def test_a_reasoning_budget_holds_with_drafts(serve, tmp_path):
    model = write_synthetic(tmp_path / "m.gguf", KINDS[2])
    template = tmp_path / "t.jinja"
    template.write_text("{% for m in messages %}{{ m.content.split('</think>')[-1] }}<|eos|>{% endfor %}<think>")
    flags = ("--device", "cpu", "-t", 1, "-c", 512, "--chat-template", template)
    body = {"messages": [{"role": "user", "content": "hi"}], "seed": 1, "max_tokens": 40, "reasoning_budget": 10}
    plain, drafted = (
        serve(model, *flags, *more).json("/v1/chat/completions", body)["choices"][0]["message"]
        for more in (("--draft", "none"), ("--draft", model, *ALWAYS))
    )
    assert plain == drafted and plain["reasoning_content"] and plain["content"]


def test_statistics_show_acceptance_and_gain(ridge, tmp_path):
    result = ridge("run", write_endless_model(tmp_path / "m"), "-p", "Hi", "-n", 41, "--device", "cpu", *ALWAYS)
    assert re.search(r"drafts: 30 of 30 accepted \(100%\), [\d.]+x the speed of plain steps", result.stderr)


def test_a_draft_model_of_another_vocabulary_is_refused_and_left_untouched(ridge, tmp_path):
    model = write_model(tmp_path / "m", random_weights())
    for vocabulary, cause in ((512, "its token 0 is"), (4096, "4096 tokens, and the model has 645")):
        draft = write_synthetic(tmp_path / "draft.gguf", KINDS[2], vocab=vocabulary)
        before = draft.read_bytes()
        result = ridge("run", model, "-p", "Hi", "--draft", draft, check=False)
        assert result.returncode == 1 and "draft.gguf has another vocabulary" in result.stderr
        assert cause in result.stderr and draft.read_bytes() == before


def test_bench_decodes_plainly_and_times_verified_steps_when_asked(ridge, tmp_path):
    model = write_synthetic(tmp_path / "m.gguf", KINDS[0])
    flags = ("-p", 0, "-n", 4, "-d", 70, "-r", 2, "--device", "cpu", "--json")
    assert "verified" not in json.loads(ridge("bench", model, *flags).stdout)[0]
    (result,) = json.loads(ridge("bench", model, *flags, "--drafts", "3,7").stdout)
    assert [(each["drafts"], len(each["samples"])) for each in result["verified"]] == [(3, 2), (7, 2)]
    assert "--drafts" in ridge("bench", model, *flags, "--draft", "ngram", check=False).stderr
