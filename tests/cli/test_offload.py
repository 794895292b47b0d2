"""Models that are larger than the virtual card is allowed to hold."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from test_virtual_device import CHECKS, H100, greedy, needs_hopper_kernels  # noqa: F401

GENERATOR = Path(__file__).resolve().parents[2] / "tools/synthetic_gguf.py"
PROMPT = "A ridge is high ground."
SMALL = ["-c", 64, "-b", 32]


@pytest.fixture(scope="module", params=["qwen3-30b-a3b", "llama-1b"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("offload") / f"{request.param}.gguf"
    subprocess.run([sys.executable, GENERATOR, request.param, "Q8_0", path, "--tiny"], check=True)
    return path


@pytest.fixture(scope="module")
def least_memory(ridge, model):
    """What the whole model needs, as the refusal of a card with none says."""
    refusal = ridge("run", model, "a", "--raw", "--device", H100, *SMALL, "--gpu-memory", 1, check=False)
    assert refusal.returncode == 1
    return float(re.search(r"needs ([\d.]+) MB", refusal.stderr)[1]) * 1e6 * 32 / 31


def assert_as_the_reference(ridge, model, *flags, env=None):
    expected, _ = greedy(ridge, model, PROMPT, 3, "--device", "reference")
    actual, log = greedy(ridge, model, PROMPT, 3, "--device", H100, *SMALL, *flags, env=CHECKS | (env or {}))
    assert actual["tokens"] == expected["tokens"]
    assert actual["logprobs"] == pytest.approx(expected["logprobs"], abs=0.05)
    return log


def test_what_fits_stays_on_the_card(ridge, model, least_memory):
    _, log = greedy(ridge, model, "a", 1, "--device", H100, *SMALL, "--gpu-memory", int(least_memory + 1e5))
    assert "host memory" not in log


def test_the_least_used_weights_leave_first(ridge, model, least_memory):
    log = assert_as_the_reference(ridge, model, "--gpu-memory", int(least_memory - 1e5), "--disable", "streaming")
    kind = r"the experts of 1 of \d layers" if "a3b" in model.name else r"\d of \d feed-forward projections"
    assert re.search(rf"host memory holds {kind} \([\d.]+ MB\), and the CPU runs them", log)


def test_cpu_moe_streams_a_prompt(ridge, model):
    log = assert_as_the_reference(ridge, model, "--cpu-moe", env={"RIDGE_CUDA_TUNING": "stream_rows=4"})
    if "a3b" in model.name:
        assert re.search(r"experts of (\d) of \1 layers.*steps of 4 tokens or more they stream", log)
    else:
        assert "no experts were moved" in log


def test_ngl_turns_the_plan_off(ridge, model, least_memory):
    flags = ["--device", H100, *SMALL, "--gpu-memory", int(least_memory - 1e5), "-ngl", 99]
    result = ridge("run", model, "a", "--raw", *flags, check=False)
    assert result.returncode == 1
    assert "no -ngl" in result.stderr


@pytest.mark.parametrize("model", ["gemma4-e4b"], indirect=True)
def test_layers_that_share_keys_do_not_hide_a_lack_of_memory(ridge, model):
    result = ridge("run", model, "a", "--raw", "--device", H100, *SMALL, "--gpu-memory", 1, check=False)
    assert result.returncode == 1
    assert "does not fit" in result.stderr and "-ngl" not in result.stderr


@pytest.mark.parametrize("model", ["qwen3-30b-a3b"], indirect=True)
def test_the_hosts_share_cannot_be_simulated(ridge, model):
    result = ridge("explain", model, "--device", H100, "-ncmoe", 1, check=False)
    assert result.returncode == 2
    assert "--cpu-moe" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cache-type", "q4_0"], "f16 or q8_0"),
        (["-ctk", "q8_0", "-ctv", "f16"], "one cache type"),
        (["--gpu-memory", "lots"], "--gpu-memory"),
        (["-ncmoe", -1], "layers with experts"),
    ],
)
@pytest.mark.parametrize("model", ["llama-1b"], indirect=True)
def test_a_wrong_flag_is_named(ridge, model, flags, cause):
    result = ridge("run", model, "a", "--raw", *flags, check=False)
    assert result.returncode == 2
    assert cause in result.stderr
