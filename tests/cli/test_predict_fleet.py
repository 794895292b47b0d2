"""`ridge predict` for several cards and for fleets, against figures worked out by hand."""

import json
import math

import pytest
from test_predict import cases, predict, predictor  # noqa: F401

# Llama 3 8B has 32 layers of width 4,096, with 8 KV heads of 128.
LAYERS, ROW_BYTES, LOGIT_BYTES = 32, 4096 * 4, 128256 * 4
CACHE_BYTES = 8192 * LAYERS * 2 * 8 * 128 * 2


@pytest.fixture(scope="module")
def model(predictor):  # noqa: F811
    return predictor.model({"shape": "llama-8b", "mix": "Q4_K_M", "layers": 0})


@pytest.fixture(scope="module")
def ask(predict, model):  # noqa: F811
    return lambda flags, subject=(model,): predict(*subject, *flags.split())


def test_one_card_gives_what_no_flag_does(ridge, model):
    for output in ([], ["--json"]):
        plain = ridge("predict", model, "--gpu", "l4", *output).stdout
        assert ridge("predict", model, "--gpu", "l4", "--gpus", 1, "--link", "pcie", *output).stdout == plain
        assert "layout" not in plain


def test_sums_over_nvlink(ask):
    """A ring of four has six hops, of a quarter each. Small ones go at 141 GB/s, and large ones at 18 × 20.6 GB/s."""
    answer = ask("--gpu h100-sxm --gpus 4 --link nvlink --split tensor -p 2048")

    def small(size):
        return 6.6e-3 + 6 * (0.6e-3 + size / 4 / 141e6)

    large = 8.4e-3 + 6 * (3.4e-3 + 2048 * ROW_BYTES / 4 / 370.8e6)
    # Three cards each pass their quarter of the logits to the first.
    logits = 3 * (6.6e-3 + 0.6e-3 + LOGIT_BYTES / 4 / 141e6)
    times = answer["communication"]
    assert times["decode_ms_per_step"] == pytest.approx(2 * LAYERS * small(ROW_BYTES) + logits)
    # The last layer's two sums are of the last row alone.
    assert times["prefill_ms"] == pytest.approx((2 * LAYERS - 2) * large + 2 * small(ROW_BYTES) + logits)
    assert any("No link was measured" in note for note in answer["assumptions"])


def test_a_pipeline_takes_one_card_s_time_and_its_passes(ask):
    answer = ask("--gpu rtx-4090 --gpus 4 --split pipeline")
    # The last card passes its row back to the first, which samples.
    passes = 4 * (6.6e-3 + 1e-3 + ROW_BYTES / 12e6)
    assert answer["link"]["name"] == "pcie" and answer["communication"]["decode_ms_per_step"] == pytest.approx(passes)
    alone = 1000 / ask("--gpu rtx-4090")["decode_tokens_per_s"]
    assert 1000 / answer["decode_tokens_per_s"] == pytest.approx(alone + passes, rel=0.01)


def test_a_pipeline_overlaps_the_steps_of_a_long_prompt(ask):
    """Sixteen steps through four stages take as long as nineteen stages, and more since the stages are uneven."""
    flags = "--gpu h100-sxm -p 8192 -b 512 -n 0"
    alone, _, pipeline = (each["time_to_first_token_ms"] for each in ask(f"{flags} --gpus 4")["layouts"])
    assert 1 < pipeline / (alone * 19 / 64) < 1.25


def test_processors_on_a_given_network(ask):
    flags = "--gpus 2 --split tensor --link-bandwidth 8Gbit/s --link-latency 100us --parallel 4"
    answer = ask(f"--gpu {cases.RESULTS / 'xeon-8-threads.json'} {flags}")
    expected = (2 * LAYERS + 1) * 0.1 + 4 * (2 * LAYERS * ROW_BYTES + LOGIT_BYTES / 2) / 1e6
    assert answer["link"]["name"] == "ethernet"
    assert answer["communication"]["decode_ms_per_step"] == pytest.approx(expected)


@pytest.mark.parametrize("split", ["tensor", "pipeline"])
def test_each_card_holds_its_share(ask, model, split):
    answer = ask(f"--gpu l40s --gpus 4 --split {split} -c 8192")
    cards = answer["cards"]
    assert len(cards) == 4 and sum(card["cache"] for card in cards) == CACHE_BYTES
    assert answer["memory_bytes"] == max(sum(card.values()) for card in cards)
    # In a tensor split each card has all of the embedding, in Q4_K.
    repeated = 3 * 128256 * 4096 * 4.5 / 8 if split == "tensor" else 0
    assert sum(card["weights"] for card in cards) == pytest.approx(model.stat().st_size + repeated, rel=0.02)


def test_a_bare_size_that_needs_two_cards(ask):
    answer = ask("--params 70B --quant F16 --gpu h100-sxm --gpus 2 --link nvlink", ())
    assert [(each["split"], each["fits"]) for each in answer["layouts"]] == [
        (None, False),
        ("tensor", True),
        ("pipeline", True),
    ]
    assert answer["memory"]["weights"] == pytest.approx(70e9, rel=0.04)
    flags = "--params 70B --quant int8 --bandwidth 2TB/s --gpus 4 --link pcie --split"
    assert [ask(f"{flags} {split}", ())["floor_ms_per_token"] for split in ("tensor", "pipeline")] == [8.75, 35]


def test_the_link_decides_the_split(ask):
    flags = "--params 70B --quant Q8_0 --gpu h100-sxm --gpus 4 --link"
    fast, slow = ask(f"{flags} nvlink", ()), ask(f"{flags} ethernet -p 4096", ())
    assert (fast["split"], slow["split"]) == ("tensor", "pipeline")
    alone, tensor, _ = (each["decode_tokens_per_s"] for each in fast["layouts"])
    assert 2 * alone < tensor < 4 * alone
    forced = ask(f"{flags} nvlink --split pipeline", ())
    assert (forced["split"], forced["recommended"]["split"]) == ("pipeline", "tensor")


def test_a_small_model_is_better_off_on_one_card(ask):
    assert "one card alone" in ask("--params 135M --gpu t4 --gpus 2 --link ethernet", ())["recommended"]["reason"]


@pytest.mark.parametrize("shape", ["qwen3-30b-a3b", "qwen3.5-9b", "deepseek-v2-lite", "gemma4-e4b", "gpt-oss-20b"])
def test_other_architectures_over_three_cards(ask, predictor, shape):  # noqa: F811
    path = predictor.model({"shape": shape, "mix": "MXFP4" if "oss" in shape else "Q4_K_M", "layers": 0})
    alone, tensor, *_ = ask("--gpu a100-80gb --gpus 3", (path,))["layouts"]
    assert tensor["split"] == "tensor" and tensor["memory_bytes"] < alone["memory_bytes"]
    assert 0.5 < tensor["decode_tokens_per_s"] / alone["decode_tokens_per_s"] < 3


def test_all_means_the_cards_that_have_the_link(ask):
    ranked = ask("--params 1B --gpus 4 --link nvlink -p 0", ())
    assert {each["gpu"] for each in ranked} == {"a100-40gb", "a100-80gb", "h100-sxm", "h200", "b200"}


def test_a_fleet_of_single_slots_is_erlang_s_queue(ask):
    """With (1 - load) × e^load = 0.9, nine in ten wait for less than one request takes."""
    prompt = ask("--gpu l4 -p 256 -n 0")["time_to_first_token_ms"]
    token = 1000 / ask("--gpu l4 -p 0 -d 256 -n 64")["decode_tokens_per_s"]
    whole = prompt + 63 * token
    fleet = ask(f"--gpu l4 --gpus 1 -p 256 -n 64 --parallel 1 --rate 600/min --first-token {prompt + whole}ms")["fleet"]
    assert (fleet["idle_first_token_ms"], fleet["idle_per_token_ms"]) == pytest.approx((prompt, token), rel=0.01)
    assert fleet["replica_most_requests_per_s"] == pytest.approx(1000 / whole, rel=0.01)
    assert fleet["replica_requests_per_s"] == pytest.approx(0.392 * 1000 / whole, rel=0.04)
    assert fleet["replicas"] == fleet["gpus"] == math.ceil(10 / fleet["replica_requests_per_s"])


def test_a_full_batch_serves_what_its_steps_allow(ask):
    fleet = ask("--gpu h100-sxm --gpus 1 --rate 1000 -p 512 -n 256")["fleet"]
    prefill = ask("--gpu h100-sxm --parallel 4 -p 512 -n 0")["prefill_tokens_per_s"]
    decode = ask("--gpu h100-sxm --parallel 128 -p 0 -d 512 -n 256")["decode_tokens_per_s"]
    assert (fleet["parallel"], fleet["cache_tokens"]) == (128, 128 * 768)
    assert fleet["replica_most_requests_per_s"] == pytest.approx(1 / (512 / prefill + 255 / decode), rel=0.1)


def test_tighter_limits_need_more_replicas(ask):
    fleets = [ask(f"--gpu l40s --gpus 1 --rate 100 --per-token {limit}ms")["fleet"] for limit in (100, 20, 10)]
    assert fleets[0]["replicas"] < fleets[1]["replicas"] < fleets[2]["replicas"]
    assert fleets[2]["idle_per_token_ms"] < fleets[2]["per_token_ms"] <= 10


def test_memory_bounds_the_batch(ask):
    parallel = ask("--gpu t4 --gpus 1 --rate 1 -p 8000 -n 192")["fleet"]["parallel"]
    assert [ask(f"--gpu t4 -c 8192 --parallel {n}")["fits"] for n in (parallel, parallel + 1)] == [True, False]


def test_a_fleet_takes_as_many_cards_a_replica_as_the_limit_needs(ask):
    flags = "--params 70B --quant F16 --gpu h100-sxm --rate 0.2 -p 16 --parallel 4 --per-token"
    loose, tight = ask(f"{flags} 100ms", ()), ask(f"{flags} 12ms", ())
    assert "do not fit" in loose["layouts"][0]["fleet"]["obstacle"]
    assert (loose["gpus"], tight["gpus"], tight["split"]) == (2, 8, "tensor")
    assert tight["fleet"]["gpus"] == 8 * tight["fleet"]["replicas"]


def test_a_limit_that_no_fleet_meets(ridge, model):
    command = ("predict", model, "--gpu", "l4", "--rate", 1, "--parallel", 2, "--first-token", "1ms")
    fleet = json.loads(ridge(*command, "--json").stdout)["fleet"]
    assert fleet["replicas"] is None and "even on an idle replica the first token" in fleet["obstacle"]
    assert "No fleet" in ridge(*command).stdout


def test_the_page_of_a_fleet(ridge, model, tmp_path, open_page):
    ridge("predict", model, "--gpu", "l4", "--gpus", 2, "--rate", 5, "--html", tmp_path / "page.html")
    text = open_page(tmp_path / "page.html", width=390).inner_text("body")
    assert "Recommended: 2 cards" in text and "--cache-tokens" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gpus 0", "--gpus takes 1 to 64"),
        ("--gpus 2000000000", "--gpus takes 1 to 64"),
        ("--link pcie", "need --gpus"),
        ("--gpus 2 --link wifi", "nvlink, pcie or ethernet"),
        ("--gpus 2 --link nvlink", "cannot be joined by nvlink"),
        ("--gpus 2 --split rows", "pipeline"),
        ("--gpus 2 --link-bandwidth 10Gb/s", "bits or bytes"),
        ("--gpus 2 --simulate", "one card"),
        ("--per-token 5ms", "need --rate"),
        ("--rate 0", "such as 20/s"),
        ("--rate 1 --first-token soon", "takes a time"),
        ("--rate 1 --percentile 100", "50 to 99"),
        ("--rate 1 -n 0", "1 or more"),
        ("--rate 1 -c 600", "need a context of 640"),
    ],
)
def test_wrong_usage(ridge, flags, message):
    result = ridge("predict", "--params", "1B", "--gpu", "t4", *flags.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_more_stages_than_layers(ridge):
    result = ridge("predict", "--params", "135M", "--gpu", "t4", "--gpus", 64, "--split", "pipeline", check=False)
    assert result.returncode == 1 and "no pipeline split over 64 cards" in result.stderr
