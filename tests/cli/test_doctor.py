"""`ridge doctor` and `--version`, with stand-ins for the driver's library and for the machine's own files."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAND_IN = Path(__file__).with_name("stand_in_driver.cpp")
SLOT = "sys/bus/pci/devices/0000:01:00.0"

CARD = {f"{SLOT}/vendor": "0x10de\n", f"{SLOT}/class": "0x030200\n"}
MODULE = {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.54.15  Release\n"}
DOCKER = {".dockerenv": ""}
WSL1 = {"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft\n"}
WSL2 = {"proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2\n"}
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def machine_has_driver():
    load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"]
    return subprocess.run(load, capture_output=True).returncode == 0


def held_by(module):
    return CARD | {f"{SLOT}/driver": Path("../../drivers") / module}


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    """Folders with a libcuda.so.1. The partial one lacks most functions, as an old driver lacks some."""
    folder = tmp_path_factory.mktemp("drivers")
    needed = set(re.findall(r'"(cu[A-Z]\w+)"', (ROOT / "src/gpu/driver.cpp").read_text()))
    rest = "".join(f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}\n' for name in needed)
    (folder / "rest.cpp").write_text(rest)
    for name, sources in {"whole": [STAND_IN, "rest.cpp"], "partial": [STAND_IN]}.items():
        (folder / name).mkdir()
        subprocess.run(["c++", "-shared", "-fPIC", "-o", f"{name}/libcuda.so.1", *sources], cwd=folder, check=True)
    return folder


@pytest.fixture
def doctor(ridge, drivers, tmp_path):
    def run(machine=(), library="whole", cuda=13000, cards=(), **variables):
        for name, content in dict(machine).items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if isinstance(content, Path) else path.write_text(content)
        if library is None and machine_has_driver():
            pytest.skip("this machine has a driver")
        env = {
            "LD_LIBRARY_PATH": library and drivers / library,
            "STAND_IN_CUDA": cuda,
            "STAND_IN_CARDS": "".join(f"{card:<4}" for card in cards),
            "HF_HUB_CACHE": tmp_path / "not/yet/made",
            "CUDA_VISIBLE_DEVICES": None,
            "NVIDIA_DRIVER_CAPABILITIES": None,
        }
        arguments = ("doctor", "--sysroot", tmp_path)
        result, text = (ridge(*arguments, *flag, env=env | variables, check=False) for flag in (["--json"], []))
        report = json.loads(result.stdout)
        problems = [check for check in report["checks"] if check["status"] == "problem"]
        assert result.returncode == text.returncode == bool(problems) != report["healthy"]
        assert all(check["remedy"] and check["summary"] in text.stdout for check in problems)
        assert all(check["remedy"] in " ".join(text.stdout.split()) for check in report["checks"])
        documented = (ROOT / "docs/install.md").read_text()
        assert all(f"`{check['code']}`" in documented for check in problems)
        return report | {check["subject"]: check for check in report["checks"]}

    return run


@pytest.fixture
def with_kernels(doctor):
    if not {75, 80, 90} <= set(doctor()["kernel_targets"]):
        pytest.skip("this build lacks kernels")


def says(check, status, code, words):
    assert (check["status"], check["code"]) == (status, code)
    assert words in f"{check['summary']} {check['remedy']}"


def test_version_is_the_projects(ridge, doctor):
    version = re.search(r"project\(Ridge VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert ridge("--version").stdout == f"ridge {version}\n"
    assert doctor()["version"] == version


@pytest.mark.parametrize(
    "machine, status, code, words",
    [
        ({}, "note", "no-card", "CPU"),
        (CARD | {f"{SLOT}/class": "0x040300\n"}, "note", "no-card", "CPU"),
        (CARD | {f"{SLOT}/vendor": "0x1002\n"}, "note", "no-card", "CPU"),
        (CARD, "problem", "no-driver", "0000:01:00.0"),
        (held_by("nouveau"), "problem", "nouveau", "580"),
        (held_by("vfio-pci"), "problem", "vfio", "virtual machine"),
        (CARD | MODULE, "problem", "no-library", "550.54.15"),
        (DOCKER, "note", "container", "--gpus all"),
        (DOCKER | MODULE, "problem", "container", "--gpus all"),
        ({"run/.containerenv": ""} | CARD, "problem", "container", "Podman"),
        (DOCKER | WSL2, "note", "container", "--gpus all"),
        (WSL1, "problem", "wsl1", "--set-version"),
        (WSL2, "note", "wsl-no-driver", "on Windows"),
        (WSL2 | {"usr/lib/wsl/lib/libcuda.so.1": ""}, "problem", "wsl-library-path", "ldconfig"),
    ],
)
def test_a_missing_library_is_explained(doctor, machine, status, code, words):
    report = doctor(machine, library=None)
    says(report["driver"], status, code, words)
    assert report["device"] == "cpu"


def test_a_container_that_asked_for_no_cuda(doctor):
    report = doctor(DOCKER | MODULE, library=None, NVIDIA_DRIVER_CAPABILITIES="utility")
    says(report["driver"], "problem", "container-capabilities", "compute,utility")


@pytest.mark.parametrize(
    "machine, words", [(MODULE, "driver 550.54.15 runs CUDA 12.4"), (DOCKER, "on the host"), (WSL2, "on Windows")]
)
def test_an_old_driver_is_explained(doctor, machine, words):
    report = doctor(machine, library="partial", cuda=12040, cards=[86])
    says(report["driver"], "problem", "old-driver", words)
    assert "580" in report["driver"]["remedy"]


def test_no_new_driver_is_advised_for_an_old_card(doctor):
    says(doctor(MODULE, library="partial", cuda=12040, cards=[61])["driver"], "problem", "old-card", "6.1")


@pytest.mark.parametrize(
    "machine, settings, code, words",
    [
        (MODULE, {"cuInit": 803}, "mismatch", "Reboot"),
        (MODULE, {"cuInit": 803, "cuda": 12080}, "mismatch", "runs CUDA 12.8"),
        (MODULE | DOCKER, {"cuInit": 803}, "mismatch", "from the image"),
        (MODULE, {"cuInit": 804}, "forward-compatibility", "cuda-compat"),
        (MODULE, {"cuInit": 802}, "not-ready", "fabricmanager"),
        (MODULE, {"cuInit": 999}, "not-started", "999 CUDA_ERROR_STAND_IN"),
        (MODULE, {"cuInit": 100, "CUDA_VISIBLE_DEVICES": ""}, "hidden", "CUDA_VISIBLE_DEVICES=''"),
        (MODULE | CARD, {"cuInit": 100}, "no-device", "dmesg"),
        (MODULE | DOCKER, {"cuInit": 100}, "container", "--gpus all"),
        (held_by("nouveau"), {"cuInit": 100}, "nouveau", "Blacklist"),
        (CARD | {SECURE_BOOT: "\6\0\0\0\0"}, {"cuInit": 100}, "module-not-loaded", "modprobe"),
        (CARD | {SECURE_BOOT: "\6\0\0\0\1"}, {"cuInit": 100}, "secure-boot", "mokutil"),
    ],
)
def test_a_driver_that_does_not_start_is_explained(doctor, machine, settings, code, words):
    says(doctor(machine, **settings)["driver"], "problem", code, words)


def test_a_library_left_on_a_machine_without_a_card_is_no_problem(doctor):
    says(doctor(cuInit=100)["driver"], "note", "no-card", "CPU")


def test_an_empty_library(doctor, tmp_path):
    report = doctor({"lib/libcuda.so.1": ""}, library=tmp_path / "lib")
    says(report["driver"], "problem", "broken-library", str(tmp_path / "lib/libcuda.so.1"))


def test_the_toolkits_own_stub(doctor, tmp_path):
    stub = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1] / "lib64/stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("there is no CUDA toolkit")
    says(doctor({"lib/libcuda.so.1": stub}, library=tmp_path / "lib")["driver"], "problem", "stub", "stubs/libcuda.so")


def test_working_cards(doctor, with_kernels):
    report = doctor(MODULE, cards=[75, 90, 120])
    assert (report["healthy"], report["device"]) == (True, "cuda:0")
    says(report["driver"], "ok", "driver", "CUDA 13.0")
    says(report["cuda:1"], "ok", "card", "Stand-in 1 (compute capability 9.0)")
    says(report["cuda:2"], "ok", "card", "PTX")


@pytest.mark.parametrize(
    "settings, code, words",
    [
        ({"cards": [70]}, "old-card", "7.0"),
        ({"cuDevicePrimaryCtxRetain": 46, "STAND_IN_COMPUTE_MODE": 3}, "exclusive", "--compute-mode"),
        ({"cuModuleLoadData": 221}, "card-failed", "loading module"),
        ({"STAND_IN_FLIPPED_BITS": 1}, "card-failed", "0x5a5a5a5b"),
        ({"library": "partial"}, "card-failed", "lacks cu"),
    ],
)
def test_a_card_that_runs_no_kernel(doctor, with_kernels, settings, code, words):
    report = doctor(MODULE, **{"cards": [89]} | settings)
    says(report["cuda:0"], "problem", code, words)
    assert report["device"] == "cpu"


def test_an_old_card_beside_a_new_one(doctor, with_kernels):
    report = doctor(MODULE, cards=[61, 89])
    says(report["cuda:0"], "note", "old-card", "--device cuda:1")
    assert (report["healthy"], report["device"]) == (True, "cpu")


def test_a_cache_that_cannot_be_made(doctor, tmp_path):
    report = doctor({"file": ""}, HF_HUB_CACHE=tmp_path / "file/hub")
    says(report["models"], "problem", "cache-unwritable", "HF_HOME")


def test_a_missing_sysroot_is_wrong_usage(ridge, tmp_path):
    assert ridge("doctor", "--sysroot", tmp_path / "missing", check=False).returncode == 2
