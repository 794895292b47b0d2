"""ridge.sim, the meter's functions, their pages in a notebook, and the notebook of the tour."""

import json
import os
import pickle
import re
import sys

import nbclient
import nbformat
import numpy as np
import pytest
from simulating import COPY_PTX, EXAMPLES, needs_nvcc

ADD = (EXAMPLES / "vector_add.cu").read_text()
QUICK = {"gpu": "t4", "timing": False}


@pytest.fixture
def no_toolkit(monkeypatch, tmp_path):
    """CUDA_HOME is the only place where nvcc and ptxas are looked for, so this leaves NVRTC's wheel."""
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))


@pytest.mark.parametrize("compiler", [pytest.param("nvcc", marks=needs_nvcc), "nvrtc"])
def test_a_kernel_computes_on_arrays_and_its_bug_has_a_line(package, request, compiler):
    if compiler == "nvrtc":
        request.getfixturevalue("no_toolkit")
    a, b = np.random.default_rng(0).normal(size=(2, 1000)).astype(np.float32)
    c = np.zeros((1000, 2), np.float32)
    with pytest.warns(RuntimeWarning, match="kernel.cu:11"):
        run = package.sim(ADD, a, b, c[:, 1], np.int32(1001), gpu="t4", grid=4, block=256, html=False)
    assert (c[:, 1] == a + b).all() and not c[:, 0].any()
    assert (run.registers, run.occupancy, run.bound, run.notes) == (12, 1, "launch", [])
    assert {(each.file, each.line, each.block[0], each.thread[0]) for each in run.findings} == {
        ("kernel.cu", 11, 3, 232)
    }
    assert pickle.loads(pickle.dumps(run)) == run


def test_nvrtc_takes_templates_macros_headers_and_structures(package, no_toolkit, tmp_path):
    (tmp_path / "range.cuh").write_text("struct Range { int32_t first; float step; };")
    source = """\ufeff#include <cstdint>\r
        #include <cstdio>\r
        #include <cmath>
        #include <cfloat>
        #include <climits>
        #include <cuda_runtime.h>
        #include <cuda_fp16.h>
        #include "range.cuh"
        template <class T> __global__ void fill(T* out, Range range, const int* nothing, bool loud) {
          const std::uint32_t i = threadIdx.y * 2 + threadIdx.x;
          out[i] = fminf(range.first + range.step * i * SCALE, fminf(INFINITY, FLT_MAX));
          if (loud && i == INT_MAX - 2147483647 && !nothing) printf("said %d", range.first);
        }"""
    out, record = np.zeros((3, 2), ">f2"), np.array([(5, 0.5)], "i4,f4")[0]
    launch = {"kernel": "fill<__half>", "grid": 1, "block": (2, 3), "defines": {"SCALE": -2}, "include": [tmp_path]}
    run = package.sim(source, out, record, None, True, **launch, **QUICK)
    assert (out.ravel().tolist(), run.output, run.time_us) == ([5, 4, 3, 2, 1, 0], "said 5", None)


def test_nvrtc_compiles_for_the_tensor_cores(package, no_toolkit):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 32, 32)).astype(np.float16)
    c = np.zeros((32, 32), np.float32)
    package.sim(EXAMPLES / "tensor_matmul.cu", a, b, c, 32, gpu="h100-sxm", grid=(2, 2), block=32, timing=False)
    assert (c == a @ b).all()


def test_what_keeps_a_source_from_compiling_is_named(package, no_toolkit, monkeypatch):
    with pytest.raises(package.Error, match=r'kernel.cu\(2\): error: identifier "oops"'):
        package.sim("__global__ void f() {\n oops; }", grid=1, block=1, **QUICK)
    with pytest.raises(package.UsageError, match="pathlib.Path"):
        package.sim("kernel.cu", grid=1, block=1, **QUICK)
    for library, words in (("", r"pip install 'ridge-llm\[nvrtc\]'"), ("/nowhere.so", "does not load")):
        monkeypatch.setenv("RIDGE_NVRTC", library)
        with pytest.raises(package.Error, match=words):
            package.sim(ADD, grid=1, block=1, **QUICK)


def test_no_array_is_written_unless_all_can_be(package):
    words, launch = np.arange(4, dtype=np.uint32), {"grid": 1, "block": 4, "registers": 8, **QUICK}
    with pytest.raises(package.UsageError, match="shares memory with argument 0"):
        package.sim(COPY_PTX, words, words, 1, **launch)
    with pytest.raises(package.UsageError, match="read-only"):
        package.sim(COPY_PTX, words, np.broadcast_to(np.uint32(0), 4), 1, **launch)
    with pytest.raises(package.KernelError, match="did not finish") as failure:
        package.sim(COPY_PTX.replace("ret;", "trap;"), "u32[4]", words, 1, **launch)
    assert failure.value.result.findings and words.tolist() == [0, 1, 2, 3]
    with pytest.raises(package.KernelError, match="the check failed"):
        package.sim(COPY_PTX, "u32[3]", "u32[4]", 1, **launch, check=True)
    with pytest.raises(package.UsageError, match="3"):
        package.sim(COPY_PTX, words, **launch)


def test_a_comparison_is_the_commands(package, sim):
    flags = ("--grid", 8, "--registers", 16, "--json", "--html", "page.html")
    printed = json.loads(
        sim("copy.ptx", "u32[256]", "u32[256]", "1|2", grid=4, block=32, gpu="t4,h200", flags=flags).stdout
    )
    words = np.zeros(256, np.uint32)
    runs = package.compare(COPY_PTX, words, words, [1, 2], gpu=["t4", "h200"], grid=[4, 8], block=32, registers=16)
    assert [(run.label, run.time_us) for run in runs] == [(each["label"], each["time_us"]) for each in printed]
    assert len(runs) == 4 and not words.any()


def test_the_meter_gives_the_commands_figures(ridge, package, babbler_model):
    def printed(*arguments):
        return json.loads(ridge(*arguments, "--json").stdout)

    found = package.occupancy("T4", 256, registers=96, shared="8KB")
    assert (found.blocks_per_sm, found.occupancy, found.limiter) == (2, 0.5, "registers")
    one = package.predict(babbler_model, gpu="t4", context=2048, parallel=2)
    assert one.data == printed("predict", babbler_model, "--gpu", "t4", "-c", 2048, "--parallel", 2) and one.fits
    assert package.predict(params="70B", quant="int8", bandwidth="2TB/s").floor_ms_per_token == 35
    assert [each.gpu for each in package.predict(params="1B", quant="int8", gpu=["t4", "h200"])] == ["h200", "t4"]
    assert [card.data for card in package.gpus()] == printed("gpus")
    assert (
        package.probe(recorded="h100-sxm").ridge_flop_per_byte
        == printed("probe", "--from", "h100-sxm")["ridge_flop_per_byte"]
    )
    assert package.probe("cpu", threads=1, quick=True).read_gb_per_s > 0
    with pytest.raises(package.UsageError, match="--help"):
        package.occupancy("--help", 32)


def test_a_report_shows_inline_and_the_source_stays_text(package, no_toolkit, open_page, tmp_path):
    trap = '"></iframe></script><img src=x onerror=alert(1)> &amp; <head>'
    run = package.sim(f"__global__ void f(int* x) {{\n  *x = 1;  // {trap}\n}}", "i32[1]", gpu="t4", grid=1, block=1)
    (tmp_path / "cell.html").write_text(f"<!DOCTYPE html><link rel=icon href=data:,>{run._repr_html_()}<p>After</p>")
    page = open_page(tmp_path / "cell.html")
    frame = page.frame_locator("iframe")
    assert trap in frame.locator("td.source", has_text="*x = 1").first.inner_text()
    assert frame.locator("figure svg").count() > 0 and frame.locator("img").count() == 0
    frame.locator("nav a").last.click()
    assert frame.locator("h1").inner_text().startswith("f")
    assert page.evaluate("[...document.body.children].map(each => each.tagName)") == ["IFRAME", "P"]


def test_the_notebook_runs_with_no_toolkit(package, no_toolkit, monkeypatch, tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    stops = re.findall(r"^## \d\. .*", (EXAMPLES.parent / "docs/tour.md").read_text(), re.MULTILINE)
    assert stops == [cell.source.splitlines()[0] for cell in notebook.cells if re.match(r"## \d", cell.source)]

    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    nbclient.execute(notebook, cwd=EXAMPLES, timeout=600)
    shown = [output.get("data", {}).get("text/html", "") for cell in code for output in cell.outputs]
    assert sum(each.startswith("<iframe") for each in shown) == len(stops) + 3
