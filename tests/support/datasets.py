"""Small tf.data datasets, in every form that an element can have."""

import collections

import numpy as np
import tensorflow as tf

Point = collections.namedtuple("Point", "n xy")
FORMS = {
    "tensor": (lambda n: n, lambda e: e),
    "tuple": (lambda n: (n, "x", [0.5, 1.5]), lambda n, *_: n),
    "dict": (lambda n: {"n": n, "more": {"xy": [n, n]}}, lambda e: e["n"]),
    "named tuple": (lambda n: Point(n, [n, n]), lambda e: e.n),
    "uneven": (lambda n: (n, [n] * n), lambda n, _: n),
}


def listed(dataset):
    def plain(part):
        return part.to_list() if isinstance(part, tf.RaggedTensor) else np.asarray(part).tolist()

    return [tf.nest.map_structure(plain, element) for element in dataset]


RANGE = tf.data.Dataset.range
