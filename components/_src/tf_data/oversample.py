"""`data.oversample`, which repeats each element as often as a function says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.base import Options, Positive
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.graph import asserted, first_where, without_autograph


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
