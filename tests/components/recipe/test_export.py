"""What `Recipe.export` refuses, and how the exported model names and checks what it handles."""

import sys
import traceback

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from tfx import v1 as tfx
from tfx.components.evaluator import executor as evaluator
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support.lab import LOCAL, NAN
from tests.support.recipes import LABELLED, linear, recipe_of, rows, served, whole
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.recipe import model_checks
from tfx_sequences._src.recipe.exporting import numbered_classes, trace_signatures
from tfx_sequences._src.serving.loaded_model import LoadedModel


@pytest.fixture
def recipe(lab):
    return recipe_of(lab.normalize(lab.window(rows(), **LABELLED), features=["v", "u"]))


def with_layer(recipe, layer, policy="float32"):
    keras.utils.set_random_seed(0)
    inputs = recipe.keras_inputs()
    hidden = keras.layers.Dense(8, dtype=policy)(keras.layers.Flatten()(inputs["history"]))
    return keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(layer(hidden)))


class AlwaysDropout(keras.layers.Dropout):
    def call(self, inputs):
        return super().call(inputs, training=True)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda x: x - keras.ops.mean(x, axis=0), "depends on the other windows of its batch"),
        (lambda x: x + keras.ops.max(x) / 100, "depends on the other windows of its batch"),
        (lambda x: keras.ops.flip(x, axis=0), "depends on the other windows of its batch"),
        (lambda x: AlwaysDropout(0.5)(x), "different predictions each time"),
        (
            lambda x: keras.ops.reshape(keras.ops.softmax(keras.ops.reshape(x, [-1, 16])), [-1, 8]),
            "any size",
        ),
    ],
    ids=["mean", "max", "order", "random", "pairs"],
)
def test_a_model_that_depends_on_more_than_its_window_is_refused(recipe, tmp_path, layer, message):
    with pytest.raises(tfxs.DataError, match=message):
        recipe.export(with_layer(recipe, layer), tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_outputs_are_checked_too(recipe, tmp_path):
    model = linear(recipe, 3)
    with pytest.raises(tfxs.DataError, match="depends on the other windows"):
        recipe.export(model, tmp_path / "a", outputs=lambda x, _: {"p": tf.nn.softmax(x, axis=0)})
    recipe.export(
        model,
        tmp_path / "a",
        outputs=lambda x, _: {"p": tf.nn.softmax(x), "version": tf.constant([1, 2])},
    )
    assert tfxs.Recipe.load(tmp_path / "a").features == recipe.features


def test_dropout_batch_normalization_and_float16_pass(lab, tmp_path):
    def layers(hidden):
        return keras.layers.Dropout(0.5)(keras.layers.BatchNormalization()(hidden))

    raw = lab.window(rows(), **LABELLED)
    scaled = lab.normalize(raw, features=["v", "u"])
    recipe = recipe_of(scaled)
    model = with_layer(recipe, layers, "mixed_float16")
    recipe.export(model, tmp_path / "model")
    prediction = served(tmp_path / "model", raw, scaled)["prediction"]
    np.testing.assert_allclose(prediction, model(whole(recipe, scaled)[0]), atol=1e-2)


def test_a_recipe_without_windows_checks_a_model_on_random_inputs(recipe, tmp_path):
    recipe.export(linear(recipe, 1), tmp_path / "first")
    loaded = tfxs.Recipe.load(tmp_path / "first")
    with pytest.raises(tfxs.DataError, match="depends on the other windows"):
        loaded.export(with_layer(loaded, lambda x: x - keras.ops.mean(x, 0)), tmp_path / "second")
    loaded.export(linear(loaded, 2), tmp_path / "second")
    assert tfxs.Recipe.load(tmp_path / "second").features == recipe.features


@pytest.mark.parametrize("value", [NAN, float("inf")])
def test_weights_that_are_not_finite_are_never_exported(recipe, tmp_path, value):
    model = linear(recipe, 1)
    model.weights[-1].assign([value])
    with pytest.raises(tfxs.DataError, match=r"weights '.*bias' are NaN or infinite"):
        recipe.export(model, tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("labels", "columns", "classes"),
    [
        ([0, 1, 2, 3, 4], 5, "0 1 2 3 4"),
        ([0.0, 1.0, 2.0], 3, "0 1 2"),
        ([1, 3], 5, "0 1 2 3 4"),
        ([1, 2, 3, 4, 5], 6, "0 1 2 3 4 5"),
        ([-1, 0, 1], 3, "-1 0 1"),
        ([10, 20, 30, 40], 2, ""),  # The columns may be a count's mean and deviation.
        ([0.5, 1.0], 2, ""),
    ],
)
def test_a_numeric_label_gives_each_column_its_class(labels, columns, classes):
    assert numbered_classes(labels, columns) == tuple(classes.split())


@pytest.mark.parametrize(
    ("labels", "columns", "names"), [([-1.0, 0.0, 1.0], 3, [-1, 0, 1]), ([10, 20, 30], 2, [1, 2])]
)
def test_a_column_is_named_after_its_class(lab, tmp_path, labels, columns, names):
    data = [{**row, "y": labels[row["t"] % len(labels)]} for row in rows()]
    recipe = recipe_of(lab.window(data, **LABELLED))
    model = linear(recipe, columns)
    model.set_weights([0 * model.get_weights()[0], np.arange(columns)])
    recipe.export(model, tmp_path / "model")
    found = tfxs.Predictor(tmp_path / "model").predict(pd.DataFrame(data)).iloc[0]
    expected = {f"prediction_{name}": place for place, name in enumerate(names)}
    assert found.filter(like="prediction").to_dict() == expected


def test_classes_from_1_are_corrected_and_logits_are_not(lab, tmp_path):
    raw = lab.window([{**row, "y": 1 + row["y"]} for row in rows()], **LABELLED)
    balanced = lab.oversample(raw, label="label")
    recipe = recipe_of(balanced)
    for activation in ("softmax", None):
        model = linear(recipe, 2, activation=activation)
        model.set_weights([0 * model.get_weights()[0], np.full(2, 3)])
        recipe.export(model, tmp_path / str(activation))
    corrected = served(tmp_path / "softmax", raw, raw)["corrected_prediction"]
    np.testing.assert_allclose(corrected[0], [42 / 52, 10 / 52], rtol=1e-5)
    assert list(served(tmp_path / "None", raw, raw)) == ["prediction"]


def test_features_may_differ_only_in_case(lab, tmp_path):
    data = [{**row, "Temp": row["v"], "temp": row["u"]} for row in rows()]
    windows = lab.window(data, **{**LABELLED, "features": ["Temp", "temp"]})
    recipe = recipe_of(windows)
    model = linear(recipe, 1)
    recipe.export(model, tmp_path / "model")
    found = tfxs.Predictor(tmp_path / "model").predict(pd.DataFrame(data))
    history = np.float32([[[row["Temp"], row["temp"]] for row in data[-4:]]])
    assert found["prediction"].iloc[-1] == pytest.approx(model({"history": history}).numpy().item())


def test_a_feature_may_be_named_function():
    spec = {"function": tf.io.FixedLenFeature([1], tf.float32)}
    signatures = trace_signatures(lambda features: {"twice": 2 * features["function"]}, spec)
    assert signatures["tensors"](function=tf.constant([[2.0]]))["twice"].numpy().item() == 4


@pytest.mark.extended
def test_the_stock_evaluator_is_told_to_take_the_raw_windows(lab):
    raw = lab.window(rows(), **LABELLED, split_at={"eval": 20})
    scaled = lab.normalize(raw, features=["u", "v"])  # `u` turns from integers into floats.
    recipe, model = recipe_of(scaled), standard_artifacts.Model()
    model.uri = lab.folder("model")
    network = linear(recipe, 1)
    recipe.export(network, f"{model.uri}/Format-Serving")
    config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="label", prediction_key="prediction")],
        metrics_specs=[tfma.MetricsSpec(metrics=[tfma.MetricConfig(class_name="MeanPrediction")])],
    )
    channel = tfx.dsl.Channel(type=standard_artifacts.Examples)
    properties = tfx.components.Evaluator(examples=channel, eval_config=config).exec_properties

    def evaluate(result):
        outputs = [standard_artifacts.ModelEvaluation(), standard_artifacts.ModelBlessing()]
        for artifact in outputs:
            artifact.uri = lab.folder("evaluator")
        evaluator.Executor(evaluator.Executor.Context(list(LOCAL))).Do(
            {"examples": [result.examples], "model": [model]},
            {"evaluation": outputs[:1], "blessing": outputs[1:]},
            properties,
        )
        return tfma.load_eval_result(outputs[0].uri).get_metrics_for_slice()

    with pytest.raises(Exception, match="serving_default") as raised:  # TFMA wraps our message.
        evaluate(scaled)
    assert "the examples output of SequenceWindower" in "".join(
        traceback.format_exception(raised.value)
    )
    ((inputs, _),) = recipe.dataset(f"{scaled.examples.uri}/Split-eval/*", 1000)
    mean = evaluate(raw)["mean_prediction"]["doubleValue"]
    assert mean == pytest.approx(network(inputs).numpy().mean(), rel=1e-4)


def test_a_model_whose_recipe_is_damaged_can_still_be_scored(lab, tmp_path):
    """Otherwise the Evaluator would pass over the last pushed model, and bless a worse one."""
    windows = lab.window(rows(), **LABELLED)
    recipe, table = recipe_of(windows), decode(windows.records())
    recipe.export(linear(recipe, 1), tmp_path / "model")
    expected = LoadedModel(f"{tmp_path}/model").predict(table)["prediction"]
    (tmp_path / "model/assets.extra/recipe.json").write_text("{")
    found = LoadedModel(f"{tmp_path}/model").predict(table)["prediction"]
    np.testing.assert_array_equal(found, expected)


class Traced(keras.layers.Layer):
    """Keeps the graph of its first call."""

    def __init__(self):
        super().__init__()
        self.inner = keras.layers.LSTM(1)
        self.inner.build((None, 4, 2))
        self.traced = tf.function(self.inner, [tf.TensorSpec([None, 4, 2])])

    def call(self, history):
        return self.traced(history)


@pytest.fixture
def beside_a_gpu(monkeypatch):
    """Makes Keras trace cuDNN's op. Outside a graph, the op fails and Keras does without it."""
    backend = sys.modules["keras.src.backend.tensorflow.rnn"]
    return lambda: monkeypatch.setattr(backend, "_is_gpu_available", lambda: True)


def test_an_lstm_and_a_gru_exported_beside_a_gpu_give_the_same_on_a_cpu(lab, beside_a_gpu):
    windows = lab.window(rows(), **LABELLED)
    recipe = recipe_of(windows)
    history = (inputs := recipe.keras_inputs())["history"] / 100
    layers = [
        keras.layers.LSTM(3),
        keras.layers.GRU(3),
        keras.layers.Bidirectional(keras.layers.GRU(3)),
    ]
    hidden = keras.ops.concatenate([layer(history) for layer in layers], axis=1)
    model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    expected = model(batch := whole(recipe, windows)[0]).numpy()

    beside_a_gpu()
    with pytest.raises(tf.errors.InvalidArgumentError, match="CudnnRNN"):
        tf.function(model)(batch)
    recipe.export(model, folder := lab.folder("model"))
    np.testing.assert_allclose(served(folder, windows, windows)["prediction"], expected, atol=1e-6)
    assert layers[0].use_cudnn == "auto"  # Training may go on as fast as before.


def test_a_graph_that_has_cudnns_op_already_is_refused(lab, beside_a_gpu, monkeypatch):
    recipe = recipe_of(lab.window(rows(), **LABELLED))
    beside_a_gpu()
    model = keras.Model(inputs := recipe.keras_inputs(), Traced()(inputs["history"]))
    monkeypatch.setattr(model_checks, "check_predictions", lambda *_: [])  # That needs the GPU.
    with pytest.raises(tfxs.DataError, match="CudnnRNNV3, so it could not run without a GPU"):
        recipe.export(model, lab.folder("model"))
