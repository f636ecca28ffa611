"""Measures the training windows before training: all of them, or a sample if they are many."""

import dataclasses
import glob
import math
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.encoding import encode_to_arrow
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.examples_folder import (
    DataFile,
    files_matching,
    split_folder,
    write_split,
)
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences.pipeline._src.counting import count, counting
from tfx_sequences.pipeline._src.sampling import Sampler, identity_of, in_order_of_hash
from tfx_sequences.pipeline._src.tasks.statistics import ChannelStatistics, LabelStatistics
from tfx_sequences.pipeline._src.training.plan import TrainerOptions

CHANGES = "changes"  # The key for the statistics of the history's changes from row to row.
_MOST_IN_A_BATCH, _VALUES_IN_A_BATCH = 1024, 1 << 22
MOST_VALUES_MEASURED = 1 << 26  # Of all windows together. They take about a second.
_SAMPLE_SIZES = 50_000, 16 << 20, 4000  # As `Sampler` takes them.
_MOST_IN_A_NARROW_LABEL = 16  # Values. A sample holds few rows of such a label.
_ROWS_MEASURED = 16
_MOST_RECORDS_SKIPPED = 2_000_000
_NOISY_BITS = 8  # Of a float32's 24.


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """What the first pass found.

    Attributes:
        digest: tells whether a checkpoint is of the same windows. If all were measured, it
            depends on their values alone, and otherwise on their files' bytes too.
        inputs: the statistics of each input, and of `CHANGES`.
    """

    windows: int
    digest: str
    inputs: Mapping[str, ChannelStatistics]
    labels: LabelStatistics

    def windows_to_skip(self, used: int) -> int:
        """Returns where to resume after `used` windows. Skipping many epochs would take long."""
        return used if used <= _MOST_RECORDS_SKIPPED else used % self.windows


class _Sampled(NamedTuple):
    """A sample's first `drawn` windows stand for all. The witnesses after them are one each.

    Attributes:
        contents: a checksum of the files of all windows.
    """

    drawn: int
    total: int
    contents: int


def large_batch(recipe: Recipe) -> int:
    """Returns the batch size for passes that do not train."""
    return min(max(_VALUES_IN_A_BATCH // _values_in_a_window(recipe), 1), _MOST_IN_A_BATCH)


def _values_in_a_window(recipe: Recipe) -> int:
    return sum(feature.width or 1 for feature in recipe.features.values())


def describe(recipe: Recipe, patterns: Sequence[str], options: TrainerOptions) -> DataSummary:
    """Summarises the training windows, from a sample if they are many.

    Witnesses are of the stored values, so all windows are measured if a Transform changes those.
    """
    total = len(recipe.dataset(patterns, 1, shuffle=False))
    if (
        options.model.preprocessing_fn
        or total * _values_in_a_window(recipe) <= MOST_VALUES_MEASURED
    ):
        return summarize(recipe.dataset(patterns, large_batch(recipe), shuffle=False))

    files = [DataFile(path, "train") for path in files_matching(patterns)]
    sampler = Sampler(total, *_SAMPLE_SIZES, identity=identity_of(recipe._stored))
    with counting("Trainer: sampling", len(files)):
        sample = sampler.of_files(files)
    contents = sum(google_crc32c.value(filesystem.read(file.path)) for file in files)
    drawn = in_order_of_hash(sample.drawn)
    with tempfile.TemporaryDirectory() as folder:
        write_split(folder, "train", encode_to_arrow(Table.concat([drawn, *sample.witnesses])))
        pattern = f"{split_folder(glob.escape(folder), 'train')}/*"
        batches = recipe.dataset(pattern, large_batch(recipe), shuffle=False)
        summary = summarize(batches, _Sampled(drawn.rows, total, contents))
    if math.prod(summary.labels.shape) > _MOST_IN_A_NARROW_LABEL:
        return summary
    labels = LabelStatistics(summary.labels.shape)  # A sample may miss a rare class or amount.
    for batch in recipe._labels(patterns):
        labels.add(batch.numpy())
    return dataclasses.replace(summary, labels=labels)


def summarize(batches: tf.data.Dataset, sampled: _Sampled | None = None) -> DataSummary:
    """Counts, hashes and measures the windows of a `Recipe.dataset`."""

    @tf.autograph.experimental.do_not_convert
    def hashed(inputs: Any, labels: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, ...]:
        rounded = [_without_noise(tensor) for tensor in tf.nest.flatten(inputs)]
        measured = _to_measure(inputs, all_rows=sampled is not None)
        return measured, labels, _row_hashes([*rounded, labels, *weights])

    batches = batches.map(hashed).prefetch(1)
    input_specs, label_spec, _ = batches.element_spec
    of_inputs = {name: ChannelStatistics(spec.shape[-1]) for name, spec in input_specs.items()}
    of_labels = LabelStatistics(label_spec.shape[1:])
    windows, hash_sum = 0, sampled.contents if sampled else 0
    with counting("Trainer: first pass", len(batches)):
        for inputs, labels, hashes in batches:
            count(1)
            parts = [(slice(None), 1.0)]
            if sampled:
                end = max(sampled.drawn - windows, 0)  # Of this batch's drawn windows.
                parts = [(slice(end), sampled.total / (sampled.drawn or 1)), (slice(end, None), 1)]
            for some, weight in parts:
                of_labels.add(labels.numpy()[some], weight)
                for name, values in inputs.items():
                    of_inputs[name].add(values.numpy()[some], weight)
            windows += len(hashes)
            hash_sum += int(tf.reduce_sum(hashes))
    windows = sampled.total if sampled else windows
    return DataSummary(windows, f"{windows}-{hash_sum % 2**64:016x}", of_inputs, of_labels)


def _to_measure(inputs: Mapping[str, tf.Tensor], *, all_rows: bool) -> dict[str, tf.Tensor]:
    """Adds the history's changes. Where all windows overlap, a few rows of each tell as much."""
    inputs = {name: values for name, values in inputs.items() if values.dtype.is_floating}
    if (history := inputs.get("history")) is None:
        return inputs
    if all_rows:
        return {**inputs, CHANGES: history[:, 1:] - history[:, :-1]}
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
