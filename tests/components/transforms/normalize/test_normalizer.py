"""BatchNormalizer, and the tf.data transform, ops and Keras layers that share its formulas."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import NAN, bag, plain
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
        ({"v": [20.0, 20.0, 20.000002], "future_v": [25.0]}, {}, {"future_v": [5.0]}),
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
    for predict in (loaded[0], loaded[1].serve):
        normalized, doubled = predict(window)
        np.testing.assert_array_equal(normalized, (window - 3) / 4)
        np.testing.assert_array_equal(doubled, window * 2 - 3)


def test_a_block_without_the_reference_gets_the_type_that_the_others_get(lab):
    splits = {"train": [{"v": [5], "r": [2]}], "eval": [{"v": [5]}]}
    result = lab.normalize(splits, reference="r", center="min", scale=None)
    assert plain([result.values("v"), result.values("v", "eval")]) == [[[3]], [[5]]]


@pytest.mark.parametrize("unit", [1e-20, -1, 1e20])
@pytest.mark.parametrize(
    ("scale", "scope"),
    [(scale, "window") for scale in ("std", "range", "iqr", "mad")]
    + [("std", "batch"), ("range", "batch")],
)
def test_a_spread_within_rounding_is_flat(lab, scale, scope, unit):
    def scales(window):
        (stored,) = lab.normalize([{"v": window.tolist()}], scale=scale, scope=scope).rows()
        return stored["v_scale"][0], ops.normalize([window], scale=scale, scope=scope).scale[0, 0]

    level = np.float32(20 * unit)
    last_bits = np.spacing(level) * np.float32([0, 0, 1, 2])
    assert scales(level + last_bits) == (1, 1)
    assert max(scales(level + 16 * last_bits)) <= 32 * abs(np.spacing(level))


@pytest.mark.parametrize("scale", ["iqr", "mad"])
def test_an_outlier_neither_hides_rounding_nor_flattens_a_real_spread(scale):
    found = ops.normalize([[20, 20, 20.000002, 20.000004, 25], [0, 4, 8, 12, 1e12]], scale=scale)
    assert found.scale[:, 0].numpy().tolist() == [1, {"iqr": 8, "mad": 4}[scale]]


def test_integers_and_float64_are_not_rounded_as_float32_is():
    for dtype in (np.int64, np.float64):
        assert ops.normalize(np.array([[10**9, 10**9 + 4]], dtype)).scale[0, 0] == 2


PADDED = np.float32([[[0], [0], [10], [12]]])


def test_the_layer_takes_keras_mask_and_passes_it_on(tmp_path):
    inputs = keras.Input([4, 1])
    values, center, scale = layers.Normalize()(keras.layers.Masking()(inputs))
    restored = layers.Denormalize()([values, center, scale])
    model = keras.Model(inputs, [values, center, keras.layers.GlobalAveragePooling1D()(values)])
    means = keras.Model(inputs, keras.layers.GlobalAveragePooling1D()(restored))
    assert means(PADDED).numpy().tolist() == [[11]]
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"))
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    for call in (model, keras.models.load_model(tmp_path / "model.keras"), exported.serve):
        assert [np.ravel(part).tolist() for part in call(PADDED)] == [[0, 0, -1, 1], [11], [0]]


def test_keras_mask_and_a_window_mask_both_count():
    inputs, real = keras.Input([4, 1]), keras.Input([4], dtype="int64")
    _, center, _ = layers.Normalize()(keras.layers.Masking()(inputs), real=real)
    assert keras.Model([inputs, real], center)([PADDED, np.array([[1, 1, 0, 1]])]) == 12


def test_a_mask_without_a_time_axis_is_refused():
    windows = PADDED[..., 0]
    with pytest.raises(tfxs.DataError, match=r"Reshape\(\[-1, 1\]\)"):
        layers.Normalize()(keras.layers.Masking()(windows))
    assert (
        layers.Normalize()(keras.layers.Masking()(keras.layers.Reshape([-1, 1])(windows)))[1] == 11
    )
