"""Each task's head and scores, checked against scikit-learn where it has them."""

import functools
import itertools
import json
import typing

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn import metrics

import tfx_sequences as tfxs
from tests.support.recipes import arguments, recipe_of
from tfx_sequences._src.columnar.python_values import to_table
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import ModelOptions, TaskOptions, TaskType
from tfx_sequences.pipeline._src.tasks.base import PredictedWindows, add_sums
from tfx_sequences.pipeline._src.tasks.registry import TASKS, create_task
from tfx_sequences.pipeline._src.tasks.statistics import LabelStatistics
from tfx_sequences.pipeline._src.training.training_data import summarize


def head_for(examples, **task):
    recipe = recipe_of(examples).expecting_nan()
    labels = summarize(recipe.dataset(arguments(examples).train_files, 100)).labels
    return create_task(ScoringOptions(task=task)).head(recipe, labels, ModelOptions())


def label_windows(lab, labels):
    """Returns a window for each label."""
    rows = [{"t": t, "x": 1.0, "y": y} for t, y in enumerate([labels[0], *labels])]
    return lab.window(rows, length=1, horizon=1, label="y", missing_targets="keep")


def scored(windows, outputs, length=1, lead=0, sequence_key=(), label_history=None, **options):
    """Returns the model's scores, the baseline's, and the breakdown, summed in three parts."""
    of_windows = {"sequence_key": sequence_key, "label_history": label_history}
    task = create_task(ScoringOptions(task=options, length=length, lead=lead, **of_windows))
    predicted = PredictedWindows(to_table(windows), {k: np.asarray(v) for k, v in outputs.items()})
    parts = [rows for rows in np.array_split(np.arange(len(windows)), 3) if len(rows)]
    sums = functools.reduce(add_sums, (task.sums(predicted.take(rows)) for rows in parts))
    scores = task.scores(sums)
    model, baseline = (
        {name: getattr(scores[name], who) for name in task.options.metrics}
        for who in ("model", "baseline")
    )
    return model, baseline, task.breakdown(sums)


def labelled(labels):
    return [{"label": label} for label in labels]


def errors(truth, predicted):
    truth, predicted = np.ravel(truth), np.ravel(predicted)
    return {
        "mae": metrics.mean_absolute_error(truth, predicted),
        "rmse": metrics.mean_squared_error(truth, predicted) ** 0.5,
    }


def only(scores, *names):
    return {name: scores[name] for name in names}


def test_close_probabilities_keep_their_order_in_average_precision():
    probabilities, labels = np.array([0.6802, 0.6801, 0.3, 0.2]), np.array([1, 0, 1, 0])
    model, _, _ = scored(labelled(labels), {"any": probabilities}, type="binary")
    assert model["average_precision"] == pytest.approx(
        metrics.average_precision_score(labels, probabilities)
    )


def test_binary_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    probabilities = random.integers(1, 100, 500) / 100
    labels = (random.random(500) < probabilities**3).astype(int)
    model, baseline, more = scored(labelled(labels), {"any": probabilities}, type="binary")
    assert model == pytest.approx(
        {
            "average_precision": metrics.average_precision_score(labels, probabilities),
            "recall": metrics.recall_score(labels, probabilities >= 0.5),
            "precision": metrics.precision_score(labels, probabilities >= 0.5),
        }
    )
    assert list(baseline.values()) == pytest.approx([labels.mean()] * 3)
    witness = metrics.confusion_matrix(labels, probabilities >= 0.5, labels=[1, 0])
    assert [list(row.values()) for row in more["confusion"].values()] == witness.tolist()


def test_multiclass_scores_are_scikit_learns():
    labels, predictions = list("aaaabbbcc"), list("aaabbbcca")
    model, baseline, more = scored(labelled(labels), {"class": predictions}, type="multiclass")
    for found, predicted in ((model, predictions), (baseline, ["a"] * 9)):
        witnesses = (metrics.balanced_accuracy_score, metrics.accuracy_score)
        assert [*found.values()] == pytest.approx([score(labels, predicted) for score in witnesses])
    matrix = [[more["confusion"][truth].get(given, 0) for given in "abc"] for truth in "abc"]
    assert matrix == metrics.confusion_matrix(labels, predictions).tolist()


@pytest.mark.parametrize("count", [50, 20_000])
def test_regression_scores_are_scikit_learns_beside_the_best_constants(count):
    random = np.random.default_rng(0)
    labels = np.float32(random.lognormal(size=count))
    given = labels + random.normal(size=count)
    model, baseline, _ = scored(labelled(labels), {"prediction": given}, type="regression")
    assert model == pytest.approx(errors(labels, given))
    constant = errors(labels, np.full(count, np.median(labels)))
    assert baseline == pytest.approx({"mae": constant["mae"], "rmse": labels.std()}, rel=1e-5)


def test_a_regression_names_its_baseline_and_charts_its_predictions():
    task = create_task(ScoringOptions(task={"type": "regression", "unit": "kW"}))
    predictions = PredictedWindows(
        to_table(labelled([1.0, 2.0])), {"prediction": np.array([1.5, 2.5])}
    )
    assert task.scores(task.sums(predictions))["mae"].baseline_is == "always the median"
    assert "predicted label (kW)" in json.dumps(task.window_charts(predictions, []))


def test_a_forecast_is_scored_where_the_baseline_has_a_value_to_repeat():
    windows = [
        {"v": [1.0, 2], "future_v": [4.0, 6]},
        {"v": [7, np.nan], "future_v": [3, np.nan]},
        {"v": [np.nan, np.nan], "future_v": [9.0, 9]},
    ]
    outputs = {"forecast": [[5, 6], [1, 0], [0, 0]]}
    model, baseline, _ = scored(windows, outputs, length=2, type="forecast", target="v")
    assert only(model, "mae", "rmse") == pytest.approx(errors([4, 6, 3], [5, 6, 1]))
    assert only(baseline, "mae", "rmse") == pytest.approx(errors([4, 6, 3], [2, 2, 7]))
    assert (model["mase"], baseline["mase"]) == (0.5, 3)  # Only the first history has a change.


def test_the_baseline_repeats_each_value_of_a_row():
    windows = [{"v": [1.0, 100] * 3, "future_v": [1.0, 100] * 2}]
    outputs = {"forecast": [[2, 100, 1, 100]]}
    model, baseline, _ = scored(windows, outputs, length=3, type="forecast", target="v")
    assert (model["mae"], baseline["mae"]) == (0.25, 0)


def test_each_target_meets_the_better_of_the_last_value_and_the_last_season():
    random, season, length, lead = np.random.default_rng(0), 4, 9, 1
    wave = 10 * np.sin(np.arange(60) * np.pi / 2) + random.normal(size=60)
    series = np.float32(np.stack([wave, 1000 * np.arange(60) ** 1.1], axis=1))
    ends = np.arange(length, 50)
    history = np.stack([series[end - length : end] for end in ends])
    truth = np.stack([series[end + lead : end + lead + 3] for end in ends])
    given = truth + random.normal(size=truth.shape) * [1, 100]
    windows = [
        {"a": h[:, 0], "b": h[:, 1], "future_a": t[:, 0], "future_b": t[:, 1]}
        for h, t in zip(history, truth, strict=True)
    ]
    band = given[..., None] + np.array([[-1, 1], [-50, 50]])
    options = {"target": ["a", "b"], "season": season, "quantiles": [0.1, 0.9]}
    model, baseline, more = scored(
        windows, {"forecast": given, "quantiles": band}, length, lead, type="forecast", **options
    )
    repeated = np.stack([history[:, -3:, 0], history[:, [-1] * 3, 1]], axis=-1)
    assert only(baseline, "mae", "rmse") == pytest.approx(errors(truth, repeated))
    wrong, naive = np.abs(given - truth), np.abs(repeated - truth)
    scale = np.abs(history[:, season:] - history[:, :-season]).mean(axis=1, keepdims=True)
    assert model == pytest.approx(
        {
            "relative_mae": np.mean(wrong.mean(axis=(0, 1)) / naive.mean(axis=(0, 1))),
            **errors(truth, given),
            "mase": (wrong / scale).mean(),
            "coverage": (wrong <= [1, 50]).mean(),
        },
        rel=1e-5,
    )
    a, b = more["by_target"].values()
    assert [one["baseline_is"].split()[-1] for one in (a, b)] == ["season", "value"]
    assert [a["mae"]["value"], b["mae"]["value"]] == pytest.approx(wrong.mean(axis=(0, 1)))
    by_step = [step["mae"]["value"] for step in more["by_step"]]
    assert by_step == pytest.approx(wrong.mean(axis=(0, 2)))


def test_padding_is_no_value_to_repeat():
    windows = [{"v": [0.0, 0, 5], "window_mask": [0, 0, 1], "future_v": [5.0, 5]}]
    _, baseline, _ = scored(
        windows, {"forecast": [[0, 0]]}, 3, type="forecast", target="v", season=2
    )
    assert baseline["mae"] == 0


def test_served_quantiles_never_cross_and_keep_their_bounds(lab):
    bounds, levels = {"min": 0, "max": 3}, [0.1, 0.4, 0.9]
    rows = [{"t": t, "a": 3.0 * (t % 2), "b": 3.0 * (t % 2)} for t in range(9)]
    windows = lab.window(rows, length=1, horizon=3, targets=["a", "b"])
    head = head_for(windows, type="forecast", target=["a", "b"], quantiles=levels, bounds=bounds)
    served = head.decode(tf.random.stateless_normal([500, head.units], [0, 0]), {})
    assert (served["forecast"].shape, served["quantiles"].shape) == ((500, 3, 2), (500, 3, 2, 3))
    ordered = np.insert(served["quantiles"], 2, served["forecast"], axis=-1)
    assert (np.diff(ordered) >= 0).all()
    assert (ordered.min(), ordered.max()) == (0, 3)


def test_the_quantiles_loss_is_scikit_learns_pinball_loss(lab):
    head = head_for(label_windows(lab, [-1.0, 1.0]), type="regression", quantiles=0.8)
    labels, quantiles = np.float32(np.random.default_rng(0).normal(size=(2, 50, 1)))
    loss = head.loss(labels, np.hstack([labels, quantiles - labels]))
    witness = metrics.mean_pinball_loss(labels, quantiles, alpha=0.8)
    assert float(loss) == pytest.approx(2 * witness, rel=1e-5)


def test_the_corrected_class_is_that_of_the_corrected_probabilities(lab):
    balanced = lab.oversample(label_windows(lab, "aaaaaaaaab"), label="label")
    head = head_for(balanced, type="multiclass")
    served = head.decode(tf.math.log([[0.3, 0.7], [0.01, 0.99]]), {})
    assert served["class"].numpy().ravel().tolist() == [b"b", b"b"]
    assert served["corrected_class"].numpy().ravel().tolist() == [b"a", b"b"]
    assert np.argmax(served["corrected_probabilities"], axis=1).tolist() == [0, 1]


def test_a_binary_head_pools_the_other_classes_and_undoes_resampling(lab):
    balanced = lab.oversample(label_windows(lab, "cccaaaaaab"), label="label")
    head = head_for(balanced, type="binary", positive="b")
    assert head.encode(tf.constant([[0], [1], [2]])).numpy().tolist() == [0, 1, 0]
    # A model that has learned only the resampled shares gives the real ones once corrected.
    predictions = head.decode(tf.math.log([[2 / 3, 1 / 3]]), {})
    assert {name: p.numpy().item() for name, p in predictions.items()} == pytest.approx(
        {"probability": 1 / 3, "corrected_probability": 0.1}, rel=1e-5
    )


@pytest.mark.parametrize(("task", "units"), [("binary", [0, 1, 0]), ("multiclass", [0, 1, 2])])
def test_a_classifiers_head_takes_labels_in_the_shape_of_a_target(lab, task, units):
    rows = [{"t": t, "v": t % 3} for t in range(7)]
    head = head_for(lab.window(rows, length=1, horizon=1, targets="v"), type=task, label="future_v")
    labels = tf.reshape([0.0, 1, 2, 7], [4, 1, 1])  # No training window has the class 7.
    assert head.encode(labels[:3]).numpy().tolist() == units
    logits = tf.one_hot([*units, 0], head.units, on_value=30.0)
    np.testing.assert_allclose(head.eval_losses(labels, logits), [0, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("task", "labels", "message"),
    [
        ("binary", ["a", "b"], "task.positive: there is no class '1'"),
        ("binary", ["1", "1"], "all training windows have the class '1'"),
        ("multiclass", [1.0, np.nan], "have no 'label'"),
        ("multiclass", ["a", "b", None], "have no 'label'"),
        ("regression", [1.0, np.inf], "no finite 'label'"),
    ],
)
def test_labels_that_cannot_be_learned_are_named(lab, task, labels, message):
    with pytest.raises(tfxs.DataError, match=message):
        head_for(label_windows(lab, labels), type=task)


def test_label_statistics_do_not_depend_on_the_order_of_batches():
    batches = [np.arange(start, start + 1 + start % 3.0)[:, None] for start in np.arange(60.0)]
    labels = np.concatenate(batches)
    for order in (batches, batches[::-1]):
        statistics = LabelStatistics([1])
        for batch in order:
            statistics.add(batch)
        assert (*statistics.mean, *statistics.std) == pytest.approx((labels.mean(), labels.std()))


def test_a_regression_on_a_normalised_future_is_served_in_real_units(lab):
    rows = [{"t": t, "v": 100.0 + t % 3} for t in range(9)]
    scaled = lab.normalize(lab.window(rows, length=2, horizon=1, targets="v"), scale=None)
    head = head_for(scaled, type="regression", label="future_v")
    features = {"v_center": tf.constant([[100.0]]), "v_scale": tf.constant([[1.0]])}
    served = head.decode(head.encode(tf.constant([[[2.0]]])), features)
    assert served["prediction"].numpy().item() == pytest.approx(102)


def test_a_config_can_name_exactly_the_registered_tasks():
    assert typing.get_args(TaskType) == tuple(TASKS)


def test_each_series_counts_alike_whatever_its_level():
    def windows(shop, level):
        return [{"shop": shop, "v": [level, 2 * level], "future_v": [3 * level]}] * 3

    options = {"type": "forecast", "target": "v", "length": 2, "sequence_key": ("shop",)}
    forecasts = [2900.0] * 3 + [6.0] * 3
    model, baseline, _ = scored(windows(1, 1000.0) + windows(2, 1.0), {"f": forecasts}, **options)
    assert model["mae"] < baseline["mae"] / 5
    assert model["relative_mae"] == pytest.approx((0.1 + 3) / 2)


@pytest.mark.parametrize(
    ("kind", "outputs", "metric"),
    [
        ("binary", [0.5] * 60, metrics.average_precision_score),
        ("multiclass", [0] * 60, metrics.balanced_accuracy_score),
        ("regression", [0.0] * 60, metrics.mean_absolute_error),
    ],
)
def test_a_label_whose_history_is_an_input_has_the_last_label_as_baseline(kind, outputs, metric):
    flags = np.arange(61) // 10 % 2
    windows = [
        {"flag": [0, last], "label": label} for last, label in itertools.pairwise(flags.tolist())
    ]
    _, baseline, _ = scored(windows, {"any": outputs}, length=2, label_history="flag", type=kind)
    assert next(iter(baseline.values())) == pytest.approx(metric(flags[1:], flags[:-1]))


@pytest.mark.parametrize(
    ("step", "length", "season", "expected"),
    [
        ("QS", 8, "auto", (4,)),
        ("MS", 12, "auto", (12,)),
        ("60min", 170, "auto", (24, 168)),
        ("60min", 30, "auto", (24,)),
        ("60min", 30, None, ()),
        ("60min", 30, 6, (6,)),
    ],
)
def test_the_seasons_suit_the_step_and_fit_the_history(lab, step, length, season, expected):
    times = pd.date_range("2001", periods=length + 5, freq=step)
    rows = [{"t": time.isoformat(), "v": float(at)} for at, time in enumerate(times)]
    windows = lab.window(rows, length=length, horizon=1, targets="v")
    task = TaskOptions(type="forecast", target="v", season=season)
    assert ScoringOptions.of(task, read_recipe(windows.examples.uri)).seasons == expected
