"""`model.type: auto`, the calibration of quantiles, and forecasts that stay above 0."""

import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.training import SALES_TASK, assert_offers_were_learned, sales_windows, train
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline._src.training_record import read_record

TASK = {"type": "forecast", "target": "v", "quantiles": [0.1, 0.9]}
AUTO = {"type": "auto", "steps": 150, "learning_rate": 0.01}


def daily(lab, series, **options):
    days = pd.date_range("2020", periods=len(series[0])).strftime("%Y-%m-%d")
    rows = [
        {"id": number, "t": day, "v": value}
        for number, values in enumerate(series)
        for day, value in zip(days, values.tolist(), strict=True)
    ]
    splits = {"eval": days[len(days) * 3 // 5], "test": days[len(days) * 4 // 5]}
    shape = {"length": 21, "horizon": 3, "targets": "v", "split_at": splits}
    return lab.window(rows, sequence_key="id", **shape, **options)


def on_the_test_split(windows, model):
    rows = windows.rows("test")
    history, truth = (np.array([row[name] for row in rows], float) for name in ("v", "future_v"))
    return history, truth, LoadedModel(model).predict(decode(windows.records("test")))


def coverage(truth, outputs):
    low, high = np.moveaxis(outputs["quantiles"], -1, 0)
    return ((low <= truth) & (truth <= high)).mean()


def test_on_random_walks_the_baseline_is_served_with_a_band_that_holds(lab, tmp_path):
    random = np.random.default_rng(0)
    walks = [size * (100 + random.normal(size=500).cumsum()) for size in (1e-3, 1, 1e5)]
    walks[0][random.random(500) < 0.05] = np.nan
    windows = daily(lab, walks)
    model = train(windows.examples.uri, tmp_path, TASK, **AUTO)
    record = read_record(model)
    assert record.baseline_won
    assert not any(network.is_chosen for network in record.networks.values())
    history, truth, outputs = on_the_test_split(windows, model)
    last = pd.DataFrame(history).ffill(axis=1).to_numpy()[:, -1:]
    np.testing.assert_allclose(outputs["forecast"], last.repeat(3, axis=1), rtol=1e-6)
    assert 0.72 < coverage(truth, outputs) < 0.88


@pytest.mark.extended
def test_small_and_large_series_are_forecast_alike_and_beat_the_last_week(lab, tmp_path):
    random, week = np.random.default_rng(0), np.resize([4, 5, 5, 6, 9, 12, 2], 400)
    windows = daily(lab, [size * random.normal(week, 0.5) for size in (1e-3, 1, 1e5)])
    model = train(windows.examples.uri, tmp_path, TASK, **AUTO)
    assert list(read_record(model).networks) == ["linear", "dense", "stepwise", "seasonal"]
    history, truth, outputs = on_the_test_split(windows, model)
    errors = {"model": outputs["forecast"] - truth, "week": history[:, -7:-4] - truth}
    errors = pd.DataFrame({name: abs(values).mean(axis=1) for name, values in errors.items()})
    by_series = errors.groupby([row["id"][0] for row in windows.rows("test")]).mean()
    assert (by_series.model < 0.92 * by_series.week).all()
    assert 0.72 < coverage(truth, outputs) < 0.88


@pytest.mark.extended
def test_several_targets_with_known_values_padding_and_gaps(lab, tmp_path):
    windows = sales_windows(lab)
    model = train(windows.examples.uri, tmp_path, SALES_TASK, type="auto")
    assert_offers_were_learned(windows, LoadedModel(model).predict(decode(windows.records("eval"))))


def test_a_band_that_training_has_left_too_narrow_is_widened(lab, tmp_path):
    random = np.random.default_rng(0)
    windows = daily(lab, [random.normal(size=600) for _ in range(3)])
    model = train(windows.examples.uri, tmp_path, TASK, type="linear", steps=5)
    too_few = tfxs.Predictor(model).predict(
        pd.DataFrame({"id": [0], "t": ["2020-01-01"], "v": [1.0]})
    )
    assert np.isnan(too_few["quantiles_3_0.9"][0])
    _, truth, outputs = on_the_test_split(windows, model)
    assert 0.72 < coverage(truth, outputs) < 0.88


def test_what_was_never_negative_is_not_forecast_to_be_until_it_has_been(lab, tmp_path):
    random = np.random.default_rng(0)
    sales = random.poisson(0.4, 400) * 1.0
    windows = daily(lab, [sales, np.where(np.arange(400) < 330, sales, sales - 9)])
    model = train(windows.examples.uri, tmp_path, TASK, type="linear", loss="mse", steps=30)
    history, _, outputs = on_the_test_split(windows, model)
    assert outputs["quantiles"][history.min(axis=1) >= 0].min() == 0
    assert outputs["forecast"][history.min(axis=1) >= 0].min() >= 0
    assert outputs["forecast"][history.max(axis=1) < 0].max() < -3
