from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.base import Options, Positive
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.checks import asserted, first_where
from tfx_sequences._src.tf_ops.tracing import without_autograph


class _Mix(Options):
    mix: Positive


def oversample(
    dataset: tf.data.Dataset, repeats: Callable[..., Any], *, mix: int = 1
) -> tf.data.Dataset:
    """Gives each element `repeats(element)` times. Copies are made as they are read.

    Args:
        dataset: Any elements.
        repeats: Returns a whole number, 0 or more.
        mix: Take turns among this many elements, in the order of `interleave(..., mix, 1)`.
    """
    with prefixed("oversample"):
        mix = _Mix.parse({"mix": mix}).mix
        size, stacker = (
            batching.block_size(dataset.element_spec),
            batching.Stacker(dataset.element_spec),
        )
        blocks = batching.blocks_with(dataset, repeats, size, stacker.batch)
        spec = blocks.element_spec[1]
        if not isinstance(spec, tf.TensorSpec) or spec.dtype == tf.string:
            raise DataError(f"repeats should return one number, not {spec}.")
    blocks = batching.mapped(blocks, lambda pair: (pair[0], _checked(pair[1]))).prefetch(1)
    return stacker.unbatch(_in_turns(blocks, mix, size) if mix > 1 else repeated(blocks, size))


def repeated(blocks: tf.data.Dataset, size: int) -> tf.data.Dataset:
    """From `(block, counts)`: blocks of up to `size` copies."""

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


def _checked(counts: tf.Tensor) -> tf.Tensor:
    counts = tf.reshape(counts, [tf.shape(counts)[0]])
    whole = tf.cast(counts, tf.int64)
    wrong = (whole < 0) | (tf.cast(whole, counts.dtype) != counts)
    message = "oversample: repeats should be a whole number, 0 or more, but is"
    return asserted(whole, wrong, message, first_where(counts, wrong))


def _in_turns(blocks: tf.data.Dataset, mix: int, size: int) -> tf.data.Dataset:
    """Blocks of copies, in the order that `interleave` gives.

    Tick `t` belongs to slot `t % mix`. An element takes the slot that is free first, gives a copy
    at each of its ticks, and idles for one more, as `interleave` does on finding it exhausted.
    """
    nothing = batching.empty_block(blocks.element_spec)

    def schedule(state: Any, item: Any) -> Any:
        (held, held_counts), held_starts, free, since = state
        (block, counts), is_last = item
        free, starts = _seat(counts, free, mix)
        pool, starts = (
            batching.join((held, held_counts), (block, counts)),
            tf.concat([held_starts, starts], 0),
        )
        until = tf.where(is_last, tf.reduce_max(free), tf.reduce_min(free))
        unfinished = tf.where(starts + pool[1] * mix > until)[:, 0]
        state = batching.take(pool, unfinished), tf.gather(starts, unfinished), free, until
        return state, (pool, starts, since, until)

    @without_autograph
    def copies(pool: Any, starts: tf.Tensor, since: tf.Tensor, until: tf.Tensor) -> Any:
        # Sorted by slot, then by start, each tick's element is the last that has begun.
        stride = tf.maximum(tf.reduce_max(starts), until) + 1
        order = tf.argsort(starts % mix * stride + starts)
        keys = tf.gather(starts % mix * stride + starts, order)

        def at(ticks: tf.Tensor) -> Any:
            place = tf.searchsorted(keys, ticks % mix * stride + ticks, side="right") - 1
            ticks, element = ticks[place >= 0], tf.gather(order, place[place >= 0])
            age = ticks - tf.gather(starts, element)
            busy = (age >= 0) & (age % mix == 0) & (age < tf.gather(pool[1], element) * mix)
            return batching.take(pool[0], element[busy])

        return batching.in_steps(at, since, until, size)

    items = batching.mapped(blocks, lambda item: (item, False))
    items = items.concatenate(tf.data.Dataset.from_tensors((nothing, True)))
    start = nothing, tf.zeros([0], tf.int64), tf.range(mix, dtype=tf.int64), tf.zeros([], tf.int64)
    return batching.scan(items, start, schedule).flat_map(copies)


def _seat(counts: tf.Tensor, free: tf.Tensor, mix: int) -> tuple[tf.Tensor, tf.Tensor]:
    """When each slot is free after these elements, and the tick at which each element starts."""

    def seat(state: Any, count: tf.Tensor) -> Any:
        start = tf.reduce_min(state[0])
        return tf.where(state[0] == start, start + (count + 1) * mix, state[0]), start

    # One element more makes the scan work on none, and is left out again.
    frees, starts = tf.scan(seat, tf.concat([counts, [0]], 0), (free, tf.zeros([], tf.int64)))
    return tf.concat([[free], frees], 0)[-2], starts[:-1]
