"""Finds where the features lie in serialised tf.Examples.

TensorFlow's parser must be told their names and types, and parsers that discover them are several
times slower. This module steps through all records at once, a feature a step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.buffer import Buffer, at_every_byte

FIELD_1, FIELD_2 = 0x0A, 0x12
LIST_FIELDS = {"text": FIELD_1, "float": FIELD_2, "int": 0x1A}
KINDS = {tag: kind for kind, tag in LIST_FIELDS.items()}

_BYTE_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class UnusualError(Exception):
    """The bytes are not laid out as protobuf libraries write a tf.Example."""


class _Entries(NamedTuple):
    """Features with their names. `identity` is a hash of the name."""

    identity: np.ndarray
    rows: np.ndarray
    name_starts: np.ndarray
    name_stops: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def name(self, data: bytes, place: int) -> bytes:
        return data[self.name_starts[place] : self.name_stops[place]]


class Features(NamedTuple):
    """A name, the records that have it, and their `Feature` messages."""

    name: bytes
    rows: np.ndarray
    messages: Buffer


class Values(NamedTuple):
    """A feature that is laid out alike in all records: packed numbers, or one text, from each."""

    name: bytes
    kind: str
    values: Buffer


def find_features(records: Buffer) -> Iterator[tuple[str, Features | Values]]:
    seen = set()
    for found in _by_name(records):
        require(found.name not in seen)
        seen.add(found.name)
        try:
            yield found.name.decode(), found
        except UnicodeDecodeError:
            raise UnusualError from None


def _by_name(records: Buffer) -> Iterator[Features | Values]:
    """Most writers keep to one order of features, and then each step is a whole feature."""
    data, mixed = records.data, []
    for step in _walk(records):
        if isinstance(step, Values):
            yield step
        elif len(step.rows) == len(records) and (step.identity == step.identity[0]).all():
            yield Features(step.name(data, 0), step.rows, Buffer(data, step.starts, step.stops))
        else:
            mixed.append(step)
    if not mixed:
        return
    entries = _Entries(*map(np.concatenate, zip(*mixed, strict=True)))
    names = pa.array(entries.identity).dictionary_encode()
    grid = np.full((len(names.dictionary), len(records)), -1, np.int32)
    grid[names.indices.to_numpy(), entries.rows] = np.arange(len(names))
    require(np.count_nonzero(grid >= 0) == len(names))
    for places in grid:
        rows = np.flatnonzero(places >= 0)
        places = places.take(rows).astype(np.int64)
        messages = Buffer(data, entries.starts.take(places), entries.stops.take(places))
        yield Features(entries.name(data, places[0]), rows, messages)


def _walk(records: Buffer) -> Iterator[_Entries | Values]:
    """The first feature of every record, then the second, and so on."""
    data, words = np.frombuffer(records.data, np.uint8), at_every_byte(records.data, "<u8")
    rows = np.flatnonzero(records.starts < records.stops)
    at, ends = field(data, records.starts[rows], FIELD_1)
    require(ends == records.stops[rows])
    while True:
        if not (unfinished := at < ends).all():
            require(at <= ends)
            rows, at, ends = rows[unfinished], at[unfinished], ends[unfinished]
        if not len(at):
            return
        if len(rows) == len(records) and (alike := _alike(records.data, at, ends)):
            yield alike
            at = alike.values.stops
            continue
        entry, at = field(data, at, FIELD_1)
        name, name_stop = field(data, entry, FIELD_1)
        feature, feature_stop = field(data, name_stop, FIELD_2)
        require((feature_stop == at) & (at <= ends))
        yield _Entries(_identity(words, name, name_stop - name), rows, name, name_stop, feature, at)


def _alike(data: bytes, at: np.ndarray, ends: np.ndarray) -> Values | None:
    """The features at these places, if all begin with the same bytes as the first, to its values.

    One comparison then stands for following five lengths in every record.
    """
    first = int(at[0])
    entry, stop = _one_field(data, first, FIELD_1)
    name, name_stop = _one_field(data, entry, FIELD_1)
    feature, feature_stop = _one_field(data, name_stop, FIELD_2)
    if feature == feature_stop or not (kind := KINDS.get(data[feature])):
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
    return Values(data[name:name_stop], kind, Buffer(data, at + len(header), stops))


def _one_field(data: bytes, at: int, tag: int) -> tuple[int, int]:
    """As `field`, for one position."""
    length = 0
    if at < len(data) and data[at] == tag:
        for digits, byte in enumerate(data[at + 1 : at + 6]):
            length |= (byte & 0x7F) << 7 * digits
            if byte <= 0x7F and (start := at + digits + 2) + length < len(data):
                return start, start + length
            if byte <= 0x7F:
                break
    raise UnusualError


def field(data: np.ndarray, at: np.ndarray, tag: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the length-delimited field at each position starts and stops."""
    require(data.take(at, mode="clip") == tag)
    byte, start = data[1:].take(at, mode="clip"), at + 2
    if byte.max(initial=0) <= 0x7F:
        return start, start + byte
    length, longer, shift = (byte & 0x7F).astype(np.int64), np.flatnonzero(byte > 0x7F), 7
    while len(longer):
        require(shift <= 28)
        byte = data.take(start[longer], mode="clip")
        length[longer] |= (byte & 0x7F).astype(np.int64) << shift
        start[longer] += 1
        longer, shift = longer[byte > 0x7F], shift + 7
    return start, start + length


def _identity(words: np.ndarray, at: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each name."""
    result = size.view(np.uint64) * _ODD
    longer: np.ndarray | slice = slice(None)
    for done in range(0, int(size.max()), 8):
        if done:
            longer = np.flatnonzero(size > done)
        word = words[at[longer] + done] & _BYTE_MASKS.take(size[longer] - done, mode="clip")
        mixed = (result[longer] ^ word) * _ODD
        result[longer] = mixed ^ (mixed >> np.uint64(32))
    return result


def require(conditions: np.ndarray | bool) -> None:
    if not np.asarray(conditions).all():
        raise UnusualError
