import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support import NAN, bag, plain
from tfx_sequences import data, layers, ops

INF = float("inf")


@pytest.mark.parametrize(
    ("example", "options", "expected"),
    [
        ({"v": [1, 3], "future_v": [5]}, {}, {"v": [-1.0, 1.0], "future_v": [3.0]}),
        ({"v": [1, 3], "future_v": [900]}, {}, {"v": [-1.0, 1.0], "v_center": [2.0]}),
        (
            {"v": [5, 5, 5], "future_v": [7]},
            {},
            {"v": [0.0] * 3, "future_v": [2.0], "v_scale": [1.0]},
        ),
        ({"v": [0.1] * 7}, {}, {"v": [0.0] * 7, "v_scale": [1.0]}),
        ({"v": [1.0, NAN, 3.0]}, {}, {"v": [-1.0, NAN, 1.0]}),
        ({"v": [1.0, INF, 3.0]}, {}, {"v": [-1.0, INF, 1.0]}),
        ({"v": [NAN, NAN]}, {}, {"v_center": [0.0], "v_scale": [1.0]}),
        (
            {"v": [1.0, NAN, 3.0], "future_v": [NAN]},
            {"fill_missing": 0},
            {"v": [-1.0, 0.0, 1.0], "future_v": [NAN]},
        ),
        ({"v": [1.0, 3.0]}, {"min_scale": 4}, {"v": [-0.25, 0.25], "v_scale": [4.0]}),
        ({"v": [1700000001, 1700000003]}, {}, {"v": [-1.0, 1.0]}),
        ({"v": [2**60, 2**60 + 1]}, {"center": "first", "scale": None}, {"v": [0, 1]}),
        ({"v": [1, 3]}, {"op": "add", "scale": None}, {"v": [3.0, 5.0], "v_center": [-2.0]}),
        ({"v": [4], "r": [0, 4]}, {"reference": "r"}, {"v": [1.0], "r": [0, 4], "v_center": [2.0]}),
        ({"v": [0, 1, 3], "window_mask": [0, 1, 1]}, {}, {"v": [NAN, -1.0, 1.0]}),
        (
            {"v": [0, 0, 2, 3], "window_mask": [0, 1]},
            {"center": "min", "scale": None},
            {"v": [0, 0, 0, 1]},
        ),
    ],
)
def test_a_window_is_normalised_alike_in_an_artifact_and_in_tf_data(
    lab, example, options, expected
):
    (stored,) = lab.normalize([example], **options).rows()
    (batch,) = data.normalize(data.from_records([example]).batch(1), features=["v"], **options)
    for found in (stored, {name: values[0].numpy().tolist() for name, values in batch.items()}):
        assert plain({name: found[name] for name in expected}) == plain(expected)


def test_the_inverse_gives_real_units():
    flat = ops.normalize([[5.0, 5.0, 5.0]])
    assert ops.denormalize([[2.0]], flat.center, flat.scale).numpy().tolist() == [[7.0]]
    windows = np.random.default_rng(0).normal(1000, 3, (4, 6, 2)).astype(np.float32)
    for options in ({}, {"op": "add"}, {"reference": 1}, {"scope": "batch", "center": "median"}):
        np.testing.assert_allclose(
            ops.denormalize(*ops.normalize(windows, **options)), windows, 1e-6
        )


def test_in_tf_data_a_batch_is_the_batch_at_hand():
    pairs = data.from_records([([1.0, 1.0], "a"), ([3.0, 3.0], "b"), ([7.0, 9.0], "c")]).batch(2)
    found = [
        (x.tolist(), y.tolist())
        for x, y in data.normalize(pairs, scope="batch").as_numpy_iterator()
    ]
    assert found == [([[-1, -1], [1, 1]], [b"a", b"b"]), ([[-1, 1]], [b"c"])]


def test_one_long_or_absent_window_leaves_the_others_alone(lab):
    rows = [{"v": [1.0, 3.0]}] * 500 + [{"v": [1.0] * 2000}, {"other": 1}]
    values = lab.normalize(rows).values("v")
    assert (values[0], values[1:-1], values[-1]) == ([], [[-1.0, 1.0]] * 500, [0.0] * 2000)


def test_batch_statistics_come_from_the_fit_split_and_are_saved(lab, tiny_blocks):
    splits = {
        "fit": [{"k": "a", "v": [0, 0]}, {"k": "a", "v": [2, 2]}, {"k": "b", "v": [4, 4]}],
        "eval": [{"k": "a", "v": [100]}, {"k": "new", "v": [100]}],
    }
    result = lab.normalize(splits, scope="batch", batch_key="k", fit_split="fit", scale="range")
    assert result.values("v", "eval") == [[24.5], [49.5]]
    assert result.report["figures"]["unseen_keys"] == {"eval": 1}
    assert json.loads(Path(result.report_artifact.uri, "statistics.json").read_text()) == {
        "format_version": 1,
        "batch_key": ["k"],
        "keys": ["a", "b"],
        "features": {"v": {"center": [2.0, 1.0, 4.0], "scale": [4.0, 2.0, 1.0]}},
    }


def test_batch_statistics_of_large_integers_are_exact(lab):
    rows = [{"v": [-(2**50) - 1]}, {"v": [-(2**50) + 1]}]
    assert bag(lab.normalize(rows, scope="batch").values("v")) == bag([[-1.0], [1.0]])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"w": [1]}], {}, "no feature 'v'.*'w'"),
        ([{"v": [1]}], {"reference": "r"}, "no feature 'r'"),
        ([{"v": ["a"]}], {}, "feature 'v': only numbers.*column_types"),
        ([{"v": [1], "v_scale": 1}], {}, "'v_scale' is taken"),
        ([{"v": [1], "future_v": [1]}], {"features": ["v", "future_v"]}, "Leave it out"),
        ([{"v": [1]}], {"scope": "batch", "fit_split": "fit"}, "no split 'fit'"),
        ([{"v": [1]}], {"scope": "batch", "batch_key": "k"}, "no feature 'k'"),
        (
            [{"v": [1], "k": k} for k in range(3)],
            {"scope": "batch", "batch_key": "k", "max_batch_keys": 2},
            "raise max_batch_keys",
        ),
    ],
)
def test_data_that_does_not_fit_is_an_error_that_names_the_cause(lab, rows, options, message):
    with pytest.raises(tfxs.DataError, match=f"^BatchNormalizer: .*{message}"):
        lab.normalize(rows, **options)


def test_the_keras_layers_survive_saving(tmp_path):
    inputs = keras.Input([3, 2])
    values, center, scale = layers.Normalize(center="last", scale="range", reference=0)(inputs)
    model = keras.Model(inputs, [values, layers.Denormalize()([values + values, center, scale])])
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"))
    window = np.float32([[[1, 10], [5, 20], [3, 31]]])
    loaded = (
        keras.models.load_model(tmp_path / "model.keras"),
        tf.saved_model.load(str(tmp_path / "exported")),
    )
    for answer in (loaded[0], loaded[1].serve):
        normalized, doubled = answer(window)
        np.testing.assert_array_equal(normalized, (window - 3) / 4)
        np.testing.assert_array_equal(doubled, window * 2 - 3)


def test_a_block_without_the_reference_gets_the_type_that_the_others_get(lab):
    splits = {"train": [{"v": [5], "r": [2]}], "eval": [{"v": [5]}]}
    result = lab.normalize(splits, reference="r", center="min", scale=None)
    assert plain([result.values("v"), result.values("v", "eval")]) == [[[3]], [[5]]]
