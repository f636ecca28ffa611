"""The tf.data transform that turns packed records into batches of windows.

It parses many records into a *pool*, which holds their rows end to end. Each batch is gathered from
the pool, by the row numbers that `WindowShape` gives.
"""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.tensors import DTYPES
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.packed.layout import NOTICE, Form, Layout
from tfx_sequences._src.packed.records import (
    COPIES,
    COUNTS,
    LAST,
    NOT_PACKED,
    PER_WINDOW,
    REAL_ROWS,
    ROW_COUNT,
    SERIES,
    SIZES,
)
from tfx_sequences._src.tf_ops.graph import asserted, without_autograph

_VALUES_AT_ONCE, _MOST_AT_ONCE = 1 << 19, 4096
_OFFSETS = "offsets/"  # In a pool: the running sums of the counts or the sizes, from 0.

Pool = dict[str, tf.Tensor]


def is_header(record: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(record, 0, len(NOTICE)) == NOTICE


def without_headers(records: tf.data.Dataset) -> tf.data.Dataset:
    return records.filter(without_autograph(lambda record: ~is_header(record)))


def pools(record_batches: tf.data.Dataset, layout: Layout) -> tf.data.Dataset:
    """Parses each batch of records, among which there is no header."""
    forms = {SERIES + name: form for name, form in layout.series.items()}
    forms |= {PER_WINDOW + name: form for name, form in layout.per_window.items()}
    lengths = [COUNTS + name for name, form in forms.items() if form.width is None]
    lengths += [SIZES + name for name, form in forms.items() if form.type == "text"]
    types = dict.fromkeys([ROW_COUNT, LAST, REAL_ROWS, COPIES, *lengths], "int")
    types |= {name: form.type or "float" for name, form in forms.items()}
    spec = {
        name: tf.io.RaggedFeature(DTYPES[kind], row_splits_dtype=tf.int64)
        for name, kind in types.items()
    }

    @without_autograph
    def parse(records: tf.Tensor) -> Pool:
        stored = tf.io.parse_example(records, spec)
        pool = {name: lists.values for name, lists in stored.items()}
        pool[LAST] = asserted(pool[LAST], stored[ROW_COUNT].row_lengths() != 1, NOT_PACKED)
        pool |= {n: tf.strings.reduce_join(pool[n]) for n, kind in types.items() if kind == "text"}
        for name in (*lengths, COPIES, ROW_COUNT):
            pool[_OFFSETS + name] = tf.pad(tf.cumsum(pool.pop(name)), [[1, 0]])
        pool[LAST] += tf.gather(pool[_OFFSETS + ROW_COUNT], stored[LAST].value_rowids())
        return pool

    return record_batches.map(parse)


def batches(
    pools: tf.data.Dataset,
    layout: Layout,
    finish: Callable[[dict[str, Any]], Any] = dict,
    *,
    seed: int | None = None,
    skip: int = 0,
) -> tf.data.Dataset:
    """Cuts every copy of every window out of the pools, in batches of a size that is efficient.

    Args:
        finish: Is applied to each batch of features, in the same call.
        seed: Permutes the windows of each pool, anew in each iteration. Without it they stay in
            their stored order.
        skip: The number of windows to leave out first.
    """
    size = max(1, min(_VALUES_AT_ONCE // max(layout.window_values, 1), _MOST_AT_ONCE))

    @without_autograph
    def with_start(to_skip: tf.Tensor, element: tuple[Pool, tf.Tensor]) -> Any:
        return tf.maximum(to_skip - _count(element[0]), 0), (*element, to_skip)

    @without_autograph
    def in_steps(pool: Pool, draw: tf.Tensor, start: tf.Tensor) -> tf.data.Dataset:
        starts = tf.data.Dataset.range(start, _count(pool), size)
        return tf.data.Dataset.zip(tf.data.Dataset.from_tensors((pool, draw)).repeat(), starts)

    @without_autograph
    def cut(element: tuple[Pool, tf.Tensor], start: tf.Tensor) -> Any:
        pool, draw = element
        places = tf.range(start, tf.minimum(start + size, _count(pool)))
        if seed is not None:
            places = _permuted(places, _count(pool), draw)
        windows = tf.searchsorted(pool[_OFFSETS + COPIES], places, "right") - 1
        return finish(_features(pool, layout, windows))

    draws = tf.data.Dataset.random(seed or 0, rerandomize_each_iteration=True)
    started = tf.data.Dataset.zip(pools, draws).scan(tf.constant(skip, tf.int64), with_start)
    return started.flat_map(in_steps).map(cut, tf.data.AUTOTUNE, deterministic=True)


def _permuted(places: tf.Tensor, count: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
    """Applies a random permutation of `range(count)`, which takes no memory however large it is."""
    # TensorFlow's has one bit too few if its greatest index is a power of two, so that stays out.
    last = count - 1
    is_power = (last > 1) & (tf.bitwise.bitwise_and(last, last - 1) == 0)
    most, key = last - tf.cast(is_power, tf.int64), tf.stack([draw, draw // 2**16])
    shuffled = tf.random.experimental.index_shuffle(tf.minimum(places, most), key, most)
    return (tf.where(places > most, places, shuffled) + draw) % count


def _count(pool: Pool) -> tf.Tensor:
    return pool[_OFFSETS + COPIES][-1]


def _features(pool: Pool, layout: Layout, windows: tf.Tensor) -> dict[str, Any]:
    """Cuts out these windows. It is to tensors what `Pack.table` is to columns."""
    shape, last = layout.shape, tf.gather(pool[LAST], windows)
    if layout.has_padding:
        real_rows, blank = tf.gather(pool[REAL_ROWS], windows), pool[_OFFSETS + ROW_COUNT][-1] - 1
        history = shape.padded_history_rows(last, real_rows, blank)
    else:
        history = shape.history_rows(last + shape.ahead)
    batch, future = {}, shape.future_rows(last + shape.ahead)
    for cut, rows in ((layout.history, history), (layout.future, future)):
        for name, series in cut.items():
            batch[name] = _dense(pool, SERIES + series, layout.series[series], rows)
    own_rows = tf.cast(windows, tf.int64)
    for name, form in layout.per_window.items():
        take = _dense if form.width else _ragged
        batch[name] = take(pool, PER_WINDOW + name, form, own_rows[:, None])
    for step in layout.normalizations:
        batch = step.apply(batch)
    return batch


def _dense(pool: Pool, name: str, form: Form, rows: tf.Tensor) -> tf.Tensor:
    """Gathers `[windows, n]` rows of a column of fixed width, as `[windows, n * width]`."""
    width = form.width or 0
    if form.type == "text":
        places = rows[..., None] * width + tf.range(width, dtype=tf.int64)
        values = _take(pool, name, form, tf.reshape(places, [-1]))
    else:  # For rows this narrow, gather_nd is twice as fast as gather.
        values = tf.gather_nd(tf.reshape(pool[name], [-1, width]), rows[..., None])
    return tf.reshape(values, [-1, rows.shape[1] * width])


def _ragged(pool: Pool, name: str, form: Form, rows: tf.Tensor) -> tf.RaggedTensor:
    offsets = pool[_OFFSETS + COUNTS + name]
    places = tf.ragged.range(tf.gather(offsets, rows[:, 0]), tf.gather(offsets, rows[:, 0] + 1))
    return places.with_values(_take(pool, name, form, places.values))


def _take(pool: Pool, name: str, form: Form, places: tf.Tensor) -> tf.Tensor:
    if form.type != "text":
        return tf.gather(pool[name], places)
    start, stop = (tf.gather(pool[_OFFSETS + SIZES + name], places + n) for n in (0, 1))
    return tf.strings.substr(pool[name], start, stop - start)


def as_parsed(batch: Mapping[str, Any], spec: Mapping[str, Any]) -> dict[str, Any]:
    """Gives features the forms in which `tf.io.parse_example` would give those of plain windows."""
    rows = next(iter(batch.values()))
    count = rows.nrows() if isinstance(rows, tf.RaggedTensor) else tf.shape(rows, tf.int64)[0]
    parsed = {}
    for name, form in spec.items():
        is_fixed = isinstance(form, tf.io.FixedLenFeature)
        values = batch.get(name)
        if values is None and not is_fixed:
            values = tf.zeros([count, 0], form.dtype)
        if values is None or values.dtype != form.dtype or getattr(form, "partitions", ()):
            raise DataError(f"the packed windows have no feature {name!r} that fits {form}.")
        if is_fixed:
            flat = values.values if isinstance(values, tf.RaggedTensor) else values
            parsed[name] = tf.reshape(flat, [count, *form.shape])
            continue
        lists = (
            values if isinstance(values, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(values)
        )
        if isinstance(form, tf.io.VarLenFeature):
            parsed[name] = lists.to_sparse()
        else:  # Parsing does not know that all lists are equally long.
            splits = tf.cast(lists.row_splits, form.row_splits_dtype)
            parsed[name] = tf.RaggedTensor.from_row_splits(lists.values, splits, validate=False)
    return parsed
