"""The CUDA backend on the virtual GPU, through the commands."""

import json
import re

import pytest
import test_embed
import test_lora
from synthetic_models import write_synthetic
from test_speculation import ALWAYS
from test_speculation import reply as reply_and_drafts
from tiny_model import random_weights, write_model

H100 = "virtual:h100-sxm"
CHECKS = {"RIDGE_VGPU": "check"}


@pytest.fixture(scope="module", autouse=True)
def needs_hopper_kernels(ridge):
    result = ridge("check", "--device", H100, "--filter", "add/1x", check=False)
    if re.search("has no CUDA kernels|left out of this build", result.stderr):
        pytest.skip(result.stderr)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("virtual") / "model", random_weights())


def greedy(ridge, model, prompt, count, *flags, env=None):
    result = ridge("run", model, prompt, "--raw", "--temp", 0, "-n", count, "--json", *flags, env=env)
    reply = json.loads(result.stdout)
    assert len(reply["tokens"]) == count
    return reply, result.stderr


def test_check_names_the_card_and_its_kernels(ridge):
    result = ridge("check", "--device", "Virtual:H100-SXM", "--filter", "add/", env=CHECKS)
    assert "2 of 2 cases passed on cuda (virtual NVIDIA H100 SXM, sm_90 kernels)" in result.stderr


def test_a_finding_fails_the_case(ridge):
    result = ridge("check", "--device", H100, "--filter", "add/1x", env={"RIDGE_VGPU": "budget=10"}, check=False)
    assert result.returncode == 1
    assert re.search(r"FAIL.*add/1x96\n.*budget", result.stdout)


def test_an_unknown_card_is_wrong_usage(ridge):
    result = ridge("check", "--device", "virtual:h100", check=False)
    assert result.returncode == 2
    assert "h100-sxm" in result.stderr


def test_smollm_gives_the_references_tokens(ridge, smollm):
    prompt = "The capital of France is"
    expected, _ = greedy(ridge, smollm, prompt, 3, "--device", "reference", "-c", 64)
    actual, _ = greedy(ridge, smollm, prompt, 3, "--device", H100, "-c", 64)
    assert actual["tokens"] == expected["tokens"]
    assert actual["logprobs"] == pytest.approx(expected["logprobs"], abs=0.02)


@pytest.mark.parametrize(("layers", "placement"), [(1, "for 1 layers and cpu"), (2, "sm_90 kernels)")])
def test_layers_on_the_gpu_and_the_cpu_give_the_same_tokens(ridge, model, layers, placement):
    prompt = "A ridge is a long, narrow stretch of high ground."
    expected, _ = greedy(ridge, model, prompt, 6, "--device", "reference")
    actual, log = greedy(ridge, model, prompt, 6, "--device", H100, "-ngl", layers, env=CHECKS)
    assert placement in log
    assert actual["tokens"] == expected["tokens"]
    assert actual["logprobs"] == pytest.approx(expected["logprobs"], abs=0.02)


def test_what_does_not_fit_is_refused_before_the_upload(ridge, model):
    def bench(*flags):
        # The upload launches kernels, and the first of them overruns this budget.
        result = ridge("bench", model, "--device", H100, *flags, env={"RIDGE_VGPU": "budget=1"}, check=False)
        assert result.returncode == 1
        return result.stderr

    assert "budget" in bench()
    refusal = bench("-c", 1 << 24, "--parallel", 16)
    needed, free = map(float, re.search(r"needs ([\d.]+) GB.* ([\d.]+) GB is free", refusal).groups())
    layers, head, keys_and_values, f16_bytes = 2, 64, 2, 2
    assert needed == pytest.approx(16 * (1 << 24) * layers * head * keys_and_values * f16_bytes / 1e9, rel=0.01)
    assert 78 < free < 86
    assert re.search(r"Try -c \d+, or a lower --parallel, or -ngl 1 .*--device cpu", refusal)


def test_adapters_give_what_peft_does(ridge, model):
    got = test_lora.reply(ridge, model, test_lora.PLAIN, test_lora.PATTERNS, device=H100)
    test_lora.assert_same(got, test_lora.RECORDED["plain+patterns"], tolerance=1e-2)


def test_the_minilm_models_embed_and_rank_as_sentence_transformers_does(ridge):
    arguments = (*test_embed.TEXTS[:2], "--device", H100)
    minilm = test_embed.downloaded(ridge, "hf:sentence-transformers/all-MiniLM-L6-v2")
    test_embed.assert_agree(test_embed.embed(ridge, minilm, *arguments), test_embed.MINILM[:2])
    got = test_embed.rank(ridge, test_embed.downloaded(ridge, "hf:cross-encoder/ms-marco-MiniLM-L6-v2"), *arguments)
    assert got == pytest.approx(test_embed.RECORDED["minilm_scores"][:2], abs=1e-2)


@pytest.mark.parametrize(("name", "source"), [("qwen3.5-35b-a3b", "mtp"), ("gemma4-e4b", "ngram")])
def test_drafts_change_no_bit_of_a_deterministic_reply(ridge, tmp_path, name, source):
    model = write_synthetic(tmp_path / "m.gguf", name, head=source == "mtp", layers=4)
    expected, _ = reply_and_drafts(ridge, model, "--draft", "none", device=H100, tokens=5)
    actual, drafts = reply_and_drafts(ridge, model, "--draft", source, *ALWAYS, device=H100, tokens=5)
    assert actual == expected and drafts["drafted"] > 0
