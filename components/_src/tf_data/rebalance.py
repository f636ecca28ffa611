"""`data.rebalance`, which resamples a dataset to exact class counts, in memory or as a stream."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows, ranks_within
from tfx_sequences._src.columnar.schema import classes_of
from tfx_sequences._src.columnar.tensors import to_column
from tfx_sequences._src.errors import DataError, listed, prefixed
from tfx_sequences._src.options.resample import RebalanceOptions
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_data.oversample import repeated
from tfx_sequences._src.tf_ops.graph import asserted, first_where, without_autograph
from tfx_sequences._src.tf_ops.resample import class_targets, class_weights, copies_by_rank
from tfx_sequences._src.tf_ops.window import positions_in_runs

_HASH_GROWTH = 8  # Hashing a block takes many times its memory, so smaller blocks are read.
_LEAST_BLOCKS_PER_CHUNK = 8
_CHUNK_SHARE = 8  # A chunk is at most 1/8 of the blocks so far, since joining it needs a copy.
_UNKNOWN_CLASS = "rebalance: class_counts has no elements of this class:"
_WRONG = "rebalance: class_counts is wrong. These are a class, its count, and the elements found:"


@without_autograph
@explains_wrong_calls("rebalance")
def rebalance(
    dataset: tf.data.Dataset,
    label: Callable[..., Any],
    *,
    ratio: float = 1.0,
    undersample: bool = False,
    counts: Mapping[Any, int] | None = None,
    seed: int = 0,
    class_counts: Mapping[Any, int] | None = None,
    buffer_size: int = 10_000,
    reshuffle_each_iteration: bool = False,
    weights: bool = False,
) -> tf.data.Dataset:
    """Resamples to exact class counts by copying or dropping elements, and shuffles them.

    The dataset is read at the call, and each element is kept in memory once, however often it is
    repeated. With `class_counts` it streams instead, and shuffles within a buffer. `ratio`,
    `undersample`, `counts` and `seed` are the options of
    [`Oversampler`][tfx_sequences.Oversampler].

    Args:
        dataset: A finite dataset. With `class_counts` it may be endless.
        label: Returns an element's class: an integer, text or a whole float.
        class_counts: `{class: elements}` in one pass over the dataset. Counts that turn out wrong
            are an error, unless the dataset is endless.
        buffer_size: With `class_counts`, the number of elements that are held to be shuffled.
        reshuffle_each_iteration: Gives each epoch another order of the same copies.
        weights: Adds the weight that undoes the resampling as each element's last member, so that
            `(x, y)` becomes what Keras expects.

    Returns:
        The resampled elements. Those without a class (NaN or empty text) come once.
    """
    with prefixed("rebalance"):
        options = RebalanceOptions.from_arguments(locals())
        if options.class_counts:
            return _rebalance_stream(dataset, label, options)
        batching.refuse_in_graph("reads the dataset at once", "Pass class_counts, to stream.")
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise DataError(
                "the dataset never ends. Rebalance it before repeat(), or pass class_counts."
            )
        return _rebalance_in_memory(dataset, label, options)


def _rebalance_in_memory(
    dataset: tf.data.Dataset, label: Callable[..., Any], options: RebalanceOptions
) -> tf.data.Dataset:
    stacker = batching.Stacker(dataset)
    blocks = stacker.blocks_with(label, math.ceil(stacker.size / _HASH_GROWTH))
    elements, labels, hashes = _Chunks(), [], []
    for block, block_labels in blocks:
        elements.add(block)
        labels.append(block_labels)
        hashes.append(_hashes(block, options.seed))
    if not labels:
        weigh = options.weights
        return batching.mapped(dataset, lambda e: batching.extended(e, 1.0) if weigh else e)
    rows, weights = _resampled(np.concatenate(hashes), labels, options)
    # Making an iterator copies plain tensors for a moment, but not those inside an Optional.
    chunks = tf.experimental.Optional.from_value(elements.close())

    def in_order(rows: tf.Tensor) -> tf.data.Dataset:
        total = tf.size(rows, tf.int64)
        return batching.in_steps(lambda at: tf.gather(rows, at), 0, total, stacker.size)

    @without_autograph
    def shuffled(seed: tf.Tensor) -> tf.data.Dataset:
        draws = tf.random.stateless_uniform(rows.shape, [seed, 0], dtype=tf.float64)
        return in_order(tf.gather(rows, tf.argsort(draws)))

    def block_of(chosen: tf.Tensor) -> Any:
        block = _take(chunks.get_value(), chosen)
        return (block, tf.gather(weights, chosen)) if options.weights else block

    if options.reshuffle_each_iteration:
        seeds = tf.data.Dataset.random(options.seed, rerandomize_each_iteration=True)
        order = seeds.take(1).flat_map(shuffled)
    else:
        order = in_order(rows)
    unbatch = stacker.unbatch_with if options.weights else stacker.unbatch
    blocks = batching.mapped(order, block_of)
    return batching.with_cardinality(unbatch(blocks), len(rows))


class _Chunks:
    """Joins blocks into a few chunks. Joining them all at once would hold them twice."""

    def __init__(self) -> None:
        self._chunks: list[Any] = []
        self._waiting: list[Any] = []
        self._blocks = 0

    def add(self, block: Any) -> None:
        self._waiting.append(block)
        self._blocks += 1
        if len(self._waiting) >= max(_LEAST_BLOCKS_PER_CHUNK, self._blocks // _CHUNK_SHARE):
            self.close()

    def close(self) -> tuple[Any, ...]:
        """Joins the waiting blocks, and returns all chunks."""
        if self._waiting:
            self._chunks.append(batching.join(*self._waiting))
            self._waiting = []
        return tuple(self._chunks)


def _take(chunks: tuple[Any, ...], rows: tf.Tensor) -> Any:
    """Gathers rows from the chunks, as if they were one block."""
    if len(chunks) == 1:
        return batching.take(chunks[0], rows)
    sizes = [tf.nest.flatten(chunk)[0].shape[0] for chunk in chunks]
    starts = np.cumsum([0, *sizes[:-1]])
    chunk_of_row = tf.searchsorted(tf.constant(starts), rows, side="right") - 1
    indices = tf.dynamic_partition(tf.range(tf.size(rows)), chunk_of_row, len(starts))
    parts = [
        batching.take(chunk, tf.gather(rows, at) - start)
        for chunk, at, start in zip(chunks, indices, starts, strict=True)
    ]
    return batching.take(batching.join(*parts), tf.math.invert_permutation(tf.concat(indices, 0)))


def _hashes(block: Any, seed: int) -> np.ndarray:
    """Hashes each element. A dict hashes as its tf.Example does, so Oversampler copies the same."""
    flat = isinstance(block, Mapping) and not any(map(tf.nest.is_nested, block.values()))
    parts = block.items() if flat else enumerate(tf.nest.flatten(block))
    rows = int(batching.count(block))
    columns = {str(name): to_column(str(name), part, rows) for name, part in parts}
    return hash_rows(Table(rows, columns), seed)


def _resampled(
    hashes: np.ndarray, labels: list[tf.Tensor], options: RebalanceOptions
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the index of each copy's element, in a seeded order, and each element's weight."""
    names, codes = classes_of("label", to_column("label", tf.concat(labels, 0), len(hashes)))
    found = dict(zip(names, np.bincount(codes[codes >= 0]).tolist(), strict=True))
    # The last entry is for elements without a class, whose code is -1.
    before = np.array([*found.values(), 1])
    after = np.array([*class_targets(found, options).values(), 1])

    by_hash = np.argsort(hashes, kind="stable")
    ordered = codes[by_hash]
    ranks = tf.constant(ranks_within(ordered))
    copies = copies_by_rank(ranks, tf.constant(before[ordered]), tf.constant(after[ordered]))
    random = np.random.default_rng(options.seed % 2**64)
    weights = class_weights(before, after).astype(np.float32)[codes]
    return tf.constant(random.permutation(np.repeat(by_hash, copies.numpy()))), tf.constant(weights)


def _rebalance_stream(
    dataset: tf.data.Dataset, label: Callable[..., Any], options: RebalanceOptions
) -> tf.data.Dataset:
    stacker = batching.Stacker(dataset)

    def one_label(*arguments: Any) -> Any:
        found = tf.convert_to_tensor(label(*arguments))
        return tf.reshape(found, []) if found.shape.rank is None else found

    blocks = stacker.blocks_with(one_label).prefetch(1)
    given = batching.cardinality(dataset)
    endless = given == tf.data.INFINITE_CARDINALITY
    ranker = _ClassRanker(options, blocks.element_spec[1], endless=endless)
    if 0 <= given < ranker.elements_before:
        raise DataError(
            f"class_counts add up to {ranker.elements_before:,}, but there are {given:,} elements."
        )

    # An empty block marks the end, where the counts are checked.
    end = tf.data.Dataset.from_tensors(batching.empty_block(blocks.element_spec))
    counted = batching.scan(blocks.concatenate(end), ranker.start(), ranker.step)
    copies = repeated(counted, stacker.size)
    elements = (stacker.unbatch_with if options.weights else stacker.unbatch)(copies)
    elements = elements.shuffle(options.buffer_size, options.seed, options.reshuffle_each_iteration)
    if given >= 0:  # What class_counts leaves out has no class, and passes once.
        given += ranker.elements_after - ranker.elements_before
    elif not ranker.may_lack_a_class and given == tf.data.UNKNOWN_CARDINALITY:
        given = ranker.elements_after
    return batching.with_cardinality(elements, given)


class _ClassRanker:
    """Ranks each element within its class as it arrives, which decides its number of copies.

    Its arrays have a last entry for elements without a class.
    """

    def __init__(self, options: RebalanceOptions, labels: tf.TensorSpec, endless: bool) -> None:
        is_dense = isinstance(labels, tf.TensorSpec)
        if not is_dense or labels.shape[1:].num_elements() not in (1, None):
            raise DataError(
                f"label should return one value, not {labels}. Rebalance before batch()."
            )
        before = {name: count for name, count in (options.class_counts or {}).items() if count}
        after = class_targets(before, options)
        self.elements_before, self.elements_after = sum(before.values()), sum(after.values())
        self.may_lack_a_class = labels.dtype == tf.string or labels.dtype.is_floating
        self._classes = _as_labels(list(before), labels.dtype)
        self._before = np.array([*before.values(), 1])
        self._after = np.array([*after.values(), 1])
        self._endless, self._weighs = endless, options.weights
        random = np.random.default_rng(options.seed % 2**64)
        self._stride = np.array([_coprime(count, random) for count in self._before.tolist()])
        self._offset = random.integers(self._before)

    def start(self) -> tf.Tensor:
        """Returns the scan's first state: the number of elements seen in each class."""
        return tf.zeros([len(self._before)], tf.int64)

    def step(self, seen: tf.Tensor, pair: Any) -> tuple[tf.Tensor, Any]:
        block, labels = pair
        code = self._codes(tf.reshape(labels, [tf.shape(labels)[0]]))
        order = batching.stable_argsort(code)
        begins = batching.key_changes(tf.gather(code, order))[: tf.size(code)]
        in_block = positions_in_runs(begins)
        rank = tf.gather(seen, code) + tf.gather(in_block, tf.math.invert_permutation(order))
        seen += tf.math.unsorted_segment_sum(tf.ones_like(code), code, len(self._before))

        # A seeded permutation of the ranks, or data with a period would be sampled in step with it.
        before, after, stride, offset = (
            tf.gather(by_class, code)
            for by_class in (self._before, self._after, self._stride, self._offset)
        )
        copies = copies_by_rank((rank % before * stride + offset) % before, before, after)
        if not self._endless:
            copies = self._checked(copies, seen[:-1], at_end=tf.size(code) == 0)
        if self._weighs:
            weights = class_weights(self._before, self._after).astype(np.float32)
            block = block, tf.gather(weights, code)
        return seen, (block, copies)

    def _codes(self, labels: tf.Tensor) -> tf.Tensor:
        """Returns the index of each label's class."""
        classes = len(self._classes)
        if labels.dtype == tf.string:
            values, missing = labels, labels == ""
        elif labels.dtype.is_floating:
            values, missing = tf.cast(labels, tf.float64) + 0.0, tf.math.is_nan(labels)
        else:
            values, missing = tf.cast(labels, tf.int64), tf.zeros_like(labels, tf.bool)
        code = batching.key_numbers(
            tf.concat([tf.constant(self._classes, values.dtype), values], 0)
        )
        code = code[classes:]
        unknown = (code >= classes) & ~missing
        return asserted(
            tf.minimum(code, classes), unknown, _UNKNOWN_CLASS, first_where(values, unknown)
        )

    def _checked(self, result: tf.Tensor, seen: tf.Tensor, at_end: tf.Tensor) -> tf.Tensor:
        stated = tf.constant(self._before[:-1])
        wrong = (seen > stated) | (at_end & (seen < stated))
        culprit = (first_where(part, wrong) for part in (self._classes, stated, seen))
        return asserted(result, wrong, _WRONG, *culprit)


def _as_labels(names: list[str], dtype: tf.DType) -> list[Any]:
    if dtype == tf.string:
        return names
    try:
        return [int(name) for name in names]
    except ValueError:
        raise DataError(
            f"label returns {dtype.name}, so class_counts should name whole numbers, not "
            f"{listed(names)}."
        ) from None


def _coprime(count: int, random: np.random.Generator) -> int:
    """Draws a stride that visits each of `count` ranks once, and keeps products within int64."""
    stride = int(random.integers(min(count, 2**62 // count))) + 1
    while math.gcd(stride, count) > 1:
        stride -= 1
    return stride
