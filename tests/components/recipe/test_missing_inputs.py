"""NaN, infinities and absent features, in a recipe's dataset and in its exported model."""

import keras
import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import NAN, serialize
from tests.support.recipes import (
    LABELLED,
    column,
    recipe_of,
    rows,
    served,
    whole,
)
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.serving.loaded_model import LoadedModel

INF = float("inf")


def echo(recipe, role):
    """A model that gives one of its inputs."""
    inputs = recipe.keras_inputs()
    return keras.Model(inputs, keras.layers.Flatten()(inputs[role]))


def with_values(name, values, count=30):
    """`values` replaces those of the first sequence, by their time."""
    return [
        {**row, name: values[row["t"]]} if row["k"] == "a" and row["t"] in values else row
        for row in rows(count)
    ]


def test_gaps_are_filled_as_pandas_does_in_the_dataset_and_in_the_model(lab, tmp_path):
    gaps = {0: NAN, 5: INF, 6: -INF, **dict.fromkeys(range(12, 18), NAN)}
    windows = lab.window(with_values("v", gaps), **LABELLED, known_future="v")
    recipe = recipe_of(windows)
    inputs, _ = whole(recipe, windows)
    for role, name in (("history", "v"), ("known", "known_v")):
        given = pd.DataFrame(column(windows, name)).replace([INF, -INF], NAN)
        expected = given.ffill(axis=1).bfill(axis=1).fillna(0)
        np.testing.assert_array_equal(inputs[role][..., 0], expected)
    np.testing.assert_array_equal(inputs["history"][..., 1], column(windows, "u"))
    recipe.export(echo(recipe, "history"), tmp_path / "model")
    prediction = served(tmp_path / "model", windows, windows)["prediction"]
    np.testing.assert_array_equal(prediction.reshape(-1, 4, 2), inputs["history"])


def test_an_absent_feature_is_filled_too(lab, tmp_path):
    examples = [{"x": 5.0, "y": 0}, {"y": 1}, {"x": INF, "y": 0}, {"x": 7.0, "y": 1}]
    balanced = lab.oversample(examples, label="y")
    recipe = recipe_of(balanced)
    assert sorted(whole(recipe, balanced)[0]["static"][:, 0]) == [0, 0, 5, 7]
    recipe.export(echo(recipe, "static"), tmp_path)
    outputs = LoadedModel(str(tmp_path)).predict(decode(list(map(serialize, examples))))
    assert outputs["prediction"][:, 0].tolist() == [5, 0, 0, 7]


def test_nan_that_only_serving_has_is_filled_but_never_made_up(lab, tmp_path):
    recipe = recipe_of(lab.window(rows(), **{**LABELLED, "features": "v"}))
    recipe.export(echo(recipe, "history"), tmp_path)
    records = [serialize({"v": [1.0, 2.0, NAN, 4.0]}), serialize({"v": [NAN] * 4})]
    prediction = LoadedModel(str(tmp_path)).predict(decode(records))["prediction"]
    np.testing.assert_array_equal(prediction, [[1, 2, 2, 4], [NAN] * 4])


@pytest.mark.parametrize("exporter", ["the copy", "the original"])
def test_a_model_that_expects_nan_gets_it(lab, tmp_path, exporter):
    windows = lab.window(with_values("v", {5: NAN}), **LABELLED)
    original = recipe_of(windows)
    copy = original.expecting_nan().with_roles({"u": "ignored"})
    np.testing.assert_array_equal(whole(copy, windows)[0]["history"][..., 0], column(windows, "v"))
    recipe = copy if exporter == "the copy" else original.with_roles({"u": "ignored"})
    recipe.export(echo(recipe, "history"), tmp_path / "model")
    prediction = served(tmp_path / "model", windows, windows)["prediction"]
    np.testing.assert_array_equal(prediction, column(windows, "v"))


def test_a_missing_target_is_an_error_unless_it_is_dropped_or_expected(lab):
    data, options = with_values("v", {9: NAN}), {"length": 2, "horizon": 1, "targets": "v"}
    kept = lab.window(data, sequence_key="k", missing_targets="keep", **options)
    with pytest.raises(tfxs.DataError, match=r"no 'future_v'.*missing_targets=.*expecting_nan"):
        whole(recipe_of(kept), kept)
    assert np.isnan(whole(recipe_of(kept).expecting_nan(), kept)[1]).sum() == 1
    dropped = lab.window(data, sequence_key="k", missing_targets="drop", **options)
    assert len(whole(recipe_of(dropped), dropped)[1]) == len(kept.rows()) - 1


def test_an_infinite_target_is_an_error_unless_it_is_dropped(lab):
    data = with_values("v", {9: INF})
    windows = lab.window(data, sequence_key="k", length=2, horizon=1, targets="v")
    with pytest.raises(tfxs.DataError, match=r"no 'future_v'.*FilterMapper"):
        whole(recipe_of(windows), windows)
    finite = lab.filter_map(windows, has_finite_target)
    assert len(whole(recipe_of(finite), finite)[1]) == len(windows.rows()) - 1


def has_finite_target(features):
    return features, features["future_v"][:, 0] < INF


def test_a_missing_text_label_is_no_class(lab):
    data = [{**row, "y": "ab"[row["t"] % 2] if row["t"] != 9 else None} for row in rows()]
    windows = lab.window(data, **LABELLED, missing_targets="keep")
    assert recipe_of(windows).classes == ("a", "b")
    with pytest.raises(tfxs.DataError, match="some windows have no 'label'"):
        whole(recipe_of(windows), windows)


@pytest.mark.parametrize("weight", [NAN, None])
def test_a_missing_weight_is_an_error(lab, weight):
    examples = [{"x": 1.0, "y": 0, "w": 1.0}, {"x": 2.0, "y": 1, "w": weight}]
    balanced = lab.oversample(examples, label="y")
    with pytest.raises(tfxs.DataError, match="some windows have no weight 'w'"):
        whole(recipe_of(balanced).with_roles({"w": "weight"}).expecting_nan(), balanced)
