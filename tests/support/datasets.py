"""Small tf.data datasets, in every structure that an element can have."""

import collections

import numpy as np
import tensorflow as tf

from tfx_sequences import data

RANGE = tf.data.Dataset.range

Point = collections.namedtuple("Point", "n more")
# For each form: how to make an element from a number, and how to get that number back.
FORMS = {
    "tensor": (lambda n: n, lambda e: e),
    "tuple": (lambda n: (n, "x", [0.5, 1.5]), lambda n, *_: n),
    "dict": (lambda n: {"n": n, "more": {"xy": [n, n]}}, lambda e: e["n"]),
    "named tuple": (lambda n: Point(n, {"xy": [n, n], "name": "x"}), lambda e: e.n),
    "uneven": (lambda n: (n, [n] * n), lambda n, _: n),
}
# The plain forms go through every transform in other tests. These two hold all the rest.
COMPOUND_FORMS = ["named tuple", "uneven"]

# One call of each transform, for RANGE(30).
TRANSFORMS = {
    "consecutive": lambda rows: data.window(
        rows, 2, key=lambda n: n // 9, time=lambda n: n, max_gap=1
    ),
    "interleaved": lambda rows: data.window(
        rows, 2, horizon=1, key=lambda n: n % 3, interleaved=True
    ),
    "normalize": lambda rows: data.normalize(
        data.window(rows, 3, horizon=1).batch(2), targets=True, with_statistics=True
    ).unbatch(),
    "oversample": lambda rows: data.oversample(rows, lambda n: n % 3, mix=2),
    "in memory": lambda rows: data.rebalance(rows, lambda n: n % 3 // 2, weights=True),
    "reshuffled": lambda rows: data.rebalance(
        rows, lambda n: n % 3 // 2, reshuffle_each_iteration=True
    ),
    "streamed": lambda rows: data.rebalance(
        rows, lambda n: n % 3 // 2, class_counts={0: 20, 1: 10}
    ),
}


def listed(dataset):
    def plain(part):
        return part.to_list() if isinstance(part, tf.RaggedTensor) else np.asarray(part).tolist()

    return [tf.nest.map_structure(plain, element) for element in dataset]
