"""What is made from the commands' declarations: --help, suggestions, completions and man pages."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

BASH = """source <(ridge completions bash); COMP_LINE=$1 COMP_POINT=${#1}; read -ra COMP_WORDS <<< "${1//:/ : }"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ridge; printf '%s\\n' "${COMPREPLY[@]}" """
FISH = "ridge completions fish | source; complete -C $argv[1] | cut -f 1"
# Zsh completes only at a terminal, so this types a line and a tab into one, and prints the line that results.
ZSH = r"""zmodload zsh/zpty; zpty shell zsh -f -i
zpty -w shell 'bindkey -e; autoload compinit; compinit -u -D; source <(ridge completions zsh); echo ready$?'
zpty -r shell screen '*ready0*'; zpty -w shell "$1"$'\t\C-e:end\C-aprint -r - start$?: '
zpty -r shell screen '*start0:*:end*'; print -r - ${${${${screen##*start0:}%:end*}% }##* }"""


def tool(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return name


def flags_in(help_text):
    listed = re.findall(r"^  (-\S+)", help_text.split("Examples:")[0], re.MULTILINE)
    return {name for names in listed for name in names.split(",")}


@pytest.fixture(scope="module")
def helps(ridge):
    names = re.findall(r"^  (\w+) ", ridge("--help").stdout.split("Subcommands:")[1].split("Examples:")[0], re.M)
    assert len(names) > 20
    return {name: ridge(name, "--help").stdout for name in names}


@pytest.fixture
def complete(ridge, tmp_path):
    def run(shell, line):
        command = {"bash": ["-c", BASH, "bash"], "fish": ["-c", FISH], "zsh": ["-f", "-c", ZSH, "zsh"]}[shell]
        homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), str(tmp_path))
        env = os.environ | homes | {"PATH": f"{ridge.path.parent}:{os.environ['PATH']}", "TERM": "xterm"}
        result = subprocess.run([tool(shell), *command, line], env=env, cwd=tmp_path, capture_output=True, timeout=120)
        assert result.stderr == b""
        return result.stdout.decode().split()

    return run


def test_every_command_has_examples_whose_flags_exist(helps):
    for name, text in helps.items():
        examples = text.partition("\nExamples:\n")[2].replace("\\\n", "")
        calls = re.findall(r"^  .*?\bridge (\w+)(.*)", examples, re.MULTILINE)
        assert name in dict(calls), name
        for command, rest in calls:
            words = shlex.split(rest.split(" | ")[0], comments=True)
            assert {word for word in words if word.startswith("-") and word != "-"} <= flags_in(helps[command]), name


@pytest.mark.parametrize(
    "words, meant",
    [
        ("rnu", "run"),
        ("quant", "quantize"),
        ("--verison", "--version"),
        ("run m --contineu", "--continue"),
        ("run m --top_k=3", "--top-k"),
        ("run m -temp 0", "--temp"),
        ("serve --PORT 1", "--port"),
        ("xylophone", None),
        ("run m --xylophone", None),
    ],
)
def test_a_slip_gets_a_suggestion(ridge, words, meant):
    result = ridge(*words.split(), check=False)
    assert result.returncode == 2
    assert re.findall(r"Did you mean (.*)\?", result.stderr) == ([meant] if meant else [])


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes_commands_and_flags(complete, shell):
    assert complete(shell, "ridge perp") == ["perplexity"]
    assert complete(shell, "ridge run m --conti") == ["--continue"]
    assert complete(shell, "ridge diff --tol") == ["--tolerance"]


def test_bash_offers_every_flag(complete, helps):
    for name, text in helps.items():
        assert set(complete("bash", f"ridge {name} -")) == flags_in(text)


def test_man_pages_render_every_flag(ridge, helps, tmp_path):
    ridge("man", "-o", tmp_path)
    assert (tmp_path / "ridge-run.1").read_text() == ridge("man", "run").stdout
    assert all(f"ridge\\-{name}" in (tmp_path / "ridge.1").read_text() for name in helps)
    for name, text in helps.items():
        command = [tool("mandoc"), "-T", "ascii", "-W", "error,stop", tmp_path / f"ridge-{name}.1"]
        page = re.sub(".\b", "", subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        assert flags_in(text) <= set(re.findall(r"-[\w-]+", page))
        assert text.partition("\nExamples:\n")[2].splitlines()[0].strip() in page
