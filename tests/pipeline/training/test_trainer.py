"""The built-in trainer on two logical devices, killed on the way. Each attempt is a process."""

import shutil
import signal
import subprocess
import sys

import pytest

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.machines import readings
from tfx_sequences.pipeline._src.training.devices import choose_strategy

TWO_DEVICES = """
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""
ATTEMPT = """
import logging, os, signal, sys
from tests.support.machines import run_here
from tests.support.configs import FORECAST

class Watch(logging.Handler):
    def emit(self, record):
        print(record.getMessage(), flush=True)
        if sys.argv[2] in record.getMessage():
            os.kill(os.getpid(), signal.SIGKILL)

logging.getLogger("tfx_sequences").addHandler(Watch())
logging.getLogger("tfx_sequences").setLevel(logging.INFO)
model = {**FORECAST["model"], "checkpoint_steps": 100, "mixed_precision": True}
data = {"input_base": sys.argv[1] + "/a.csv"}
report = run_here({**FORECAST, "data": data, "model": model}, sys.argv[3])
print("blessed", report["blessed"])
"""


@pytest.mark.extended
def test_training_is_mirrored_with_a_scaled_batch_and_resumes_after_a_kill(tmp_path):
    def attempt(folder, last_words):
        command = [
            sys.executable,
            "-c",
            TWO_DEVICES + ATTEMPT,
            tmp_path,
            last_words,
            tmp_path / folder,
        ]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)

    (tmp_path / "a.csv").write_text(readings())
    first = attempt("first", "step 200 of 300")
    assert first.returncode == -signal.SIGKILL, first.stderr[-3000:]
    assert "training on /device:CPU:0, /device:CPU:1." in first.stdout
    assert "300 steps, with batches of 32." in first.stdout

    # A new run, which takes nothing from the cache and has other URIs.
    (tmp_path / "first").rename(tmp_path / "second")
    shutil.rmtree(tmp_path / "second" / "artifacts")
    (tmp_path / "second" / "metadata.db").unlink()
    second = attempt("second", "never said").stdout
    assert "resuming at step 200" in second
    assert "step 100 of" not in second
    assert "blessed True" in second
    assert list((tmp_path / "second" / "checkpoints").iterdir()) == []


@pytest.mark.extended
def test_each_network_trains_on_two_devices_and_resumes_exactly():
    tests = [
        "tests/pipeline/training/test_training.py::test_a_new_run_resumes_and_ends_as_if_never_interrupted",
        *("tests/pipeline/training/test_networks.py", "-k", "resum or known_values"),
    ]
    code = TWO_DEVICES + f"import pytest; raise SystemExit(pytest.main(['-rP', *{tests!r}]))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-3000:]
    assert "25 steps, with batches of 8." in done.stdout
    assert "400 steps, with batches of 64." in done.stdout


def test_a_gpu_that_was_asked_for_must_be_visible():
    with pytest.raises(tfxs.Error, match=r"64 GPU\(s\) were asked for, but TensorFlow sees"):
        choose_strategy(64)
