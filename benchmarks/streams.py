"""The tf.data transforms, and the recipes that people paste instead."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.jobs import LENGTH, SHIFT
from tfx_sequences import data

BATCH, HORIZON = 1024, 8


def _rows(count):
    """Sequences of 2,000 rows of 8 floats. One row in 50 asks for 49 copies, as if rebalanced."""
    random = np.random.default_rng(0)
    values = random.normal(size=(count, 8)).astype(np.float32)
    repeats = np.where(random.random(count) < 0.02, 49, 1)
    return tf.data.Dataset.from_tensor_slices((np.arange(count) // 2000, values, repeats))


def our_window(count):
    return data.window(_rows(count), LENGTH, key=lambda key, *_: key, shift=SHIFT).batch(BATCH)


def pasted_window(count):
    windows = _rows(count).window(LENGTH, SHIFT, drop_remainder=True)
    windows = windows.flat_map(lambda *parts: tf.data.Dataset.zip(parts).batch(LENGTH))
    return windows.filter(lambda keys, *_: keys[0] == keys[-1]).batch(BATCH)


def our_oversample(count):
    return data.oversample(_rows(count), lambda key, values, repeats: repeats).batch(BATCH)


def pasted_oversample(count):
    copies = _rows(count).flat_map(lambda *row: tf.data.Dataset.from_tensors(row).repeat(row[2]))
    return copies.batch(BATCH)


def _series(count):
    return np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32)


def our_pairs(count):
    rows = tf.data.Dataset.from_tensor_slices(_series(count))
    return data.window(rows, LENGTH, horizon=HORIZON).batch(BATCH)


def keras_pairs(count):
    """Its `targets` are cut beforehand, as a view of the series."""
    series = _series(count)
    futures = np.lib.stride_tricks.sliding_window_view(series[LENGTH:], HORIZON, axis=0)
    return keras.utils.timeseries_dataset_from_array(
        series[:-HORIZON], futures.transpose(0, 2, 1), LENGTH, batch_size=BATCH
    )


def _in_turns(count):
    return tf.data.Dataset.from_tensor_slices((np.arange(count) % 1000, _series(count)))


def our_interleaved(count):
    windows = data.window(_in_turns(count), LENGTH, key=lambda key, _: key, interleaved=True)
    return windows.batch(BATCH)


def grouped_by_window(count):
    """Each key's rows are held until the input ends, or windows would be lost between groups."""

    def windows_of(_, rows):
        windows = rows.window(LENGTH, 1, drop_remainder=True)
        return windows.flat_map(lambda *parts: tf.data.Dataset.zip(parts).batch(LENGTH))

    windows = _in_turns(count).group_by_window(lambda key, _: key, windows_of, window_size=count)
    return windows.batch(BATCH)


def drain(batches):
    """Reads an iterator, as a trainer would. Keeps each element's first and last float."""
    ends = []
    for batch in batches:
        floats = [part.reshape(len(part), -1) for part in batch if part.dtype == np.float32]
        ends.append(np.hstack([part[:, [0, -1]] for part in floats]))
    return np.concatenate(ends)
