import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def make_run(folder, *assignments):
    """The arguments that `make run` gives the executable."""
    echo = folder / "build" / "ridge"
    echo.parent.mkdir()
    echo.write_text('#!/bin/sh\nprintf "%s\\0" "$@"\n')
    echo.chmod(0o755)
    command = ["make", "-f", ROOT / "Makefile", "--old-file=all", "run", *assignments]
    result = subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, check=True)
    return result.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize(
    "text", ['it\'s "quoted"', "$5 $HOME $(shell echo x) ${y} $$ `echo z`", "-n 1; a | b # c \\ *", "two\nlines é $("]
)
def test_make_run_passes_its_arguments_as_text(tmp_path, text):
    assert make_run(tmp_path, f"MODEL={text}", f"PROMPT={text}") == ["run", text, f"--prompt={text}"]


def test_make_run_with_an_empty_prompt_chats_with_the_default_model(tmp_path):
    assert make_run(tmp_path, "PROMPT=") == ["run", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"]


def test_an_include_of_a_later_layer_is_reported(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("foreach(part base cli)\n")
    for layer in ("base", "cli"):
        (tmp_path / "src" / layer).mkdir(parents=True)
        (tmp_path / "src" / layer / "a.h").write_text('#include "base/a.h"\n#include "cli/a.h"\n')
    (tmp_path / "src/cli/b.h").write_text('#include "ridge/ridge.h"\n')
    (tmp_path / "include").mkdir()
    (tmp_path / "include/c.h").write_text('#include <stdint.h>\n#include "base/a.h"\n')
    result = subprocess.run([sys.executable, ROOT / "tools/lint/layers.py", tmp_path], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.splitlines() == [
        "include/c.h:2: the public header may not include base/",
        "src/base/a.h:2: base may not include cli/",
        "src/cli/b.h:1: cli may not include ridge/",
    ]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("src/models/a.h", '#include "models/../cli/a.h"', "models may not include cli/"),
        ("src/models/a.h", '#include "./../cli/a.h"', "models may not include ../"),
        ("src/backends/a.h", '#include "models/a.h"', "backends may not include models/"),
        ("src/backends/cpu/a.h", '#include "backends/cuda/a.h"', "backends/cpu may not include backends/cuda/"),
        ("src/backends/cuda/a.h", '#include "vgpu/a.h"', "backends/cuda may not include vgpu/"),
        ("src/backends/cuda/a.cu", '#include "../../cli/a.h"', "backends may not include cli/"),
        ("src/backends/cuda/a.cu", '#include "../cpu/a.h"', None),
        ("src/backends/a.h", '#include "vgpu/a.h"', None),
        ("docs/architecture.md", "## The parts\n| `vgpu` |\n| `models` |", "should list models, vgpu, backends, cli"),
    ],
)
def test_the_other_rules_of_the_layers(tmp_path, name, text, complaint):
    files = {
        "CMakeLists.txt": "foreach(part models vgpu backends cli)",
        "src/backends/CMakeLists.txt": "add_subdirectory(cpu)\nadd_subdirectory(cuda)",
        name: text,
    }
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(content)
    result = subprocess.run([sys.executable, ROOT / "tools/lint/layers.py", tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if complaint else 0) and (complaint or "") in result.stderr
