"""Shuffled batches of windows, from memory if they fit and otherwise streamed from the files."""

import codecs
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed, text
from tfx_sequences._src.io import examples_folder, object_store
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.recipe.window_files import BatchOrder, Reading, WindowFiles, open_files
from tfx_sequences._src.tf_ops.graph import without_autograph

MAX_BYTES_IN_MEMORY = 512 << 20

# Returns prepared batches. Unless they are endless, their number is known.
BatchSource = Callable[[BatchOrder], tf.data.Dataset]


def find_files(patterns: Sequence[str]) -> list[str]:
    """Returns the matching files, downloaded if they are in S3. A missing shard is an error."""
    return in_parallel(object_store.for_reading, examples_folder.files_matching(patterns))


def open_source(paths: Sequence[str], reading: Reading) -> BatchSource:
    """Counts the windows, and reads them into memory if they fit."""
    groups = open_files(paths, reading)
    if not (count := sum(files.count for files in groups)):
        raise DataError(f"there are no windows in {listed(paths, 3)}.")
    parts = []
    for files in groups:
        for part in _with_data_errors(files.blocks()):
            tensors = tf.nest.flatten(part)
            size = sum(t.shape.num_elements() * t.dtype.size for t in tensors)
            if size * count > MAX_BYTES_IN_MEMORY * files.SHARE_OF_MEMORY * len(tensors[0]):
                return files.batches if len(groups) == 1 else functools.partial(_mixed, groups)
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


def _from_memory(windows: Any, count: int, order: BatchOrder) -> tf.data.Dataset:
    """Draws from the parsed windows. Each epoch is a permutation of them all."""
    rows = tf.data.Dataset.range(count)
    if order.shuffle:
        rows = rows.shuffle(count, order.seed)

    @without_autograph
    def take(chosen: tf.Tensor) -> Any:
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, chosen), windows)

    return order.batched(rows).map(take)


def _mixed(groups: Sequence[WindowFiles], order: BatchOrder) -> tf.data.Dataset:
    """Streams files that are stored in several ways, such as plain spans and packed ones."""
    epoch = order.model_copy(update={"endless": False, "skip": 0})
    parts = [files.batches(epoch).unbatch() for files in groups]
    counts = [files.count for files in groups]
    if order.shuffle:
        shares = [count / sum(counts) for count in counts]
        windows = tf.data.Dataset.sample_from_datasets(parts, shares, order.seed)
    else:
        windows = functools.reduce(tf.data.Dataset.concatenate, parts)
    return order.batched(windows.apply(tf.data.experimental.assert_cardinality(sum(counts))))
