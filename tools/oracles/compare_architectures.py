#!/usr/bin/env python3
"""Run each tiny model in llama.cpp, from its converter's GGUF and from Ridge's, and compare with transformers.

    record_architectures.py LLAMA_CPP_SOURCE --keep FOLDER
    compare_architectures.py LLAMA_CPP_BIN_FOLDER FOLDER [NAME...]

Prints the largest difference in log-probability, or for an encoder in its output. Exits 1 if llama.cpp's results on
the two files differ by more than 2e-3.
"""

import argparse
import contextlib
import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tiny_architectures import DECODERS, VOCABULARY

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "models"
PROMPT = json.loads((FIXTURES / "prompt.json").read_text())
EXACT = ("-c", "256", "-np", "1", "-t", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-warmup", "--no-jinja")
# llama.cpp knows DeepSeek-V2-Lite by its count of layers, and else insists on this key.
OVERRIDES = {"deepseek_v2_lite.gguf": ("--override-kv", "deepseek2.attention.q_lora_rank=int:0")}
# It looks for certain tokens in a model that is named for Phi-3.
UNNAMED = ("--override-kv", "general.name=str:tiny")
TOLERANCE = 2e-3


def ask(url: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(url, data, {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


@contextlib.contextmanager
def serving(binaries: Path, model: Path, *flags: str) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = model.with_suffix(".log")
    command = [str(binaries / "llama-server"), "-m", str(model), "--port", str(port), *EXACT, *flags]
    command += OVERRIDES.get(model.name, UNNAMED)
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while server.poll() is None:
                try:
                    ask(f"http://127.0.0.1:{port}/health")
                    break
                except urllib.error.URLError:
                    time.sleep(0.1)
            else:
                raise RuntimeError(f"llama-server cannot load {model}: see {log}")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def results(binaries: Path, model: Path, is_decoder: bool) -> NDArray[np.float64]:
    if not is_decoder:
        with serving(binaries, model, "--embeddings", "--pooling", "none") as url:
            rows = ask(f"{url}/embedding", {"content": PROMPT["tokens"]})[0]["embedding"]
            return np.array([rows[row] for row in PROMPT["rows"]])
    logprobs = np.full((len(PROMPT["rows"]), VOCABULARY), np.nan)
    with serving(binaries, model) as url:
        for index, row in enumerate(PROMPT["rows"]):
            body = {"prompt": PROMPT["tokens"][: row + 1], "n_predict": 1, "n_probs": VOCABULARY, "cache_prompt": False}
            for entry in ask(f"{url}/completion", body)["completion_probabilities"][0]["top_logprobs"]:
                logprobs[index, entry["id"]] = entry["logprob"]
    return logprobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ridge", type=Path, default=ROOT / "build" / "ridge")
    args = parser.parse_args()
    agreed = True
    print(f"{'':<18}{'its file against transformers':>32}{'and against the file of Ridge':>32}")
    for name in args.names or [*DECODERS, "bert", "qwen3_embedding"]:
        own = args.folder / f"{name}-ridge.gguf"
        own.unlink(missing_ok=True)
        subprocess.run([args.ridge, "quantize", args.folder / name, own, "F32"], check=True, capture_output=True)
        converted = args.folder / f"{name}.gguf"
        if name.endswith("mxfp4"):  # decoded, since products with a block type round their inputs
            packed, converted = converted, args.folder / f"{name}-decoded.gguf"
            decode = [args.binaries / "llama-quantize", "--allow-requantize", packed, converted, "F32"]
            subprocess.run(decode, check=True, capture_output=True)
        theirs, ours = (results(args.binaries, path, name in DECODERS) for path in (converted, own))
        apart = np.abs(theirs - ours).max()
        print(f"{name:<18}{np.abs(theirs - np.load(FIXTURES / f'{name}.npy')).max():>32.1e}{apart:>32.1e}", flush=True)
        agreed &= bool(apart <= TOLERANCE)
    sys.exit(0 if agreed else 1)


if __name__ == "__main__":
    main()
