"""The five problems that the package began with, through tf.data and through the components."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.lab import bag, rows_of
from tfx_sequences import data

PAIRS = [(1, 5), (2, 4), (3, 3), (4, 2), (5, 1)]
REPEATED = [1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5]
KEYED = [(0, v) for v in range(1, 6)] + [(1, 111 * v) for v in range(1, 6)]
WINDOWS = {
    1: [[1, 2, 3], [2, 3, 4], [3, 4, 5], [111, 222, 333], [222, 333, 444], [333, 444, 555]],
    2: [[1, 2, 3], [3, 4, 5], [111, 222, 333], [333, 444, 555]],
}
LABELLED = [([1, 2], [0, 0]), ([3, 4], [0, 1]), ([5, 6], [0, 0]), ([7, 8], [1, 1])]
TWELVE = np.array(
    [
        *([1, 1, 1, 7, -1], [2, -2, 2, -2, -2], [3, 3, 3, -3, -3], [-4, 4, 4, -4, -4]),
        *([5, 5, 5, -5, -5], [6, 6, 6, -4, -1], [7, 7, 8, -7, -70], [8, 8, 8, -8, -8]),
        *([9, 4, 9, -9, -9], [10, 10, 10, -10, -10], [11, 5, 11, -11, -11], [12, 12, 12, -12, -12]),
    ]
)
SHIFTED = [(TWELVE[2 * i : 2 * i + 6] + by).tolist() for i, by in enumerate([-1, -1, -1, -8])]


@pytest.mark.parametrize(
    ("mix", "expected"), [(1, REPEATED), (4, [1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 1, 2, 5, 1])]
)
def test_repeat_by_content_in_tf_data(mix, expected):
    repeated = data.oversample(data.from_records(PAIRS), lambda value, count: count, mix=mix)
    assert [value for value, _ in repeated.as_numpy_iterator()] == expected


def test_repeat_by_content_in_oversampler(lab):
    result = lab.oversample(rows_of("value count", *PAIRS), repeats="count")
    assert result.values("value") == [[value] for value in REPEATED]


@pytest.mark.parametrize("shift", [1, 2])
def test_windows_within_a_sequence_in_tf_data(shift):
    windows = data.window(data.from_records(KEYED), 3, key=lambda key, _: key, shift=shift)
    assert [values.tolist() for _, values in windows.as_numpy_iterator()] == WINDOWS[shift]


@pytest.mark.parametrize("shift", [1, 2])
def test_windows_within_a_sequence_in_sequence_windower(lab, shift):
    rows = [{"id": key, "t": t, "v": v} for t, (key, v) in enumerate(KEYED)]
    assert lab.window(rows, sequence_key="id", length=3, shift=shift).values("v") == WINDOWS[shift]


def test_a_map_that_may_return_nothing_in_tf_data():
    spec = tf.TensorSpec([2], tf.int64)
    kept = data.py_filter_map(
        data.from_records(LABELLED), lambda x, y: (x, y) if y.any() else None, (spec, spec)
    )
    assert [(x.tolist(), y.tolist()) for x, y in kept.as_numpy_iterator()] == LABELLED[1::2]

    scores = data.from_records([[0.952, 0.329, 0.786]])
    (high,) = data.filter_values(scores, lambda x: x > 0.5).as_numpy_iterator()
    assert high.tolist() == np.float32([0.952, 0.786]).tolist()


def unless_unlabelled(example):
    return example if any(example["y"]) else None


def high_scores(batch):
    return {"score": tf.ragged.boolean_mask(batch["score"], batch["score"] > 0.5)}, True


def test_a_map_that_may_return_nothing_in_filter_mapper(lab):
    kept = lab.filter_map(rows_of("x y", *LABELLED), unless_unlabelled, per_example=True)
    assert bag(kept.rows()) == bag(rows_of("x y", *LABELLED[1::2]))

    high = lab.filter_map([{"score": [0.952, 0.329, 0.786]}], high_scores)
    assert high.values("score") == [np.float32([0.952, 0.786]).tolist()]


def test_reduce_and_broadcast_in_tf_data():
    batches = data.window(tf.data.Dataset.from_tensor_slices(TWELVE), 6, shift=2).batch(2)
    shifted = data.normalize(batches, center="max", scale=None, reference=4, op="add")
    windows = np.concatenate(list(shifted.as_numpy_iterator()))
    assert (windows.tolist(), windows.dtype) == (SHIFTED, np.int64)
    assert windows[0, 0].tolist() == [0, 0, 0, 6, -2]
    assert windows[-1, [0, -1]].tolist() == [[-1, -1, 0, -15, -78], [4, 4, 4, -20, -20]]


def test_reduce_and_broadcast_in_the_components(lab):
    rows = rows_of("t a b c d e", *([t, *row] for t, row in enumerate(TWELVE.tolist())))
    windows = lab.window(rows, length=6, shift=2)
    options = {"center": "max", "scale": None, "reference": "e", "op": "add"}
    result = lab.normalize(windows, features=list("abcde"), **options)
    ordered = sorted(result.rows(), key=lambda row: row["window_start"])
    shifted = np.array([[row[name] for name in "abcde"] for row in ordered]).swapaxes(1, 2)
    assert (shifted.tolist(), shifted.dtype) == (SHIFTED, np.int64)


def test_mixed_type_tuples_in_tf_data():
    dataset = data.from_records([([1, 2, 3], "A"), ([4, 5, 6], "B")])
    assert dataset.element_spec == (tf.TensorSpec([3], tf.int64), tf.TensorSpec([], tf.string))
    elements = [(x.tolist(), name) for x, name in dataset.as_numpy_iterator()]
    assert elements == [([1, 2, 3], b"A"), ([4, 5, 6], b"B")]


def test_mixed_types_in_table_example_gen(lab):
    lines = '{"x": [1, 2, 3], "name": "A"}\n{"x": [4, 5, 6], "name": "B"}\n'
    expected = rows_of("x name", ([1, 2, 3], ["A"]), ([4, 5, 6], ["B"]))
    assert bag(lab.tables({"a.jsonl": lines}).rows("rows")) == bag(expected)
