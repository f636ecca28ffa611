"""`make env` and `make image`, on a PATH that holds only what each test puts there."""

import re
import shutil
import subprocess

import pytest

from tests.support import ROOT


class Machine:
    """Has a shell's basic tools, and programs that only record how they were called."""

    def __init__(self, folder):
        self.bin, self.log = folder / "bin", folder / "calls"
        self.bin.mkdir()
        self.log.touch()
        for tool in ("bash", "cat", "dirname", "make", "touch"):
            (self.bin / tool).symlink_to(shutil.which(tool))

    def add(self, name, status=0):
        program = self.bin / name
        program.write_text(f'#!/bin/sh\necho "{name} $*" >>"{self.log}"\nexit {status}\n')
        program.chmod(0o755)

    def add_environment(self, folder):
        self.add("python")
        (folder / "bin").mkdir(parents=True)
        (self.bin / "python").rename(folder / "bin" / "python")

    def make(self, *arguments, **variables):
        return subprocess.run(
            ["make", *arguments],
            cwd=ROOT,
            env={"PATH": str(self.bin), **variables},
            capture_output=True,
            text=True,
            timeout=60,
        )

    def calls(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_env_without_a_compiler_says_what_to_install_before_it_does_anything(machine, tmp_path):
    machine.add("uv")
    result = machine.make("env", f"VENV={tmp_path}/venv", "TFX_LINE=1.16")
    assert result.returncode != 0
    assert "apt-get install g++" in result.stderr
    assert machine.calls() == []


@pytest.mark.parametrize(("compiler", "variables"), [("c++", {}), ("mine", {"CXX": "mine -O2"})])
def test_env_goes_on_with_a_compiler(machine, tmp_path, compiler, variables):
    machine.add("uv")
    machine.add(compiler)
    machine.add_environment(tmp_path / "venv")
    result = machine.make("env", f"VENV={tmp_path}/venv", "TFX_LINE=1.16", **variables)
    assert result.returncode == 0, result.stderr
    assert any(call.startswith("uv pip sync") for call in machine.calls())
    assert machine.calls()[-1] == "python -c import tfx.v1"


def test_env_needs_no_compiler_once_pyfarmhash_is_built(machine, tmp_path):
    machine.add("uv")
    machine.add_environment(tmp_path / "venv")
    (tmp_path / "venv/lib/python3.10/site-packages/pyfarmhash-0.3.2.dist-info").mkdir(parents=True)
    (tmp_path / "venv/tfx-line").write_text("1.16\n")
    result = machine.make("env", f"VENV={tmp_path}/venv", "TFX_LINE=1.16")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("docker_status", "builder"), [(0, "docker build"), (1, "buildah build --layers")]
)
def test_image_is_built_by_docker_only_if_its_engine_answers(machine, docker_status, builder):
    machine.add("docker", docker_status)
    machine.add("buildah")
    assert machine.make("image", "TARGET=gpu", "IMAGE=ours:1", "ARGS=--quiet").returncode == 0
    assert machine.calls() == [
        "docker info",
        f"{builder} --platform linux/amd64 --file kubeflow/Dockerfile"
        " --target gpu --tag ours:1 --quiet .",
    ]


@pytest.mark.parametrize(("target", "advice"), [("cpu", "install buildah"), ("tpu", "TARGET=gpu")])
def test_image_says_what_is_wrong(machine, target, advice):
    result = machine.make("image", f"TARGET={target}")
    assert result.returncode != 0
    assert advice in result.stderr


def test_an_image_for_the_older_tfx_has_its_python_and_its_beam(machine):
    """Beam refuses a worker whose versions are not the launcher's."""
    machine.add("docker")
    assert machine.make("image", "TFX_LINE=1.16").returncode == 0
    beam = re.search(r"apache-beam==(.*)", (ROOT / "locks/tfx-1.16.txt").read_text())[1]
    assert re.findall(r"--build-arg (\S+)", machine.calls()[-1]) == [
        "LOCK=locks/image-1.16.txt",
        "PYTHON_IMAGE=python:3.10-slim-trixie",
        f"BEAM_IMAGE=apache/beam_python3.10_sdk:{beam}",
    ]
    assert "1.21 only" in machine.make("image", "TFX_LINE=1.16", "TARGET=gpu").stderr
