"""`Recipe.eval_config`, run by the stock Evaluator's executor and compared with scikit-learn."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow_model_analysis as tfma
from sklearn import metrics as witness
from tfx.components.evaluator import executor
from tfx.types import standard_artifacts
from tfx.utils import proto_utils

import tfx_sequences as tfxs
from tests.support.recipes import LABELLED, column, linear, recipe_of, rows, served
from tests.support.stock_pipelines import BEAM

extended = pytest.mark.extended


def evaluated(lab, recipe, model, raw, **arguments):
    """Returns the metrics by slice, whether the model is blessed, and its predictions."""
    given = standard_artifacts.Model()
    given.uri = lab.folder("model")
    recipe.export(model, path := f"{given.uri}/Format-Serving")
    outputs = {"evaluation": standard_artifacts.ModelEvaluation()}
    outputs["blessing"] = standard_artifacts.ModelBlessing()
    for name, artifact in outputs.items():
        artifact.uri = lab.folder(name)
    config = proto_utils.proto_to_json(recipe.eval_config(**arguments))
    executor.Executor(executor.Executor.Context(BEAM, tmp_dir=lab.folder("tmp"))).Do(
        {"examples": [raw.examples], "model": [given]},
        {name: [artifact] for name, artifact in outputs.items()},
        {"eval_config": config, "example_splits": '["train"]'},
    )
    found = {
        tuple(key.bytes_value for key in one.slice_key.single_slice_keys): {
            entry.key.name: entry.value.double_value.value for entry in one.metric_keys_and_values
        }
        for one in tfma.load_metrics(outputs["evaluation"].uri)
    }
    is_blessed = outputs["blessing"].get_int_custom_property("blessed") == 1
    return found, is_blessed, served(path, raw, raw)["prediction"]


@pytest.mark.parametrize(
    ("classes", "activation", "least"),
    [((0, 1), "sigmoid", 0.01), pytest.param(("no", "yes"), "softmax", 0.99, marks=extended)],
)
def test_a_binary_classifier_is_scored_by_slice_and_blessed(lab, classes, activation, least):
    raw = lab.window([{**row, "y": classes[row["y"]]} for row in rows()], **LABELLED)
    recipe = recipe_of(lab.oversample(lab.normalize(raw, features=["v", "u"]), label="label"))
    model = linear(recipe, 1 if activation == "sigmoid" else 2, activation=activation)
    arguments = {"slices": "k", "thresholds": {"auc": {"min": least}}}
    found, is_blessed, predicted = evaluated(lab, recipe, model, raw, **arguments)
    truth, of_a = column(raw, "label")[:, 0] == classes[1], column(raw, "k")[:, 0] == "a"
    assert (set(found), is_blessed) == ({(), (b"a",), (b"b",)}, least < 0.5)
    for key, some in (((), slice(None)), ((b"a",), of_a)):
        auc = witness.roc_auc_score(truth[some], predicted[some, -1])
        recall = witness.recall_score(truth[some], predicted[some, -1] > 0.5)
        assert found[key]["auc"] == pytest.approx(auc, abs=0.005)
        assert found[key]["recall"] == pytest.approx(recall)
        assert found[key]["example_count"] == len(truth[some])


@extended
def test_a_forecast_of_two_targets_is_scored_in_real_units(lab):
    raw = lab.window(rows(), sequence_key="k", length=4, horizon=3, targets=["v", "u"])
    recipe = recipe_of(lab.normalize(raw, features=["v", "u"]))
    found, is_blessed, predicted = evaluated(lab, recipe, linear(recipe, 6), raw)
    errors = predicted - np.stack([column(raw, "future_v"), column(raw, "future_u")], axis=-1)
    assert found[()]["mean_absolute_error"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)
    assert found[()]["mean_squared_error"] == pytest.approx(np.square(errors).mean(), rel=1e-5)
    assert not is_blessed


@extended
@pytest.mark.parametrize("kernel", ["glorot_uniform", "zeros"])
def test_a_categorical_label_is_scored_as_predictor_ranks_it(lab, kernel):
    """The model is surest of "unseen", which most labels are. With zeros, all other classes tie."""
    options = {"label": "u", "categorical": "u", "max_vocabulary": 15}
    raw = lab.window(rows(), **{**LABELLED, **options})
    recipe = recipe_of(raw)
    keras.utils.set_random_seed(0)
    inputs, size = recipe.keras_inputs(), recipe.cardinality("u")
    hidden = keras.layers.Flatten()(keras.layers.Embedding(size, 4)(inputs["u"]))
    bias = keras.initializers.Constant(np.eye(size)[1] * 5)
    last = keras.layers.Dense(size, "softmax", kernel_initializer=kernel, bias_initializer=bias)
    model = keras.Model(inputs, last(hidden))
    thresholds = {"top_10_accuracy": {"min": 0.1}}
    found, is_blessed, _ = evaluated(lab, recipe, model, raw, thresholds=thresholds)
    (path,) = lab.root.glob("model-*")
    top = tfxs.Predictor(path).predict(pd.DataFrame(rows()), all_windows=True, top_k=10)
    truth = {(w["k"][0], w["window_end"][0]): w["label"][0] for w in raw.rows()}
    hits = top[top["class"] == [truth.get(at) for at in zip(top.k, top.window_end, strict=True)]]
    assert found[()]["top_10_accuracy"] == pytest.approx(len(hits) / len(truth))
    assert found[()]["accuracy"] == pytest.approx((hits["rank"] == 1).sum() / len(truth))
    assert (0.1 < len(hits) / len(truth) < 0.6, is_blessed) == (True, True)


@extended
def test_classes_from_1_are_scored_by_their_columns(lab):
    raw = lab.window([{**row, "y": 1 + row["t"] % 3} for row in rows()], **LABELLED)
    recipe = recipe_of(lab.normalize(raw, features=["v", "u"]))
    found, _, predicted = evaluated(lab, recipe, linear(recipe, 3, activation="softmax"), raw)
    expected = witness.accuracy_score(column(raw, "label"), predicted.argmax(axis=1) + 1)
    assert found[()]["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "options", "metric"),
    [
        ([0, 1], {}, "auc"),
        ([0.0, 2.5], {"label_reduce": "any"}, "auc"),
        ([0, 1], {"label_reduce": "count"}, "mean_absolute_error"),
        ([0, 3, 4], {}, "accuracy"),
        (["a", "b", "c"], {}, "accuracy"),
        ([0, 500], {}, "mean_absolute_error"),
        ([0.5, 1.0], {}, "mean_absolute_error"),
    ],
)
def test_the_task_follows_from_the_label(lab, values, options, metric):
    data = [{**row, "y": values[row["t"] % len(values)]} for row in rows(9)]
    config = recipe_of(lab.window(data, **LABELLED, **options)).eval_config()
    assert f'"{metric}"' in config.metrics_specs[0].metrics[0].config


def test_an_unknown_slice_or_metric_is_refused(lab):
    recipe = recipe_of(lab.window(rows(9), **LABELLED))
    with pytest.raises(tfxs.OptionError, match="slices: there is no feature 'key'"):
        recipe.eval_config([["k", "key"]])
    with pytest.raises(tfxs.OptionError, match=r"no metric 'auc'.*mean_absolute_error"):
        recipe.eval_config(thresholds={"auc": {"min": 0.5}}, task="regression")
    with pytest.raises(tfxs.OptionError, match="'auc' needs a min or a max"):
        recipe.eval_config(thresholds={"auc": {}})
