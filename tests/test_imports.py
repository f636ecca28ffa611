"""What the light parts load. `make lint` checks our own imports; this also sees the libraries'."""

import subprocess
import sys

CODE = """
import sys
from tfx_sequences import data, layers, ops
from tfx_sequences._src.operations import filtering, normalizing, reading, resampling
from tfx_sequences._src.operations.windowing import operation
from tfx_sequences.pipeline._src.cli import init, predict, show
print(sorted({"apache_beam", "tfx", "tensorflow"} & set(sys.modules)))
"""


def test_operations_and_the_commands_that_run_them_load_neither_beam_nor_tfx():
    shown = subprocess.check_output([sys.executable, "-c", CODE], text=True, timeout=300)
    assert shown == "['tensorflow']\n"
