from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.signatures import explains_wrong_calls, options_among
from tfx_sequences._src.options.window import StreamOptions
from tfx_sequences._src.tf_data import batching, sparse
from tfx_sequences._src.tf_data.cutting import InterleavedCutter, RunCutter


@explains_wrong_calls("window")
def window(
    dataset: tf.data.Dataset,
    length: int,
    *,
    key: Callable[..., Any] | None = None,
    time: Callable[..., Any] | None = None,
    max_gap: float | None = None,
    shift: int = 1,
    dilation: int = 1,
    horizon: int = 0,
    lead: int = 0,
    interleaved: bool = False,
    max_keys: int = 100_000,
    read_ahead: int | None = None,
) -> tf.data.Dataset:
    """Windows of `length` elements, in arrival order. Every component gains a first axis.

    No window spans a change of `key(element)` or a gap, and the shift starts afresh after each.
    Elements that differ in shape give ragged windows.

    Args:
        dataset: Rows, already in order.
        length: History rows in a window.
        key: Returns a tensor, or a tuple or dict of them, that names an element's sequence.
        time: Returns a number that rises within a sequence. One that does not is an error.
        max_gap: A longer step in `time` is a gap, which no window crosses.
        shift: Rows from one window to the next.
        dilation: Rows from one history row to the next.
        horizon: Rows ahead. Above 0, each window is a pair: `(history, future)`.
        lead: Rows skipped between the history and the horizon.
        interleaved: Keys come in any mixture. The newest rows of each are held.
        max_keys: With `interleaved`, more distinct keys are an error.
        read_ahead: The most elements that a window waits for: 1 for a live stream. By default a few
            thousand, which is much faster.
    """
    with prefixed("window"):
        options = StreamOptions.parse(options_among(StreamOptions, locals()))
        options.check_functions(key, time)

        def key_and_time(*arguments: Any) -> tuple[Any, Any]:
            return key(*arguments) if key else 0, _one_number(time(*arguments)) if time else 0

        spec = dataset.element_spec
        if any(part.shape.rank is None for part in tf.nest.flatten(spec)):
            raise DataError(
                "the elements have an unknown rank. Give them one, with from_generator's "
                "output_signature or with tf.ensure_shape."
            )
        windows_per_row = -(-(options.length + options.horizon) // options.shift)
        size = batching.block_size(spec, windows_per_row)
        size = min(size, options.read_ahead or size)
        blocks = batching.blocks_with(dataset, key_and_time, size, _stacked)
        _check_results(*blocks.element_spec[1])

    if options.read_ahead is None:
        blocks = blocks.prefetch(1)
    kind = InterleavedCutter if options.interleaved else RunCutter
    cutter = kind(options, blocks.element_spec, has_key=bool(key), has_time=bool(time))
    windows = batching.scan(blocks, cutter.start(), cutter.step).unbatch()
    if sparse.is_in(spec):
        windows = batching.mapped(windows, lambda window: _unpacked(window, spec, options))

    rows = batching.cardinality(dataset)
    if key or options.max_gap:
        return windows
    return batching.with_cardinality(windows, rows if rows < 0 else cutter.shape.count(rows))


def _one_number(time: Any) -> tf.Tensor:
    """A feature of an example is a list of one."""
    time = tf.convert_to_tensor(time)
    return tf.reshape(time, []) if time.shape.num_elements() in (1, None) else time


def _check_results(keys: Any, spec: tf.TensorSpec) -> None:
    """Takes the specs of blocks of keys and of times."""
    if not all(isinstance(part, tf.TensorSpec) for part in tf.nest.flatten(keys)):
        raise DataError("key should return a fixed shape. If the rows are batched, unbatch them.")
    if spec.dtype == tf.string:
        raise DataError(
            "time returns text, which cannot be read as a time inside a graph. Return a number, "
            "such as seconds since 1970, or use SequenceWindower."
        )
    if spec.shape.rank != 1 or not (spec.dtype.is_integer or spec.dtype.is_floating):
        found = f"{spec.dtype.name} of shape {spec.shape[1:]}"
        raise DataError(f"time should return one number, not {found}.")


def _stacked(pairs: tf.data.Dataset, size: int) -> tf.data.Dataset:
    if sparse.is_in(pairs.element_spec):
        pairs = batching.mapped(pairs, sparse.packed)
    return pairs.ragged_batch(size)


def _unpacked(window: Any, spec: Any, options: StreamOptions) -> Any:
    if not options.horizon:
        return sparse.unpacked(window, spec, options.length)
    history, future = window
    return (
        sparse.unpacked(history, spec, options.length),
        sparse.unpacked(future, spec, options.horizon),
    )
