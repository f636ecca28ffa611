"""The built-in networks, trained by the built-in `run_fn` on real windows."""

import functools
import logging
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import serialize
from tests.support.training import SALES_TASK, assert_offers_were_learned, sales_windows, train
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.serving.loaded_model import LoadedModel

NETWORKS = pytest.mark.parametrize("network", ["dense", "linear", "conv"])
FORECAST = {"type": "forecast", "target": "y"}


@NETWORKS
def test_known_values_are_used_past_gaps_and_padding_and_no_target_dominates(
    lab, tmp_path, caplog, network
):
    caplog.set_level(logging.INFO, "tfx_sequences")
    batch_size = 16 if network == "dense" else 32  # In more epochs, `dense` learns the noise.
    windows = sales_windows(lab)
    options = {"type": network, "mixed_precision": True, "batch_size": batch_size}
    model = LoadedModel(train(windows.examples.uri, tmp_path, SALES_TASK, **options))
    assert_offers_were_learned(windows, model.predict(decode(windows.records("eval"))))

    logged = [float(loss) for loss in re.findall(r"eval loss ([\d.]+)", caplog.text)]
    (file,) = (tmp_path / "run" / "eval").iterdir()
    events = [e for e in tf.compat.v1.train.summary_iterator(str(file)) if e.summary.value]
    assert [event.step for event in events] == [200, 400]
    written = [tf.make_ndarray(event.summary.value[0].tensor) for event in events]
    assert written == pytest.approx(logged, rel=1e-3)


@NETWORKS
def test_a_linear_relation_holds_far_beyond_training(lab, network):
    known = np.random.default_rng(0).random(400).tolist()
    rows = [{"t": t, "x": x, "y": 100 + 10 * x} for t, x in enumerate(known)]
    windows = lab.window(rows, length=4, horizon=1, targets="y", known_future="x")
    model = LoadedModel(train(windows.examples.uri, lab.root, FORECAST, type=network))
    far = [serialize({**windows.rows()[0], "known_x": value}) for value in (20.0, 100.0)]
    np.testing.assert_allclose(model.predict(decode(far))["forecast"][:, 0], [300, 1100], rtol=0.05)


def test_a_feature_that_was_flat_in_training_hardly_counts(lab):
    rows = [{"t": t, "y": float(t % 7), "x": 20 + t % 2 * 2e-6} for t in range(200)]
    windows = lab.window(rows, length=4, horizon=1, targets="y")
    model = LoadedModel(train(windows.examples.uri, lab.root, FORECAST, steps=50))
    records = [serialize({**windows.rows()[0], "x": [x] * 4}) for x in (20.0, 20.01, 5000.0)]
    usual, near, far = model.predict(decode(records))["forecast"][:, 0]
    assert abs(near - usual) < 0.1
    assert abs(far - usual) < 7


@NETWORKS
def test_each_of_100_stores_has_its_own_answer(lab, network):
    levels = {f"store {n}": float(n * 37 % 100) for n in range(100)}
    rows = [{"k": k, "t": t, "c": t % 2, "y": y} for k, y in levels.items() for t in range(6)]
    options = {"static_features": "k", "categorical": ["k", "c"], "label": "y", "length": 2}
    windows = lab.window(rows, sequence_key="k", **options)
    model = train(windows.examples.uri, lab.root, {"type": "regression"}, type=network, loss="mse")
    found = tfxs.Predictor(model).predict(pd.DataFrame(rows).drop(columns="y"))
    assert found.prediction.nunique() == 100
    assert np.abs(found.prediction - found.k.map(levels)).mean() < 4  # One answer for all has 25.


def test_a_categorical_label_is_served_as_raw_classes_with_the_rare_ones_as_other(lab):
    rows = [{"t": t, "v": [5, 6, 7, 100 + t][t % 4]} for t in range(200)]
    options = {"features": "v", "label": "v", "horizon": 1, "max_vocabulary": 3}
    windows = lab.window(rows, length=2, categorical="v", **options)
    model = train(windows.examples.uri, lab.root, {"type": "multiclass"}, steps=100)
    predict = functools.partial(tfxs.Predictor(model).predict, pd.DataFrame(rows[:5]))
    assert predict(all_windows=True)["class"].tolist() == ["7", "(other)", "5", "6"]
    top = predict(all_windows=True, top_k=9)
    likely = top[top.probability > 0.9]
    assert (likely["class"].tolist(), likely["rank"].tolist()) == ([7, 5, 6], [1, 1, 1])
    assert sorted(top["class"]) == sorted([5, 6, 7] * 4)
