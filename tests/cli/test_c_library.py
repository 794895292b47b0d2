"""The shared library as it is installed, from programs in C. tests/capi has the contract of each function."""

import ctypes
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from installed import install, output_of

ROOT = Path(__file__).resolve().parents[2]
HEADER = (ROOT / "include/ridge/ridge.h").read_text()
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
PROMPT = "Name three rivers."


@pytest.fixture(scope="module")
def prefix(ridge, tmp_path_factory):
    folder = install(ridge, "library", tmp_path_factory.mktemp("library"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def shared_library(prefix):
    (found,) = prefix.rglob("libridge.so")
    return found


@pytest.fixture(scope="module")
def answer(ridge, smollm):
    return json.loads(ridge("run", smollm, PROMPT, "--temp", 0, "-n", 64, "--json").stdout)["text"] + "\n"


def test_it_exports_the_header_and_nothing_else(shared_library, site_packages):
    declared = set(re.findall(r"^RIDGE_API [^(]*?(\w+)\(", HEADER, re.MULTILINE))
    assert "ridge_chat" in declared
    for library in (shared_library, site_packages / "ridge/_native/libridge.so"):
        symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
        assert set(symbols.split()) == declared
    assert "Library soname: [libridge.so.1]" in output_of("readelf", "--dynamic", shared_library)


def test_the_versions_are_those_of_the_header_and_the_command(ridge, shared_library, package):
    assert f"#define RIDGE_API_VERSION {ctypes.CDLL(shared_library).ridge_api_version()}\n" in HEADER
    assert ridge("--version").stdout.split()[1] == package.version()


@pytest.mark.parametrize("compiler", ["gcc -x c -std=c99", "g++ -x c++ -std=c++11", "g++ -x c++ -std=c++20"])
def test_the_header_stands_alone(prefix, compiler):
    output_of(*compiler.split(), *STRICT, "-fsyntax-only", prefix / "include/ridge/ridge.h")


def test_the_example_built_with_find_package(prefix, smollm, answer, tmp_path):
    output_of("cmake", "-S", ROOT / "examples/c", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    assert str(prefix) in output_of("ldd", tmp_path / "chat")
    assert output_of(tmp_path / "chat", smollm, PROMPT) == answer


def test_the_examples_built_with_pkg_config(shared_library, babbler_model, tmp_path):
    folder = shared_library.parent
    env = {**os.environ, "PKG_CONFIG_PATH": str(folder / "pkgconfig"), "LD_LIBRARY_PATH": str(folder)}
    flags = shlex.split(output_of("pkg-config", "--cflags", "--libs", "ridge", env=env))
    output_of("gcc", "-std=c99", *STRICT, ROOT / "examples/c/chat.c", *flags, "-o", tmp_path / "chat")
    assert re.fullmatch(r"[a-z]{64}\n", output_of(tmp_path / "chat", babbler_model, PROMPT, env=env))

    blocks = "".join(re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL))
    main = f"int main(int argc, char** argv) {{\nconst char* name = argv[argc - 1];\n{blocks}}}\n"
    (tmp_path / "docs.c").write_text(f'#define main chat_main\n#include "chat.c"\n#undef main\n{main}')
    output_of("gcc", "-std=c99", *STRICT, "-I", ROOT / "examples/c", "docs.c", *flags, "-o", "docs", cwd=tmp_path)
    assert json.loads(output_of(tmp_path / "docs", babbler_model, env=env).splitlines()[0]) in ("yes", "no")


def test_pythons_structs_lie_as_the_compiler_lays_them(package, prefix, tmp_path):
    structs = [each for each in vars(package._structs).values() if hasattr(each, "_fields_")]
    facts = [f"sizeof({each.__name__}) == {ctypes.sizeof(each)}" for each in structs]
    for each in structs:
        for name, kind in each._fields_:
            facts.append(f"offsetof({each.__name__}, {name}) == {getattr(each, name).offset}")
            facts.append(f"sizeof((({each.__name__}*)0)->{name}) == {ctypes.sizeof(kind)}")
        # A field that is added later must not fall into padding, which an older caller leaves undefined.
        if each._fields_[0][0] == "size":
            assert getattr(each, name).offset + ctypes.sizeof(kind) == ctypes.sizeof(each)
    assert len(structs) == 9
    (tmp_path / "layout.c").write_text(
        "#include <ridge/ridge.h>\n" + "".join(f'_Static_assert({f}, "");\n' for f in facts)
    )
    output_of("gcc", "-fsyntax-only", "-I", prefix / "include", tmp_path / "layout.c")
