"""A small table that is not the weather, and ways to run whole pipelines on it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tfx import v1 as tfx

from tests.support import quick_beam  # noqa: F401
from tests.support.lab import write_records
from tfx_sequences._src.columnar.encoding import encode
from tfx_sequences._src.io import examples_folder
from tfx_sequences.pipeline import create_pipeline

COMMAND = str(Path(sys.executable).with_name("tfx-sequences"))
TIME_LIMIT = 800  # Seconds, for any one process. pytest gives a whole test 900.


def readings(hours=400):
    """Three pumps with a daily cycle. The state says how high the next reading will be."""
    random, lines = np.random.default_rng(0), ["pump,when,flow,Load (%),state"]
    for number, pump in enumerate(["007", "010", "123"]):
        wave = np.sin(np.arange(hours + 1) * np.pi / 12 + number)
        for hour in range(hours):
            when = np.datetime64("2024-01-01T00:00") + np.timedelta64(hour, "h")
            flow = 100 * (number + 1) + 10 * wave[hour] + random.normal(0, 0.3)
            state = "high" if wave[hour] > 0.9 else "low" if wave[hour] < -0.7 else "usual"
            lines.append(f"{pump},{when},{flow:.2f},{random.integers(1, 50)},{state}")
    return "\n".join(lines) + "\n"


def command(*arguments, cwd, status=0):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=TIME_LIMIT
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_here(config, folder):
    """Runs a config in this process, and returns the run's report."""
    tfx.orchestration.LocalDagRunner().run(create_pipeline(config, output_dir=folder))
    return json.loads((newest(folder, "RunReport/report") / "report.json").read_text())


def newest(folder, output):
    return max(Path(folder, "artifacts", output).iterdir(), key=lambda path: int(path.name))


_ASK = """
import gc, json, os, sys
gc.disable()
import tensorflow as tf

sys.modules["tfx_sequences"] = sys.modules["tensorflow_transform"] = None  # Importing them fails.
model = tf.saved_model.load(sys.argv[1])
records = tf.constant(list(tf.data.TFRecordDataset(sys.argv[2:], "GZIP").as_numpy_iterator()))
specs = model.signatures["tensors"].structured_input_signature[1]
spec = {name: tf.io.FixedLenFeature(s.shape[1:], s.dtype) for name, s in specs.items()}
by_example = model.signatures["serving_default"](records)
by_tensor = model.signatures["tensors"](**tf.io.parse_example(records, spec))
for name in by_example:
    tf.debugging.assert_equal(by_example[name], by_tensor[name])
outputs = {name: value.numpy().tolist() for name, value in by_example.items()}
print(json.dumps({"inputs": sorted(specs), **outputs}, default=bytes.decode), flush=True)
os._exit(0)
"""


def ask_elsewhere(model, examples):
    """Returns the model's outputs for an eval split, from a process without this package."""
    tables = examples_folder.read_tables(examples_folder.find_split(str(examples), "eval"))
    with tempfile.TemporaryDirectory() as folder:
        write_records(file := f"{folder}/plain.gz", [r for table in tables for r in encode(table)])
        asking = [sys.executable, "-c", _ASK, model, file]
        return json.loads(subprocess.check_output(asking, timeout=TIME_LIMIT))
