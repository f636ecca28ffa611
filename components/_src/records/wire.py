"""Finds where the features lie in serialised tf.Examples.

TensorFlow's parser must be told their names and types, and parsers that discover them are several
times slower. This module steps through all records at once, a feature a step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.records.buffer import Buffer, at_every_byte

FIELD_1, FIELD_2 = 0x0A, 0x12
LIST_FIELDS = {"text": FIELD_1, "float": FIELD_2, "int": 0x1A}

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


def find_features(records: Buffer) -> Iterator[tuple[str, np.ndarray, Buffer]]:
    """Each name, the records that have it, and their `Feature` messages."""
    seen = set()
    for name, rows, starts, stops in _by_name(records):
        require(name not in seen)
        seen.add(name)
        try:
            yield name.decode(), rows, Buffer(records.data, starts, stops)
        except UnicodeDecodeError:
            raise UnusualError from None


def _by_name(records: Buffer) -> Iterator[tuple[bytes, np.ndarray, np.ndarray, np.ndarray]]:
    """Most writers keep to one order of features, and then each step is a whole feature."""
    mixed = []
    for step in _walk(records):
        if len(step.rows) == len(records) and (step.identity == step.identity[0]).all():
            yield step.name(records.data, 0), step.rows, step.starts, step.stops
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
        name = entries.name(records.data, places[0])
        yield name, rows, entries.starts.take(places), entries.stops.take(places)


def _walk(records: Buffer) -> Iterator[_Entries]:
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
        entry, at = field(data, at, FIELD_1)
        name, name_stop = field(data, entry, FIELD_1)
        feature, feature_stop = field(data, name_stop, FIELD_2)
        require((feature_stop == at) & (at <= ends))
        yield _Entries(_identity(words, name, name_stop - name), rows, name, name_stop, feature, at)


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
