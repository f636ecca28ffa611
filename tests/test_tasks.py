"""Each task's head, scores and charts, and the types that steer the Trainer."""

import collections
import json
import subprocess
import sys
import typing

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

import tfx_sequences as tfxs
from tfx_sequences._src.recipe.signatures import trace_signatures
from tfx_sequences.pipeline._src.model.options import ModelOptions
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.roles import Roles, Use
from tfx_sequences.pipeline._src.tasks.base import PredictedWindow
from tfx_sequences.pipeline._src.tasks.options import TaskOptions
from tfx_sequences.pipeline._src.tasks.registry import TASKS, TaskType, load_task


def plan_for(**task):
    options = TaskOptions.parse(task)
    roles = Roles(answer=options.answer)
    return Plan(roles=roles, task=options, model=ModelOptions(), gpus=0, checkpoints=None)


def head_for(plan, answers):
    return load_task(plan.task).head(tf.data.Dataset.from_tensors(tf.constant(answers)), plan)


def scored(windows, **options):
    """The model's scores, the baseline's, and the improvement."""
    task, sums = load_task(TaskOptions.parse(options)), collections.Counter()
    for window in windows:
        sums.update(task.sums(window))
    scores = task.scores(sums)
    assert tuple(scores) == task.options.metrics
    model = [score.model for score in scores.values()]
    return model, [score.baseline for score in scores.values()], task.improvement(scores)


def labelled(labels, predictions):
    return [PredictedWindow({"label": [y]}, [p]) for y, p in zip(labels, predictions, strict=True)]


def test_binary_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    probabilities = random.integers(1, 100, 500) / 100
    labels = (random.random(500) < probabilities**3).astype(int)
    model, baseline, improvement = scored(labelled(labels, probabilities), type="binary")
    assert model == pytest.approx(
        [
            metrics.average_precision_score(labels, probabilities),
            metrics.recall_score(labels, probabilities >= 0.5),
            metrics.precision_score(labels, probabilities >= 0.5),
        ]
    )
    assert baseline == pytest.approx([labels.mean()] * 3)
    assert improvement == pytest.approx(model[0] - labels.mean())


def test_multiclass_scores_are_scikit_learns_and_its_chart_says_what_it_covers():
    labels, predictions = list("aaaabbbcc"), list("aaabbbcca")
    windows = labelled(labels, predictions)
    model, baseline, _ = scored(windows, type="multiclass")
    for found, predicted in ((model, predictions), (baseline, ["a"] * 9)):
        witnesses = (metrics.balanced_accuracy_score, metrics.accuracy_score)
        assert found == pytest.approx([witness(labels, predicted) for witness in witnesses])
    (chart,) = load_task(TaskOptions(type="multiclass")).charts(windows, 1000)
    assert chart["title"] == "Windows by class (9 of 1,000 windows)"
    assert chart["groups"]["b"] == {"eval": 3, "right": 2}


def test_a_forecast_is_scored_where_the_baseline_has_a_value_to_repeat():
    windows = [
        PredictedWindow({"v": [1, 2], "future_v": [4, 6]}, [5, 6]),
        PredictedWindow({"v": [7, np.nan], "future_v": [3, np.nan]}, [1, 0]),
        PredictedWindow({"v": [np.nan, np.nan], "future_v": [9, 9]}, [0, 0]),
    ]
    model, baseline, improvement = scored(windows, type="forecast", target="v")
    for found, predicted in ((model, [5, 6, 1]), (baseline, [2, 2, 7])):
        mae = metrics.mean_absolute_error([4, 6, 3], predicted)
        assert found == pytest.approx(
            [mae, metrics.mean_squared_error([4, 6, 3], predicted) ** 0.5]
        )
    assert improvement == pytest.approx(baseline[0] - model[0])


def test_a_binary_head_pools_the_other_classes_and_undoes_resampling():
    before = {"a": 60, "b": 10, "c": 30}
    classes = {name: {"before": count, "after": 60} for name, count in before.items()}
    plan = plan_for(type="binary", positive="b").updated(classes=classes)
    head = head_for(plan, [["c"], ["a"], ["b"]])
    assert head.encode(tf.constant([["a"], ["b"], ["c"]])).numpy().tolist() == [0, 1, 0]
    # A model that has learnt only the resampled shares gives the real ones once corrected.
    predictions = head.decode(tf.math.log([[2 / 3, 1 / 3]]), {})
    assert {name: p.numpy().item() for name, p in predictions.items()} == pytest.approx(
        {"probability": 1 / 3, "corrected_probability": 0.1}, rel=1e-5
    )


@pytest.mark.parametrize(
    ("task", "answers", "message"),
    [
        ({"type": "binary"}, [["no"], ["yes"]], "task.positive: there is no class '1'"),
        ({"type": "binary"}, [["1"], ["1"]], "all training windows have the class '1'"),
        ({"type": "multiclass"}, [[1.0], [np.nan]], "have no 'label'"),
        ({"type": "forecast", "target": "v"}, [[1.0, np.inf]], "no finite 'future_v'"),
    ],
)
def test_answers_that_cannot_be_learnt_are_named(task, answers, message):
    with pytest.raises(tfxs.DataError, match=message):
        head_for(plan_for(**task), answers)


def test_a_config_can_name_exactly_the_registered_tasks():
    assert typing.get_args(TaskType) == tuple(TASKS)


def test_each_feature_has_one_role():
    roles = Roles(answer="y", weight="w", hidden=("y", "w", "other_label", "id"), keys=("k", "id"))
    expected = {
        "y": Use.ANSWER,
        "future_v": Use.HIDDEN,
        "w": Use.WEIGHT,
        "other_label": Use.HIDDEN,
        "id": Use.HIDDEN,
        "k": Use.PLACE,
        "window_end": Use.PLACE,
        "window_mask": Use.INPUT,
        "v": Use.INPUT,
    }
    assert {name: roles.of(name) for name in expected} == expected


def test_a_plan_holds_only_what_was_set_and_survives_json():
    plan = plan_for(type="binary")
    assert set(json.loads(plan.to_json())) == {
        *("answer", "weight", "hidden", "ignore", "keys", "future_inputs"),
        *("task", "model", "gpus", "checkpoints"),
    }
    statistics = {"keys": [b"\xff".decode(errors="surrogateescape")], "center": [2**62, 0.1]}
    plan = plan.updated(statistics=statistics, classes=None)
    stored = json.loads(plan.to_json())
    assert (stored["statistics"], stored["classes"]) == (statistics, None)
    assert Plan.from_dict(stored) == plan


def test_a_feature_may_be_named_function():
    spec = {"function": tf.io.FixedLenFeature([1], tf.float32)}
    signatures = trace_signatures(lambda features: {"twice": 2 * features["function"]}, spec)
    assert signatures["tensors"](function=tf.constant([[2.0]]))["twice"].numpy().item() == 4


def test_configs_roles_and_plans_load_without_the_heavy_libraries():
    program = """
import sys
import tfx_sequences.pipeline._src.plan
from tfx_sequences.pipeline import load_example

load_example("rain"), load_example("temperature")
print(sorted({"apache_beam", "keras", "tensorflow", "tfx"} & set(sys.modules)))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120) == "[]\n"
    )
