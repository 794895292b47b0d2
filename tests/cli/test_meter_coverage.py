"""Every synthetic shape, block type and cache type gets a prediction, an explanation and a limit."""

import json
import sys

import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "tools" / "performance"))
import prediction_cases as cases  # noqa: E402
from model_files import Model, Scratch  # noqa: E402
from prediction_errors import Predictor, synthetic_gguf  # noqa: E402

SHAPES = synthetic_gguf.SHAPES
CPU = cases.RESULTS / "xeon-8-threads.json"
UNFITTED = "No fitted model covers"


@pytest.fixture(scope="module")
def hollow(ridge, tmp_path_factory):
    predictor = Predictor(ridge.path, "h100-sxm", tmp_path_factory.mktemp("hollow"))
    return lambda shape, mix="Q4_K_M": predictor.model({"shape": shape, "mix": mix, "layers": 0})


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("tiny"))
    return lambda shape, mix="Q4_K_M": scratch.path(Model(shape, mix, ("--tiny",)))


def answer(ridge, *args, **options):
    return json.loads(ridge(*args, "--json", **options).stdout)


def expect_speeds_under_the_floor(ridge, model, *flags):
    for each in answer(ridge, "predict", model, "--gpu", f"h100-sxm,rtx-4090,t4,{CPU}", *flags):
        assert 0.03 < each["decode_tokens_per_s"] / each["parallel"] * each["floor_ms_per_token"] / 1000 <= 1
        assert each["prefill_tokens_per_s"] > each["decode_tokens_per_s"] / each["parallel"]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_predicted_on_gpus_and_a_cpu(ridge, hollow, shape):
    expect_speeds_under_the_floor(ridge, hollow(shape))
    expect_speeds_under_the_floor(ridge, hollow(shape), "--parallel", 12, "-d", 1500, "--cache-type", "q8_0")


@pytest.mark.parametrize("mix", synthetic_gguf.FILE_TYPES)
def test_every_block_type_is_predicted(ridge, hollow, mix):
    expect_speeds_under_the_floor(ridge, hollow("qwen3.5-35b-a3b", mix))


@pytest.mark.parametrize("shape", ["qwen3-30b-a3b", "qwen3.5-35b-a3b", "deepseek-v2-lite"])
def test_the_kernels_of_a_step_read_each_picked_expert_once(ridge, hollow, shape):
    result = answer(ridge, "predict", hollow(shape), "--gpu", "h100-sxm", "-p", 0, "-n", 1, "--kernels")
    moved = sum(kernel["count"] * kernel["bytes"] for kernel in result["kernels"])
    assert moved == pytest.approx(result["floor_ms_per_token"] / 1000 * 3.235e12, rel=0.02)


def test_a_q8_cache_is_smaller_and_a_state_does_not_grow(ridge, hollow):
    def cache(context, *flags):
        return answer(ridge, "predict", hollow("qwen3.5-9b"), "--gpu", "h200", "-c", context, *flags)["memory"]["cache"]

    keys_and_values = 8192 * 8 * 2 * 4 * 256 * 2  # of the eight layers that attend
    assert cache(16384) - cache(8192) == keys_and_values
    assert cache(8192) - cache(8192, "--cache-type", "Q8_0") == pytest.approx(keys_and_values * 7.5 / 16, rel=0.05)
    assert cache(8192) - keys_and_values >= 24 * 32 * 128 * 128 * 4


def test_assumptions_name_what_is_only_estimated(ridge, hollow):
    def assumptions(shape, card):
        return " ".join(answer(ridge, "predict", hollow(shape), "--gpu", card)["assumptions"])

    assert f"{UNFITTED} delta_net, experts" in assumptions("qwen3.5-35b-a3b", CPU)
    assert f"{UNFITTED} attend_decode_576, attend_prefill_576" in assumptions("deepseek-v2-lite", "h200")
    assert "experts at random" in assumptions("qwen3.5-35b-a3b", "h200")
    assert "host memory" in assumptions("qwen3.5-35b-a3b", "t4")
    for card in ("h200", CPU):
        assert not any(words in assumptions("llama-8b", card) for words in (UNFITTED, "experts", "host memory"))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_explained_on_the_cpu(ridge, tiny, shape):
    result = answer(ridge, "explain", tiny(shape), "--device", "cpu", "-t", 1, "-p", 30, "-n", 1, "-r", 1)
    assert [step["phase"] for step in result["steps"]] == ["prefill", "decode"]
    for step in result["steps"]:
        assert step["floor_us"] > 0 and "batch" in {each["kind"] for each in step["advice"]}


@pytest.mark.parametrize(
    "shape", ["qwen3.5-35b-a3b", "gemma4-26b-a4b", "gemma4-e4b", "gpt-oss-20b", "deepseek-v2-lite"]
)
def test_a_gpus_kernels_share_out_the_floor(ridge, tiny, shape):
    flags = ("-n", 1, "-d", 70, "--cache-type", "q8_0")
    result = ridge("explain", tiny(shape), "--device", "virtual:t4", "-p", 30, *flags, "--json", check=False)
    if "no CUDA kernels" in result.stderr or "RIDGE_CUDA_TARGETS" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    predicted = answer(ridge, "predict", tiny(shape), "--gpu", "t4", *flags)
    decode = json.loads(result.stdout)["steps"][1]
    assert decode["floor_us"] == pytest.approx(1000 * predicted["floor_ms_per_token"], rel=0.01)


def test_the_limit_of_bench_counts_picked_experts_and_states(ridge, tiny):
    model = tiny("qwen3.5-35b-a3b")
    [row] = answer(ridge, "bench", model, "--device", "cpu", "-t", 1, "-p", 0, "-n", 1, "-r", 1)
    shape = SHAPES["qwen3.5-35b-a3b"].tiny()
    tensors = [each for each in synthetic_gguf.tensors(shape, "Q4_K_M") if each.name != "token_embd.weight"]
    weights = sum(t.size * (shape.experts_used / shape.experts if "_exps" in t.name else 1) for t in tensors)
    state = 4 * (shape.value_heads * 128 * 128 + 3 * (2 * shape.key_heads + shape.value_heads) * 128)
    assert row["bytes_per_token"] == pytest.approx(weights + 2 * state, rel=0.01)
