"""A number that overflows its type gives an error, and never a wrong result."""

import itertools
import os

import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import series

LEAST, MOST = -(2**63), 2**63 - 1


def label_sum(lab, values):
    result = lab.window(series(values), length=len(values), label="v", label_reduce="sum")
    return result.values("label")


@pytest.mark.parametrize("values", [[2**62] * 2, [2**62] * 4, [LEAST, -1], [3e38] * 2], ids=str)
def test_a_label_sum_that_does_not_fit_is_an_error(lab, values):
    with pytest.raises(tfxs.DataError, match=r"the label sums to .* beyond (int64|float32)"):
        label_sum(lab, values)


@pytest.mark.parametrize("values", [[2**62, 2**62 - 1], [MOST, MOST, LEAST], [LEAST, 0]], ids=str)
def test_a_label_sum_that_fits_is_exact(lab, values):
    assert label_sum(lab, values) == [[sum(values)]]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("op", ["subtract", "add"])
def test_centred_integers_are_exact_or_an_error(op, traced):
    def centred(values):
        return tfxs.ops.normalize(values, center="first", scale=None, op=op).values

    function = tf.function(centred) if traced else centred
    for pair in itertools.product([LEAST, LEAST + 1, -(2**62), -1, 0, 1, 2**62, MOST], repeat=2):
        expected = [v - pair[0] if op == "subtract" else v + pair[0] for v in pair]
        values = tf.constant([pair], tf.int64)
        if all(LEAST <= v <= MOST for v in expected):
            assert function(values).numpy().tolist() == [expected]
            continue
        error = tf.errors.InvalidArgumentError if traced else tfxs.DataError
        with pytest.raises(error, match="beyond int64"):
            function(values)


def test_a_difference_that_wraps_is_named_but_padding_does_not_wrap(lab):
    options = {"center": "first", "scale": None}
    with pytest.raises(tfxs.DataError, match=f"feature 'future_v': {MOST} is beyond int64"):
        lab.normalize([{"v": [-5], "future_v": [MOST]}], **options)
    ragged = [{"v": [LEAST] * n, "future_v": [LEAST + 1] * n} for n in (1, 2)]
    assert lab.normalize(ragged, **options).values("future_v") == [[1], [1, 1]]


def test_the_largest_uint64_is_not_normalised_as_minus_one():
    with pytest.raises(tfxs.DataError, match=f"{2**64 - 1} is beyond int64"):
        tfxs.ops.normalize(np.array([[0, 2**64 - 1]], np.uint64))


RESULTS = {
    "uint64 array": np.array([2**64 - 1], np.uint64),
    "uint64 list": [np.uint64(2**63)],
    "int": [2**64 - 1],
    "huge int": [2**70],
    "float": [1e300],
}
FITTING = np.array([MOST], np.uint64)


def chosen_result():
    """The choice is in a variable, since FilterMapper may load its own copy of this module."""
    return RESULTS.get(os.environ["FILTER_RESULT"], FITTING)


def as_batch(batch):
    return {"x": chosen_result()}, True


def as_example(example):
    return {"x": chosen_result()}


@pytest.mark.parametrize("fn", [as_batch, as_example])
@pytest.mark.parametrize("result", RESULTS)
def test_a_filters_number_that_cannot_be_stored_is_an_error(lab, monkeypatch, fn, result):
    monkeypatch.setenv("FILTER_RESULT", result)
    with pytest.raises(tfxs.DataError, match=r"'x' .*beyond (int64|float32)"):
        lab.filter_map(series([1.0]), fn, per_example=fn is as_example)
    monkeypatch.setenv("FILTER_RESULT", "fitting")
    assert lab.filter_map(series([1.0]), fn, per_example=fn is as_example).rows() == [{"x": [MOST]}]


def test_tf_data_does_not_wrap_the_largest_uint64():
    with pytest.raises(tfxs.DataError, match="does not fit"):
        tfxs.data.from_records([{"x": 2**64 - 1}])
    spec = {"x": tf.TensorSpec([1], tf.int64)}
    large = {"x": np.array([2**64 - 1], np.uint64)}
    with pytest.raises(tf.errors.OpError, match="beyond int64"):
        list(tfxs.data.py_filter_map(tf.data.Dataset.range(1), lambda _: large, spec))
