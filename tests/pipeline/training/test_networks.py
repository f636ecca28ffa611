"""The built-in networks, trained by the built-in `run_fn` on real windows."""

import logging
import re

import numpy as np
import pytest
import tensorflow as tf

from tests.support.lab import serialize
from tests.support.training import SALES_TASK, assert_offers_were_learned, sales_windows, train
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
    assert_offers_were_learned(windows, model.predict_records(windows.records("eval")))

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
    np.testing.assert_allclose(model.predict_records(far)["forecast"][:, 0], [300, 1100], rtol=0.05)


def test_a_feature_that_was_flat_in_training_hardly_counts(lab):
    rows = [{"t": t, "y": float(t % 7), "x": 20 + t % 2 * 2e-6} for t in range(200)]
    windows = lab.window(rows, length=4, horizon=1, targets="y")
    model = LoadedModel(train(windows.examples.uri, lab.root, FORECAST, steps=50))
    records = [serialize({**windows.rows()[0], "x": [x] * 4}) for x in (20.0, 20.01, 5000.0)]
    usual, near, far = model.predict_records(records)["forecast"][:, 0]
    assert abs(near - usual) < 0.1
    assert abs(far - usual) < 7
