"""The one pass over the training windows that comes before training."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences.pipeline._src.counting import count, counting
from tfx_sequences.pipeline._src.tasks.statistics import ChannelStatistics, LabelStatistics

CHANGES = "changes"  # The key for the statistics of the history's changes from row to row.
_ROWS_MEASURED = 16
_MOST_RECORDS_SKIPPED = 2_000_000
_NOISY_BITS = 8  # Of a float32's 24.


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """What the first pass found.

    Attributes:
        digest: depends on the windows' values, but not on their order, files or encoding.
        inputs: the statistics of each input, and of `CHANGES`.
    """

    windows: int
    digest: str
    inputs: Mapping[str, ChannelStatistics]
    labels: LabelStatistics

    def windows_to_skip(self, used: int) -> int:
        """Returns where to resume after `used` windows. Skipping many epochs would take long."""
        return used if used <= _MOST_RECORDS_SKIPPED else used % self.windows


def summarize(batches: tf.data.Dataset) -> DataSummary:
    """Counts, hashes and measures the windows of a `Recipe.dataset`.

    All of them count, so that a resumed run encodes them as the run before it did.
    """

    @tf.autograph.experimental.do_not_convert
    def hashed(inputs: Any, labels: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, ...]:
        rounded = [_without_noise(tensor) for tensor in tf.nest.flatten(inputs)]
        return _to_measure(inputs), labels, _row_hashes([*rounded, labels, *weights])

    batches = batches.map(hashed).prefetch(1)
    input_specs, label_spec, _ = batches.element_spec
    of_inputs = {name: ChannelStatistics(spec.shape[-1]) for name, spec in input_specs.items()}
    of_labels = LabelStatistics(label_spec.shape[1:])
    windows = hash_sum = 0
    with counting("Trainer: first pass", len(batches)):
        for inputs, labels, hashes in batches:
            count(1)
            windows += len(hashes)
            hash_sum += int(tf.reduce_sum(hashes))
            of_labels.add(labels.numpy())
            for name, values in inputs.items():
                of_inputs[name].add(values.numpy())
    return DataSummary(windows, f"{windows}-{hash_sum % 2**64:016x}", of_inputs, of_labels)


def _to_measure(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Keeps a few rows of each history. Windows overlap, so they give the same statistics."""
    inputs = {name: values for name, values in inputs.items() if values.dtype.is_floating}
    if (history := inputs.get("history")) is None:
        return inputs
    rows = np.unique(np.linspace(0, history.shape[1] - 1, _ROWS_MEASURED).astype(np.int32))
    later = rows[rows > 0]
    changes = tf.gather(history, later, axis=1) - tf.gather(history, later - 1, axis=1)
    return {**inputs, "history": tf.gather(history, rows, axis=1), CHANGES: changes}


def _without_noise(inputs: tf.Tensor) -> tf.Tensor:
    """Rounds off the last bits, which vary with the order in which Transform's sums are added."""
    if not inputs.dtype.is_floating:
        return inputs
    bits = tf.bitcast(inputs, tf.int32)
    return tf.bitwise.right_shift(bits + 2 ** (_NOISY_BITS - 1), _NOISY_BITS)


def _row_hashes(columns: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns an int64 hash for each row of these `[batch, ...]` tensors."""
    parts = tf.concat([tf.fingerprint(column) for column in columns], axis=1)
    return tf.bitcast(tf.fingerprint(parts), tf.int64)
