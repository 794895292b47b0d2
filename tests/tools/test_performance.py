import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Stands in for `ridge bench`: it cannot go deep, and a batch of 9 is slower than one of 8.
FAKE_RIDGE = """
import json, sys
def values(flag): return [int(n) for n in sys.argv[sys.argv.index(flag) + 1].split(",")]
if 32768 in values("-d"): sys.exit("out of memory")
tests = [(kind, n) for kind, flag in (("pp", "-p"), ("tg", "-n")) for n in values(flag) if n]
print(json.dumps([
    {"test": f"{kind}{n}", "depth": depth, "parallel": 1, "limit_tokens_per_s": 900,
     "samples": [1] * (values("-r")[0] - 3) + ([400] * 3 if n == 9 else [450, 449, 470])}
    for kind, n in tests for depth in values("-d")]))
"""
FAKE_LLAMA = """
import json
print(json.dumps([{"n_prompt": 0, "n_gen": 128, "n_depth": depth, "samples_ts": [1, 225, 225, 225]}
                  for depth in (0, 8192, 32768)]))
"""
FAKE_IK = """
import json, sys
repacks = int(sys.argv[sys.argv.index("-rtr") + 1])
print(json.dumps([{"n_prompt": 0, "n_gen": 128, "samples_ts": [500 if repacks else 300]}]))
"""


def script(name, *arguments):
    command = [sys.executable, ROOT / "tools/performance" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    for name, source in (("ridge", FAKE_RIDGE), ("llama-bench", FAKE_LLAMA)):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{source}")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "llama-8b-Q4_K_M.gguf").touch()
    (tmp_path / "docs").mkdir()
    for page in ("README.md", "docs/performance.md"):
        shutil.copy(ROOT / page, tmp_path / page)
    return tmp_path


def test_measured_rows_reach_the_docs_past_one_that_fails(folder):
    output, rows = folder / "speed.json", r"main/llama-8b/Q4_K_M/tg128(/d\d+)?$|sweep-prefill/.*/pp[89]$"
    flags = ["--llama", folder, "--scratch", folder, "--output", output, "--rows", rows]
    measured = script("measure.py", folder / "ridge", *flags)
    assert measured.returncode == 1
    assert "d32768 failed in ridge: ridge exited with 1: out of memory" in measured.stderr

    assert script("publish.py", output, "--root", folder).returncode == 0
    page = (folder / "docs/performance.md").read_text()
    assert "| tg128 | 225 | 450 ± 2% | 2.00× | 900 | 50% | 500, **10.0% short** |" in page
    assert "| tg128 at depth 8,192 | 225 | 450 ± 2% | 2.00× | 900 | 50% | 420, met |" in page
    assert "| tg128 at depth 32,768 | 225 | failed |" in page
    assert "| 9 | **400 (-11%)** |" in page
    assert "meets the targets of 1 of the 3 rows" in (folder / "README.md").read_text()
    assert "2.00×" in ElementTree.parse(folder / "docs/speed.svg").getroot().itertext()
    assert json.loads((folder / "docs/results/speed-cuda.json").read_text()) == json.loads(output.read_text())


def test_the_cpu_target_is_set_against_the_fastest_peer(folder):
    (folder / "ik").mkdir()
    (folder / "ik/llama-bench").write_text(f"#!{sys.executable}\n{FAKE_IK}")
    (folder / "ik/llama-bench").chmod(0o755)
    (folder / "llama-1b-Q4_0.gguf").touch()
    flags = ["--llama", folder, "--ik", folder / "ik", "--scratch", folder, "--output", folder / "speed.json"]
    assert script("measure.py", folder / "ridge", *flags, "--device", "cpu", "--rows", "Q4_0/tg").returncode == 0
    assert script("publish.py", folder / "speed.json", "--root", folder).returncode == 0
    row = "| 300 | 500 | 450 ± 2% | 50% | 0.90× | 1.1× or 90%, **18.2% short** |"
    assert row in (folder / "docs/performance.md").read_text()


def test_a_check_that_cannot_run_is_a_miss(folder):
    result = script("verify.py", folder / "ridge", "--scratch", folder, "--only", "start", "memory", "real-weights")
    assert result.returncode == 1
    assert result.stdout.count("MISS") == 3


def test_a_bad_result_file_changes_no_page(folder):
    (folder / "bad.json").write_text("{")
    result = script("publish.py", folder / "bad.json", "--root", folder)
    assert result.returncode == 1
    assert "bad.json" in result.stderr
    assert (folder / "README.md").read_text() == (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    "kind",
    ["speed-cuda", "speed-cpu", "speed-models", "speed-types", "offload", "serving-cuda", "serving-cpu", "checks"],
)
def test_the_docs_show_the_saved_results(folder, kind):
    assert script("publish.py", ROOT / f"docs/results/{kind}.json", "--root", folder).returncode == 0
    for page in ("README.md", "docs/performance.md"):
        assert (folder / page).read_text() == (ROOT / page).read_text()
