"""`data.oversample`, which repeats elements, and `data.rebalance`, which evens out classes."""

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
from tfx_sequences._src.options.base import Options, Positive
from tfx_sequences._src.options.resample import RebalanceOptions
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.graph import asserted, first_where, without_autograph
from tfx_sequences._src.tf_ops.resample import class_targets, class_weights, copies_by_rank
from tfx_sequences._src.tf_ops.window import positions_in_runs


class _MixOption(Options):
    mix: Positive


@without_autograph
def oversample(
    dataset: tf.data.Dataset, repeats: Callable[..., Any], *, mix: int = 1
) -> tf.data.Dataset:
    """Repeats each element `repeats(element)` times. Copies are made as they are read.

    Args:
        dataset: Any elements. It may be endless.
        repeats: Returns a whole number, 0 or more. Any other value is an error when it is read.
        mix: Takes turns among this many elements, in the order of `interleave(..., mix, 1)`.
            That is slower.

    Returns:
        The copies, with the element spec of `dataset`.
    """
    with prefixed("oversample"):
        mix = _MixOption.parse({"mix": mix}).mix
        stacker = batching.Stacker(dataset)
        blocks = stacker.blocks_with(repeats)
        spec = blocks.element_spec[1]
        if not isinstance(spec, tf.TensorSpec) or spec.dtype == tf.string:
            raise DataError(f"repeats should return one number, not {spec}.")
    blocks = batching.mapped(blocks, lambda pair: (pair[0], _whole_counts(pair[1]))).prefetch(1)
    copies = _interleaved(blocks, mix, stacker.size) if mix > 1 else repeated(blocks, stacker.size)
    return stacker.unbatch(copies)


def repeated(blocks: tf.data.Dataset, size: int) -> tf.data.Dataset:
    """Turns `(block, counts)` into blocks of up to `size` copies."""

    @without_autograph
    def copies(block: Any, counts: tf.Tensor) -> tf.data.Dataset:
        ends = tf.cumsum(counts)
        return batching.in_steps(
            lambda at: batching.take(block, tf.searchsorted(ends, at, side="right")),
            0,
            tf.reduce_max(ends),
            size,
        )

    return blocks.flat_map(copies)


def _whole_counts(counts: tf.Tensor) -> tf.Tensor:
    counts = tf.reshape(counts, [tf.shape(counts)[0]])
    whole = tf.cast(counts, tf.int64)
    wrong = (whole < 0) | (tf.cast(whole, counts.dtype) != counts)
    message = "oversample: repeats should be a whole number, 0 or more, but is"
    return asserted(whole, wrong, message, first_where(counts, wrong))


def _interleaved(blocks: tf.data.Dataset, mix: int, size: int) -> tf.data.Dataset:
    """Turns `(block, counts)` into blocks of copies, in the order that `interleave` gives.

    Tick `t` belongs to slot `t % mix`. An element takes the slot that is free first, gives a copy
    at each of its ticks, and idles for one more, as `interleave` does on finding it exhausted.
    """
    nothing = batching.empty_block(blocks.element_spec)

    def schedule(state: Any, item: Any) -> Any:
        (held, held_counts), held_starts, free, since = state
        (block, counts), is_last = item
        free, starts = _assign_slots(counts, free, mix)
        pool = batching.join((held, held_counts), (block, counts))
        starts = tf.concat([held_starts, starts], axis=0)
        until = tf.where(is_last, tf.reduce_max(free), tf.reduce_min(free))
        unfinished = tf.where(starts + pool[1] * mix > until)[:, 0]
        state = batching.take(pool, unfinished), tf.gather(starts, unfinished), free, until
        return state, (pool, starts, since, until)

    @without_autograph
    def copies(pool: Any, starts: tf.Tensor, since: tf.Tensor, until: tf.Tensor) -> Any:
        # Sorted by slot, then by start, each tick's element is the last that has begun.
        stride = tf.maximum(tf.reduce_max(starts), until) + 1
        keys = starts % mix * stride + starts
        order = tf.argsort(keys)
        keys = tf.gather(keys, order)

        def at(ticks: tf.Tensor) -> Any:
            index = tf.searchsorted(keys, ticks % mix * stride + ticks, side="right") - 1
            ticks, element = ticks[index >= 0], tf.gather(order, index[index >= 0])
            age = ticks - tf.gather(starts, element)
            busy = (age >= 0) & (age % mix == 0) & (age < tf.gather(pool[1], element) * mix)
            return batching.take(pool[0], element[busy])

        return batching.in_steps(at, since, until, size)

    items = batching.mapped(blocks, lambda item: (item, False))
    items = items.concatenate(tf.data.Dataset.from_tensors((nothing, True)))
    start = nothing, tf.zeros([0], tf.int64), tf.range(mix, dtype=tf.int64), tf.zeros([], tf.int64)
    return batching.scan(items, start, schedule).flat_map(copies)


def _assign_slots(counts: tf.Tensor, free: tf.Tensor, mix: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns when each slot is free after these elements, and the tick at which each starts."""

    def assign(state: Any, count: tf.Tensor) -> Any:
        start = tf.reduce_min(state[0])
        return tf.where(state[0] == start, start + (count + 1) * mix, state[0]), start

    # tf.scan needs at least one element, so one is appended and its result is dropped.
    frees, starts = tf.scan(assign, tf.concat([counts, [0]], 0), (free, tf.zeros([], tf.int64)))
    return tf.concat([[free], frees], 0)[-2], starts[:-1]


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
    chunks, waiting, labels, hashes = [], [], [], []
    for block, block_labels in blocks:
        waiting.append(block)
        labels.append(block_labels)
        hashes.append(_hashes(block, options.seed))
        # Blocks are joined into a few chunks. Joining them all at once would hold them twice.
        if len(waiting) >= max(_LEAST_BLOCKS_PER_CHUNK, len(labels) // _CHUNK_SHARE):
            chunks.append(batching.join(*waiting))
            waiting.clear()
    if waiting:
        chunks.append(batching.join(*waiting))
        waiting.clear()
    if not labels:
        weigh = options.weights
        return batching.mapped(dataset, lambda e: batching.extended(e, 1.0) if weigh else e)
    rows, weights = _resampled(np.concatenate(hashes), labels, options)
    # Making an iterator copies plain tensors for a moment, but not those inside an Optional.
    held = tf.experimental.Optional.from_value(tuple(chunks))

    def in_order(rows: tf.Tensor) -> tf.data.Dataset:
        total = tf.size(rows, tf.int64)
        return batching.in_steps(lambda at: tf.gather(rows, at), 0, total, stacker.size)

    @without_autograph
    def shuffled(seed: tf.Tensor) -> tf.data.Dataset:
        draws = tf.random.stateless_uniform(rows.shape, [seed, 0], dtype=tf.float64)
        return in_order(tf.gather(rows, tf.argsort(draws)))

    def block_of(chosen: tf.Tensor) -> Any:
        block = _take(held.get_value(), chosen)
        return (block, tf.gather(weights, chosen)) if options.weights else block

    if options.reshuffle_each_iteration:
        seeds = tf.data.Dataset.random(options.seed, rerandomize_each_iteration=True)
        order = seeds.take(1).flat_map(shuffled)
    else:
        order = in_order(rows)
    elements = stacker.unbatch(batching.mapped(order, block_of), weighted=options.weights)
    return batching.with_cardinality(elements, len(rows))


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
    before, after, weights = _by_class(found, options)

    by_hash = np.argsort(hashes, kind="stable")
    ordered = codes[by_hash]
    ranks = tf.constant(ranks_within(ordered))
    copies = copies_by_rank(ranks, tf.constant(before[ordered]), tf.constant(after[ordered]))
    random = np.random.default_rng(options.seed % 2**64)
    rows = random.permutation(np.repeat(by_hash, copies.numpy()))
    return tf.constant(rows), tf.constant(weights[codes])


def _by_class(found: Mapping[str, int], options: RebalanceOptions) -> tuple[np.ndarray, ...]:
    """Returns each class's counts before and after resampling, and its weight.

    The last entry of each array is for elements without a class, which come once.
    """
    before = np.array([*found.values(), 1])
    after = np.array([*class_targets(found, options).values(), 1])
    return before, after, class_weights(before, after).astype(np.float32)


def _rebalance_stream(
    dataset: tf.data.Dataset, label: Callable[..., Any], options: RebalanceOptions
) -> tf.data.Dataset:
    stacker = batching.Stacker(dataset)

    def one_label(*arguments: Any) -> Any:
        found = tf.convert_to_tensor(label(*arguments))
        return tf.reshape(found, []) if found.shape.rank is None else found

    blocks = stacker.blocks_with(one_label).prefetch(1)
    labels = blocks.element_spec[1]
    if not isinstance(labels, tf.TensorSpec) or labels.shape[1:].num_elements() not in (1, None):
        raise DataError(f"label should return one value, not {labels}. Rebalance before batch().")
    stated = {name: count for name, count in (options.class_counts or {}).items() if count}
    total, given = sum(stated.values()), batching.cardinality(dataset)
    if 0 <= given < total:
        raise DataError(f"class_counts add up to {total:,}, but there are {given:,} elements.")

    counted = _with_copies(blocks, stated, options, endless=given == tf.data.INFINITE_CARDINALITY)
    elements = stacker.unbatch(repeated(counted, stacker.size), weighted=options.weights)
    elements = elements.shuffle(options.buffer_size, options.seed, options.reshuffle_each_iteration)
    may_lack_a_class = labels.dtype == tf.string or labels.dtype.is_floating
    if given == tf.data.UNKNOWN_CARDINALITY and not may_lack_a_class:
        given = total
    if given >= 0:  # What class_counts leaves out has no class, and passes once.
        given += sum(class_targets(stated, options).values()) - total
    return batching.with_cardinality(elements, given)


def _with_copies(
    blocks: tf.data.Dataset, stated: Mapping[str, int], options: RebalanceOptions, endless: bool
) -> tf.data.Dataset:
    """Turns `(block, labels)` into `(block, copies)`, by each element's rank within its class."""
    classes = _as_labels(list(stated), blocks.element_spec[1].dtype)
    before, after, weights = _by_class(stated, options)
    # The ranks are permuted, or data with a period would be sampled in step with it.
    random = np.random.default_rng(options.seed % 2**64)
    strides = np.array([_coprime(count, random) for count in before.tolist()])
    offsets = random.integers(before)

    def step(seen: tf.Tensor, pair: Any) -> tuple[tf.Tensor, Any]:
        block, labels = pair
        code = _class_indices(tf.reshape(labels, [tf.shape(labels)[0]]), classes)
        order = batching.stable_argsort(code)
        in_block = positions_in_runs(batching.key_changes(tf.gather(code, order))[: tf.size(code)])
        rank = tf.gather(seen, code) + tf.gather(in_block, tf.math.invert_permutation(order))
        seen += tf.math.unsorted_segment_sum(tf.ones_like(code), code, len(before))
        size, target, stride, offset = batching.take((before, after, strides, offsets), code)
        copies = copies_by_rank((rank % size * stride + offset) % size, size, target)
        if not endless:
            wrong = ((seen > before) | ((seen < before) & (tf.size(code) == 0)))[:-1]
            culprit = (first_where(part, wrong) for part in (classes, before, seen))
            copies = asserted(copies, wrong, _WRONG, *culprit)
        return seen, ((block, tf.gather(weights, code)) if options.weights else block, copies)

    # An empty block marks the end, where the counts are checked.
    end = tf.data.Dataset.from_tensors(batching.empty_block(blocks.element_spec))
    return batching.scan(blocks.concatenate(end), tf.zeros([len(before)], tf.int64), step)


def _class_indices(labels: tf.Tensor, classes: list[Any]) -> tf.Tensor:
    """Returns the index of each label's class, or `len(classes)` if the label is missing."""
    if labels.dtype == tf.string:
        values, missing = labels, labels == ""
    elif labels.dtype.is_floating:
        values, missing = tf.cast(labels, tf.float64) + 0.0, tf.math.is_nan(labels)
    else:
        values, missing = tf.cast(labels, tf.int64), tf.zeros_like(labels, tf.bool)
    known = tf.constant(classes, values.dtype)
    code = batching.key_numbers(tf.concat([known, values], 0))[len(classes) :]
    unknown = (code >= len(classes)) & ~missing
    code = asserted(code, unknown, _UNKNOWN_CLASS, first_where(values, unknown))
    return tf.minimum(code, len(classes))


def _as_labels(names: list[str], dtype: tf.DType) -> list[Any]:
    try:
        return names if dtype == tf.string else [int(name) for name in names]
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
