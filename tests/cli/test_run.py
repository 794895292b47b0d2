import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tiny_model import (
    BOS,
    END_OF_MESSAGE,
    END_OF_TEXT,
    END_OF_TURN,
    random_weights,
    scripted_weights,
    token,
    write_endless_model,
    write_model,
)

RECORDED = json.loads((Path(__file__).parents[1] / "fixtures" / "models" / "smollm.json").read_text())
GRINNING_FACE = [token(byte) for byte in "ðŁĺĢ"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("run") / "model", random_weights(), context=1 << 16)


@pytest.fixture
def reply(ridge):
    return lambda *args, **options: json.loads(ridge("run", *args, "--json", **options).stdout)


def test_smollm_agrees_with_transformers_across_a_page_and_a_chunk(reply, smollm):
    result = reply(smollm, RECORDED["text"], "--raw", "-n", 6, "--temp", 0, "-b", 40, "--device", "reference")
    assert len(RECORDED["prompt_tokens"]) > 64
    assert result["prompt_tokens"] == RECORDED["prompt_tokens"]
    assert result["tokens"] == RECORDED["tokens"]
    assert result["logprobs"] == pytest.approx(RECORDED["logprobs"], abs=2e-3)


def test_smollm_answers_and_ends_with_its_speed(ridge, smollm):
    result = ridge("run", smollm, "What is the capital of France?", "--temp", 0, "-n", 40, "--device", "cpu")
    assert "Paris" in result.stdout and "<|im_end|>" not in result.stdout
    assert "context 8192" in result.stderr
    assert re.search(r"tokens/s, [\d.]+ GB/s, \d+% of this machine's limit$", result.stderr.splitlines()[-1])


@pytest.mark.parametrize("end", [END_OF_TEXT, END_OF_MESSAGE, END_OF_TURN, token("q")])
def test_every_end_token_ends_the_reply(reply, tmp_path, end):
    script = [token("o"), token("k"), end, token("z")]
    model = write_model(tmp_path / "m", scripted_weights(script), {"eos_token_id": [END_OF_TEXT, token("q")]})
    result = reply(model, "Hi")
    assert (result["text"], result["tokens"], result["finish_reason"]) == ("ok", script[:3], "stop")
    assert len(result["logprobs"]) == 3


def test_stopping_inside_a_character_gives_valid_text(ridge, reply, tmp_path):
    model = write_model(tmp_path / "m", scripted_weights([*GRINNING_FACE, END_OF_TURN]))
    assert ridge("run", model, "Hi").stdout == "😀\n"
    assert ridge("run", model, "Hi", "-n", 3).stdout == "\ufffd\n"
    assert reply(model, "Hi", "-n", 3)["finish_reason"] == "length"


def test_one_bos_and_no_control_token_from_a_message(reply, model):
    prompt = reply(model, "a<|eot_id|><|begin_of_text|>b", "--system", "<|eot_id|>", "-n", 1)["prompt_tokens"]
    assert prompt[0] == BOS
    assert (prompt.count(BOS), prompt.count(END_OF_TURN)) == (1, 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_or_piped_prompt_equals_the_typed_one(reply, model, tmp_path, encoding):
    saved = "Déjà\r\nvu\r\n".encode(encoding)
    (tmp_path / "prompt.txt").write_bytes(saved)
    typed = reply(model, "Déjà\nvu\n", "-n", 0)["prompt_tokens"]
    assert reply(model, "--file", tmp_path / "prompt.txt", "-n", 0)["prompt_tokens"] == typed
    assert reply(model, "-n", 0, input=saved)["prompt_tokens"] == typed


def test_piped_text_follows_the_prompt(reply, model):
    def tokens(*args, **options):
        return reply(model, "-n", 0, *args, **options)["prompt_tokens"]

    assert tokens("Sum up", input="notes\r\n") == tokens("Sum up\n\nnotes\n")
    assert tokens("", input="notes") == tokens("notes")
    assert tokens("-p", "Sum up", input="notes") == tokens("Sum up")


def test_an_idle_pipe_is_left_out(ridge, model):
    idle, writer = os.pipe()
    result = subprocess.run([ridge.path, "run", model, "Hi", "-n", "1"], stdin=idle, capture_output=True, timeout=60)
    os.close(idle)
    os.close(writer)
    assert result.returncode == 0 and b"--file - waits" in result.stderr


@pytest.mark.parametrize(
    "words", [["-please help"], ["--json", "-n is what?"], ["--", "-ngl"], ["-p", "-ngl"], ["-p", "-a b"], ["-p", "--"]]
)
def test_a_prompt_may_begin_with_a_dash(ridge, reply, model, words):
    result = ridge("run", model, "--raw", "-n", 0, "-ngl", 0, "--json", *words)
    assert (
        json.loads(result.stdout)["prompt_tokens"] == reply(model, "--raw", "-n", 0, input=words[-1])["prompt_tokens"]
    )


def test_an_empty_prompt_and_an_unknown_command_are_wrong_usage(ridge, model):
    for words, message in ((["run", model, ""], "prompt is empty"), (["rnu", model], "no command 'rnu'")):
        result = ridge(*words, check=False)
        assert result.returncode == 2 and message in result.stderr


def test_an_empty_file_is_no_prompt(ridge, model, tmp_path):
    (tmp_path / "empty.txt").touch()
    assert "empty.txt is empty" in ridge("run", model, "--file", tmp_path / "empty.txt", check=False).stderr


def test_raw_keeps_every_byte(ridge, reply, model):
    text = "\ufeffa\r\nb\n"
    assert reply(model, "--raw", "-n", 0, input=text)["prompt_tokens"] == json.loads(
        ridge("tokenize", model, text, "--json").stdout
    )


def test_another_template_replaces_the_models(reply, model, tmp_path):
    (tmp_path / "t.jinja").write_text("[{{ messages[-1].content }}]")
    templated = reply("-m", model, "Hi", "--chat-template", tmp_path / "t.jinja", "-n", 0)
    assert templated["prompt_tokens"] == reply(model, "-p", "[Hi]", "--raw", "-n", 0)["prompt_tokens"]


def test_a_seed_repeats_a_reply(reply, model):
    first = reply(model, "Hi", "-n", 12)
    assert reply(model, "Hi", "-n", 12, "-s", first["seed"])["tokens"] == first["tokens"]
    assert reply(model, "Hi", "-n", 12, "--seed", 1)["tokens"] != reply(model, "Hi", "-n", 12, "--seed", 2)["tokens"]


def test_the_models_sampling_defaults_apply_unless_a_flag_overrides_them(reply, tmp_path):
    model = write_model(tmp_path / "m", random_weights(), {"do_sample": True, "temperature": 5.0, "top_k": 1})
    greedy = reply(model, "Hi", "-n", 12, "--temp", 0)
    sampled = reply(model, "Hi", "-n", 12)
    assert (sampled["tokens"], sampled["logprobs"]) == (greedy["tokens"], greedy["logprobs"])
    assert reply(model, "Hi", "-n", 12, "--top-k", 0, "--seed", 1)["tokens"] != greedy["tokens"]


def test_the_context_bounds_the_prompt_and_the_reply(ridge, model):
    refused = ridge("run", model, "-c", 4096, "--raw", input="Z" * 130_000, check=False)
    assert refused.returncode == 1
    assert re.search(r"\d{5,} tokens.* 4096.* -c", refused.stderr)
    cut = ridge("run", model, "Hi", "--raw", "-c", 10, "--temp", 0, "--json")
    result = json.loads(cut.stdout)
    assert len(result["prompt_tokens"] + result["tokens"]) == 10
    assert result["finish_reason"] == "length" and "filled the context of 10" in cut.stderr


def test_nan_logits_are_an_error(ridge, tmp_path):
    weights = random_weights()
    weights["lm_head"][7, 7] = np.nan
    result = ridge("run", write_model(tmp_path / "m", weights), "Hi", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "NaN" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--device tpu", "virtual:CARD"),
        ("--device cuda:x", "cuda:N"),
        ("--disable fusion,nothing", "pipelining"),
        ("--top-p 1.5", "top-p"),
        ("--temp -1", "temperature"),
        ("-c -5", "context"),
        ("-n -2", "-n"),
        ("--draft-max 16", "--draft-max"),
        ("--raw --system x", "--system"),
    ],
)
def test_wrong_usage(ridge, model, flags, message):
    result = ridge("run", model, "Hi", *flags.split(), check=False)
    assert result.returncode == 2 and message in result.stderr


@pytest.fixture
def endless(ridge, tmp_path):
    command = [ridge.path, "run", write_endless_model(tmp_path / "m"), "-p", "Hi"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(2) == b"aa"
        yield process
        process.kill()


def test_ctrl_c_ends_a_reply(endless):
    endless.send_signal(signal.SIGINT)
    assert endless.communicate(timeout=60)[1].endswith(b"ridge: interrupted\n")
    assert endless.returncode == 1


def test_a_closed_pipe_ends_a_reply(endless):
    endless.stdout.close()
    assert endless.wait(timeout=60) == 1
    assert b"cannot write" in endless.stderr.read()


def test_a_terminal_gets_a_chat_that_reuses_its_cache(ridge, tmp_path, chats):
    escape = token("ě")
    model = write_model(tmp_path / "m", scripted_weights([token("%"), escape, END_OF_TURN]), context=100)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"one\n" + b"z " * 100 + b"\none\n/clear\none\n\x04")
    result = subprocess.run(
        [ridge.path, "run", model], stdin=terminal, stdout=terminal, stderr=subprocess.PIPE, text=True
    )
    os.close(terminal)
    screen = b""
    while screen.count("%\ufffd".encode()) < 3:
        screen += os.read(keyboard, 4096)
    os.close(keyboard)
    assert result.returncode == 0 and "the context holds 100" in result.stderr
    first, second, cleared = map(int, re.findall(r"prefill (\d+) tokens", result.stderr))
    assert cleared == 1 < second < first + 5
