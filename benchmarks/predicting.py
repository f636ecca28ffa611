"""A warm `Predictor` on one sequence's DataFrame, and the model alone on that sequence's window."""

import shutil
import time

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import tfx_sequences as tfxs
from benchmarks import jobs
from benchmarks.datasets import FLOATS
from benchmarks.measure import Figures
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER

CALLS, TURNS = 20, 5
LENGTH, HORIZON = 48, 12
WINDOWS = {
    "sequence_key": "id",
    "order_by": "time",
    "max_gap": "1h",
    "length": LENGTH,
    "features": FLOATS,
    "targets": FLOATS[0],
    "horizon": HORIZON,
}
AHEAD = {"known_future": FLOATS[1], "calendar": ["hour", "day_of_week"]}
CASES = {
    "windows alone": {},
    "with known_future and calendar": {"ahead": AHEAD},
    "with a filter": {"filtered": True},
    "with a Regridder": {"regridded": True},
}


def rising(windows):
    features = {**windows, FLOATS[2]: windows[FLOATS[2]] * 2}
    return features, windows[f"future_{FLOATS[0]}"][:, -1] > windows[FLOATS[0]][:, -1] - 100


def rows(count):
    values = np.random.default_rng(0).normal(size=(count, len(FLOATS))).round(3)
    times = pd.date_range("2024-01-01", periods=count, freq="60min", tz="UTC")
    return pd.DataFrame(values, columns=FLOATS).assign(id="a", time=times)


def export(folder, ahead=(), filtered=False, regridded=False):
    """An untrained LSTM costs as much to ask as a trained one."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "table").mkdir(parents=True)
    rows(LENGTH + HORIZON).to_csv(folder / "table" / "rows.csv", index=False)
    grid = {"sequence_key": "id", "order_by": "time", "step": "1h"}
    steps = [
        ("rows", "TableExampleGen", {}),
        *([("steps", "Regridder", grid)] if regridded else []),
        ("windows" if filtered else "raw", "SequenceWindower", {**WINDOWS, **dict(ahead)}),
        *([("raw", "FilterMapper", {"fn": f"{__name__}.rising"})] if filtered else []),
        ("scaled", "BatchNormalizer", {"features": FLOATS}),
    ]
    source = folder / "table"
    for name, component, options in steps:
        jobs.ours(source, folder / name, [f"--runner={LOCAL_RUNNER}"], component, **options)
        source = folder / name
    recipe = tfxs.Recipe.load(source)
    inputs = recipe.keras_inputs()
    parts = [keras.layers.LSTM(32)(part) for part in inputs.values()]
    output = keras.layers.Dense(HORIZON)(keras.ops.concatenate(parts, axis=1))
    recipe.export(keras.Model(inputs, output), folder / "model")


def calls(folder, looks_ahead):
    """Two ways to one answer: through `Predictor`, and from the model alone."""
    files = [str(path) for path in folder.glob("raw/Split-train/*")]
    window = next(iter(tf.data.TFRecordDataset(files, "GZIP").batch(1)))
    model = tf.saved_model.load(str(folder / "model"))
    predictor, frame = tfxs.Predictor(folder / "model"), rows(LENGTH + HORIZON)
    frame.loc[LENGTH:, FLOATS[0]] = np.nan
    frame = frame if looks_ahead else frame[:LENGTH]

    def through_predictor():
        return predictor.predict(frame)

    def alone():
        return model.signatures["serving_default"](examples=window)["prediction"].numpy()

    answers = through_predictor().filter(like="prediction")
    np.testing.assert_allclose(answers.to_numpy().ravel(), alone().ravel(), atol=1e-6)
    return through_predictor, alone


def measure(folder, case):
    """The figures of `CALLS` calls each way. They take turns in this process."""
    export(folder, **case)
    both = calls(folder, "ahead" in case)
    turns = [[_seconds(call) for call in both] for _ in range(TURNS)]
    return [Figures(wall, cpu, gb=0) for wall, cpu in np.median(turns, axis=0)]


def _seconds(call):
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(CALLS):
        call()
    return time.perf_counter() - wall, time.process_time() - cpu
