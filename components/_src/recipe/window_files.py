"""Streams batches from files of plain or of packed windows, in bounded memory."""

import abc
import collections
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from tfx_sequences._src.columnar.buffer import sizes_of
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.io import examples_folder, tfrecord
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.options.base import Count, Integer, Options, Positive
from tfx_sequences._src.packed import unpacking
from tfx_sequences._src.packed.layout import Layout, layout_of
from tfx_sequences._src.packed.records import from_records
from tfx_sequences._src.tf_ops.graph import without_autograph, without_autotuning

POOL_BYTES = 256 << 20  # Of the packed records that are mixed at once, and of their values.
_BUFFER_BYTES = 64 << 20
_MOST_IN_BUFFER = 50_000
_READ_BYTES = 4 << 20
_FILES_AT_ONCE = 64
_READ_AHEAD_BYTES = 256 << 10  # For each of those files.
_VALUES_AT_ONCE = 1 << 20
_RECORDS_INSPECTED = 100  # At the start of each file.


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


class Reading(NamedTuple):
    """What is made of the windows.

    Attributes:
        spec: The features to read, as for `tf.io.parse_example`.
        prepare: Turns a batch of them into tensors.
    """

    spec: Mapping[str, Any]
    prepare: Callable[[Mapping[str, Any]], Any]


class WindowFiles(abc.ABC):
    """Files that are stored in one way. Making this reads them through, and so checks them.

    Attributes:
        count: The number of windows, with their copies.
        SHARE_OF_MEMORY: Of the memory for prepared windows, how much is worth using.
    """

    SHARE_OF_MEMORY: ClassVar[float] = 1
    count: int

    @abc.abstractmethod
    def blocks(self) -> tf.data.Dataset:
        """Returns prepared batches of an efficient size, in the stored order."""

    @abc.abstractmethod
    def batches(self, order: BatchOrder) -> tf.data.Dataset:
        """Returns prepared batches. Unless they are endless, their number is known."""


def open_files(paths: Sequence[str], reading: Reading) -> list[WindowFiles]:
    """Groups the files that have any records by how they are stored."""
    by_header = collections.defaultdict(list)
    for path, first in zip(paths, in_parallel(examples_folder.first_record, paths), strict=True):
        if first is not None:
            with prefixed(path):
                by_header[first if layout_of(first) else None].append(path)
    return [
        _PackedFiles(some, reading, layout)
        if (layout := layout_of(header))
        else _PlainFiles(some, reading)
        for header, some in by_header.items()
    ]


class _PlainFiles(WindowFiles):
    def __init__(self, paths: Sequence[str], reading: Reading) -> None:
        self._paths, self._spec, self.count, size = paths, reading.spec, 0, 0
        for path in paths:
            with prefixed(path):  # Our reader is faster than TensorFlow's.
                blocks = tfrecord.read_records(path, _READ_BYTES, examples_folder.ANY_SIZE)
                for number, records in enumerate(blocks):
                    if not number:
                        _refuse_sequence_examples(records)
                    self.count += len(records)
                    size += int(sizes_of(records).sum())
        self._record_bytes = size // self.count + 1

        @without_autograph
        def prepare(records: tf.Tensor) -> Any:
            return reading.prepare(tf.io.parse_example(records, reading.spec))

        self._prepare = prepare

    def blocks(self) -> tf.data.Dataset:
        values = sum(math.prod(getattr(form, "shape", ())) for form in self._spec.values())
        size = max(1, min(_VALUES_AT_ONCE // max(values, 1), 4096))
        records = tf.data.TFRecordDataset(self._paths, "GZIP").batch(size)
        blocks = records.map(self._prepare, tf.data.AUTOTUNE, deterministic=True)
        return without_autotuning(blocks.prefetch(1))

    def batches(self, order: BatchOrder) -> tf.data.Dataset:
        """Interleaves many files. SequenceWindower has shuffled the windows within each."""
        records = _records(self._paths, self._record_bytes, order)
        if order.shuffle:
            buffer = max(1, min(_BUFFER_BYTES // self._record_bytes, _MOST_IN_BUFFER))
            records = records.shuffle(buffer, order.seed)
        records = records.apply(tf.data.experimental.assert_cardinality(self.count))
        return order.batched(records).map(self._prepare, tf.data.AUTOTUNE, deterministic=True)


class _PackedFiles(WindowFiles):
    """Reads a pool of records at a time, and permutes all the windows in it.

    SequenceWindower has ordered the records so that every pool is a fair sample of them all.
    """

    SHARE_OF_MEMORY = 1 / 8  # Cutting out windows is nearly as fast as drawing whole ones.

    def __init__(self, paths: Sequence[str], reading: Reading, layout: Layout) -> None:
        self._paths, self._reading, self._layout = paths, reading, layout.only(reading.spec)
        totals = map(sum, zip(*in_parallel(self._measure, paths), strict=True))
        self.count, self._records, self._record_bytes, self._parsed_bytes = totals

    def _measure(self, path: str) -> tuple[int, int, int, int]:
        """Counts a file's windows, its records, their bytes, and the bytes to be held of them."""
        windows = count = size = parsed = 0
        with prefixed(path):
            blocks = tfrecord.read_records(path, _READ_BYTES, examples_folder.ANY_SIZE)
            for number, block in enumerate(blocks):
                if records := block if number else block.after_first():
                    pack = from_records(self._layout, records)
                    windows, count = windows + int(pack.copies.sum()), count + len(records)
                    size, parsed = size + int(sizes_of(records).sum()), parsed + pack.nbytes
        return windows, count, size, parsed

    def _prepare(self, batch: Mapping[str, Any]) -> Any:
        return self._reading.prepare(unpacking.as_parsed(batch, self._reading.spec))

    def blocks(self) -> tf.data.Dataset:
        records = unpacking.without_headers(tf.data.TFRecordDataset(self._paths, "GZIP"))
        at_once = max(1, _READ_BYTES * self._records // self._record_bytes)
        pools = unpacking.pools(records.batch(at_once), self._layout)
        return without_autotuning(unpacking.batches(pools, self._layout, self._prepare))

    def batches(self, order: BatchOrder) -> tf.data.Dataset:
        records = _records(self._paths, self._record_bytes // self._records, order)
        count = (self._record_bytes + self._parsed_bytes) // POOL_BYTES + 1
        at_once = math.ceil(self._records / count)
        pools = unpacking.pools(unpacking.without_headers(records).batch(at_once), self._layout)
        pools = pools.cache() if count == 1 and order.endless else pools
        pools = (pools.repeat() if order.endless else pools).prefetch(1)
        seed = order.seed if order.shuffle else None
        blocks = unpacking.batches(pools, self._layout, self._prepare, seed=seed, skip=order.skip)
        batches = blocks.prefetch(2).rebatch(order.batch_size, drop_remainder=order.endless)
        total = math.ceil(max(self.count - order.skip, 0) / order.batch_size)
        cardinality = tf.data.INFINITE_CARDINALITY if order.endless else total
        return batches.apply(tf.data.experimental.assert_cardinality(cardinality))


def _records(paths: Sequence[str], record_bytes: int, order: BatchOrder) -> tf.data.Dataset:
    """Returns the files' records: in order, or to be shuffled, from many files in turn."""

    # A thread for each file reads and decompresses its records, and hands them over in blocks.
    # A parallel `interleave` would do so one by one, which costs more.
    @without_autograph
    def read_ahead(path: tf.Tensor) -> tf.data.Dataset:
        block = max(1, _READ_AHEAD_BYTES // record_bytes)
        return tf.data.TFRecordDataset(path, "GZIP").batch(block).prefetch(1).unbatch()

    if not order.shuffle:
        return tf.data.TFRecordDataset(paths, "GZIP")
    files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), order.seed)
    return files.interleave(read_ahead, _FILES_AT_ONCE)


def _refuse_sequence_examples(records: Iterable[bytes]) -> None:
    """Refuses them, since TensorFlow would parse the context and drop the feature lists."""
    for record in itertools.islice(records, _RECORDS_INSPECTED):
        if tf.train.SequenceExample.FromString(record).HasField("feature_lists"):
            raise DataError(
                "it holds SequenceExamples, but dataset reads only tf.Examples. Store each feature "
                "list as a feature of a tf.Example, or read them with tf.data yourself."
            )
