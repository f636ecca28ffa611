"""How often made-up predictions are blessed, with and without a real signal."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from tfx_sequences._src.columnar.columns import Column, Table, grouped
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.evaluation import blocks, learnt, verdict
from tfx_sequences.pipeline._src.tasks.base import PredictedWindows
from tfx_sequences.pipeline._src.tasks.registry import create_task


@pytest.fixture(autouse=True)
def tables_stand_for_files(monkeypatch):
    for module in (blocks, learnt):
        monkeypatch.setattr(
            module, "scan_features", lambda tables, _, summary: map(summary, tables)
        )


def table(**columns):
    rows = len(next(iter(columns.values())))
    return Table(
        rows, {n: Column.of(np.ravel(v), rows, np.size(v) // rows) for n, v in columns.items()}
    )


def margin(task, windows, outputs, **scoring):
    task = create_task(ScoringOptions(task=task, **scoring))
    predicted = PredictedWindows(windows, {"output": outputs})
    found = blocks.Blocks.of([windows], task.scoring)
    sums = [
        {at: task.sums(predicted.take(rows)) for at, rows in grouped(numbers)}
        for numbers in found.numbers(windows, task.scoring)
    ]
    return verdict.over_baseline(task, blocks.BlockSums(*sums), found)


def wandering(random, count):
    return signal.lfilter([1], [1, -0.95], random.normal(size=count))


def blessed_of_40(strength):
    """Labels and scores that both wander, as those of overlapping windows do."""
    found = 0
    for random in map(np.random.default_rng, range(40)):
        cause, noise = wandering(random, 3000), wandering(random, 3000)
        windows = table(label=np.int64(cause > 2), window_end=np.arange(3000))
        scores = 1 / (1 + np.exp(-(strength * cause + noise) / 4))
        found += margin({"type": "binary"}, windows, scores).is_reliable
    return found


def test_scores_that_wander_beside_the_labels_by_chance_are_seldom_blessed():
    assert blessed_of_40(0) <= 1


def test_scores_that_follow_the_labels_are_blessed():
    assert blessed_of_40(0.7) >= 36


def test_the_margin_of_chance_is_that_of_a_t_test_on_the_blocks():
    random = np.random.default_rng(0)
    history = random.normal(size=1600).cumsum()
    labels, given = history + random.normal(size=1600), history + random.normal(0, 0.3, 1600)
    windows = table(label=labels, y=history, window_end=np.arange(1600))
    found = margin({"type": "regression"}, windows, given, label_history="y")
    gains = (abs(labels - history) - abs(labels - given)).reshape(16, 100).mean(axis=1)
    assert found == pytest.approx(
        (gains.mean(), stats.t.ppf(0.99, 15) * stats.sem(gains)), rel=1e-4
    )


@pytest.mark.parametrize(("recordings", "expected"), [(4, False), (30, True)])
def test_many_windows_of_a_few_recordings_are_little_evidence(recordings, expected):
    ids = np.arange(recordings).repeat(200)
    windows = table(id=ids, label=ids % 2, window_end=np.tile(np.arange(200), recordings))
    options = {"sequence_key": ("id",), "split_by_sequence": True}
    assert margin({"type": "binary"}, windows, ids % 2 * 0.8, **options).is_reliable == expected


def test_a_good_month_that_all_series_share_is_one_piece_of_evidence():
    ids, times = np.arange(50).repeat(160), np.tile(np.arange(160), 50)
    windows = table(id=ids, window_end=times, y=np.ones(8000), future_y=np.full(8000, 2.0))
    task = {"type": "forecast", "target": "y"}
    found = margin(task, windows, np.where(times < 20, 2.0, 0.95), sequence_key=("id",))
    assert (found.value > 0.05, found.is_reliable) == (True, False)
    assert "chance alone could give" in found.describe_shortfall(
        create_task(ScoringOptions(task=task))
    )
    lax = margin({**task, "confidence": 0.5}, windows, np.where(times < 20, 2.0, 0.95))
    assert lax.is_reliable


def test_one_window_is_no_evidence():
    windows = table(window_end=[1], y=[1.0], future_y=[2.0])
    assert margin({"type": "forecast", "target": "y"}, windows, np.array([2.0])) == (1, np.inf)


@pytest.mark.parametrize("step", ["D", "MS"])
def test_a_window_is_new_once_its_horizon_has_no_row_that_was_learnt(step):
    times = pd.date_range("2020", periods=40, freq=step).strftime("%Y-%m-%d").to_numpy("S")

    def windows(shop, ends):
        ends = np.array(ends)
        columns = {"window_start": times[ends - 3], "window_end": times[ends]}
        return table(shop=[shop] * len(ends), **{n: v.astype(object) for n, v in columns.items()})

    scoring = ScoringOptions(task={"type": "binary"}, length=4, horizon=6, sequence_key=("shop",))
    known = learnt.last_ends([windows(1, [18, 20]), windows(1, [19]), windows(2, [5])], scoring)
    later = np.arange(3, 40)
    first_new = [later[learnt.are_new(windows(n, later), known, scoring)][0] for n in (1, 2, 3)]
    assert first_new == [26, 11, 3]
