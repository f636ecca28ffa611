"""A built-in network's prediction for a window does not depend on the rest of the batch.

TensorFlow reads its settings for threads and oneDNN when it starts, so the models are trained and
asked in a process of their own, which runs this module.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tests.support import ROOT, training

# For each task: its options, and the feature that it predicts.
TASKS = {
    "forecast": ({"target": "load", "quantiles": [0.1, 0.9]}, "load"),
    "regression": ({}, "load"),
    "binary": ({}, "is_high"),
    "multiclass": ({}, "level"),
}
# A network has one form for forecasts and one for all other tasks, whose heads suit any network.
MODELS = [
    *("dense-forecast", "linear-forecast", "conv-forecast"),
    *("dense-regression", "linear-binary", "conv-multiclass"),
    *("auto-forecast", "auto-binary"),
]
SETTINGS = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_NUM_INTRAOP_THREADS": "2",
    "TF_NUM_INTEROP_THREADS": "2",
}
MOST = 200

pytestmark = pytest.mark.extended


def meters(random):
    for meter, hour in itertools.product(range(10), range(50)):
        temp, price = random.normal(size=2).tolist()
        load = meter + 2 * temp - price
        row = {"meter": meter, "t": hour, "size": float(meter), "temp": temp, "price": price}
        yield {**row, "load": load, "is_high": int(load > 5), "level": int(load > 3) + (load > 6)}


def windows_for(lab, rows, task):
    """Returns the folder of a task's windows."""
    _, column = TASKS[task]
    predicted = {"targets": column} if task == "forecast" else {"label": column}
    windows = lab.window(
        rows,
        sequence_key="meter",
        length=24,
        horizon=6 if task == "forecast" else 1,
        features=["load", "temp"],
        known_future="price",
        static_features="size",
        **predicted,
    )
    return windows.examples.uri


def compare_batches(folder, records, random):
    """Returns the batch sizes at which a prediction differs from that for its window alone."""
    model = tf.saved_model.load(folder)

    def predict(chosen):
        outputs = model.signatures["serving_default"](tf.constant(records[chosen]))
        numbers = [outputs[name] for name in sorted(outputs) if outputs[name].dtype.is_floating]
        return np.concatenate([part.numpy().reshape(len(chosen), -1) for part in numbers], axis=1)

    alone = np.concatenate([predict([place]) for place in range(MOST)])
    batches = (random.permutation(MOST)[:size] for size in range(1, MOST + 1))
    wrong = [len(b) for b in batches if not np.allclose(predict(b), alone[b], 1e-4, 1e-4)]
    return {"wrong_sizes": wrong, "spread": float(alone[:, 0].std())}


def main(folder, windows):
    random, found = np.random.default_rng(0), {}
    for name in MODELS:
        network, task = name.split("-")
        options = {"type": network, "steps": 10, "batch_size": 16}
        task_options = {"type": task, **TASKS[task][0]}
        model = training.train(windows[task], f"{folder}/{name}", task_options, **options)
        files = sorted(map(str, Path(windows[task], "Split-train").iterdir()))
        records = list(tf.data.TFRecordDataset(files, "GZIP").take(MOST).as_numpy_iterator())
        found[name] = compare_batches(model, np.array(records, object), random)
    Path(folder, "found.json").write_text(json.dumps(found))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from tests.support.lab import Lab  # The other process does without TFX.

    folder, rows = tmp_path_factory.mktemp("models"), list(meters(np.random.default_rng(0)))
    lab = Lab(folder)
    windows = json.dumps({task: windows_for(lab, rows, task) for task in TASKS})
    done = subprocess.run(
        [sys.executable, "-m", __name__, folder, windows],
        cwd=ROOT,
        env={**os.environ, **SETTINGS},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


def test_a_prediction_is_the_same_in_batches_of_any_size(folder):
    found = json.loads((folder / "found.json").read_text())
    assert {name: found[name]["wrong_sizes"] for name in MODELS} == {name: [] for name in MODELS}
    assert min(found[name]["spread"] for name in MODELS) > 0.01  # No model is a constant.


def test_every_matrix_product_is_of_two_dimensions(folder):
    """oneDNN gets the others wrong only on some processors, which this one need not be among."""
    for name in MODELS:
        saved = saved_model_pb2.SavedModel.FromString(
            (folder / name / "model" / "saved_model.pb").read_bytes()
        )
        ops = [op.name for op in saved.meta_graphs[0].meta_info_def.stripped_op_list.op]
        assert [op for op in ops if "MatMul" in op or op == "Einsum"] == ["MatMul"], name


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
