"""Checks that two contestants have done the same work. Outputs are read by TensorFlow's reader."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfx_sequences._src.tf_ops.graph import without_autotuning


def _batches(folder):
    paths = sorted(str(path) for path in Path(folder).glob("Split-*/*"))
    records = tf.data.TFRecordDataset(paths, "GZIP", buffer_size=1 << 20)
    return without_autotuning(records.batch(20_000))


def _columns(folder, *order, only=None):
    first = tf.train.Example.FromString(next(iter(_batches(folder)))[0].numpy()).features.feature
    spec = {
        name: tf.io.FixedLenFeature(
            [len(f.float_list.value or f.int64_list.value)],
            tf.float32 if f.float_list.value else tf.int64,
        )
        for name, f in first.items()
        if only is None or name in only
    }
    parsed = _batches(folder).map(lambda batch: tf.io.parse_example(batch, spec), 2)
    parts = list(parsed.as_numpy_iterator())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in spec}
    rows = np.lexsort([columns[name][:, 0] for name in order])
    return {name: column[rows] for name, column in columns.items()}


def _both(ours, theirs, *order, only=None):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda folder: _columns(folder, *order, only=only), (ours, theirs)))


def same_examples(ours, theirs, *order):
    ours, theirs = _both(ours, theirs, *order)
    np.testing.assert_equal(sorted(ours), sorted(theirs))
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-6, atol=1e-7, err_msg=name)


def same_balance(ours, theirs):
    """Sampler's counts are not exact, and its choice of copies is random."""
    ours, theirs = _both(ours, theirs, "id", "t", only=("id", "t", "label"))
    counts = [np.bincount(columns["label"][:, 0]) for columns in (ours, theirs)]
    np.testing.assert_equal(counts[0][0], counts[0][1])
    np.testing.assert_allclose(*counts, rtol=0.05)
    our_rows, their_rows = (c["id"][:, 0] * 10**9 + c["t"][:, 0] for c in (ours, theirs))
    np.testing.assert_equal(np.isin(their_rows, our_rows).all(), True)


def same_windows(ours, theirs):
    same_examples(ours, theirs, "id", "window_start")


def same_rows(ours, theirs):
    same_examples(ours, theirs, "id", "t")


CHECKS = {
    "SequenceWindower": same_windows,
    "BatchNormalizer": same_windows,
    "Oversampler": same_balance,
    "TableExampleGen": same_rows,
}
