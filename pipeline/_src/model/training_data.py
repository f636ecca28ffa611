"""Transform's outputs, as a network and its loss take them."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.records import shards
from tfx_sequences.pipeline._src.roles import Roles
from tfx_sequences.pipeline._src.tasks.base import Head

_ANSWERS_PER_BATCH = 4096
_SHUFFLE_BUFFER = 20_000
_FILES_AT_ONCE = 16
_RECORDS_PER_BLOCK = 256
_MOST_RECORDS_SKIPPED = 2_000_000
_NOISY_BITS = 8  # Of a float32's 24.


def input_names(spec: Mapping[str, Any], roles: Roles) -> list[str]:
    """Which of Transform's outputs go into the network: all that the loss does not need."""
    for name in roles.needed_by_loss:
        if name not in spec:
            raise DataError(f"preprocessing_fn should pass {name!r} through unchanged.")
    names = sorted(spec.keys() - roles.needed_by_loss)
    for name in names:
        if not isinstance(spec[name], tf.io.FixedLenFeature) or spec[name].dtype == tf.string:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
    return names


def network_inputs(transformed: Mapping[str, tf.Tensor], names: Sequence[str]) -> tf.Tensor:
    """Those outputs side by side, in training and in serving alike."""
    parts = [tf.cast(transformed[name], tf.float32) for name in names]
    return tf.concat([tf.reshape(p, [-1, p.shape[1:].num_elements()]) for p in parts], axis=1)


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """What the first pass found.

    Attributes:
        digest: depends on the windows' values, but not on their order, files or encoding.
    """

    windows: int
    digest: str

    def windows_to_skip(self, used: int) -> int:
        """Where to read on after `used` windows. Skipping many whole epochs would take long."""
        return used if used <= _MOST_RECORDS_SKIPPED else used % self.windows


class FirstPass:
    """The one pass over the training windows before training: it counts and hashes them too."""

    def __init__(self, answers_and_hashes: tf.data.Dataset) -> None:
        self._batches = iter(answers_and_hashes)
        self._windows = 0
        self._hash_sum = 0

    def answers(self) -> Iterator[tf.Tensor]:
        """The answers that are yet unread, in `[batch, n]` batches."""
        for answers, hashes in self._batches:
            self._windows += len(hashes)
            self._hash_sum += int(tf.reduce_sum(hashes))
            yield answers
        if not self._windows:
            raise DataError("there are no training windows.")

    def finish(self) -> DataSummary:
        for _ in self.answers():
            pass
        return DataSummary(self._windows, f"{self._windows}-{self._hash_sum % 2**64:016x}")


class TrainingData:
    """The transformed training windows in the files that match `patterns`."""

    def __init__(
        self, patterns: Sequence[str], spec: Mapping[str, Any], roles: Roles, seed: int
    ) -> None:
        self._input_names = input_names(spec, roles)
        self._spec, self._roles = spec, roles
        paths = sorted(path for pattern in patterns for path in tf.io.gfile.glob(pattern))
        shards.check_shards(listed(patterns), paths, lambda absent: True)
        files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), seed)
        self._records = files.interleave(_read_ahead, cycle_length=_FILES_AT_ONCE)
        self._endless_records = self._records.shuffle(_SHUFFLE_BUFFER, seed).repeat()

    @property
    def width(self) -> int:
        """How many numbers the network gets for each window."""
        return sum(math.prod(self._spec[name].shape) for name in self._input_names)

    def first_pass(self) -> FirstPass:
        def parse(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = tf.io.parse_example(records, self._spec)
            inputs = _without_noise(network_inputs(batch, self._input_names))
            exact = [batch[name] for name in sorted(self._roles.needed_by_loss)]
            return self._answers_in(batch), _row_hashes([inputs, *exact])

        batches = self._records.batch(_ANSWERS_PER_BATCH)
        return FirstPass(batches.map(parse, tf.data.AUTOTUNE, deterministic=True))

    def batches(self, head: Head, batch_size: int, skip: int) -> tf.data.Dataset:
        """Endless shuffled batches of inputs, encoded answers, and weights if there are any.

        Args:
            skip: how many windows to leave out first. They are read, but not parsed.
        """

        def parse(records: tf.Tensor) -> tuple[tf.Tensor, ...]:
            batch = tf.io.parse_example(records, self._spec)
            inputs = network_inputs(batch, self._input_names)
            answers = head.encode(self._answers_in(batch))
            if self._roles.weight:
                return inputs, answers, tf.reshape(batch[self._roles.weight], [-1])
            return inputs, answers

        batches = self._endless_records.skip(skip).batch(batch_size, drop_remainder=True)
        return batches.map(parse, tf.data.AUTOTUNE, deterministic=True).prefetch(tf.data.AUTOTUNE)

    def _answers_in(self, batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
        answers = batch[self._roles.answer]
        return answers if answers.shape.rank == 2 else answers[:, None]


def _read_ahead(path: tf.Tensor) -> tf.data.Dataset:
    """A file's records, which a thread of its own reads and unzips.

    It hands them over in blocks. A parallel `interleave` does so one by one, which costs more.
    """
    return tf.data.TFRecordDataset(path, "GZIP").batch(_RECORDS_PER_BLOCK).prefetch(1).unbatch()


def _without_noise(inputs: tf.Tensor) -> tf.Tensor:
    """Rounds off the last bits, which vary with the order in which Transform's sums are added."""
    bits = tf.bitcast(inputs, tf.int32)
    return tf.bitwise.right_shift(bits + 2 ** (_NOISY_BITS - 1), _NOISY_BITS)


def _row_hashes(columns: Sequence[tf.Tensor]) -> tf.Tensor:
    """An int64 for each row of these `[batch, ...]` tensors."""
    parts = tf.concat([tf.fingerprint(column) for column in columns], axis=1)
    return tf.bitcast(tf.fingerprint(parts), tf.int64)
