"""Small exported models, to predict with from raw rows."""

import functools
import shutil

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import parse
from tfx_sequences._src.recipe.stored import read_recipe

HOUR, START = pd.Timedelta(hours=1), pd.Timestamp("2024-03-30T12:00Z")
PLACE = {"sequence_key": "k", "order_by": "t"}
FORECAST = {**PLACE, "max_gap": "1h", "length": 3, "targets": "v", "horizon": 2}
SCALED = (tfxs.BatchNormalizer, {"features": ["v", "u"], "fill_missing": 0})


def windows(**options):
    return tfxs.SequenceWindower, {**FORECAST, "features": ["v", "u"], **options}


def table(hours=12, keys="ab"):
    random, size = np.random.default_rng(0), hours * len(keys)
    return pd.DataFrame(
        {
            "k": np.repeat(list(keys), hours),
            "t": [START + HOUR * h for h in range(hours)] * len(keys),
            "v": random.integers(100, size=size) / 10 + 0.05,
            "u": random.integers(100, size=size) / 10 + 0.05,
            "y": random.integers(2, size=size),
        }
    )


class Trained:
    """A recipe's steps on a table, and a random linear model exported after them.

    Exporting is slow, so `like` may lend the graph of a model whose windows have the same form.
    """

    def __init__(
        self, lab, steps, rows, outputs=None, roles=None, like=None, units=None, **reading
    ):
        self.lab, self.steps, self.reading = lab, steps, reading
        last = self.results(rows)[-1]
        self.path = lab.folder("model")
        if like:
            self._copy(like.path, last.examples.uri)
        else:
            self._export(last.examples.uri, outputs, roles, units)
        self.predictor = tfxs.Predictor(self.path)
        self.predict = self.predictor.predict

    def _export(self, examples, outputs, roles, units):
        recipe = tfxs.Recipe.load(examples).with_roles(roles or {})
        keras.utils.set_random_seed(0)
        inputs = recipe.keras_inputs()
        flat = keras.ops.concatenate([keras.layers.Flatten()(x) for x in inputs.values()], 1)
        labels = recipe.channels["answers"]
        size = len(labels) * (recipe.horizon if labels[0].startswith("future_") else 1)
        model = keras.Model(inputs, keras.layers.Dense(units or size)(flat))
        recipe.export(model, self.path, outputs=outputs)

    def _copy(self, model, examples):
        shutil.copytree(model, self.path)
        stored = read_recipe(examples)
        update = {"steps": stored.steps, "features": stored.features}
        read_recipe(model).model_copy(update=update).write(f"{self.path}/assets.extra")

    @functools.cached_property
    def signature(self):
        """The model as TensorFlow alone loads it."""
        self._loaded = tf.saved_model.load(self.path)
        return self._loaded.signatures["serving_default"]

    def results(self, rows, **more):
        """`rows` is a frame or a file's text, for TableExampleGen; or dicts, to do without that."""
        result = rows
        if not isinstance(rows, list):
            text = rows if isinstance(rows, str) else rows.to_csv(index=False)
            splits = {"splits": [{"name": "train", "pattern": "*"}]}
            result = self.lab.tables(text, input_config=splits, **self.reading)
        results = []
        for kind, options in self.steps:
            if more and kind in (tfxs.BatchNormalizer, tfxs.Oversampler):
                continue
            results.append(result := self.lab.run(kind, result, **options, **more))
        return results

    def on_stored_windows(self, rows):
        """By key and end, the model's output for the windows that the components make."""
        records = self.results(rows, allow_empty=True)[-1].records()
        if not records:
            return {}
        outputs = self.signature(examples=tf.constant(records))
        places = [(w["k"][0], pd.Timestamp(w["window_end"][0])) for w in map(parse, records)]
        return dict(
            zip(places, outputs["prediction"].numpy().reshape(len(places), -1), strict=True)
        )


def values(predictions):
    return predictions.filter(regex="^prediction").to_numpy()


def assert_same_rows(found, expected):
    """Compares predictions in any order of rows, whichever way a missing value is held."""
    assert list(found) == list(expected)
    numbers = [name for name in expected if expected[name].dtype.kind == "f"]
    others = [name for name in expected if name not in numbers]

    def ordered(frame):
        cells = frame[others].astype(object).where(frame[others].notna(), None)
        rows = [repr([_plain(cell) for cell in row]) for row in cells.to_numpy()]
        order = np.argsort(rows, kind="stable")
        return [rows[at] for at in order], frame[numbers].to_numpy(float)[order]

    (found, found_numbers), (expected, expected_numbers) = ordered(found), ordered(expected)
    assert found == expected
    np.testing.assert_allclose(found_numbers, expected_numbers, rtol=1e-5, atol=1e-5)


def _plain(cell):
    if isinstance(cell, pd.Timestamp):
        return cell.isoformat().replace("+00:00", "Z")
    return int(cell) if isinstance(cell, float | np.integer) else cell
