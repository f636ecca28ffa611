"""What TrainingPlan refuses before training, and what it tells the Trainer."""

import json
from pathlib import Path

import numpy as np
import pytest
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support.recipes import LABELLED, arguments, column, recipe_of, rows, whole
from tests.support.training import fn_args
from tfx_sequences.pipeline._src.dag.graph import RUN_PARAMETERS
from tfx_sequences.pipeline._src.dag.training_plan import TrainingPlan
from tfx_sequences.pipeline._src.training.plan import TrainerOptions

SPLIT = {**LABELLED, "split_at": {"eval": 20}}
TARGETS = {"sequence_key": "k", "length": 4, "horizon": 1, "split_at": {"eval": 20}}
BINARY, FORECAST = {"type": "binary"}, {"type": "forecast", "target": "v"}


def plan(lab, raw, task, *, last=None, training=None, **model):
    """Runs the component, and returns the hyperparameters."""
    options, output = TrainerOptions(task=task, model=model), standard_artifacts.HyperParameters()
    output.uri = lab.folder("plan")
    TrainingPlan.test_call(
        examples=raw.examples,
        report=(last or raw).report_artifact,
        plan=output,
        settings=options.model_dump_json(),
        package_version="",
        **options.model.model_dump(include=set(RUN_PARAMETERS)) | (training or {}),
    )
    return json.loads(Path(output.uri, "plan.json").read_text())


def roles_in(hyperparameters):
    return {name: f["role"] for name, f in hyperparameters["recipe"]["features"].items()}


def test_the_task_and_ignore_become_roles_on_the_recipe(lab):
    raw = lab.window(rows(), **TARGETS, targets=["u", "v"], label="y", features=["v", "u"])
    scaled = lab.normalize(raw, features=["v", "u"])
    balanced = lab.oversample(scaled, label="label", weight_feature="w")
    assert roles_in(plan(lab, raw, FORECAST, last=balanced, ignore=["u", "w"])) == {
        "k": "key",
        **dict.fromkeys(["window_start", "window_end"], "time"),
        "v": "history",
        **dict.fromkeys(["v_center", "v_scale"], "statistic"),
        **dict.fromkeys(["u", "u_center", "u_scale", "future_u", "label"], "ignored"),
        "w": "weight",
        "future_v": "answer",
    }


def test_a_run_fn_is_told_the_documented_keys_and_the_runs_parameters(lab):
    raw = lab.window(rows(), **SPLIT)
    scaled = lab.normalize(raw, scope="batch")
    balanced = lab.oversample(scaled, label="label")
    told = plan(lab, raw, BINARY, last=balanced, training={"steps": 7}, seed=3)
    assert (told["task"]["type"], told["model"]["steps"], told["model"]["seed"]) == ("binary", 7, 3)
    assert told["normalize"] == scaled.report["options"]
    fitted = Path(scaled.report_artifact.uri, "statistics.json").read_text()
    assert told["statistics"] == json.loads(fitted)
    assert told["classes"] == balanced.report["figures"]["classes"]["train"]
    assert set(plan(lab, raw, BINARY)) == {"task", "model", "gpus", "checkpoints", "recipe"}
    with pytest.raises(tfxs.OptionError, match=r"model\.steps=0"):
        plan(lab, raw, BINARY, training={"steps": 0})


def add_a_leak(features):
    return {**features, "hint": features["future_v"] * 2}, True


def test_what_a_filter_makes_of_a_target_is_no_input_nor_are_its_statistics(lab, caplog):
    raw = lab.filter_map(lab.window(rows(), **TARGETS, targets="v"), add_a_leak)
    scaled = lab.normalize(raw, features=["v", "hint"])
    roles = roles_in(plan(lab, raw, FORECAST, last=scaled))
    assert {roles[name] for name in ("hint", "hint_center", "hint_scale")} == {"ignored"}
    plan(lab, raw, FORECAST, run_fn="own.run_fn", ignore="hint")
    assert "'hint'" not in caplog.text
    plan(lab, raw, FORECAST, run_fn="own.run_fn")
    assert "'hint' is not known when predicting" in caplog.text


def test_the_centre_of_a_targets_own_future_is_no_input(lab):
    raw = lab.window(rows(), **{**TARGETS, "horizon": 2}, targets="v")
    scaled = lab.normalize(raw, features="future_v")
    assert roles_in(plan(lab, raw, FORECAST, last=scaled))["future_v_center"] == "ignored"


def test_a_column_named_like_a_target_is_an_input_with_or_without_a_filter(lab, tmp_path):
    data = [{"k": 1, "t": t, "v": float(t), "future_price": 2.0} for t in range(30)]
    windows = lab.window(data, **TARGETS, targets=["v", "future_price"])
    for result in (windows, lab.filter_map(windows, add_a_leak)):
        recipe = tfxs.Recipe.from_fn_args(fn_args(result.examples.uri, tmp_path, FORECAST))
        assert recipe.channels == {"history": ["future_price", "v"], "answers": ["future_v"]}


def test_the_recipe_normalises_raw_windows_as_it_reads_them(lab):
    raw = lab.window(rows(), **TARGETS, targets="v", features="v")
    scaled = lab.normalize(raw)
    told = plan(lab, raw, FORECAST, last=scaled)
    found = whole(tfxs.Recipe.from_fn_args(arguments(raw, hyperparameters=told)), raw)
    expected = whole(recipe_of(scaled), scaled)
    for ours, stored in ((found[0]["history"], expected[0]["history"]), (found[1], expected[1])):
        np.testing.assert_allclose(np.sort(ours, axis=None), np.sort(stored, axis=None), atol=1e-5)


def add_labels(features):
    total = np.sum(features["future_v"], axis=1, keepdims=True)
    is_odd = total.astype(int) % 2
    more = {
        "future_total": total,
        "future_odd": is_odd,
        "future_word": np.array(["a", "b"])[is_odd],
    }
    return {**features, **more}, True


@pytest.mark.parametrize(
    ("task", "label", "shape"),
    [
        ("binary", "future_odd", [1]),
        ("multiclass", "future_word", [1]),
        ("regression", "future_total", [1]),
        ("regression", "future_v", [2, 1]),
    ],
)
def test_a_future_feature_may_be_the_label(lab, task, label, shape):
    raw = lab.filter_map(lab.window(rows(), **{**TARGETS, "horizon": 2}, targets="v"), add_labels)
    told = plan(lab, raw, {"type": task, "label": label})
    _, labels = whole(tfxs.Recipe.from_fn_args(arguments(raw, hyperparameters=told)), raw)
    expected = column(raw, label) == "b" if label == "future_word" else column(raw, label)
    assert labels.shape[1:] == shape
    np.testing.assert_array_equal(np.sort(labels, axis=None), np.sort(expected, axis=None))


def test_classes_that_are_normalised_with_their_history_are_refused(lab):
    raw = lab.window(rows(), **TARGETS, targets="y")
    scaled = lab.normalize(raw, features="y")
    with pytest.raises(tfxs.DataError, match=r"Leave 'y' out of normalize\.features"):
        plan(lab, raw, {**BINARY, "label": "future_y"}, last=scaled)


def test_keys_that_are_not_utf8_and_large_integers_reach_the_trainer_whole(lab):
    data = [{"k": b"\xff", "t": t, "v": float(t), "count": 2**62} for t in range(30)]
    raw = lab.window(data, **TARGETS, targets="v")
    scaled = lab.normalize(raw, features="count", scope="batch", batch_key="k")
    told = plan(lab, raw, FORECAST, last=scaled)
    *_, step = tfxs.Recipe.from_fn_args(arguments(raw, hyperparameters=told)).steps
    for statistics in (told["statistics"], step.learnt["statistics"]):
        assert [key.encode(errors="surrogateescape") for key in statistics["keys"]] == [b"\xff"]
        assert statistics["features"]["count"]["center"] == [2**62] * 2


def test_an_ignored_feature_that_does_not_exist_is_named_with_its_option(lab):
    with pytest.raises(tfxs.DataError, match=r"model\.ignore: there is no feature 'cereal'"):
        plan(lab, lab.window(rows(), **SPLIT), BINARY, ignore="cereal")


@pytest.mark.parametrize(
    ("label_at", "task", "message"),
    [
        (
            lambda t: int(t == 9),
            BINARY,
            "eval split are of '0', and none of the positive class '1'",
        ),
        (lambda t: "ab"[t % 2], BINARY, "task.positive: there is no class '1'"),
        (lambda t: int(t > 24), {"type": "multiclass"}, "train split have the class '0'"),
        (
            lambda t: None if t == 9 else t % 2,
            BINARY,
            "2 windows of the train split have no 'label'",
        ),
        (lambda t: t % 2, {**BINARY, "label": "lable"}, "no feature 'lable'. Did you mean 'label'"),
        (lambda t: "a", {"type": "regression"}, "'label' is text, but this task needs numbers"),
        (lambda t: 1297443661 + t, {"type": "regression"}, "'label' is too large"),
    ],
)
def test_labels_that_no_model_could_learn_are_refused(lab, label_at, task, message):
    data = [{**row, "y": label_at(row["t"])} for row in rows()]
    with pytest.raises(tfxs.DataError, match=message):
        plan(lab, lab.window(data, **SPLIT, missing_targets="keep"), task)


def test_a_users_run_fn_may_train_on_windows_without_labels(lab):
    data = [{**row, "y": row["y"] if row["t"] > 9 else None} for row in rows()]
    assert plan(lab, lab.window(data, **SPLIT, missing_targets="keep"), BINARY, run_fn="a.b")


def test_an_empty_split_is_refused(lab):
    with pytest.raises(tfxs.DataError, match="the eval split has no windows"):
        plan(lab, lab.window(rows(15), **SPLIT, allow_empty=True), BINARY)


def test_text_inputs_become_categories_without_being_named(lab):
    data = [{**row, "note": f"n{row['t']}", "hidden": "h"} for row in rows()]
    raw = lab.window(data, **TARGETS, targets="v", static_features="k")
    told = plan(lab, raw, FORECAST, ignore="hidden")
    recipe = tfxs.Recipe.from_fn_args(arguments(raw, hyperparameters=told))
    assert (recipe.categorical, recipe.vocabulary("k")) == (["note", "k"], ["a", "b"])
    assert sorted(recipe.vocabulary("note")) == sorted(f"n{t}" for t in range(19))
    assert np.unique(whole(recipe, raw)[0]["k"]).tolist() == [2, 3]
