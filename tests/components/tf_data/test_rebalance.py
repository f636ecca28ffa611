"""`data.rebalance`, in memory and as a stream."""

import collections

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from imblearn import over_sampling, under_sampling

import tfx_sequences as tfxs
from tests.support.datasets import COMPOUND_FORMS, FORMS, RANGE, listed
from tfx_sequences import data
from tfx_sequences._src.tf_data import batching

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [60, 7, 13]))
COUNTS = pd.Series(LABELS).value_counts()
ROWS = tf.data.Dataset.from_tensor_slices((np.arange(80), LABELS))
both_ways = pytest.mark.parametrize(
    "way", [{}, {"class_counts": COUNTS}], ids=["in memory", "streamed"]
)


def label(_, y):
    return y


@both_ways
@pytest.mark.parametrize("undersample", [False, True])
def test_counts_equal_those_of_imbalanced_learn_and_weights_undo_them(
    way, undersample, monkeypatch
):
    monkeypatch.setattr(batching, "_MOST_ELEMENTS", 3)
    balanced = data.rebalance(ROWS, label, undersample=undersample, weights=True, **way)
    found = pd.DataFrame(listed(balanced), columns=["i", "y", "weight"])
    peer = under_sampling.RandomUnderSampler if undersample else over_sampling.RandomOverSampler
    _, theirs = peer().fit_resample(np.zeros((80, 1)), LABELS)
    assert collections.Counter(found.y) == collections.Counter(theirs)
    assert len(balanced) == len(theirs)
    assert (LABELS[found.i] == found.y).all()
    copies = found.value_counts(["y", "i"]).groupby("y")
    assert (copies.max() - copies.min()).max() <= 1
    np.testing.assert_allclose(found.groupby("y").weight.sum(), [60, 7, 13], rtol=1e-6)


@both_ways
def test_the_order_changes_each_epoch_only_if_asked(way):
    def epochs(dataset):
        found = next(dataset.repeat(2).batch(360).as_numpy_iterator())[0].tolist()
        return found[:180], found[180:]

    one, two = epochs(data.rebalance(ROWS, label, **way))
    assert one == two
    assert sorted(epochs(data.rebalance(ROWS, label, seed=1, **way))[0]) != sorted(one)
    first, second = epochs(data.rebalance(ROWS, label, reshuffle_each_iteration=True, **way))
    assert first != second
    assert sorted(first) == sorted(second) == sorted(one)
    again = data.rebalance(ROWS, label, reshuffle_each_iteration=True, **way)
    assert epochs(again) == (first, second)


@pytest.mark.parametrize("form", COMPOUND_FORMS)
def test_a_stream_keeps_every_form(form):
    make, number = FORMS[form]
    source = data.from_records([make(n) for n in (1, 2, 2)])
    one = listed(source)[0]
    found = listed(data.rebalance(source, number, class_counts={1: 1, 2: 2}, weights=True))
    assert found.count((*one, 0.5)) == 2


@pytest.mark.parametrize(("a", "b", "none"), [("a", "b", ""), (-0.0, 1.0, np.nan)])
def test_elements_without_a_class_pass_a_stream_once(a, b, none):
    rows = tf.data.Dataset.from_tensor_slices({"i": np.arange(5), "y": [a, none, b, b, none]})
    balanced = data.rebalance(rows, lambda row: row["y"], class_counts={a: 1, b: 2}, weights=True)
    found = sorted((row["i"], weight) for row, weight in listed(balanced))
    assert found == [(0, 0.5), (0, 0.5), (1, 1), (2, 1), (3, 1), (4, 1)]


def test_an_endless_stream_is_balanced():
    balanced = data.rebalance(ROWS.repeat(), label, class_counts=COUNTS, buffer_size=1)
    assert collections.Counter(y for _, y in listed(balanced.take(540))) == {0: 180, 1: 180, 2: 180}


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({0: 60, 1: 6, 2: 13}, r"is wrong.*\[1\] \[6\] \[7\]"),
        ({0: 60, 1: 8, 2: 13}, r"is wrong.*\[1\] \[8\] \[7\]"),
        ({0: 60, 1: 7}, r"no elements of this class:\] \[2\]"),
    ],
)
def test_wrong_counts_fail_when_they_show(counts, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        list(data.rebalance(ROWS.filter(lambda *_: True), label, class_counts=counts))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_counts": {0: 2, 1: 2}}, "add up to 4, but there are 3 elements"),
        ({"class_counts": {"yes": 3}}, "should name whole numbers, not 'yes'"),
        ({"class_counts": {}}, "a count above 0"),
        ({"buffer_size": 5}, "only with class_counts"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_cause(options, message):
    with pytest.raises(tfxs.Error, match=f"^rebalance: .*{message}"):
        data.rebalance(RANGE(3), lambda n: n, **options)
