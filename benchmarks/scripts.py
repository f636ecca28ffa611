"""What a good engineer writes for one machine: batched parsing, NumPy and tfx_bsl's encoder.

Each holds all data in memory, checks nothing, and compresses at level 1, as we do.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from benchmarks.datasets import FLOATS
from benchmarks.jobs import LENGTH, SHIFT
from tfx_sequences._src.tf_ops.graph import without_autotuning

_BATCH = 8192


def _mapped_batches(source, function):
    """The fastest reading that we found. `num_parallel_reads` hands records over one by one."""
    paths = sorted(map(str, Path(source).glob("Split-train/*")))
    batches = tf.data.Dataset.from_tensor_slices(paths).interleave(
        lambda path: tf.data.TFRecordDataset(path, "GZIP").batch(_BATCH).map(function),
        num_parallel_calls=tf.data.AUTOTUNE,
    )
    return without_autotuning(batches.prefetch(2)).as_numpy_iterator()


def _parsed(source, integers, floats):
    """Batches of `[rows, width]` arrays. The arguments give each feature's width."""
    spec = {name: tf.io.FixedLenFeature([width], tf.int64) for name, width in integers.items()}
    spec |= {name: tf.io.FixedLenFeature([width], tf.float32) for name, width in floats.items()}
    return _mapped_batches(source, lambda records: tf.io.parse_example(records, spec))


def _encoded(batch):
    lists = {
        name: pa.LargeListArray.from_arrays(np.arange(len(v) + 1) * v.shape[1], v.ravel())
        for name, v in batch.items()
    }
    return RecordBatchToExamples(pa.RecordBatch.from_pydict(lists))


def _write(output, batches):
    (folder := Path(output, "Split-train")).mkdir(parents=True)
    options = tf.io.TFRecordOptions("GZIP", compression_level=1)
    with tf.io.TFRecordWriter(str(folder / "data.gz"), options) as writer:
        for records in batches:
            for record in records:
                writer.write(record)


def script_windows(source, output, arguments):
    integers, floats = dict.fromkeys(["id", "t", "label"], 1), dict.fromkeys(FLOATS, 1)
    parts = list(_parsed(source, integers, floats))
    rows = {name: np.concatenate([part[name][:, 0] for part in parts]) for name in parts[0]}
    order = np.lexsort((rows["t"], rows["id"]))
    rows = {name: values[order] for name, values in rows.items()}
    _, firsts, counts = np.unique(rows["id"], return_index=True, return_counts=True)
    starts = np.concatenate(
        [np.arange(at, at + n - LENGTH + 1, SHIFT) for at, n in zip(firsts, counts, strict=True)]
    )

    def windows(some):
        places = some[:, None] + np.arange(LENGTH)
        return {
            "id": rows["id"][places[:, :1]],
            "window_start": rows["t"][places[:, :1]],
            "window_end": rows["t"][places[:, -1:]],
            **{name: rows[name][places] for name in ("label", *FLOATS)},
        }

    batches = np.array_split(starts, len(starts) // _BATCH + 1)
    _write(output, (_encoded(windows(some)) for some in batches))


def script_normalize(source, output, arguments):
    def normalized(batch):
        result = dict(batch)
        for name in FLOATS:
            values = batch[name].astype(np.float64)
            center, scale = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True)
            scale[scale == 0] = 1
            found = {"": (values - center) / scale, "_center": center, "_scale": scale}
            result |= {name + suffix: v.astype(np.float32) for suffix, v in found.items()}
        return result

    integers = {"id": 1, "window_start": 1, "window_end": 1, "label": LENGTH}
    batches = _parsed(source, integers, dict.fromkeys(FLOATS, LENGTH))
    _write(output, (_encoded(normalized(batch)) for batch in batches))


def script_oversample(source, output, arguments):
    spec = {"label": tf.io.FixedLenFeature([], tf.int64)}
    batches = _mapped_batches(source, lambda some: (some, tf.io.parse_example(some, spec)["label"]))
    records, labels = map(np.concatenate, zip(*batches, strict=True))
    counts = np.bincount(labels)
    chosen = [np.resize(np.flatnonzero(labels == k), counts.max()) for k in range(len(counts))]
    _write(output, [records[np.random.default_rng(0).permutation(np.concatenate(chosen))]])


def script_tables(source, output, arguments):
    def batches():
        for path in sorted(Path(source).glob("*.csv")):
            frame = pd.read_csv(path, engine="pyarrow", dtype=dict.fromkeys(FLOATS, np.float32))
            yield _encoded({name: frame[name].to_numpy()[:, None] for name in frame})

    _write(output, batches())
