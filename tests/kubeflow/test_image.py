"""The Dockerfile, the locks and setup.py agree. Nothing here builds an image."""

import ctypes.util
import re
import runpy
import subprocess
import sys
from importlib import metadata, util

import pytest
import setuptools
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

DOCKERFILE = (ROOT / "kubeflow" / "Dockerfile").read_text()


def pins(lock):
    return dict(line.split("==") for line in (ROOT / "locks" / lock).read_text().splitlines())


IMAGE, CUDA = pins("image.txt"), pins("cuda.txt")

with_the_images_tensorflow = pytest.mark.skipif(
    metadata.version("tensorflow") != IMAGE["tensorflow"] or sys.platform != "linux",
    reason="needs the TensorFlow of the image",
)


def unmet(requirements, locked):
    versions = {r: locked.get(canonicalize_name(r.name)) for r in map(Requirement, requirements)}
    return [str(r) for r, version in versions.items() if not version or version not in r.specifier]


def instructions(stage):
    """What makes up a stage, from its base image on."""
    pattern = rf"^FROM (\S+) AS {stage}\n(.*?)(?=^FROM|\Z)"
    base, body = re.search(pattern, DOCKERFILE, re.MULTILINE | re.DOTALL).groups()
    own = [line for line in body.replace("\\\n", "").splitlines() if line[:1].isupper()]
    return own if base.startswith("$") else instructions(base) + own


@pytest.mark.parametrize("lock", sorted(path.name for path in (ROOT / "locks").iterdir()))
def test_a_lock_holds_only_names_and_versions(lock):
    assert re.fullmatch(r"([a-z0-9-]+==[\w.]+\n)+", (ROOT / "locks" / lock).read_text())


def test_the_image_has_the_versions_that_are_tested():
    assert IMAGE.items() < pins("tfx-1.21.txt").items()
    assert pins("image-1.16.txt").items() < pins("tfx-1.16.txt").items()


def test_the_image_has_what_the_package_needs_and_no_tools_for_development(monkeypatch):
    package = {}
    monkeypatch.setattr(setuptools, "setup", package.update)
    monkeypatch.chdir(ROOT)
    runpy.run_path("setup.py")
    extras = package["extras_require"]
    needed = [
        *package["install_requires"],
        *extras["examples"],
        *extras["kubeflow"],
        *extras["serve"],
    ]
    assert unmet([*needed, "setuptools>=70.1"], IMAGE) == []  # It builds the package's wheel.
    assert unmet([*needed, "setuptools>=70.1"], pins("image-1.16.txt")) == []
    assert not {"dask", "hypothesis", "mypy", "pytest", "ruff"} & set(IMAGE)


@with_the_images_tensorflow
def test_the_cuda_lock_has_what_tensorflow_asks_for():
    wheels = [line for line in metadata.requires("tensorflow") if "and-cuda" in line]
    assert unmet(wheels, CUDA) == []
    assert len(CUDA) == len(wheels)


def test_boot_comes_from_the_locked_beam_for_the_same_python():
    python = re.search(r"PYTHON_IMAGE=python:([\d.]+)-", DOCKERFILE)[1]
    assert f"BEAM_IMAGE=apache/beam_python{python}_sdk:{IMAGE['apache-beam']}\n" in DOCKERFILE


@pytest.mark.parametrize(
    ("target", "locks"), [("cpu", ["image.txt"]), ("gpu", ["image.txt", "cuda.txt"])]
)
def test_a_target_installs_only_its_locks_and_gets_the_code_last(target, locks):
    *below, last = instructions(target)
    installs = [line for line in below if re.search(r"pip (install|sync)|apt-get", line)]
    assert [line.rpartition(" /locks/")[2] for line in installs] == locks
    assert last.startswith("COPY --from=code ")
    assert not [line for line in below if re.match(r"COPY (\.|components|pipeline|kube)", line)]
    assert [line for line in below if line.startswith("USER")][-1] == "USER 1000"


@with_the_images_tensorflow
def test_the_cuda_check_fails_without_cuda():
    if util.find_spec("nvidia") or ctypes.util.find_library("cusolver"):
        pytest.skip("this machine has CUDA")
    check = [sys.executable, ROOT / "scripts" / "check_cuda.py"]
    result = subprocess.run(check, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    assert re.search("do not load: CudaRuntime, .* Cusolver, .* libnvrtc", result.stderr)
