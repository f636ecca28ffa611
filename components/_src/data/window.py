from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfx_sequences._src.data import batching
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.ops.window import WindowShape, positions_in_runs
from tfx_sequences._src.options.window import StrideOptions


def window(
    dataset: tf.data.Dataset,
    length: int,
    *,
    key: Callable[..., Any] | None = None,
    shift: int = 1,
    dilation: int = 1,
) -> tf.data.Dataset:
    """Windows of `length` elements, in arrival order. Every component gains a first axis.

    No window spans a change of `key(element)`, and the shift starts afresh after each. Elements
    that differ in shape give ragged windows.

    Args:
        dataset: Rows, already in order.
        length: History rows in a window.
        key: Returns a tensor, or a tuple or dict of them, that names an element's sequence.
        shift: Rows from one window to the next.
        dilation: Rows from one history row to the next.
    """
    with prefixed("window"):
        options = StrideOptions.parse({"length": length, "shift": shift, "dilation": dilation})
    shape = WindowShape(**options.model_dump())
    size = batching.block_size(dataset.element_spec, -(-shape.length // shape.shift))
    blocks = batching.blocks_with(dataset, key or _one_key, size, tf.data.Dataset.ragged_batch)
    rows_spec, keys_spec = blocks.element_spec

    start = batching.empty_block(rows_spec), batching.empty_block(keys_spec), tf.zeros([], tf.int64)

    @tf.autograph.experimental.do_not_convert  # Converting it takes longer than small jobs do.
    def step(state: Any, block: Any) -> Any:
        earlier, last_key, rows_before = tf.nest.pack_sequence_as(start, state, True)
        rows, keys = batching.join((earlier, last_key), block)
        position = positions_in_runs(_changes(keys)[_count(last_key) :], rows_before)
        # With align="start" and no padding, a run's length does not matter.
        ends = tf.where(shape.is_end(position, position + 1))[:, 0] + _count(earlier)
        held = tf.range(tf.maximum(_count(rows) - (shape.span - 1), 0), _count(rows))
        state = batching.take(rows, held), batching.take(keys, [_count(keys) - 1]), position[-1] + 1
        return _tensors_of(state), batching.take(rows, shape.history_rows(ends))

    return blocks.scan(_tensors_of(start), step).unbatch()


def _tensors_of(state: Any) -> tuple[tf.Tensor, ...]:
    """`scan` cannot carry a ragged tensor, but can carry its parts."""
    return tuple(tf.nest.flatten(state, expand_composites=True))


def _one_key(*element: Any) -> int:
    return 0


def _count(block: Any) -> tf.Tensor:
    part = tf.nest.flatten(block)[0]
    return (
        part.nrows(tf.int64) if isinstance(part, tf.RaggedTensor) else tf.shape(part, tf.int64)[0]
    )


def _changes(keys: Any) -> tf.Tensor:
    """Whether each key differs from the one before it. The first does."""
    differs = [
        tf.reduce_any(part[1:] != part[:-1], axis=list(range(1, part.shape.rank)))
        for part in tf.nest.flatten(keys)
    ]
    return tf.concat([[True], tf.reduce_any(differs, axis=0)], axis=0)
