"""For random classes and options, resampling is exact, and does not depend on sharding."""

import collections
import tempfile
from unittest import mock

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference
from tests.support.lab import Lab, bag
from tests.support.strategies import (
    fewer,
    one_of,
    seeds,
    sizes,
    staged,
)
from tfx_sequences import data
from tfx_sequences._src.engine import memory
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.transforms.resample import resampling


@fewer
@given(st.lists(st.integers(0, 9), min_size=1, max_size=20), st.integers(1, 5), one_of([1, 3, 64]))
def test_mixed_copies_come_in_the_order_of_interleave(counts, mix, block):
    dataset = data.from_records(list(enumerate(counts)))
    expected = dataset.interleave(lambda i, n: tf.data.Dataset.from_tensors(i).repeat(n), mix, 1)
    with mock.patch.object(batching, "_MOST_ELEMENTS", block):
        found = data.oversample(dataset, lambda i, n: n, mix=mix)
    assert [i for i, _ in found.as_numpy_iterator()] == list(expected.as_numpy_iterator())


class_sizes = st.lists(st.integers(1, 8) | st.integers(30, 60), min_size=1, max_size=4)
balances = st.fixed_dictionaries(
    {
        "ratio": one_of([1.0, 0.5, 0.35, 0.1]),
        "undersample": st.booleans(),
        "seed": st.integers(0, 3),
    }
)


def labelled(counts):
    labels = [label for label, count in enumerate(counts) for _ in range(count)]
    return [{"i": i, "y": label} for i, label in enumerate(labels)]


@given(class_sizes, balances, sizes, seeds)
def test_class_counts_are_exact_and_copies_even(counts, balance, size, seed):
    rows, options = labelled(counts), ResampleOptions(label="y", **balance)
    found = staged(resampling(options), rows, size, seed)[0]["train"]
    expected = reference.class_counts(
        dict(enumerate(counts)), balance["ratio"], balance["undersample"]
    )
    assert collections.Counter(row["y"][0] for row in found) == expected
    copies = collections.Counter(row["i"][0] for row in found)
    for label in expected:
        of_class = [copies[row["i"]] for row in rows if row["y"] == label]
        assert max(of_class) - min(of_class) <= 1
    assert bag(found) == bag(staged(resampling(options), rows, memory.Sizes(), 0)[0]["train"])


@given(
    st.lists(st.tuples(st.integers(0, 3), one_of([0, 0.3, 0.5, 1, 2.5, 90])), min_size=1),
    sizes,
    seeds,
)
def test_fractional_repeats_do_not_depend_on_sharding(pairs, size, seed):
    rows = [{"i": i, "n": float(n)} for i, n in pairs]
    options = ResampleOptions(repeats="n", allow_empty=True)
    found = staged(resampling(options), rows, size, seed)[0]["train"]
    assert sum(int(n) for _, n in pairs) <= len(found) <= sum(np.ceil(n) for _, n in pairs)
    assert bag(found) == bag(staged(resampling(options), rows, memory.Sizes(), 0)[0]["train"])


@fewer
@given(class_sizes, balances, sizes)
def test_rebalance_and_oversampler_choose_the_same_examples(counts, balance, size):
    rows = labelled(counts)
    streamed = data.rebalance(data.from_records(rows[::-1]), lambda row: row["y"], **balance)
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder)
        stored = lab.oversample(lab.artifact(rows, shards=2), label="y", **balance).values("i")
    assert sorted([row["i"]] for row in streamed.as_numpy_iterator()) == stored
