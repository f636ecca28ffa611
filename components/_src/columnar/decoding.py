"""Serialised tf.Examples as tables."""

from types import ModuleType

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.buffer import Buffer, Records
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, two_types
from tfx_sequences._src.columnar.wire import (
    FIELD_1,
    KINDS,
    UnusualError,
    Values,
    field,
    find_features,
    require,
)
from tfx_sequences._src.errors import DataError

_RECORDS_AT_ONCE = 16384  # Few enough to stay in the processor's cache from step to step.


def decode(records: Records) -> Table:
    table = Table.concat([_decode(part) for part in Buffer.of(records).chunks(_RECORDS_AT_ONCE)])
    return table.select(sorted(table.columns))


def _decode(records: Buffer) -> Table:
    try:
        return _decode_usual(records)
    except (UnusualError, DataError):  # A feature that is given twice may have looked wrong.
        records = Buffer.of(list(map(_slow_decoding().rewritten, records)))
    try:
        return _decode_usual(records)
    except UnusualError:
        raise DataError("a record is not a tf.Example: a feature is malformed.") from None


def _decode_usual(records: Buffer) -> Table:
    columns, lists_of_text = {}, []
    for name, found in find_features(records):
        if not name or name.startswith(HIDDEN):
            raise DataError(f"{name!r} cannot be the name of a feature.")
        if isinstance(found, Values):
            values, lengths = _READERS[found.kind](found.values)
            columns[name] = Column.of(values, len(records), lengths)
        elif (column := _column(name, len(records), found.rows, found.messages)) is None:
            lists_of_text.append(name)
        else:
            columns[name] = column
    return Table(len(records), {**columns, **_parse_texts(records, lists_of_text)})


def _column(name: str, count: int, rows: np.ndarray, features: Buffer) -> Column | None:
    """A column of `count` rows, some of which have a feature. None if that takes TensorFlow."""
    data = np.frombuffer(features.data, np.uint8)
    rows, starts, stops = _not_empty(rows, features.starts, features.stops)
    if not len(rows):
        return Column.missing(count)
    tags = data.take(starts)
    starts, list_stops = field(data, starts, tags)
    extremes = {tags.min(), tags.max()}  # If these differ, what lies between does not matter.
    require(extremes <= KINDS.keys() and (list_stops == stops).all())
    kinds = [KINDS[tag] for tag in extremes]
    if len(kinds) > 1:
        raise two_types(name, *kinds)
    (kind,) = kinds
    rows, starts, stops = _not_empty(rows, starts, stops)
    if not len(rows):
        return Column.missing(count, kind)

    # Numbers are packed into one field; each text has its own.
    starts, first_stops = field(data, starts, FIELD_1)
    if kind == "text" and (first_stops < stops).any():
        return None
    require(first_stops == stops)
    values, found = _READERS[kind](Buffer(features.data, starts, stops))
    lengths = np.zeros(count, np.int64)
    lengths[rows if len(rows) < count else slice(None)] = found
    return Column.of(values, count, lengths)


def _not_empty(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, ...]:
    keep = starts < stops
    return (rows, starts, stops) if keep.all() else (rows[keep], starts[keep], stops[keep])


def _texts(texts: Buffer) -> tuple[pa.Array, int]:
    return texts.to_arrow(), 1


def _floats(lists: Buffer) -> tuple[np.ndarray, np.ndarray]:
    sizes = lists.stops - lists.starts
    require(sizes & 3 == 0)
    return lists.joined().view("<f4"), sizes >> 2


def _integers(lists: Buffer) -> tuple[np.ndarray, np.ndarray]:
    """Each has seven bits to a byte. The eighth is set in all its bytes but the last."""
    digits, sizes = lists.joined(), lists.stops - lists.starts
    if digits.max(initial=0) <= 0x7F:
        return digits.astype(np.int64), sizes
    list_stops = np.cumsum(sizes)
    require(digits[list_stops[sizes > 0] - 1] <= 0x7F)
    lasts = np.flatnonzero(digits <= 0x7F)
    more = np.diff(lasts, prepend=-1) - 1
    require(more.max() < 10)
    values = digits.take(lasts).astype(np.int64)
    for back in range(1, more.max() + 1):
        digit = digits.take(lasts - back, mode="clip") & 0x7F
        values = np.where(more >= back, values << 7 | digit, values)
    if len(values) == np.count_nonzero(sizes):
        return values, np.minimum(sizes, 1)
    return values, np.diff(np.searchsorted(lasts, list_stops), prepend=0)


_READERS = {"text": _texts, "float": _floats, "int": _integers}


def _parse_texts(records: Buffer, names: list[str]) -> dict[str, Column]:
    return _slow_decoding().parse_texts(records, names) if names else {}


def _slow_decoding() -> ModuleType:
    """It imports TensorFlow, which takes seconds and is seldom needed."""
    from tfx_sequences._src.columnar import slow_decoding

    return slow_decoding
