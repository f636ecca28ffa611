"""Finds which features a list of serialised tf.Examples has, without parsing their values.

TensorFlow's parser is several times faster than any that discovers features by itself, but must
be told their names and types. This module steps through all records at once, a feature a step.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_FIELD_1, _FIELD_2 = 0x0A, 0x12
_KINDS = {0: None, 0x0A: "text", 0x12: "float", 0x1A: "int"}
_BYTE_MASKS = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_RECORDS_AT_ONCE = 8192  # Few enough to stay in the processor's cache from step to step.

_Feature = tuple[str, str | None]


class _UnusualError(Exception):
    """The bytes are not laid out as protobuf libraries write a tf.Example."""


def find_features(records: Sequence[bytes]) -> set[_Feature] | None:
    """Every `(name, kind)` that occurs, or None if a record needs a full parser to judge it."""
    found: dict[int, _Feature] = {}
    try:
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            _walk(records[start : start + _RECORDS_AT_ONCE], found)
    except (_UnusualError, IndexError, KeyError, UnicodeDecodeError):
        return None
    return set(found.values())


def _walk(records: Sequence[bytes], found: dict[int, _Feature]) -> None:
    """Adds each new feature to `found`, under its identity."""
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    joined = b"".join([*records, bytes(16)])
    data = np.frombuffer(joined, np.uint8)
    words = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    ends = np.cumsum(sizes)[sizes > 0]
    at, stop = _field(data, ends - sizes[sizes > 0], _FIELD_1)
    _require(stop == ends)

    while True:
        if not (unfinished := at < ends).all():
            _require(at <= ends)
            at, ends = at[unfinished], ends[unfinished]
        if not len(at):
            return
        entry, at = _field(data, at, _FIELD_1)
        name, name_end = _field(data, entry, _FIELD_1)
        feature, feature_end = _field(data, name_end, _FIELD_2)
        _require(feature_end == at)
        kind = data.take(feature) * (has_list := feature < feature_end)
        _require((kind > 0) == has_list)
        identity = _identity(words, name, name_end - name, kind)
        for new in set(pa.array(identity).unique().to_pylist()) - found.keys():
            i = np.argmax(identity == np.uint64(new))
            found[new] = (joined[name[i] : name_end[i]].decode(), _KINDS[kind[i]])


def _field(data: np.ndarray, at: np.ndarray, tag: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the length-delimited field at each position starts and stops."""
    _require(data.take(at) == tag)
    byte = data[1:].take(at)
    start, length, shift = at + 2, (byte & 0x7F).astype(np.int64), 7
    longer = np.flatnonzero(byte > 0x7F)
    while len(longer):
        if shift > 28:
            raise _UnusualError
        byte = data.take(start[longer])
        length[longer] |= (byte & 0x7F).astype(np.int64) << shift
        start[longer] += 1
        longer, shift = longer[byte > 0x7F], shift + 7
    return start, start + length


def _identity(words: np.ndarray, at: np.ndarray, size: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each name and kind."""
    result = ((size << 8) + kind).view(np.uint64) * _ODD
    longer: np.ndarray | slice = slice(None)
    for done in range(0, int(size.max()), 8):
        if done:
            longer = np.flatnonzero(size > done)
        word = words[at[longer] + done] & _BYTE_MASKS.take(size[longer] - done, mode="clip")
        mixed = (result[longer] ^ word) * _ODD
        result[longer] = mixed ^ (mixed >> np.uint64(32))
    return result


def _require(conditions: np.ndarray) -> None:
    if not conditions.all():
        raise _UnusualError
