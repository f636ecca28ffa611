"""Decodes serialised tf.Examples into tables.

TensorFlow's parser must be told the names and types of the features, and parsers that discover them
are several times slower. This one steps through all records at once, one feature at each step.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.buffer import Buffer, Records, at_every_byte
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, two_types
from tfx_sequences._src.errors import DataError

_RECORDS_AT_ONCE = 16384  # Few enough to stay in the processor's cache from step to step.
FIELD_1, FIELD_2 = 0x0A, 0x12
LIST_FIELDS = {"text": FIELD_1, "float": FIELD_2, "int": 0x1A}
_KINDS = {tag: kind for kind, tag in LIST_FIELDS.items()}

_BYTE_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class _UnusualEncodingError(Exception):
    """The bytes are not in the order in which protobuf libraries write a tf.Example."""


class _Entries(NamedTuple):
    """The offsets of some features and of their names, with a hash of each name."""

    name_hashes: np.ndarray
    rows: np.ndarray
    name_starts: np.ndarray
    name_stops: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def name(self, data: bytes, place: int) -> bytes:
        return data[self.name_starts[place] : self.name_stops[place]]


class _FeatureMessages(NamedTuple):
    """A name, the records that have it, and their `Feature` messages."""

    name: bytes
    rows: np.ndarray
    messages: Buffer


class _UniformValues(NamedTuple):
    """A feature with the same header in every record, and packed numbers or one text."""

    name: bytes
    kind: str
    values: Buffer


def decode(records: Records) -> Table:
    table = Table.concat([_decode(part) for part in Buffer.of(records).chunks(_RECORDS_AT_ONCE)])
    return table.select(sorted(table.columns))


def _decode(records: Buffer) -> Table:
    try:
        return _decode_usual(records)
    except (_UnusualEncodingError, DataError):  # A feature given twice may have looked wrong.
        records = Buffer.of(list(map(_slow_decoding().rewritten, records)))
    try:
        return _decode_usual(records)
    except _UnusualEncodingError:
        raise DataError("a record is not a tf.Example: a feature is malformed.") from None


def _decode_usual(records: Buffer) -> Table:
    columns: dict[str, Column] = {}
    lists_of_text: list[str] = []
    for found in _by_name(records):
        try:
            name = found.name.decode()
        except UnicodeDecodeError:
            raise _UnusualEncodingError from None
        _require(name not in columns and name not in lists_of_text)
        if not name or name.startswith(HIDDEN):
            raise DataError(f"{name!r} cannot be the name of a feature.")
        if isinstance(found, _UniformValues):
            values, lengths = _READERS[found.kind](found.values)
            columns[name] = Column.of(values, len(records), lengths)
        elif (column := _column(name, len(records), found.rows, found.messages)) is None:
            lists_of_text.append(name)
        else:
            columns[name] = column
    if lists_of_text:
        texts = _slow_decoding().parse_texts(records, lists_of_text)
        _require(bool(texts))
        columns.update(texts)
    return Table(len(records), columns)


def _column(name: str, count: int, rows: np.ndarray, features: Buffer) -> Column | None:
    """Decodes a feature that some of `count` rows have. Returns None for lists of text."""
    data = np.frombuffer(features.data, np.uint8)
    rows, starts, stops = _not_empty(rows, features.starts, features.stops)
    if not len(rows):
        return Column.missing(count)
    tags = data.take(starts)
    starts, list_stops = _fields(data, starts, tags)
    extremes = {tags.min(), tags.max()}  # If these differ, what lies between does not matter.
    _require(extremes <= _KINDS.keys() and (list_stops == stops).all())
    kinds = [_KINDS[tag] for tag in extremes]
    if len(kinds) > 1:
        raise two_types(name, *kinds)
    (kind,) = kinds
    rows, starts, stops = _not_empty(rows, starts, stops)
    if not len(rows):
        return Column.missing(count, kind)

    # Numbers are packed into one field; each text has its own.
    starts, first_stops = _fields(data, starts, FIELD_1)
    if kind == "text" and (first_stops < stops).any():
        return None
    _require(first_stops == stops)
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
    _require(sizes & 3 == 0)
    return lists.joined().view("<f4"), sizes >> 2


def _integers(lists: Buffer) -> tuple[np.ndarray, np.ndarray]:
    """Decodes varints: seven bits to a byte, with the eighth set in all bytes but the last."""
    digits, sizes = lists.joined(), lists.stops - lists.starts
    if digits.max(initial=0) <= 0x7F:
        return digits.astype(np.int64), sizes
    list_stops = np.cumsum(sizes)
    _require(digits[list_stops[sizes > 0] - 1] <= 0x7F)
    lasts = np.flatnonzero(digits <= 0x7F)
    more = np.diff(lasts, prepend=-1) - 1
    _require(more.max() < 10)
    values = digits.take(lasts).astype(np.int64)
    for back in range(1, more.max() + 1):
        digit = digits.take(lasts - back, mode="clip") & 0x7F
        values = np.where(more >= back, values << 7 | digit, values)
    if len(values) == np.count_nonzero(sizes):
        return values, np.minimum(sizes, 1)
    return values, np.diff(np.searchsorted(lasts, list_stops), prepend=0)


_READERS = {"text": _texts, "float": _floats, "int": _integers}


def _slow_decoding() -> ModuleType:
    """Imports the fallback late, since TensorFlow takes seconds to load and is seldom needed."""
    from tfx_sequences._src.columnar import slow_decoding

    return slow_decoding


def _by_name(records: Buffer) -> Iterator[_FeatureMessages | _UniformValues]:
    """Groups the entries by feature. If all records have one order, a step is a whole feature."""
    data, mixed = records.data, []
    for step in _walk(records):
        if isinstance(step, _UniformValues):
            yield step
        elif len(step.rows) == len(records) and (step.name_hashes == step.name_hashes[0]).all():
            messages = Buffer(data, step.starts, step.stops)
            yield _FeatureMessages(step.name(data, 0), step.rows, messages)
        else:
            mixed.append(step)
    if not mixed:
        return
    entries = _Entries(*map(np.concatenate, zip(*mixed, strict=True)))
    names = pa.array(entries.name_hashes).dictionary_encode()
    grid = np.full((len(names.dictionary), len(records)), -1, np.int32)
    grid[names.indices.to_numpy(), entries.rows] = np.arange(len(names))
    _require(np.count_nonzero(grid >= 0) == len(names))
    for places in grid:
        rows = np.flatnonzero(places >= 0)
        places = places.take(rows).astype(np.int64)
        messages = Buffer(data, entries.starts.take(places), entries.stops.take(places))
        yield _FeatureMessages(entries.name(data, places[0]), rows, messages)


def _walk(records: Buffer) -> Iterator[_Entries | _UniformValues]:
    """Yields the first feature of every record, then the second, and so on."""
    data, words = np.frombuffer(records.data, np.uint8), at_every_byte(records.data, "<u8")
    rows = np.flatnonzero(records.starts < records.stops)
    at, ends = _fields(data, records.starts[rows], FIELD_1)
    _require(ends == records.stops[rows])
    while True:
        if not (unfinished := at < ends).all():
            _require(at <= ends)
            rows, at, ends = rows[unfinished], at[unfinished], ends[unfinished]
        if not len(at):
            return
        if len(rows) == len(records) and (uniform := _uniform_values(records.data, at, ends)):
            yield uniform
            at = uniform.values.stops
            continue
        entry, at = _fields(data, at, FIELD_1)
        name, name_stop = _fields(data, entry, FIELD_1)
        feature, feature_stop = _fields(data, name_stop, FIELD_2)
        _require((feature_stop == at) & (at <= ends))
        hashes = _name_hashes(words, name, name_stop - name)
        yield _Entries(hashes, rows, name, name_stop, feature, at)


def _uniform_values(data: bytes, at: np.ndarray, ends: np.ndarray) -> _UniformValues | None:
    """Returns the values at these offsets, if every record has the same header as the first.

    One comparison then stands for following five lengths in every record.
    """
    first = int(at[0])
    entry, stop = _one_field(data, first, FIELD_1)
    name, name_stop = _one_field(data, entry, FIELD_1)
    feature, feature_stop = _one_field(data, name_stop, FIELD_2)
    if feature == feature_stop or not (kind := _KINDS.get(data[feature])):
        return None
    values, list_stop = _one_field(data, feature, data[feature])
    if values == list_stop:
        return None
    start, values_stop = _one_field(data, values, FIELD_1)
    stops = at + (stop - first)
    if not (stop == feature_stop == list_stop == values_stop and (stops <= ends).all()):
        return None
    header = data[first:start]
    if at_every_byte(data, f"V{len(header)}")[at].tobytes() != header * len(at):
        return None
    return _UniformValues(data[name:name_stop], kind, Buffer(data, at + len(header), stops))


def _one_field(data: bytes, at: int, tag: int) -> tuple[int, int]:
    """Like `_fields`, for one offset."""
    length = 0
    if at < len(data) and data[at] == tag:
        for digits, byte in enumerate(data[at + 1 : at + 6]):
            length |= (byte & 0x7F) << 7 * digits
            if byte <= 0x7F and (start := at + digits + 2) + length < len(data):
                return start, start + length
            if byte <= 0x7F:
                break
    raise _UnusualEncodingError


def _fields(
    data: np.ndarray, at: np.ndarray, tag: int | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns where the length-delimited field at each offset starts and stops."""
    _require(data.take(at, mode="clip") == tag)
    byte, start = data[1:].take(at, mode="clip"), at + 2
    if byte.max(initial=0) <= 0x7F:
        return start, start + byte
    length, longer, shift = (byte & 0x7F).astype(np.int64), np.flatnonzero(byte > 0x7F), 7
    while len(longer):
        _require(shift <= 28)
        byte = data.take(start[longer], mode="clip")
        length[longer] |= (byte & 0x7F).astype(np.int64) << shift
        start[longer] += 1
        longer, shift = longer[byte > 0x7F], shift + 7
    return start, start + length


def _name_hashes(words: np.ndarray, at: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Returns a 64-bit hash of each name."""
    result = size.view(np.uint64) * _ODD
    longer: np.ndarray | slice = slice(None)
    for done in range(0, int(size.max()), 8):
        if done:
            longer = np.flatnonzero(size > done)
        word = words[at[longer] + done] & _BYTE_MASKS.take(size[longer] - done, mode="clip")
        mixed = (result[longer] ^ word) * _ODD
        result[longer] = mixed ^ (mixed >> np.uint64(32))
    return result


def _require(conditions: np.ndarray | bool) -> None:
    if not np.asarray(conditions).all():
        raise _UnusualEncodingError
