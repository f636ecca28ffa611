"""The tf.data transforms, and the recipes that people paste instead."""

import numpy as np
import tensorflow as tf

from benchmarks.jobs import LENGTH, SHIFT
from tfx_sequences import data


def _rows(count):
    """Sequences of 2,000 rows of 8 floats. One row in 50 asks for 49 copies, as if rebalanced."""
    random = np.random.default_rng(0)
    values = random.normal(size=(count, 8)).astype(np.float32)
    repeats = np.where(random.random(count) < 0.02, 49, 1)
    return tf.data.Dataset.from_tensor_slices((np.arange(count) // 2000, values, repeats))


def our_window(count):
    return data.window(_rows(count), LENGTH, key=lambda key, *_: key, shift=SHIFT)


def pasted_window(count):
    windows = _rows(count).window(LENGTH, SHIFT, drop_remainder=True)
    windows = windows.flat_map(lambda *parts: tf.data.Dataset.zip(parts).batch(LENGTH))
    return windows.filter(lambda keys, *_: keys[0] == keys[-1])


def our_oversample(count):
    return data.oversample(_rows(count), lambda key, values, repeats: repeats)


def pasted_oversample(count):
    return _rows(count).flat_map(lambda *row: tf.data.Dataset.from_tensors(row).repeat(row[2]))


def drain(dataset):
    """Reads all elements in batches, as a trainer would."""
    return np.concatenate([values for _, values, _ in dataset.batch(1024).as_numpy_iterator()])
