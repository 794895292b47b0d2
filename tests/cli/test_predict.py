"""`ridge predict`: bare sizes, cards, headers from a mock hub, and its errors on stored measurements."""

import dataclasses
import json
import os
import struct
import sys

import pytest
from conftest import ROOT
from mock_hub import MockHub
from tiny_model import random_weights, write_model

sys.path.append(str(ROOT / "tools" / "performance"))
import prediction_cases as cases  # noqa: E402
import prediction_errors as errors  # noqa: E402
import prediction_fit as fitting  # noqa: E402
from prediction_errors import synthetic_gguf  # noqa: E402


def stored(name):
    return json.loads((cases.RESULTS / f"predict-{name}.json").read_text())["cases"]


@pytest.fixture(scope="module")
def predictor(ridge, tmp_path_factory):
    return errors.Predictor(ridge.path, "h100-sxm", tmp_path_factory.mktemp("hollow"))


@pytest.fixture(scope="module")
def llama_8b(predictor):
    return predictor.model({"shape": "llama-8b", "mix": "Q4_K_M", "layers": 0})


@pytest.fixture(scope="module")
def predict(ridge):
    return lambda *args, **options: json.loads(ridge("predict", *args, "--json", **options).stdout)


@pytest.mark.parametrize("card", ["h100-sxm", "h200"])
def test_errors_on_models_that_the_fit_never_saw(predictor, card):
    measured = stored(f"bench-{card}")
    assert not {case["shape"] for case in measured} & {case["shape"] for case in stored("kernels-h100-sxm")}
    comparisons = errors.compare(dataclasses.replace(predictor, card=card), measured)
    assert min(len(errors.of_kind(comparisons, kind)) for kind in ("decode", "prefill")) >= 30
    assert len(errors.of_kind(comparisons, "memory")) >= 8
    assert errors.misses(comparisons) == []


def test_errors_on_experts_hybrids_and_low_bit_types(predictor):
    measured = stored("bench-h100-sxm-mixed")
    assert not {case["shape"] for case in measured} & {case["shape"] for case in stored("kernels-h100-sxm-mixed")}
    assert errors.misses(errors.compare(predictor, measured)) == []


def test_a_refit_follows_kernels_that_became_slower(predictor):
    measured = stored("kernels-h100-sxm")[:18:2]
    constants = fitting.read_constants(ROOT / "src" / "perf" / "predict" / "constants.inc")
    for case in measured:
        case["unprofiled_us"] *= 1.5
    refitted, step_errors = fitting.fit(predictor, measured, constants)
    assert abs(step_errors).max() < 0.05
    assert refitted["kPick"] > 1.2 * constants["kPick"] and refitted["kCpuInt8"] == constants["kCpuInt8"]


@pytest.mark.parametrize(
    ("flags", "floor"),
    [
        ("--params 70B --quant int8 --bandwidth 2TB/s", 35),
        ("--params 70b --quant INT4 --bandwidth 2000gbps", 17.5),
        ("--params 70B --quant Q8_0 --bandwidth 2TB/s", 35 * 8.5 / 8),
        ("--params 7e9 --quant fp16 --bandwidth 600GB/s", 14 / 0.6),
        ("--weights 14GB --bandwidth 600GB/s", 14 / 0.6),
    ],
)
def test_the_floor_of_a_bare_size_on_a_bare_card(predict, flags, floor):
    answer = predict(*flags.split())
    assert answer["floor_ms_per_token"] == pytest.approx(floor, rel=1e-9)
    assert 0.5 < answer["decode_tokens_per_s"] * floor / 1000 <= 1
    assert (answer["fits"], answer["basis"]) == (None, "extrapolated")


def test_a_bare_card_with_memory_says_what_fits(predict):
    flags = ("--params", "70B", "--bandwidth", "1TB/s", "--memory", "48GB", "--quant")
    assert predict(*flags, "int4")["fits"] and not predict(*flags, "int8")["fits"]


@pytest.mark.parametrize(("size", "layers"), [("8B", 32), ("70B", 80), ("405B", 126)])
def test_a_bare_size_has_the_cache_of_llama_3(predict, size, layers):
    cache = predict("--params", size, "--gpu", "h200", "-c", 8192)["memory"]["cache"]
    assert cache == pytest.approx(8192 * layers * 2 * 8 * 128 * 2, rel=0.1)


def test_a_ranking_states_what_it_assumed_of_its_cards(ridge):
    changed = ridge("predict", "--params", "1B", "--gpu", "t4,l4", "--bandwidth", "2TB/s").stdout
    assert "the whole 2 TB/s" in changed and "sm_80" not in changed
    for cards in ("b200", "h200,b200"):
        assert "sm_80 kernels" in ridge("predict", "--params", "1B", "--gpu", cards).stdout


@pytest.mark.parametrize("flags", ["--params 1B --gpu input", "input --gpu t4"])
def test_the_page_never_replaces_an_input(ridge, tmp_path, flags):
    profile = (cases.RESULTS / "xeon-8-threads.json").read_text()
    (tmp_path / "input").write_text(profile)
    result = ridge("predict", *flags.split(), "--html", "./input", cwd=tmp_path, check=False)
    assert result.returncode == 2 and "both name" in result.stderr
    assert (tmp_path / "input").read_text() == profile


def test_memory_by_part_and_the_longest_context(predict, llama_8b):
    answer = predict(llama_8b, "--gpu", "RTX-3060", "-c", 8192, "--parallel", 2)
    assert answer["memory"]["cache"] == 2 * 8192 * 32 * 2 * 8 * 128 * 2
    assert answer["memory"]["weights"] == pytest.approx(llama_8b.stat().st_size, rel=0.01)
    assert sum(answer["memory"].values()) == answer["memory_bytes"]
    longest = answer["longest_context"]
    fits = [predict(llama_8b, "--gpu", "rtx-3060", "-c", c, "--parallel", 2)["fits"] for c in (longest, longest + 1)]
    assert 8192 < longest < 131072 and fits == [True, False]


def test_the_first_token_of_a_long_prompt_is_the_sum_of_its_steps(predict, llama_8b):
    def first_token(prompt, depth):
        return predict(llama_8b, "--gpu", "h200", "-n", 0, "-p", prompt, "-d", depth)["time_to_first_token_ms"]

    steps = sum(first_token(2048, depth) for depth in range(0, 24576, 2048))
    assert first_token(24576, 0) == pytest.approx(steps, rel=0.04)


def test_all_cards_are_ranked(ridge, predict, llama_8b):
    ranked = predict(llama_8b, "--gpu", "all", "-c", 100_000)
    assert len(ranked) == len(json.loads(ridge("gpus", "--json").stdout))
    order = [(each["fits"], each["decode_tokens_per_s"]) for each in ranked]
    assert order == sorted(order, reverse=True) and order[0][0] and not order[-1][0]
    basis = {each["gpu"]: each["basis"] for each in ranked}
    assert (basis["h100-sxm"], basis["t4"]) == ("measured", "extrapolated")
    text = ridge("predict", llama_8b, "--gpu", "t4,h200").stdout
    assert text.index("\nh200") < text.index("\nt4") < text.index("Assumptions")


def test_a_cpu_profile_serves_as_the_card(predict, llama_8b):
    profile = cases.RESULTS / "xeon-8-threads.json"
    answer = predict(llama_8b, "--gpu", profile)
    assert answer["memory"]["driver"] == 0
    assert 0.3 < answer["decode_tokens_per_s"] * answer["floor_ms_per_token"] / 1000 < 1


def test_the_page(ridge, llama_8b, tmp_path, open_page):
    ridge("predict", llama_8b, "--gpu", "t4,h200", "--kernels", "--html", tmp_path / "page.html")
    text = open_page(tmp_path / "page.html", width=390).inner_text("body")
    assert "extrapolated" in text and "matvec_dp4a" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--params 7B --gpu h10", "h100-sxm"),
        ("--gpu t4", "give MODEL"),
        ("model.gguf --params 7B", "not both"),
        ("--params 7", "write seven billion as 7B"),
        ("--params nan", "--params takes"),
        ("--params 7B --quant Q3", "int8, int4"),
        ("--params 7B --bandwidth 600", "such as 600GB/s"),
        ("--params 7B --memory 24GB", "need --bandwidth or --gpu"),
        ("--params 7B -d 8192 -c 4096", "longer context"),
        ("--params 7B -d 16000000 --parallel 4096", "the limits are"),
        ("--params 7B --disable speed", "sm90"),
    ],
)
def test_wrong_usage(ridge, flags, message):
    result = ridge("predict", *flags.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def gguf_shards(folder):
    """Two shards of a model of 9 MB, the first with a header that takes two requests."""
    shape = dataclasses.replace(synthetic_gguf.SHAPES["smollm2-135m"], layers=2, vocab=2048)
    tensors = list(synthetic_gguf.tensors(shape, "Q8_0"))
    keys = synthetic_gguf.model_keys("m", shape, "Q8_0") | {"general.description": "x" * 1_200_000}
    paths = [folder / f"m-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
    for index, path in enumerate(paths):
        own = (keys if index == 0 else {}) | {"split.no": index, "split.count": 2}
        synthetic_gguf.write(str(path), own, tensors[index::2], hollow=True)
    return paths


def safetensors_shards(folder):
    """The folder's weights again as two files, each padded to need a second request for its header."""
    content = (folder / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    entries = list(json.loads(content[8:start]).items())
    files, places = {"config.json": (folder / "config.json").read_bytes()}, {}
    for index in (0, 1):
        header = json.dumps(dict(entries[index::2])).encode() + b" " * 70_000
        files[f"part-{index}.safetensors"] = struct.pack("<Q", len(header)) + header + content[start:]
        places |= dict.fromkeys(dict(entries[index::2]), f"part-{index}.safetensors")
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}


@pytest.fixture
def hub(tmp_path):
    mock = MockHub()
    (tmp_path / "tmp").mkdir()
    mock.env = {name: None for name in os.environ if name.startswith(("HF_", "HUGGING"))}
    mock.env |= {"HF_HOME": tmp_path / "home", "HF_ENDPOINT": mock.endpoint, "no_proxy": "127.0.0.1"}
    mock.env |= {"TMPDIR": tmp_path / "tmp"}
    yield mock
    mock.close()
    assert not (tmp_path / "home").exists() and not list((tmp_path / "tmp").iterdir())


def same_answer(a, b):
    return a | {"model": ""} == b | {"model": ""}


@pytest.mark.parametrize("faults", [[], ["no ranges"] * 2, ["cut", 503]])
def test_gguf_shards_on_the_hub_are_read_by_their_headers(predict, hub, tmp_path, faults):
    paths = gguf_shards(tmp_path)
    hub.repositories["o/m"] = {path.name: path.read_bytes() for path in paths}
    hub.faults[paths[0].name] = list(faults)
    assert same_answer(predict("hf:o/m:Q8_0", "--gpu", "l4", env=hub.env), predict(paths[0], "--gpu", "l4"))
    last_bytes = [int(entry["headers"]["Range"].split("-")[1]) for entry in hub.log if entry["storage"]]
    assert max(last_bytes) < min(path.stat().st_size for path in paths)


def test_safetensors_on_the_hub_are_predicted_as_quantized(ridge, predict, hub, tmp_path):
    folder = write_model(tmp_path / "model", random_weights())
    hub.repositories["o/m"] = safetensors_shards(folder)
    ridge("quantize", folder, tmp_path / "q.gguf", "Q4_K_M")
    remote = predict("hf:o/m", "--quant", "q4_k_m", "--gpu", "l4", env=hub.env)
    real = predict(tmp_path / "q.gguf", "--gpu", "l4")
    for key in ("memory", "decode_tokens_per_s", "prefill_tokens_per_s"):
        assert remote[key] == real[key]
    assert max(int(entry["headers"]["Range"].split("-")[1]) for entry in hub.log if entry["storage"]) < 80_000


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:o/none", "401"),
        ("hf:o/m:Q5_0", "its types are"),
        ("hf:o/m:Q8_0", "o/m/m-Q8_0.gguf: the file is truncated"),
        ("hf:o/m:F16", "not a GGUF file"),
    ],
)
def test_what_the_hub_cannot_give(ridge, hub, tmp_path, name, message):
    cut = gguf_shards(tmp_path)[0].read_bytes()[:500_000]
    hub.repositories["o/m"] = {"m-Q8_0.gguf": cut, "m-F16.gguf": b"something else"}
    result = ridge("predict", name, env=hub.env, check=False)
    assert result.returncode == 1 and "cannot read the headers" in result.stderr and message in result.stderr
