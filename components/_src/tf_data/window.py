"""`data.window`, which cuts windows from a stream of rows that are already in order.

A `Dataset.scan` runs over blocks of rows. Each step joins the new block to the rows that it still
holds, cuts the windows that end in the new rows, and keeps the rows that later windows need.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed, prefixed
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import (
    MASK,
    TIME_DELTA,
    DatasetWindowOptions,
    StreamShort,
    WindowOptions,
)
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.graph import asserted, first_where, warned, without_autograph
from tfx_sequences._src.tf_ops.window import (
    WindowShape,
    is_float_gap,
    is_integer_gap,
    positions_in_runs,
)

_SHORT_KEYS_REMEMBERED = 4096
_KEY_CAME_BACK = (
    "window: a key came back after too few rows for a window, and each change of key starts a new "
    "sequence. If the sequences' rows take turns, pass interleaved=True. The key is "
)
_NOT_RISING = (
    "window: time should rise within a sequence. Sort the rows and drop repeated times, or pass "
    "key to tell sequences apart.{} It does not rise between these two:"
)
_ROUNDING = " Large times need int64 or float64, since float32 rounds them."
_GAPS_TO_WARN_OF = 100
_ONLY_GAPS = "window: every step is a gap. max_gap is in the unit of time, whose least step is "


@without_autograph
@explains_wrong_calls("window", fuller=WindowOptions)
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
    short: StreamShort = "drop",
    min_length: int = 1,
    lookback: float | None = None,
    time_deltas: bool = False,
    interleaved: bool = False,
    max_keys: int = 100_000,
    read_ahead: int | None = None,
) -> tf.data.Dataset:
    """Cuts windows of `length` elements, in arrival order. Every component gains a first axis.

    No window spans a change of `key(element)` or a gap, and the shift starts afresh after each.
    Elements that differ in shape give ragged windows, and sparse ones give sparse windows.
    The options that are not explained here are those of
    [`SequenceWindower`][tfx_sequences.SequenceWindower]. Labels, categories and splits need that
    component.

    Args:
        dataset: The rows, already in order. Nothing is sorted.
        key: Returns a tensor, or a tuple or dict of them, that names an element's sequence.
        time: Returns a number. It is an error if that does not rise within a sequence.
        max_gap: A longer step in `time` is a gap. It is a number in the same unit.
        horizon: The number of future rows. Above 0, each window is a pair `(history, future)`.
        short: `"prefixes"` gives a window at every row, padded on the left. The elements must then
            be dicts of dense tensors, as for `lookback` and `time_deltas`. The history gains the
            key `window_mask` or `time_delta`.
        lookback: A history row more than this before the last one, in `time`, becomes padding.
        interleaved: Allows the sequences' rows to be mixed. The newest rows of each are held.
        max_keys: With `interleaved`, more distinct keys are an error.
        read_ahead: The most elements that a window waits for. Pass 1 for a live stream. The
            default of a few thousand is much faster.

    Returns:
        The windows. Without `key` and `max_gap`, their cardinality is known if the input's is.
    """
    with prefixed("window"):
        options = DatasetWindowOptions.from_arguments(locals())
        options.check_functions(key, time)

        def key_and_time(*arguments: Any) -> tuple[Any, Any]:
            zero = tf.constant(0, tf.int32)
            return key(*arguments) if key else zero, _one_number(time(*arguments)) if time else zero

        spec = dataset.element_spec
        if any(part.shape.rank is None for part in tf.nest.flatten(spec)):
            raise DataError(
                "the elements have an unknown rank. Give them one, with from_generator's "
                "output_signature or with tf.ensure_shape."
            )
        _check_added_features(spec, options)
        windows_per_row = -(-(options.length + options.horizon) // options.shift)
        size = batching.block_size(spec, windows_per_row)
        size = min(size, options.read_ahead or size)
        blocks = batching.blocks_with(dataset, key_and_time, size, _stack)
        _check_results(*blocks.element_spec[1])

    if options.read_ahead is None:
        blocks = blocks.prefetch(1)
    scan_class = _InterleavedScan if options.interleaved else _ConsecutiveScan
    scan = scan_class(options, blocks.element_spec, has_key=bool(key), has_time=bool(time))
    windows = batching.scan(blocks, scan.start(), scan.step).unbatch()
    if _has_sparse(spec):
        specs = (spec, spec) if options.horizon else spec
        windows = batching.mapped(windows, lambda one: tf.nest.map_structure(_unpack, one, specs))

    if key or options.max_gap or (options.lookback and options.min_length > 1):
        return windows
    rows = batching.cardinality(dataset)
    return batching.with_cardinality(windows, rows if rows < 0 else scan.shape.count(rows))


def _one_number(time: Any) -> tf.Tensor:
    """Unwraps a list of one number, which is how an example's feature holds a time."""
    time = tf.convert_to_tensor(time)
    return tf.reshape(time, []) if time.shape.num_elements() in (1, None) else time


def _check_added_features(spec: Any, options: DatasetWindowOptions) -> None:
    """Refuses elements that cannot be padded, or that have no room for a mask or a time delta."""
    added = [MASK] * options.has_padding + [TIME_DELTA] * options.time_deltas
    if not added:
        return
    if not isinstance(spec, dict) or (options.has_padding and not batching.is_uniform(spec)):
        raise DataError(
            f"to add {listed(added)}, the elements must be dicts, and to be padded their tensors "
            "must have fixed shapes. Map them to such dicts first."
        )
    if taken := spec.keys() & added:
        raise DataError(f"the elements have {listed(taken)} already. Rename it.")


def _check_results(keys: Any, spec: tf.TensorSpec) -> None:
    """Checks what `key` and `time` return, given the specs of blocks of their results."""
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


def _has_sparse(spec: Any) -> bool:
    return any(isinstance(part, tf.SparseTensorSpec) for part in tf.nest.flatten(spec))


def _stack(pairs: tf.data.Dataset, size: int) -> tf.data.Dataset:
    """Batches uneven elements. Sparse components become strings, which can be gathered."""

    def pack(part: Any) -> Any:
        return tf.io.serialize_sparse(part) if isinstance(part, tf.SparseTensor) else part

    if _has_sparse(pairs.element_spec):
        pairs = batching.mapped(pairs, lambda pair: tf.nest.map_structure(pack, pair))
    return pairs.ragged_batch(size)


def _unpack(part: Any, row_spec: Any) -> Any:
    """Turns the strings that `_stack` made back into a window's sparse component."""
    if not isinstance(row_spec, tf.SparseTensorSpec):
        return part
    restored = tf.io.deserialize_many_sparse(part, row_spec.dtype)
    restored.set_shape(part.shape[:1].concatenate(row_spec.shape))
    return restored


class _RowBlock(NamedTuple):
    """A block of rows, with each row's sequence, time and position.

    Attributes:
        sequence: The key, or a number that stands for it.
        position: The index in its run. It is 0 until the row has been through a step.
    """

    elements: Any
    sequence: Any
    time: tf.Tensor
    position: tf.Tensor


class _WindowScan:
    """The part of the scan that both orders of rows share. Blocks are `(rows, (keys, times))`."""

    def __init__(
        self, options: DatasetWindowOptions, spec: Any, has_key: bool, has_time: bool
    ) -> None:
        self._options = options
        self._has_key, self._has_time = has_key, has_time
        self.shape = WindowShape.of(options, options.lead, options.horizon)
        # At least one row of each sequence is held, since it carries the position in the run.
        self._held = max(self.shape.reach, 1)
        self._no_elements, (self._no_keys, self._no_times) = batching.empty_block(spec)

    def start(self) -> tuple[_RowBlock, Any]:
        """Returns the first state, which has no rows and no keys."""
        no_numbers = tf.zeros([0], tf.int64)
        sequence = no_numbers if self._options.interleaved else self._no_keys
        return _RowBlock(self._no_elements, sequence, self._no_times, no_numbers), self._no_keys

    def _positions(self, begins: tf.Tensor, time: tf.Tensor, known: tf.Tensor) -> tf.Tensor:
        """Returns each sorted row's position in its run. `begins` marks where sequences start."""
        starts = begins | self._gaps(begins, time) if self._has_time else begins
        within = positions_in_runs(starts)
        first_of_run = tf.range(tf.size(within, tf.int64)) - within
        return within + tf.gather(known, first_of_run)

    def _gaps(self, begins: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Whether a gap lies before each row. It fails if the times are out of order."""
        wide = _wide(time)
        earlier, later, max_gap = wide[:-1], wide[1:], self._options.max_gap
        gaps = (
            _exceeded(earlier, later, max_gap, time.dtype) if max_gap else tf.zeros_like(begins[1:])
        )
        goes_on = ~begins[1:]
        wrong = goes_on & (later <= earlier)
        message = _NOT_RISING.format(_ROUNDING if time.dtype == tf.float32 else "")
        times = first_where(earlier, wrong), first_where(later, wrong)
        gaps = asserted(gaps, wrong, message, *times)
        if time.dtype.is_floating:
            gaps = asserted(gaps, tf.math.is_nan(wide), "window: a time is NaN. Drop such rows.")
        if max_gap:
            steps = tf.boolean_mask(later - earlier, goes_on)
            only_gaps = (tf.size(steps) >= _GAPS_TO_WARN_OF) & tf.reduce_all(gaps | ~goes_on)
            gaps = warned(gaps, only_gaps, _ONLY_GAPS, tf.reduce_min(steps))
        return tf.concat([[False], gaps], axis=0)

    def _windows(
        self, rows: _RowBlock, order: tf.Tensor, position: tf.Tensor, held: tf.Tensor
    ) -> Any:
        """Gathers the windows that end after the `held` rows. `order` sorts the rows."""
        # With align="start", and unless short="pad", a run's length does not matter.
        ends = tf.where(self.shape.is_end(position, position + 1) & (order >= held))[:, 0]
        if self._options.interleaved:
            ends = tf.gather(ends, tf.argsort(tf.gather(order, ends)))  # In order of arrival.
        places, time = self.shape.history_rows(ends), tf.gather(rows.time, order)
        if self._options.has_padding:
            real = self._is_real(places, ends - tf.gather(position, ends), time)
            enough = tf.math.count_nonzero(real, axis=1) >= self.shape.min_length
            ends, real = ends[enough], real[enough]
            places = tf.maximum(places[enough], 0)
        history = batching.take(rows.elements, tf.gather(order, places))
        if self._options.has_padding:
            history = tf.nest.map_structure(functools.partial(_padded, real), history)
            history[MASK] = tf.cast(real, tf.int64)
        if self._options.time_deltas:
            steps = tf.pad(tf.cast(_wide(time)[1:] - _wide(time)[:-1], tf.float32), [[1, 0]])
            deltas = tf.gather(tf.where(position > 0, steps, 0.0), places)
            history[TIME_DELTA] = (
                tf.where(real, deltas, 0.0) if self._options.has_padding else deltas
            )
        if not self.shape.horizon:
            return history
        return history, batching.take(rows.elements, tf.gather(order, self.shape.future_rows(ends)))

    def _is_real(self, places: tf.Tensor, run_starts: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Marks the `[windows, length]` history rows that lie in their run and in the lookback."""
        real, lookback = places >= run_starts[:, None], self._options.lookback
        if lookback is None:
            return real
        times = tf.gather(_wide(time), tf.maximum(places, 0))
        return real & ~_exceeded(times, times[:, -1:], lookback, time.dtype)


def _exceeded(earlier: tf.Tensor, later: tf.Tensor, step: float, stored_as: tf.DType) -> tf.Tensor:
    if stored_as.is_integer:
        return is_integer_gap(earlier, later, step)
    return is_float_gap(earlier, later, step, stored_as.name)


def _wide(time: tf.Tensor) -> tf.Tensor:
    return tf.cast(time, tf.int64 if time.dtype.is_integer else tf.float64)


def _padded(real: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
    """Puts NaN, 0 or empty text into the `[windows, length]` rows that are not `real`."""
    blank = (
        tf.constant(math.nan, part.dtype) if part.dtype.is_floating else tf.zeros([], part.dtype)
    )
    by_row = tf.reshape(real, [-1, part.shape[1], *[1] * (part.shape.rank - 2)])
    return tf.where(by_row, part, blank)


def _joined(held: _RowBlock, elements: Any, sequence: Any, time: tf.Tensor) -> _RowBlock:
    return batching.join(held, _RowBlock(elements, sequence, time, tf.zeros_like(time, tf.int64)))


class _ConsecutiveScan(_WindowScan):
    """Cuts sequences that come one after another.

    Its state is the last rows, and the keys of the latest sequences that were too short.
    """

    def step(self, state: tuple[_RowBlock, Any], block: Any) -> tuple[Any, Any]:
        (held, short_keys), (elements, (key, time)) = state, block
        rows, first_new = _joined(held, elements, key, time), batching.count(held.time)
        indices = tf.range(batching.count(rows.time))
        begins = batching.key_changes(rows.sequence)
        position = self._positions(begins, rows.time, rows.position)
        if self._has_key:
            begins &= indices >= first_new
            short_keys = self._warn_if_interleaved(short_keys, rows.sequence, begins, position)
        held = batching.take(rows._replace(position=position), indices[-self._held :])
        return (held, short_keys), self._windows(rows, indices, position, first_new)

    def _warn_if_interleaved(
        self, short_keys: Any, key: Any, begins: tf.Tensor, position: tf.Tensor
    ) -> Any:
        """Warns, once, if a key that was too short comes back. Returns the latest such keys."""
        begun = tf.where(begins[1:])[:, 0] + 1
        too_short = tf.gather(position, begun - 1) < self.shape.span - 1
        left_at = tf.boolean_mask(begun - 1, too_short)
        remembered = batching.count(short_keys)
        short_keys = batching.join(short_keys, batching.take(key, left_at))
        left_at = tf.concat([tf.zeros([remembered], tf.int64), left_at], axis=0)

        numbers = batching.key_numbers(batching.join(short_keys, batching.take(key, begun)))
        shorts = batching.count(left_at)
        first_left = tf.math.unsorted_segment_min(left_at, numbers[:shorts], tf.size(numbers))
        came_back = tf.gather(first_left, numbers[shorts:]) < begun
        culprit = tf.nest.flatten(batching.take(key, first_where(begun, came_back)))
        kept = tf.range(shorts)[-_SHORT_KEYS_REMEMBERED:]
        kept = warned(kept, tf.reduce_any(came_back), _KEY_CAME_BACK, *culprit)
        return batching.take(short_keys, kept)


class _InterleavedScan(_WindowScan):
    """Cuts sequences whose rows are mixed. Its state is each one's last rows, and all keys."""

    def step(self, state: tuple[_RowBlock, Any], block: Any) -> tuple[Any, Any]:
        (held, known_keys), (elements, (key, time)) = state, block
        known_keys, sequence = self._numbered(known_keys, key)
        rows, first_new = _joined(held, elements, sequence, time), batching.count(held.time)

        # Only the sequences that have new rows are sorted.
        new_rows = tf.math.unsorted_segment_sum(
            tf.ones_like(sequence), sequence, batching.count(known_keys)
        )
        is_active = tf.gather(new_rows > 0, rows.sequence)
        idle, active = tf.where(~is_active)[:, 0], tf.where(is_active)[:, 0]
        order = tf.gather(active, batching.stable_argsort(tf.gather(rows.sequence, active)))

        begins = batching.key_changes(tf.gather(rows.sequence, order))
        position = self._positions(begins, *batching.take((rows.time, rows.position), order))
        windows = self._windows(rows, order, position, first_new)

        is_last = tf.concat([begins[1:], [True]], axis=0)
        rows_after = positions_in_runs(is_last[::-1])[::-1]
        kept = tf.concat([idle, tf.boolean_mask(order, rows_after < self._held)], axis=0)
        position = tf.tensor_scatter_nd_update(rows.position, order[:, None], position)
        held = batching.take(rows._replace(position=position), kept)
        return (held, known_keys), windows

    def _numbered(self, known_keys: Any, key: Any) -> tuple[Any, tf.Tensor]:
        """Adds any new keys to the known ones, and returns those with the index of each `key`."""
        both, limit = batching.join(known_keys, key), self._options.max_keys
        numbers = batching.key_numbers(both)
        distinct = tf.reduce_max(numbers) + 1
        message = f"window: there are over {limit:,} keys. If that is meant, raise max_keys."
        distinct = asserted(distinct, distinct > limit, message)
        indices = tf.range(batching.count(numbers))
        firsts = tf.math.unsorted_segment_min(indices, numbers, distinct)
        return batching.take(both, firsts), numbers[batching.count(known_keys) :]
