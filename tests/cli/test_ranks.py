"""A model split among processes, or among the devices of one."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from launching import LaunchedServer, launch, needs_mpirun, status_of, two_hosts
from serving import PATIENCE
from synthetic_models import write_synthetic
from test_lora import PLAIN
from test_prediction_head import write_with_head
from tiny_model import WIDTH, random_weights, write_endless_model, write_model, write_qwen3_encoder

KINDS = ["tensor", "pipeline"]
GREEDY = ["--raw", "-p", "The capital of France is", "--temp", 0, "--draft", "none", "-c", 256, "-t", 1, "--json"]
LOSS_SECONDS = 10


def write_mixture(folder):
    """A Mixtral of four layers, with SmolLM2's 9 heads and 3 KV heads."""
    random = np.random.default_rng(1)
    shapes = {
        "self_attn.q_proj": (9 * 16, WIDTH),
        "self_attn.o_proj": (WIDTH, 9 * 16),
        "block_sparse_moe.gate": (6, WIDTH),
    }
    shapes |= {f"self_attn.{part}_proj": (3 * 16, WIDTH) for part in "kv"}
    for expert in range(6):
        sizes = {"w1": (96, WIDTH), "w2": (WIDTH, 96), "w3": (96, WIDTH)}
        shapes |= {f"block_sparse_moe.experts.{expert}.{name}": shape for name, shape in sizes.items()}
    weights = {name: values for name, values in random_weights().items() if "layers" not in name}
    for layer in range(4):
        weights |= {f"model.layers.{layer}.{name}": random.normal(size=shape) / 8 for name, shape in shapes.items()}
        weights |= {f"model.layers.{layer}.{name}_layernorm": np.ones(WIDTH) for name in ("input", "post_attention")}
    config = {"model_type": "mixtral", "num_hidden_layers": 4, "intermediate_size": 96, "head_dim": 16}
    config |= {"num_attention_heads": 9, "num_key_value_heads": 3, "num_local_experts": 6, "num_experts_per_tok": 2}
    return write_model(folder, weights, config=config)


@pytest.fixture(scope="module")
def models(tmp_path_factory, smollm):
    return {"smollm": smollm, "experts": write_mixture(tmp_path_factory.mktemp("ranks") / "mixture")}


@pytest.fixture(scope="module")
def alone(ridge, models):
    return {
        name: json.loads(ridge("run", path, *GREEDY, "-n", 6, "--device", "cpu").stdout)
        for name, path in models.items()
    }


@pytest.fixture(scope="module")
def has_kernels(ridge):
    for card in ("t4", "h100-sxm"):
        result = ridge("check", "--device", f"virtual:{card}", "--filter", "add/1x", check=False)
        if re.search("has no CUDA kernels|left out of this build", result.stderr):
            pytest.skip(result.stderr)


@pytest.fixture
def tiny(tmp_path):
    return write_model(tmp_path / "tiny", random_weights(), config={"num_attention_heads": 4})


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)  # one object, so only one rank printed


def assert_same(got, expected, tolerance):
    assert got["tokens"] == expected["tokens"][: len(got["tokens"])]
    assert got["logprobs"] == pytest.approx(expected["logprobs"][: len(got["tokens"])], abs=tolerance)


def shares_in(stderr):
    (note,) = re.findall(r"the ranks hold (.*) of the layers", stderr)
    return [float(percent) / 100 for percent in re.findall(r"[\d.]+", note)]


@needs_mpirun
@pytest.mark.parametrize("name", ["smollm", "experts"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ranks", [2, 4])
def test_cpu_ranks_match_one(ridge, models, alone, name, kind, ranks):
    result = launch("-n", ranks, ridge.path, "run", models[name], *GREEDY, "-n", 6, "--device", "cpu", "--split", kind)
    reply = succeeded(result)
    assert reply["device"].startswith(f"{kind} split over MPI, {ranks} ranks on cpu")
    assert len(reply["tokens"]) == 6
    assert_same(reply, alone[name], 0.03 if kind == "tensor" else 0)
    assert max(shares_in(result.stderr)) <= 1.15 / ranks


@needs_mpirun
@pytest.mark.parametrize("name", ["smollm", "experts"])
@pytest.mark.parametrize("kind", KINDS)
def test_virtual_gpus_match_one_rank(ridge, has_kernels, models, alone, name, kind):
    result = launch(
        "-n", 2, ridge.path, "run", models[name], *GREEDY, "-n", 2, "--device", "virtual:h100-sxm", "--split", kind
    )
    reply = succeeded(result)
    assert reply["device"].startswith(f"{kind} split over MPI, 2 ranks on cuda")
    assert len(reply["tokens"]) == 2
    assert_same(reply, alone[name], 0.05)


@needs_mpirun
def test_ranks_in_two_network_namespaces(ridge, models, alone, tmp_path):
    with two_hosts(tmp_path) as hosts:
        result = launch("-n", 2, ridge.path, "run", models["smollm"], *GREEDY, "-n", 6, "--device", "cpu", **hosts)
    assert_same(succeeded(result), alone["smollm"], 0.03)


def test_a_cut_within_a_block_of_a_quantized_matrix(ridge, tmp_path):
    """Each of four ranks has half a block of the attention's output, and a quarter of one of the feed-forward's."""
    write_synthetic(tmp_path / "wide.gguf", "llama-8b", mix="Q4_K_M")
    (tmp_path / "text").write_text("Blocks of 256 columns. " * 8)
    scoring = ["perplexity", tmp_path / "wide.gguf", "-f", tmp_path / "text", "-c", 32, "--chunks", 1, "--json"]
    result = ridge(*scoring, "--device", "reference,reference,reference,reference", "--against-device", "reference")
    assert json.loads(result.stdout)["max_kl_divergence"] < 1e-6
    assert max(shares_in(result.stderr)) < 0.6


def test_unlike_devices_form_a_pipeline_by_their_memory(ridge, has_kernels, models, alone):
    result = ridge("run", models["experts"], *GREEDY, "-n", 3, "--device", "virtual:t4,h100-sxm")
    assert_same(json.loads(result.stdout), alone["experts"], 0.05)
    assert "pipeline split over host memory" in result.stderr
    assert shares_in(result.stderr) == [0.25, 0.75]


def test_a_card_and_the_cpu_share_tensors(ridge, has_kernels, models, alone):
    result = ridge("run", models["experts"], *GREEDY, "-n", 3, "--device", "virtual:h100-sxm,cpu", "--split", "Tensor")
    assert_same(json.loads(result.stdout), alone["experts"], 0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_adapters_heads_and_embeddings(ridge, tiny, tmp_path, kind):
    def both(*arguments):
        devices = (["reference"], ["reference,reference", "--split", kind])
        return [json.loads(ridge(*arguments, "--json", "--device", *device).stdout) for device in devices]

    prompt = ["--raw", "-p", "one two", "--temp", 0, "-n", 12]
    one, two = both("run", tiny, *prompt, "--lora", PLAIN)
    assert_same(two, one, 1e-4)
    write_with_head(tmp_path / "head", "token")
    one, two = both("run", tmp_path / "head", *prompt, "--draft", "mtp", "--disable", "adaptive-drafts")
    assert_same(two, one, 1e-4)
    assert two["drafts"]["accepted"] == one["drafts"]["accepted"] > 0
    one, two = both("embed", write_qwen3_encoder(tmp_path / "encoder", ranks=False), "a cat")
    assert two["embeddings"][0] == pytest.approx(one["embeddings"][0], abs=1e-4)


def test_deterministic_ranks_repeat_their_bits_in_any_step_and_with_a_draft_model(ridge, models):
    command = ["run", models["experts"], "--raw", "-p", "one two " * 24, "--temp", 0, "-n", 8, "--json"]
    command += ["--device", "cpu,cpu,cpu", "--deterministic"]
    plain = json.loads(ridge(*command, "--draft", "none", "-b", 7).stdout)
    drafted = json.loads(ridge(*command, "--draft", models["experts"], "--disable", "adaptive-drafts").stdout)
    assert drafted["drafts"]["accepted"] > 0
    assert (drafted["tokens"], drafted["logprobs"]) == (plain["tokens"], plain["logprobs"])


@needs_mpirun
def test_the_smallest_rank_settles_the_context(ridge, has_kernels, tmp_path):
    model = write_model(tmp_path / "long", random_weights(), context=1 << 20, config={"num_attention_heads": 2})
    command = [ridge.path, "run", model, "-p", "hi", "-n", 1, "--json", "--device", "virtual:t4", "--split", "tensor"]
    contexts = []
    for memory in ("400MB", "600MB"):
        contexts.append(succeeded(launch("-n", 1, *command, ":", "-n", 1, *command, "--gpu-memory", memory))["context"])
    # A rank has one head of two layers, padded to 64 columns.
    assert contexts[1] - contexts[0] == pytest.approx(200e6 / 512, rel=0.1)
    assert "does not fit on rank 0" in ridge(*command[1:], "--gpu-memory", "1MB", check=False).stderr


@needs_mpirun
@pytest.mark.parametrize("kind", KINDS)
def test_a_split_server(ridge, smollm, tmp_path, kind):
    arguments = [smollm, "--device", "cpu", "-t", 1, "-c", 512, "--split", kind, "--cache-dir", tmp_path]
    request = {"prompt": " One, two, three." * 24, "max_tokens": 8, "temperature": 0}
    with LaunchedServer(ridge.path, 2, *arguments, "--disable", "adaptive-drafts") as server:
        # Beside its share of the layers, a rank that gives no logits may hold its rows of the output matrix.
        layers, head = 212_400_000, 56_600_000
        assert 1024 * int(status_of(server.ranks[1])["RssAnon"]) < 1.15 * layers / 2 + head / 2 + 30e6
        first = server.json("/v1/completions", request)
        assert first["choices"][0]["text"].strip().startswith("One, two, three")
        assert server.stats()["accepted_tokens"] > 0

        with server.open("/v1/completions", request | {"max_tokens": 300, "stream": True}) as stream:
            stream.readline()
        server.wait_for(running=0)

        assert (
            server.json("/v1/completions", request | {"grammar": 'root ::= " seven"'})["choices"][0]["text"] == " seven"
        )
        again = server.json("/v1/completions", request)
        assert again["usage"]["prompt_tokens_details"]["cached_tokens"] >= 128
        assert again["choices"][0]["text"] == first["choices"][0]["text"]
    with LaunchedServer(ridge.path, 2, *arguments) as server:
        restored = server.json("/v1/completions", request)
        assert restored["usage"]["prompt_tokens_details"]["cached_tokens"] >= 128
        assert restored["choices"][0]["text"] == first["choices"][0]["text"]


@needs_mpirun
@pytest.mark.parametrize(("loss", "kind"), [(signal.SIGKILL, "tensor"), (signal.SIGSTOP, "pipeline")])
def test_a_lost_rank_fails_the_requests_and_ends_the_rest(ridge, tmp_path, loss, kind):
    model = write_endless_model(tmp_path / "endless")
    with LaunchedServer(ridge.path, 2, model, "--device", "cpu", "-t", 1, "--split", kind) as server:
        request = {"prompt": "a", "max_tokens": 60_000, "temperature": 0, "stream": True}
        with server.open("/v1/completions", request) as stream:
            stream.readline()
            os.kill(server.ranks[1], loss)
            start = time.monotonic()
            rest = stream.read().decode()
        assert time.monotonic() - start < LOSS_SECONDS
        assert "rank 1 is lost" in rest.strip().splitlines()[-1]
        assert server.process.wait(PATIENCE) != 0
        assert "ridge: rank 1 is lost" in server.log()
        assert all(status_of(pid).get("State", "Z") == "Z" for pid in server.ranks)


@needs_mpirun
def test_a_stop_waits_for_the_slowest_stage(ridge, has_kernels, smollm):
    """Rank 1 has ended its steps of a cancelled prompt long before the virtual card has, and is not lost."""
    devices = ["--device", "cpu,cpu,virtual:h100-sxm", "--split", "pipeline"]
    with LaunchedServer(ridge.path, 3, smollm, *devices, "-t", 1, "-c", 1024, "-b", 16, "--parallel", 1) as server:
        with server.open("/v1/completions", {"prompt": [5] * 1000, "max_tokens": 1, "stream": True}):
            server.wait_for(running=1)
        server.wait_for(running=0)


@needs_mpirun
def test_ranks_with_different_models_refuse_to_start(ridge, tiny, tmp_path):
    def with_second(model):
        command = [ridge.path, "run", *GREEDY, "-n", 1, "--device", "cpu"]
        return launch("-n", 1, *command, tiny, ":", "-n", 1, *command, model)

    copy = shutil.copytree(tiny, tmp_path / "copy")
    succeeded(with_second(copy))
    weights = bytearray((copy / "model.safetensors").read_bytes())
    weights[len(weights) // 2] ^= 1
    (copy / "model.safetensors").write_bytes(weights)
    for model, message in [
        (copy, f"ridge: the ranks have different models or adapters: rank 0 has {tiny}"),
        (tmp_path / "absent.gguf", "ridge: rank 1: "),
    ]:
        result = with_second(model)
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr.count("ridge: ") == 1
        assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--device", "cpu,"], 2, "has an empty item"),
        (["--device", "cpu,tpu"], 1, "rank 1: there is no device 'tpu'"),
        (["--device", "tpu,cpu"], 2, "there is no device 'tpu'"),
        (["--device", ",".join(["cpu"] * 65)], 2, "among 64 devices"),
        (["--split", "row"], 2, "--split takes auto, tensor or pipeline"),
        (["--rank-timeout", "0"], 2, "--rank-timeout takes 1s or more"),
        (["--device", "cpu,cpu", "-ngl", 1], 2, "do not go with a split model"),
        (["--device", "cpu,cpu", "--dump", "dump"], 2, "cannot follow a split one"),
        (["--device", "cpu,cpu,cpu", "--split", "pipeline"], 1, "a pipeline of 3 ranks needs as many layers"),
    ],
)
def test_refusals(ridge, tiny, tmp_path, arguments, status, message):
    result = ridge("run", tiny, "-p", "hi", *arguments, check=False, cwd=tmp_path)
    assert result.returncode == status
    assert message in result.stderr


def test_commands_that_cannot_be_split(ridge, tiny):
    assert "takes no split model" in ridge("explain", tiny, "--device", "cpu,cpu", check=False).stderr
    result = ridge("explain", tiny, env={"OMPI_COMM_WORLD_SIZE": 2}, check=False)
    assert "cannot be split among mpirun's ranks" in result.stderr


@needs_mpirun
def test_a_launchers_ranks_hold_one_model(ridge, tiny):
    result = launch("-n", 2, ridge.path, "bench", tiny, "-p", 0, "-n", 2, "--device", "cpu", "--compare", "fusion")
    assert result.returncode == 2
    assert result.stderr.count("hold one model at a time") == 1


def test_the_executable_needs_neither_library(ridge):
    assert not re.search("libmpi|libnccl", subprocess.run(["ldd", ridge.path], capture_output=True, text=True).stdout)
