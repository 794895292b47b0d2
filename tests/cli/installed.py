"""Fixtures that install the build's components into scratch folders."""

import importlib
import shutil
import subprocess

import pytest


def output_of(*command, env=None, cwd=None):
    result = subprocess.run(list(map(str, command)), env=env, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(ridge, component, scratch):
    """The tree is moved after it is installed, so nothing in it can depend on its place."""
    output_of("cmake", "--install", ridge.path.parent, "--component", component, "--prefix", scratch / "first")
    return (scratch / "first").rename(scratch / "moved")


@pytest.fixture(scope="session")
def site_packages(ridge, tmp_path_factory):
    """A folder with what the wheel holds."""
    folder = install(ridge, "python", tmp_path_factory.mktemp("python"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def package(site_packages):
    """The module `ridge`, a name that the fixture of the executable has taken."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site_packages)
        patch.setenv("PYTHONPATH", str(site_packages))
        yield importlib.import_module("ridge")
