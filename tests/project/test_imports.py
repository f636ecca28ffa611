"""What the light parts load. `make lint` checks our own imports; this also sees the libraries'."""

import subprocess
import sys

from tests.support.machines import readings

CODE = """
import gc, importlib, os, pkgutil, sys
gc.disable()
from tfx_sequences import data, layers, ops
from tfx_sequences._src import transforms
for module in pkgutil.walk_packages(transforms.__path__, transforms.__name__ + "."):
    importlib.import_module(module.name)
from tfx_sequences.pipeline._src.cli import init, predict, show
print(sorted({"apache_beam", "tfx", "tensorflow"} & set(sys.modules)), flush=True)
os._exit(0)
"""


def test_the_transforms_and_the_commands_that_run_them_load_neither_beam_nor_tfx():
    shown = subprocess.check_output([sys.executable, "-c", CODE], text=True, timeout=300)
    assert shown == "['tensorflow']\n"


def test_init_and_what_run_does_before_tfx_need_no_tensorflow(tmp_path):
    code = """
import pathlib, sys
from tfx_sequences.pipeline._src.cli import main, run
from tfx_sequences.pipeline import load_config
main(["init", "pumps.csv"])
run.check_data(load_config("pumps.yaml"), pathlib.Path("checked"))
print({"apache_beam", "tfx", "tensorflow", "matplotlib"} & set(sys.modules))
"""
    (tmp_path / "pumps.csv").write_text(readings())
    shown = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, text=True, timeout=300
    )
    assert shown.endswith("set()\n")


def test_tensorflow_is_told_to_take_only_the_gpu_memory_that_it_needs_unless_the_user_says():
    code = "import os, tfx_sequences; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    for given, expected in (({}, "true\n"), ({"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, "false\n")):
        command = [sys.executable, "-c", code]
        assert subprocess.check_output(command, env=given, text=True, timeout=60) == expected
