"""tf.data transforms, on every form that an element can have."""

import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.datasets import COMPOUND_FORMS, FORMS, RANGE, listed
from tests.support.lab import rows_of, series
from tfx_sequences import data


def shapes(dataset):
    return [spec.shape.as_list() for spec in tf.nest.flatten(dataset.element_spec)]


@pytest.mark.parametrize(
    ("form", "mix"), [*((form, 1) for form in FORMS), *((form, 2) for form in COMPOUND_FORMS)]
)
def test_oversample_keeps_elements_and_their_shapes(form, mix):
    make, number = FORMS[form]
    source = data.from_records([make(n) for n in (1, 0, 2, 2)])
    one, _, two, _ = listed(source)
    repeated = data.oversample(source, number, mix=mix)
    assert listed(repeated) == [one, two, two, two, two]
    assert shapes(repeated) == shapes(source)


@pytest.mark.parametrize("form", FORMS)
def test_rebalance_keeps_elements_and_their_shapes(form):
    make, number = FORMS[form]
    source = data.from_records([make(n) for n in (1, 0, 2, 2)])
    balanced = data.rebalance(source, number)
    assert (listed(balanced).count(listed(source)[0]), len(balanced)) == (2, 6)
    assert shapes(balanced) == shapes(source)


@pytest.mark.parametrize("form", COMPOUND_FORMS)
def test_windows_hold_every_component(form):
    make, number = FORMS[form]
    source = data.from_records([make(n) for n in (1, 2, 2)])
    windows = data.window(source, 2, key=number)
    assert listed(windows) == listed(source.skip(1).ragged_batch(2))
    dense = [s for s in tf.nest.flatten(windows.element_spec) if isinstance(s, tf.TensorSpec)]
    assert {spec.shape[0] for spec in dense} == {2}


def test_functions_that_cannot_be_vectorised_work_too():
    def slow(n):
        return tf.ensure_shape(tf.numpy_function(lambda n: n // 2, [n], tf.int64), [])

    assert listed(data.oversample(tf.data.Dataset.range(5), slow)) == [2, 3, 4, 4]
    assert listed(data.window(tf.data.Dataset.range(5), 2, key=lambda n: (slow(n), "k"))) == [
        [0, 1],
        [2, 3],
    ]


def test_copies_and_windows_stream_from_endless_data():
    endless = tf.data.Dataset.counter()
    assert listed(data.oversample(endless, lambda n: 10**12).take(2)) == [0, 0]
    assert listed(data.window(endless, 2, shift=3).take(2)) == [[0, 1], [3, 4]]


def test_filter_map_changes_and_drops():
    pairs = data.from_records([(1, "a"), (2, "b")])
    assert listed(data.filter_map(pairs, lambda n, s: ({"s": s + s}, n > 1))) == [{"s": b"bb"}]


def test_filter_values_masks_every_component():
    pairs = data.from_records([([1, 2, 3], ["a", "b", "c"])])
    assert listed(data.filter_values(pairs, lambda n, _: n != 2)) == [([1, 3], [b"a", b"c"])]


def test_from_records_keeps_numpy_types_and_widens_mixed_numbers():
    spec = data.from_records(
        [(np.float64(1), 1, 2**40, True), (np.float64(2), 2.5, 1, False)]
    ).element_spec
    assert [part.dtype for part in spec] == [tf.float64, tf.float32, tf.int64, tf.bool]


def test_examples_are_written_and_read_back(lab, tmp_path):
    rows = rows_of("x name n", ([1.5, 2.5], "a", [1]), ([3.5, 4.5], "b", [2, 3]))
    data.write_examples({"train": data.from_records(rows), "eval": [{"n": None}]}, tmp_path / "out")
    dataset = data.read_examples(tmp_path / "out", "train")
    assert listed(dataset) == [{**row, "name": [row["name"].encode()]} for row in rows]
    assert {k: s.shape.as_list() for k, s in dataset.element_spec.items()} == {
        "x": [2],
        "name": [1],
        "n": [None],
    }
    assert listed(data.read_examples(lab.window(series([1, 2]), length=2).examples.uri, "train"))[
        0
    ]["v"] == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.window(RANGE(3), 0), "window: length=0"),
        (lambda: data.oversample(RANGE(3), lambda n: n, mix=0), "oversample: mix=0"),
        (lambda: data.rebalance(RANGE(3).repeat(), lambda n: n), "never ends"),
        (lambda: data.rebalance(RANGE(3), lambda n: n, counts={7: 1}), "no class '7'"),
        (lambda: data.normalize(RANGE(3).batch(3)), "Batch the windows first"),
        (lambda: data.normalize(RANGE(4).batch(2).batch(2), centre="min"), "Did you mean 'center'"),
        (lambda: data.filter_map(RANGE(3), lambda n: n), r"should return \(element, keep\)"),
        (lambda: data.from_records([(1, 2), (1,)]), "in record 1"),
        (lambda: data.from_records([(1,), ("a",)]), r"record\[0\] does not fit one tensor"),
        (lambda: data.read_examples("no/such/folder", "train"), "there is no folder"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_cause(call, message):
    with pytest.raises(tfxs.Error, match=message):
        call()


@pytest.mark.parametrize("repeats", [-1, 1.5])
def test_repeats_that_are_not_whole_numbers_fail_when_they_are_read(repeats):
    with pytest.raises(tf.errors.InvalidArgumentError, match="should be a whole number"):
        list(data.oversample(RANGE(3), lambda n: repeats))
