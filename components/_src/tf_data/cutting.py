"""The steps that turn a stream of blocks into blocks of windows.

A step joins a new block to the rows that it still holds, cuts the windows that end in the new
rows, and holds on to those that later windows need.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tfx_sequences._src.options.window import StreamOptions
from tfx_sequences._src.tf_data import batching, keys
from tfx_sequences._src.tf_ops.checks import asserted, first_where, warned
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


class _Rows(NamedTuple):
    """Elements, and what is known of each.

    Attributes:
        sequence: the key, or a number that stands for it.
        position: the place in its run. It is 0 until the row has been through a step.
    """

    elements: Any
    sequence: Any
    time: tf.Tensor
    position: tf.Tensor


class _Cutter:
    """What holds however the sequences arrive. Blocks are `(elements, (keys, times))`."""

    def __init__(self, options: StreamOptions, spec: Any, has_key: bool, has_time: bool) -> None:
        o = self._options = options
        self._has_key, self._has_time = has_key, has_time
        self.shape = WindowShape(o.length, o.shift, o.dilation, o.lead, o.horizon)
        self._held = max(self.shape.span - 1, 1)  # Of each sequence. The last carries its place.
        self._no_elements, (self._no_keys, self._no_times) = batching.empty_block(spec)

    def _no_rows(self, sequence: Any) -> _Rows:
        return _Rows(self._no_elements, sequence, self._no_times, tf.zeros([0], tf.int64))

    def _positions(self, begins: tf.Tensor, time: tf.Tensor, known: tf.Tensor) -> tf.Tensor:
        """Each row's place in its run, for rows in order. `begins` marks each sequence's first."""
        starts = begins | self._gaps(begins, time) if self._has_time else begins
        within = positions_in_runs(starts, tf.zeros([], tf.int64))
        first_of_run = tf.range(tf.size(within, tf.int64)) - within
        return within + tf.gather(known, first_of_run)

    def _gaps(self, begins: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Whether a gap lies before each row. It fails if the times are out of order."""
        wide = tf.cast(time, tf.int64 if time.dtype.is_integer else tf.float64)
        earlier, later, max_gap = wide[:-1], wide[1:], self._options.max_gap
        if not max_gap:
            gaps = tf.zeros_like(begins[1:])
        elif time.dtype.is_integer:
            gaps = is_integer_gap(earlier, later, max_gap)
        else:
            gaps = is_float_gap(earlier, later, max_gap, time.dtype.name)
        goes_on = ~begins[1:]
        wrong = goes_on & (later <= earlier)
        message = _NOT_RISING.format(_ROUNDING if time.dtype == tf.float32 else "")
        gaps = asserted(
            gaps, wrong, message, first_where(earlier, wrong), first_where(later, wrong)
        )
        if time.dtype.is_floating:
            gaps = asserted(gaps, tf.math.is_nan(wide), "window: a time is NaN. Drop such rows.")
        if max_gap:
            steps = tf.boolean_mask(later - earlier, goes_on)
            only_gaps = (tf.size(steps) >= _GAPS_TO_WARN_OF) & tf.reduce_all(gaps | ~goes_on)
            gaps = warned(gaps, only_gaps, _ONLY_GAPS, tf.reduce_min(steps))
        return tf.concat([[False], gaps], axis=0)

    def _is_end(self, position: tf.Tensor) -> tf.Tensor:
        # With align="start" and no padding, a run's length does not matter.
        return self.shape.is_end(position, position + 1)

    def _windows(self, elements: Any, order: tf.Tensor, ends: tf.Tensor) -> Any:
        """`order` puts the elements in order, and `ends` are places in it."""
        history = batching.take(elements, tf.gather(order, self.shape.history_rows(ends)))
        if not self.shape.horizon:
            return history
        return history, batching.take(elements, tf.gather(order, self.shape.future_rows(ends)))


def _joined(held: _Rows, elements: Any, sequence: Any, time: tf.Tensor) -> _Rows:
    return batching.join(held, _Rows(elements, sequence, time, tf.zeros_like(time, tf.int64)))


class RunCutter(_Cutter):
    """For sequences that come one after another.

    Its state is the last rows, and the keys of the latest sequences that were too short.
    """

    def start(self) -> tuple[_Rows, Any]:
        return self._no_rows(self._no_keys), self._no_keys

    def step(self, state: tuple[_Rows, Any], block: Any) -> tuple[Any, Any]:
        (held, short_keys), (elements, (key, time)) = state, block
        rows, first_new = _joined(held, elements, key, time), batching.count(held.time)
        places = tf.range(batching.count(rows.time))
        begins, is_new = keys.changes(rows.sequence), places >= first_new
        position = self._positions(begins, rows.time, rows.position)
        if self._has_key:
            short_keys = self._watch(short_keys, rows.sequence, begins & is_new, position)
        ends = tf.where(self._is_end(position) & is_new)[:, 0]
        held = batching.take(rows._replace(position=position), places[-self._held :])
        return (held, short_keys), self._windows(rows.elements, places, ends)

    def _watch(self, short_keys: Any, key: Any, begins: tf.Tensor, position: tf.Tensor) -> Any:
        """Warns, once, if a key that was too short comes back. Returns the latest such keys."""
        begun = tf.where(begins[1:])[:, 0] + 1
        too_short = tf.gather(position, begun - 1) < self.shape.span - 1
        left_at = tf.boolean_mask(begun - 1, too_short)
        remembered = batching.count(short_keys)
        short_keys = batching.join(short_keys, batching.take(key, left_at))
        left_at = tf.concat([tf.zeros([remembered], tf.int64), left_at], axis=0)

        numbers = keys.numbered(batching.join(short_keys, batching.take(key, begun)))
        shorts = batching.count(left_at)
        first_left = tf.math.unsorted_segment_min(left_at, numbers[:shorts], tf.size(numbers))
        came_back = tf.gather(first_left, numbers[shorts:]) < begun
        culprit = tf.nest.flatten(batching.take(key, first_where(begun, came_back)))
        kept = tf.range(shorts)[-_SHORT_KEYS_REMEMBERED:]
        kept = warned(kept, tf.reduce_any(came_back), _KEY_CAME_BACK, *culprit)
        return batching.take(short_keys, kept)


class InterleavedCutter(_Cutter):
    """For sequences in any mixture. Its state is each one's last rows, and all keys so far."""

    def start(self) -> tuple[_Rows, Any]:
        return self._no_rows(tf.zeros([0], tf.int64)), self._no_keys

    def step(self, state: tuple[_Rows, Any], block: Any) -> tuple[Any, Any]:
        (held, known_keys), (elements, (key, time)) = state, block
        known_keys, sequence = self._numbered(known_keys, key)
        rows, first_new = _joined(held, elements, sequence, time), batching.count(held.time)

        # Only the sequences that have new rows are put in order. The others rest.
        new_rows = tf.math.unsorted_segment_sum(
            tf.ones_like(sequence), sequence, batching.count(known_keys)
        )
        is_active = tf.gather(new_rows > 0, rows.sequence)
        resting, active = tf.where(~is_active)[:, 0], tf.where(is_active)[:, 0]
        order = tf.gather(active, keys.sorted_stably(tf.gather(rows.sequence, active)))

        begins = keys.changes(tf.gather(rows.sequence, order))
        position = self._positions(begins, *batching.take((rows.time, rows.position), order))
        ends = tf.where(self._is_end(position) & (order >= first_new))[:, 0]
        ends = tf.gather(ends, tf.argsort(tf.gather(order, ends)))  # As they arrived.

        is_last = tf.concat([begins[1:], [True]], axis=0)
        rows_after = positions_in_runs(is_last[::-1], tf.zeros([], tf.int64))[::-1]
        kept = tf.concat([resting, tf.boolean_mask(order, rows_after < self._held)], axis=0)
        position = tf.tensor_scatter_nd_update(rows.position, order[:, None], position)
        held = batching.take(rows._replace(position=position), kept)
        return (held, known_keys), self._windows(rows.elements, order, ends)

    def _numbered(self, known_keys: Any, key: Any) -> tuple[Any, tf.Tensor]:
        """The known keys with any new ones added, and the place of each of `key` among them."""
        both, limit = batching.join(known_keys, key), self._options.max_keys
        numbers = keys.numbered(both)
        distinct = tf.reduce_max(numbers) + 1
        message = f"window: there are over {limit:,} keys. If that is meant, raise max_keys."
        distinct = asserted(distinct, distinct > limit, message)
        places = tf.range(batching.count(numbers))
        firsts = tf.math.unsorted_segment_min(places, numbers, distinct)
        return batching.take(both, firsts), numbers[batching.count(known_keys) :]
