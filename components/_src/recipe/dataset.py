"""Shuffled batches of windows, from memory if they fit and otherwise streamed from the files."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed, prefixed, text
from tfx_sequences._src.io import examples_folder, object_store, tfrecord
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.options.base import Count, Integer, Options, Positive
from tfx_sequences._src.tf_ops.graph import without_autotuning

MAX_BYTES_IN_MEMORY = 512 << 20
_BUFFER_BYTES = 64 << 20
_MOST_IN_BUFFER = 50_000
_READ_BYTES = 4 << 20
_FILES_AT_ONCE = 64
_READ_AHEAD_BYTES = 256 << 10  # For each of those files.
_VALUES_AT_ONCE = 1 << 20
_RECORDS_INSPECTED = 100  # At the start of each file.

# Turns a batch of records into tensors, each with a row for every record.
Prepare = Callable[[tf.Tensor], Any]
# Returns prepared batches. Unless they are endless, their number is known.
BatchSource = Callable[["BatchOrder"], tf.data.Dataset]


def find_files(patterns: Sequence[str]) -> list[str]:
    """Returns the matching files, downloaded if they are in S3. A missing shard is an error."""
    return in_parallel(object_store.for_reading, examples_folder.files_matching(patterns))


class BatchOrder(Options):
    """The arguments of `Recipe.dataset` that decide how windows are drawn."""

    batch_size: Positive
    shuffle: bool
    seed: Integer
    endless: bool
    skip: Count

    def batched(self, windows: tf.data.Dataset) -> tf.data.Dataset:
        windows = windows.repeat() if self.endless else windows
        return windows.skip(self.skip).batch(self.batch_size, drop_remainder=self.endless)


def open_source(paths: Sequence[str], prepare: Prepare, values_per_window: int) -> BatchSource:
    """Counts the windows, and reads them into memory if they fit."""
    records = without_autotuning(tf.data.TFRecordDataset(paths, "GZIP"))
    blocks = records.batch(max(1, min(_VALUES_AT_ONCE // max(values_per_window, 1), 4096)))
    count, record_bytes = _count_records(paths)
    if not count:
        raise DataError(f"there are no windows in {listed(paths, 3)}.")
    parts = []
    for part in _with_data_errors(
        blocks.map(prepare, tf.data.AUTOTUNE, deterministic=True).prefetch(1)
    ):
        tensors = tf.nest.flatten(part)
        size = sum(t.shape.num_elements() * t.dtype.size for t in tensors)
        if size * count > MAX_BYTES_IN_MEMORY * len(tensors[0]):
            return _Streamed(paths, prepare, count, record_bytes // count + 1)
        parts.append(part)
    return _InMemory(tf.nest.map_structure(lambda *tensors: tf.concat(tensors, axis=0), *parts))


def _with_data_errors(dataset: tf.data.Dataset) -> Iterator[Any]:
    """Yields the dataset's elements, and raises a failed assertion as a `DataError`."""
    try:
        yield from dataset
    except tf.errors.InvalidArgumentError as error:
        if failed := re.search(r"assertion failed: \[(.*)\]", error.message):
            raise DataError(text(codecs.escape_decode(failed[1])[0])) from None
        raise


def first_records(paths: Sequence[str], count: int) -> tf.Tensor | None:
    """Returns up to `count` records as one batch, or None if there are none."""
    records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), "GZIP").batch(count)
    return next(iter(without_autotuning(records)), None)


def _refuse_sequence_examples(records: Iterable[bytes]) -> None:
    """Refuses them, since TensorFlow would parse the context and drop the feature lists."""
    for record in itertools.islice(records, _RECORDS_INSPECTED):
        if tf.train.SequenceExample.FromString(record).HasField("feature_lists"):
            raise DataError(
                "it holds SequenceExamples, but dataset reads only tf.Examples. Store each feature "
                "list as a feature of a tf.Example, or read them with tf.data yourself."
            )


def _count_records(paths: Sequence[str]) -> tuple[int, int]:
    """Counts the records and their bytes, with our reader, which is faster than TensorFlow's."""
    count = size = 0
    for path in paths:
        with prefixed(path):
            blocks = tfrecord.read_records(path, _READ_BYTES, max_record_bytes=2**62)
            for number, records in enumerate(blocks):
                if not number:
                    _refuse_sequence_examples(records)
                count += len(records)
                size += int((records.stops - records.starts).sum())
    return count, size


class _InMemory:
    """Holds the parsed windows. Each epoch is a permutation of them all."""

    def __init__(self, tensors: Any) -> None:
        self._tensors = tensors
        self._count = len(tf.nest.flatten(tensors)[0])

    def __call__(self, order: BatchOrder) -> tf.data.Dataset:
        rows = tf.data.Dataset.range(self._count)
        if order.shuffle:
            rows = rows.shuffle(self._count, order.seed)

        @tf.autograph.experimental.do_not_convert
        def take(chosen: tf.Tensor) -> Any:
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, chosen), self._tensors)

        return order.batched(rows).map(take)


class _Streamed:
    """Interleaves many files. SequenceWindower has shuffled the windows within each."""

    def __init__(
        self, paths: Sequence[str], prepare: Prepare, count: int, record_bytes: int
    ) -> None:
        self._paths, self._prepare = list(paths), prepare
        self._count, self._record_bytes = count, record_bytes

    def __call__(self, order: BatchOrder) -> tf.data.Dataset:
        if not order.shuffle:
            records = tf.data.TFRecordDataset(self._paths, "GZIP")
        else:
            files = tf.data.Dataset.from_tensor_slices(self._paths)
            files = files.shuffle(len(self._paths), order.seed)
            buffer = max(1, min(_BUFFER_BYTES // self._record_bytes, _MOST_IN_BUFFER))
            records = files.interleave(self._read_ahead, _FILES_AT_ONCE).shuffle(buffer, order.seed)
        records = records.apply(tf.data.experimental.assert_cardinality(self._count))
        return order.batched(records).map(self._prepare, tf.data.AUTOTUNE, deterministic=True)

    @tf.autograph.experimental.do_not_convert
    def _read_ahead(self, path: tf.Tensor) -> tf.data.Dataset:
        """Returns a file's records, which a thread of its own reads and decompresses.

        It hands them over in blocks. A parallel `interleave` does so one by one, which costs more.
        """
        block = max(1, _READ_AHEAD_BYTES // self._record_bytes)
        return tf.data.TFRecordDataset(path, "GZIP").batch(block).prefetch(1).unbatch()
