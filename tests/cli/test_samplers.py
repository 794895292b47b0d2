"""That each sampler's flags and fields reach it. Its values are tested in tests/engine."""

import json

import pytest
from tiny_model import END_OF_TEXT, random_weights, token, write_endless_model, write_model

SAMPLERS = [
    ("--typical 0.2", {"typical_p": 0.2}),
    ("--top-nsigma 0.5", {"top_n_sigma": 0.5}),
    ("--xtc-probability 1 --xtc-threshold 0.03", {"xtc_probability": 1, "xtc_threshold": 0.03}),
    ("--mirostat 1 --mirostat-ent 2 --mirostat-lr 0.5", {"mirostat": 1, "mirostat_tau": 2, "mirostat_eta": 0.5}),
    ("--mirostat 2", {"mirostat": 2}),
    ("--repeat-penalty 3 --repeat-last-n 30", {"repeat_penalty": 3, "repeat_last_n": 30}),
    ("--presence-penalty 3", {"presence_penalty": 3}),
    ("--frequency-penalty -1", {"frequency_penalty": -1}),
    (
        "--dry-multiplier 5 --dry-base 2 --dry-allowed-length 0 --dry-penalty-last-n 30 --dry-sequence-breaker none",
        {
            "dry_multiplier": 5,
            "dry_base": 2,
            "dry_allowed_length": 0,
            "dry_penalty_last_n": 30,
            "dry_sequence_breakers": [],
        },
    ),
    ("-l 70+6", {"logit_bias": [[70, 6]]}),
]
CPU = ("--device", "cpu", "-t", 1)


def run(ridge, model, *flags):
    return json.loads(ridge("run", model, "--raw", "-p", "Hello", "--seed", 1, "--json", *CPU, *flags).stdout)


def test_flags_and_fields_give_the_same_reply(ridge, serve, tmp_path):
    model = write_model(tmp_path / "m", random_weights())
    server = serve(model, *CPU)
    texts = {run(ridge, model, "-n", 60)["text"]}
    for flags, fields in SAMPLERS:
        text = run(ridge, model, "-n", 60, *flags.split())["text"]
        assert text not in texts, flags
        texts.add(text)
        assert server.json("/completion", {"prompt": "Hello", "seed": 1, "n_predict": 60, **fields})["content"] == text
        options = {"seed": 1, "num_predict": 60, **fields}
        body = {"model": "m", "prompt": "Hello", "raw": True, "stream": False, "options": options}
        assert server.json("/api/generate", body)["response"] == text
        body = {"prompt": "Hello", "seed": 1, "max_tokens": 60, "repeat_last_n": 64, **fields}
        assert server.json("/v1/completions", body)["choices"][0]["text"] == text


def test_a_servers_flags_hold_for_the_fields_that_a_request_leaves_out(ridge, serve, tmp_path):
    model = write_model(tmp_path / "m", random_weights())
    server = serve(model, *CPU, "--typical", 0.2, "--repeat-penalty", 3)
    body = {"prompt": "Hello", "seed": 1, "max_tokens": 90, "presence_penalty": 0, "typical_p": 1}
    expected = run(ridge, model, "-n", 90, "--repeat-penalty", 3)["text"]
    assert server.json("/v1/completions", body)["choices"][0]["text"] == expected


def test_dry_ends_a_loop_unless_it_is_of_breakers(ridge, tmp_path):
    model = write_endless_model(tmp_path / "m")
    flags = ("-n", 20, "--temp", 0, "--dry-multiplier", 10, "--dry-base", 2, "-l", f"{END_OF_TEXT}-inf")
    # "a" leads by 80, and after n of them DRY takes 10 * 2 ^ (n - 3).
    tokens = run(ridge, model, *flags, "-l", f"{token('a')}-1")["tokens"]
    assert tokens[:6] == [token("a")] * 6 and tokens[6] != token("a")
    assert run(ridge, model, *flags, "--dry-sequence-breaker", "a")["text"] == "a" * 20


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--typical 2", "typical-p must be 0 to 1"),
        ("--mirostat 3", "Mirostat version must be 0 to 2"),
        ("--repeat-last-n -2", "-1 for all"),
        ("-l 70", "such as 15043+1"),
        ("-l 70+inf", "logit bias must be"),
        ("--dry-sequence-breaker " + "x" * 41, "41 bytes"),
    ],
)
def test_a_wrong_setting_is_refused_before_the_model_is_read(ridge, flags, cause):
    result = ridge("run", "absent.gguf", "-p", "Hi", *flags.split(), check=False)
    assert result.returncode == 2 and cause in result.stderr
