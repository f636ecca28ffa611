"""Rows and a model for BulkPredictor, and the check that BulkInferrer agrees with it."""

import json
import shutil

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

import tfx_sequences as tfxs
from benchmarks import jobs
from benchmarks.datasets import CACHE, FLOATS, Rows
from tfx_sequences._src.engine.beam.beam_flags import with_defaults

_ARGUMENTS = with_defaults([])


def windows(length):
    return {"sequence_key": "id", "order_by": "t", "length": length, "features": FLOATS}


def table(rows):
    """The rows as TableExampleGen writes them."""
    if not (folder := CACHE / f"table-{rows.count}-{rows.sequences}").exists():
        jobs.ours(rows.folder("csv"), folder, _ARGUMENTS, "TableExampleGen")
    return folder


def model(length):
    """The README's LSTM on normalised windows. Untrained, it costs as much to ask."""
    shutil.rmtree(folder := CACHE / f"bulk-model-{length}", ignore_errors=True)
    options = {**windows(length), "label": "label", "horizon": 1}
    jobs.ours(table(Rows(8_000)), folder / "raw", _ARGUMENTS, "SequenceWindower", **options)
    jobs.ours(folder / "raw", folder / "scaled", _ARGUMENTS, "BatchNormalizer", features=FLOATS)
    recipe = tfxs.Recipe.load(folder / "scaled")
    inputs = recipe.keras_inputs()
    output = keras.layers.Dense(1, "sigmoid")(keras.layers.LSTM(32)(inputs["history"]))
    recipe.export(keras.Model(inputs, output), folder / "Format-Serving")
    return folder


def check_agreement(ours, theirs):
    found = pd.read_parquet(ours / "predictions").set_index(["id", "window_end"]).prediction
    expected = {}
    files = [str(path) for path in (theirs / "logs").iterdir()]
    for record in tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator():
        log = prediction_log_pb2.PredictionLog.FromString(record).predict_log
        (window,) = log.request.inputs["examples"].string_val
        feature = tf.train.Example.FromString(window).features.feature
        place = tuple(feature[name].int64_list.value[0] for name in ("id", "window_end"))
        expected[place] = tf.make_ndarray(log.response.outputs["prediction"]).item()
    assert len(found) == len(expected)
    np.testing.assert_allclose(found[list(expected)], list(expected.values()), atol=1e-5)
    return len(found)


def predictions_in(output):
    return json.loads((output / "report/report.json").read_text())["figures"]["predictions"]
