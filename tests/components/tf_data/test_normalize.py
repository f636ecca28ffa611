"""`data.normalize` on pairs of a history and its future."""

import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tfx_sequences import data

SERIES = np.random.default_rng(0).normal(50, [1, 9], (12, 2)).astype(np.float32)


def pairs(rows):
    """One batch of all histories of 4 rows, each with its future of 2."""
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(tf.nest.flatten(rows)[0])), 6)
    history = tf.nest.map_structure(lambda column: column[windows[:, :4]], rows)
    future = tf.nest.map_structure(lambda column: column[windows[:, 4:]], rows)
    return tf.data.Dataset.from_tensors((history, future))


def test_a_future_gets_the_statistics_of_its_history():
    ((history, future),) = pairs(SERIES).as_numpy_iterator()
    mean, std = history.mean(1, keepdims=True), history.std(1, keepdims=True)
    expected = (history - mean) / std, (future - mean) / std, mean, std
    (found,) = data.normalize(pairs(SERIES), targets=True, with_statistics=True)
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, wanted, atol=1e-4)
    np.testing.assert_allclose(tfxs.ops.denormalize(*found[1:]), future, rtol=1e-6)

    for targets, channels in ((1, 1), ([1, 0], [1, 0]), (0, 0)):
        chosen = pairs(SERIES).map(lambda x, y, at=channels: (x, tf.gather(y, at, axis=2)))
        ((_, y, *statistics),) = data.normalize(chosen, targets=targets, with_statistics=True)
        np.testing.assert_allclose(y, expected[1][..., channels], atol=1e-4)
        back = tfxs.ops.denormalize(y, *statistics)
        np.testing.assert_allclose(back, future[..., channels], rtol=1e-6)
    ((_, y),) = data.normalize(pairs(SERIES).map(lambda x, y: (x, y[:, 0, 1])), targets=1)
    np.testing.assert_allclose(y, expected[1][:, 0, 1], atol=1e-4)
    ((_, y),) = data.normalize(pairs(SERIES[:, 1]), targets=True)
    np.testing.assert_allclose(y, expected[1][..., 1], atol=1e-4)

    named = pairs({"a": SERIES[:, 0], "b": SERIES[:, 1]})
    ((x, y, centers, scales),) = data.normalize(
        named, features="b", targets=True, with_statistics=True
    )
    for part, wanted in zip((x, y, centers, scales), expected, strict=True):
        np.testing.assert_allclose(part["b"], wanted[..., 1], atol=1e-4)
    np.testing.assert_array_equal(y["a"], future[..., 0])
    ((_, y),) = data.normalize(named.map(lambda x, y: (x, y["b"])), features="b", targets="b")
    np.testing.assert_allclose(y, expected[1][..., 1], atol=1e-4)


def test_a_missing_target_is_never_filled():
    ((x, y),) = data.normalize(
        pairs(np.float32([np.nan, 1, 3, 2, np.nan, 4])), targets=True, fill_missing=0
    )
    assert (x[0, 0], np.isnan(y[0, 0])) == (0, True)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x, y: x, {"targets": True}, "targets needs pairs"),
        (lambda x, y: (x, None), {"targets": True}, "targets needs pairs"),
        (lambda x, y: (x, y[..., 0]), {"targets": True}, r"1 channel.*targets=\[0\]"),
        (lambda x, y: (x, y[..., 0]), {"targets": 2}, "targets=2 is not a channel"),
        (lambda x, y: ({"a": x}, y), {"targets": True, "features": "a"}, "the one of 'a'"),
    ],
)
def test_a_future_that_does_not_fit_is_an_error(change, options, message):
    with pytest.raises(tfxs.Error, match=f"^normalize: .*{message}"):
        data.normalize(pairs(SERIES).map(change), **options)
