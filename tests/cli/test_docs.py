"""Runs the manual's shell examples, and checks its flags, links and limits.

An example that cannot run here says so in its page: its line has a comment with the word "needs", or the line above its
block is a comment such as `<!-- needs a GPU -->`. Its commands and flags are still checked.
"""

import functools
import os
import pty
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from doc_examples import PAGES, ROOT, Example, examples_in, write_examples_files
from mock_hub import MockHub
from mock_registry import MockRegistry
from serving import PATIENCE, Server

# test_tour.py runs those of the tour, and compares their outputs.
RUN_PAGES = [page for page in PAGES if page.name != "tour.md"]
ALL_PAGES = [*PAGES, ROOT / "SECURITY.md", ROOT / "CONTRIBUTING.md"]
# llama.cpp's spellings, which --help gives under their long names.
SHORT_FLAGS = {"-ngl": "--ngl", "-ncmoe": "--n-cpu-moe", "-ctk": "--cache-type", "-ctv": "--cache-type", "-jf": "-j"}


def name_of(page):
    return page.name


class Newcomer:
    """Types examples into bash, with a home of its own, a mock hub and registry, and a server for localhost:8080."""

    def __init__(self, files, environment, server):
        self.files, self.environment, self.address = files, environment, f"{server.host}:{server.port}"

    def run_page(self, page, folder):
        shutil.copytree(self.files, folder, symlinks=True)
        for example in examples_in(page.read_text()):
            if example.runs and (shutil.which("nvcc") or ".cu " not in example.text):
                self.run(example, folder)

    def run(self, example, folder):
        text = example.text.replace("localhost:8080", self.address)
        serves = "ridge serve" in text
        if serves:
            text = "exec " + re.sub(r" --port \d+", "", text).replace("ridge serve", "ridge serve --port 0")
        assert "curl" not in text or self.address in text, f"an example that runs may call only the server: {text}"
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"Hello\n/exit\n")
        home = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(folder / "home"))
        command = ["bash", "-o", "pipefail", "-c", text.replace("curl ", "curl --fail-with-body ")]
        with (
            open(keyboard, "wb"),
            open(terminal, "rb"),
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(
                command, cwd=folder, env=self.environment | home, stdin=terminal, stdout=subprocess.PIPE, stderr=log
            ) as process,
        ):
            try:
                if serves and process.stdout.readline().startswith(b"Listening on "):
                    process.terminate()
                output = process.communicate(timeout=PATIENCE)[0].decode(errors="replace")
            finally:
                process.kill()
            log.seek(0)
            assert process.returncode == 0, f"{example.text}\n{output[-1000:]}\n{log.read()[-2000:]}"


@pytest.fixture(scope="module")
def newcomer(ridge, tmp_path_factory):
    files = tmp_path_factory.mktemp("examples")
    hub = MockHub()
    with MockRegistry() as registry:
        hub.repositories, registry.repositories = write_examples_files(ridge, files)
        environment = {
            "PATH": os.pathsep.join(map(str, (files / "build", Path(sys.executable).parent, os.environ["PATH"]))),
            "HF_ENDPOINT": hub.endpoint,
            "RIDGE_OLLAMA_REGISTRY": registry.endpoint,
            "OLLAMA_MODELS": str(files / "no-store"),
            "CUDA_VISIBLE_DEVICES": "",
        }
        with Server(ridge.path, files / "SERVED", "--device", "cpu", "-t", 1, "-c", 4096) as server:
            yield Newcomer(files, environment, server)
    hub.close()


@pytest.fixture(scope="module")
def outcomes(newcomer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    with ThreadPoolExecutor(2) as pool:
        yield {page: pool.submit(newcomer.run_page, page, folder / page.stem) for page in RUN_PAGES}


@pytest.mark.parametrize("page", RUN_PAGES, ids=name_of)
def test_the_examples_run(outcomes, page):
    outcomes[page].result()


def test_a_wrong_example_fails_unless_it_is_marked(newcomer, tmp_path):
    page = (
        "```sh\nridge info \\\n  absent.gguf | cat\nfalse # needs luck\n```\n<!-- needs root -->\n```sh\nfalse\n```\n"
    )
    examples = list(examples_in(page))
    assert [example.runs for example in examples] == [True, False, False]
    with pytest.raises(AssertionError, match=r"absent\.gguf"):
        newcomer.run(examples[0], tmp_path)


@functools.cache
def flags_of(*program):
    result = subprocess.run([*program, "--help"], capture_output=True, text=True, check=True)
    assert re.search(rf"(?i)usage: .*{re.escape(Path(program[-1]).name)}", result.stdout), f"there is no {program[-1]}"
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", result.stdout.split("Examples:")[0]))


def check_call(ridge, words):
    while words and re.fullmatch(r"\w+=.*", words[0]):
        words = words[1:]
    start = max((index for index, word in enumerate(words) if word in ("ridge", "build/ridge")), default=None)
    if words[:1] == ["make"]:
        targets = {word for word in words[1:] if "=" not in word}
        assert targets <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)), words
        return
    if words and words[0].startswith("tools/"):
        tool = ROOT / words[0]
        assert tool.exists(), words
        if tool.suffix != ".py" or not any(word.startswith("--") for word in words):
            return
        known = flags_of(sys.executable, str(tool))
    elif start is not None and (start == 0 or words[0] in ("sudo", "mpirun")) and words[start + 1 :]:
        words = words[start + 1 :]
        known = flags_of(ridge.path) if words[0].startswith("-") else flags_of(ridge.path, words[0])
    else:
        return
    assert {SHORT_FLAGS.get(word, word) for word in words if re.fullmatch(r"--?[a-z][\w-]*", word)} <= known, words


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_every_command_and_flag_exists(ridge, page):
    markdown = page.read_text()
    inline = [Example(code, runs=False) for code in re.findall(r"`(ridge [a-z-][^`\n]*)`", markdown)]
    for example in [*examples_in(markdown), *inline]:
        for words in example.calls():
            check_call(ridge, words)


@pytest.mark.parametrize("words", ["ridge run m --tempo 1", "sudo ridge fly", "make it", "tools/absent.py"])
def test_a_wrong_command_is_found(ridge, words):
    with pytest.raises((AssertionError, subprocess.CalledProcessError)):
        check_call(ridge, words.split())


def test_migrating_names_ridges_flags_and_routes(ridge, newcomer, serve):
    page = (ROOT / "docs" / "migrating.md").read_text()
    known = flags_of(ridge.path, "run") | flags_of(ridge.path, "serve") | set(SHORT_FLAGS)
    same = re.search(r"These are the same:(.*?)\n\n", page, re.S)[1]
    ours = " ".join(re.findall(r"^\| `(?:-|OLLAMA_).*? \| (.*?) \|", page, re.M)).replace("|", " ")
    missing = re.search(r"Ridge has no (.*?)\n\n", page, re.S)[1]
    assert set(re.findall(r"`(-[\w-]+)", same)) <= known
    assert set(re.findall(r"`(-[\w-]+)", ours)) <= known
    assert not set(re.findall(r"`(-[\w-]+)", missing)) & known
    server = serve(newcomer.files / "model.gguf", "--device", "cpu", "-t", 1, "-c", 256)
    for kind, routes in re.findall(r"^\| (Served|Missing).*? \| (.*)", page, re.M):
        for route in re.findall(r"`(/.*?)`", routes):
            statuses = {server.request(route, {}).status, server.request(route).status}
            assert (statuses <= {404, 405}) == (kind == "Missing") or route.startswith("/models/"), route


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def spellings_of(constant, source):
    """How the manual may write the value of a C++ constant."""
    expression = re.search(rf"\b{constant} = ([^;,]+)", source)[1]
    factors, _, shift = re.sub(r"\w+\{|[}']", "", expression).partition("<<")
    value = functools.reduce(int.__mul__, map(int, factors.split("*"))) << int(shift or 0)
    units = {
        f"{value >> bits} {unit}" for bits, unit in ((10, "KiB"), (20, "MiB"), (30, "GiB")) if value % 2**bits == 0
    }
    return {f"{value:,}", *units, *([f"2^{value.bit_length() - 1}"] if value.bit_count() == 1 else [])}


def test_the_limits_are_those_of_the_code():
    rows = re.findall(r"^\|.*\| (.*) <!-- (.*) --> \|$", (ROOT / "docs" / "limits.md").read_text(), re.M)
    assert len(rows) > 50
    for limit, names in rows:
        written = set(re.findall(r"2\^\d+|\d+(?:,\d{3})*(?: [KMG]iB)?", limit))
        for name in names.split():
            if "/" in name:
                source = (ROOT / "src" / name).read_text()
            else:
                assert spellings_of(name, source) & written, f"{name}: {limit}"
