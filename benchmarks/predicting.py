"""A warm `Predictor` on one sequence's DataFrame, and the model alone on that sequence's window."""

import dataclasses
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import tfx_sequences as tfxs
from benchmarks.datasets import FLOATS
from benchmarks.measure import in_turns

CALLS, LENGTH, HORIZON = 100, 48, 12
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
    from benchmarks import jobs  # It imports TFX, which the contestants' processes do without.
    from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER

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


@dataclasses.dataclass
class Calls:
    folder: Path
    through_predictor: bool
    looks_ahead: bool
    runs: int = 5

    def warm_up(self):
        files = [str(path) for path in self.folder.glob("raw/Split-train/*")]
        window = next(iter(tf.data.TFRecordDataset(files, "GZIP").batch(1)))
        self._model = tf.saved_model.load(str(self.folder / "model"))
        signature = self._model.signatures["serving_default"]
        predictor, frame = tfxs.Predictor(self.folder / "model"), rows(LENGTH + HORIZON)
        frame.loc[LENGTH:, FLOATS[0]] = np.nan
        frame = frame if self.looks_ahead else frame[:LENGTH]

        def alone():
            return signature(examples=window)["prediction"].numpy()

        answers = predictor.predict(frame).filter(like="prediction")
        np.testing.assert_allclose(answers.to_numpy().ravel(), alone().ravel(), atol=1e-6)
        self._call = (lambda: predictor.predict(frame)) if self.through_predictor else alone
        self.run()

    def run(self):
        for _ in range(CALLS):
            self._call()

    def clear(self):
        pass

    def close(self):
        pass


def measure(folder, case):
    """The figures of `CALLS` calls: through `Predictor`, and of the model alone."""
    export(folder, **case)
    return in_turns(*(Calls(folder, through, "ahead" in case) for through in (True, False)))
