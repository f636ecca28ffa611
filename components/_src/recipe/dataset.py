"""Shuffled batches of windows, from memory if they fit and otherwise streamed from the files."""

import codecs
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed, prefixed, text
from tfx_sequences._src.io import examples_folder, object_store, tfrecord
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.options.base import Count, Integer, Options, Positive
from tfx_sequences._src.tf_ops.graph import without_autograph, without_autotuning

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
    blocks = in_batches(paths, max(1, min(_VALUES_AT_ONCE // max(values_per_window, 1), 4096)))
    count, record_bytes = _count_records(paths)
    if not count:
        raise DataError(f"there are no windows in {listed(paths, 3)}.")
    prepared, parts = blocks.map(prepare, tf.data.AUTOTUNE, deterministic=True).prefetch(1), []
    for part in _with_data_errors(prepared):
        tensors = tf.nest.flatten(part)
        size = sum(t.shape.num_elements() * t.dtype.size for t in tensors)
        if size * count > MAX_BYTES_IN_MEMORY * len(tensors[0]):
            return functools.partial(_streamed, paths, prepare, count, record_bytes // count + 1)
        parts.append(part)
    windows = tf.nest.map_structure(lambda *tensors: tf.concat(tensors, axis=0), *parts)
    return functools.partial(_from_memory, windows, count)


def _with_data_errors(dataset: tf.data.Dataset) -> Iterator[Any]:
    """Yields the dataset's elements, and raises a failed assertion as a `DataError`."""
    try:
        yield from dataset
    except tf.errors.InvalidArgumentError as error:
        if failed := re.search(r"assertion failed: \[(.*)\]", error.message):
            raise DataError(text(codecs.escape_decode(failed[1])[0])) from None
        raise


def in_batches(paths: Sequence[str], size: int) -> tf.data.Dataset:
    """Returns the files' serialised records in their stored order."""
    records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), "GZIP")
    return without_autotuning(records.batch(size))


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


def _from_memory(windows: Any, count: int, order: BatchOrder) -> tf.data.Dataset:
    """Draws from the parsed windows. Each epoch is a permutation of them all."""
    rows = tf.data.Dataset.range(count)
    if order.shuffle:
        rows = rows.shuffle(count, order.seed)

    @without_autograph
    def take(chosen: tf.Tensor) -> Any:
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, chosen), windows)

    return order.batched(rows).map(take)


def _streamed(
    paths: Sequence[str], prepare: Prepare, count: int, record_bytes: int, order: BatchOrder
) -> tf.data.Dataset:
    """Interleaves many files. SequenceWindower has shuffled the windows within each."""

    # A thread for each file reads and decompresses its records, and hands them over in blocks.
    # A parallel `interleave` would do so one by one, which costs more.
    @without_autograph
    def read_ahead(path: tf.Tensor) -> tf.data.Dataset:
        block = max(1, _READ_AHEAD_BYTES // record_bytes)
        return tf.data.TFRecordDataset(path, "GZIP").batch(block).prefetch(1).unbatch()

    if order.shuffle:
        files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), order.seed)
        buffer = max(1, min(_BUFFER_BYTES // record_bytes, _MOST_IN_BUFFER))
        records = files.interleave(read_ahead, _FILES_AT_ONCE).shuffle(buffer, order.seed)
    else:
        records = tf.data.TFRecordDataset(paths, "GZIP")
    records = records.apply(tf.data.experimental.assert_cardinality(count))
    return order.batched(records).map(prepare, tf.data.AUTOTUNE, deterministic=True)
