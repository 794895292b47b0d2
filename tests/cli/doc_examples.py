"""Finds the shell examples of the manual, and makes the files and servers that they name."""

import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tiny_model import (
    END_OF_TEXT,
    TEMPLATE,
    VOCABULARY,
    random_weights,
    scripted_weights,
    token,
    write_model,
    write_qwen3_encoder,
)

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (?P<mark>[^\n]*) -->\n)?^```(?P<kind>sh|console)\n(?P<body>.*?)^```", re.M | re.S)
MARK = re.compile(r"\s#.*\bneeds\b")


@dataclass
class Example:
    text: str  # one command, as bash reads it
    runs: bool

    def calls(self):
        """The words of each simple command in it."""
        lexer = shlex.shlex(self.text.replace("\\\n", ""), posix=True, punctuation_chars="|&;")
        lexer.whitespace_split = True
        calls = [[]]
        for word in lexer:
            calls.append([]) if word in ("|", "&", "&&", ";") else calls[-1].append(word)
        return [call for call in calls if call]


def examples_in(markdown):
    for block in BLOCK.finditer(markdown):
        commands = re.findall(r"^(?:.*\\\n)*.+", block["body"], re.M)
        if block["kind"] == "console":
            commands = [command[2:] for command in commands if command.startswith("$ ")]
        block_runs = not (block["mark"] or "").startswith("needs ")
        yield from (Example(command, block_runs and not MARK.search(command)) for command in commands)


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_examples_files(ridge, folder):
    """Every model is a tiny one that says "Hi". Returns the hub's repositories, and Ollama's."""
    noise = random_weights()
    weights = scripted_weights([token("H"), token("i"), END_OF_TEXT])
    # Where a constraint bans that, it ends the string or the line.
    weights["lm_head"][[token('"'), token("Ċ")], :3] = [[5], [4]]
    weights = {name: each + noise[name] / 100 * (np.ndim(each) - 1) for name, each in weights.items()}
    model = write_model(folder / "MODEL", weights, context=1 << 16)
    # `bench --url` sends ids up to 10,000.
    more_rows = ((0, 10_000 - VOCABULARY), (0, 0))
    padded = {name: np.pad(weights[name], more_rows) for name in ("model.embed_tokens", "lm_head")}
    write_model(folder / "SERVED", weights | padded, context=4096, config={"vocab_size": 10_000})
    ridge("quantize", model, folder / "model.gguf", "BF16")
    for name in ("bf16", "model-bf16", "large", "small"):
        shutil.copy(folder / "model.gguf", folder / f"{name}.gguf")
    ridge("quantize", model, folder / "q4.gguf", "Q4_0")
    adapters = ROOT / "tests" / "fixtures" / "adapters"
    shutil.copytree(adapters / "plain", folder / "my-adapter")
    for name in ("style", "facts"):
        shutil.copy(adapters / "plain.gguf", folder / f"{name}.gguf")
    for name in ("notes", "draft", "book", "passages"):
        (folder / f"{name}.txt").write_text("Berlin is a city.\nMany live there.\nIt has a river.\n")
    (folder / "text.txt").write_text("The quick brown fox jumps over the lazy dog. " * 50)
    (folder / "my.jinja").write_text(TEMPLATE)
    shutil.copy(ROOT / "tests" / "fixtures" / "profiles" / "v1-gpu.json", folder / "profile.json")
    for name in ("examples", "tools"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").mkdir()
    (folder / "build" / "ridge").symlink_to(ridge.path)
    subprocess.run(["git", "init", "-q", folder], check=True)

    gguf = (folder / "model.gguf").read_bytes()
    hub = {
        "HuggingFaceTB/SmolLM2-135M-Instruct": files_of(model),
        "HuggingFaceTB/SmolLM2-360M-Instruct": files_of(model),
        "OWNER/REPO": files_of(model),
        "OWNER/ADAPTER": files_of(adapters / "plain"),
        "Qwen/Qwen3-8B-GGUF": {"Qwen3-8B-Q8_0.gguf": gguf},
        "sentence-transformers/all-MiniLM-L6-v2": files_of(write_qwen3_encoder(folder / "ENCODER", ranks=False)),
        "cross-encoder/ms-marco-MiniLM-L6-v2": files_of(write_qwen3_encoder(folder / "RERANKER", ranks=True)),
    }
    return hub, {"library/llama3.2:3b": {"model": gguf}}
