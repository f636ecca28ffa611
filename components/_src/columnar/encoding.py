"""Encodes tables as serialised tf.Examples.

An example is a row of byte strings side by side: for each feature a header, which depends only on
the size of its values, and the values. Arrow joins them for all rows at once. tfx_bsl's encoder
builds a proto for each row, which takes several times as long and orders features at random.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.buffer import (
    as_arrow,
    as_list,
    by_size,
    from_offsets,
    offsets_and_data,
    side_by_side,
    sizes_of,
)
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.decoding import FIELD_1, FIELD_2, LIST_FIELDS


def encode(table: Table) -> Sequence[bytes]:
    return as_list(encode_to_arrow(table))


def encode_to_arrow(table: Table) -> pa.Array:
    """Encodes each row. A missing value becomes a feature without a list, as in ExampleGen."""
    if not table.features or not table.rows:
        return as_arrow([_header(FIELD_1, 0)] * table.rows)
    entries = [_entry(name, column) for name, column in sorted(table.features.items())]
    parts = []
    for has_fixed_size, group in itertools.groupby(entries, lambda entry: entry.size is not None):
        some = list(group)
        if has_fixed_size:
            parts.append(_join_fixed_size(some))
        else:
            parts += [part for entry in some for part in (entry.header, entry.values)]
    sizes = np.sum([sizes_of(part) for part in parts], axis=0)
    return side_by_side(by_size(sizes, functools.partial(_header, FIELD_1)), *parts)


class _EncodedFeature(NamedTuple):
    """One feature of every row. `size` is that of its values, if all rows agree on it."""

    header: pa.Array | pa.Scalar
    values: pa.Array
    size: int | None


def _entry(name: str, column: Column) -> _EncodedFeature:
    sizes = sizes_of(values := _values(column))
    header = by_size(sizes, functools.partial(_entry_header, name, column.kind))
    return _EncodedFeature(header, values, int(sizes[0]) if isinstance(header, pa.Scalar) else None)


def _join_fixed_size(entries: list[_EncodedFeature]) -> pa.Array:
    """Joins features of fixed size by copying them into a matrix, which is much faster."""
    rows, headers = len(entries[0].values), [entry.header.as_py() for entry in entries]
    blank = b"".join(h + bytes(e.size or 0) for h, e in zip(headers, entries, strict=True))
    matrix = np.empty((rows, len(blank)), np.uint8)
    matrix[:], at = np.frombuffer(blank, np.uint8), 0
    for header, (_, values, size) in zip(headers, entries, strict=True):
        at += len(header)
        if size:
            column = np.ndarray(rows, f"V{size}", matrix, at, (len(blank),))
            column[:] = np.frombuffer(offsets_and_data(values)[1], column.dtype)
            at += size
    return from_offsets(np.arange(rows + 1) * len(blank), matrix)


def _header(tag: int, size: int) -> bytes:
    """Returns what precedes `size` bytes in a field: its tag, and the size as a varint."""
    digits = [size >> shift & 0x7F for shift in range(0, max(size.bit_length(), 1), 7)]
    return bytes([tag, *(digit | 0x80 for digit in digits[:-1]), digits[-1]])


@functools.lru_cache(maxsize=4096)
def _entry_header(name: str, kind: str | None, size: int) -> bytes:
    """Builds all of a feature's encoding except its values, from the inside out."""
    header = b""
    if size:
        header = b"" if kind == "text" else _header(FIELD_1, size)
        header = _header(LIST_FIELDS[kind or ""], len(header) + size) + header
    key = name.encode()
    header = _header(FIELD_1, len(key)) + key + _header(FIELD_2, len(header) + size) + header
    return _header(FIELD_1, len(header) + size) + header


def _values(column: Column) -> pa.Array:
    """Encodes each row's values as they appear inside its list."""
    data: Any
    if not len(column.values):
        data, offsets = b"", column.offsets
    elif column.kind == "float":
        data, offsets = column.numpy(), column.offsets * 4
    elif column.kind == "int":
        data, starts = _varints(column.numpy().view(np.uint64))
        offsets = column.offsets if starts is None else starts[column.offsets]
    else:
        headers = by_size(sizes_of(column.values), functools.partial(_header, FIELD_1))
        starts, data = offsets_and_data(side_by_side(headers, column.values))
        offsets = starts[column.offsets]
    return from_offsets(offsets, data)


def _varints(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Encodes varints. Also returns the offset of each, unless each takes one byte."""
    longest = -(-int(values.max()).bit_length() // 7)
    if longest <= 1:
        return values.astype(np.uint8), None
    digits, used = np.empty((len(values), longest), np.uint8), np.ones((len(values), longest), bool)
    sizes = np.ones(len(values), np.uint8)
    for place in range(longest):
        digits[:, place] = values.astype(np.uint8) & 0x7F
        if place + 1 < longest:
            values = values >> np.uint64(7)
            more = used[:, place + 1] = values > 0
            digits[:, place] |= more.view(np.uint8) << 7
            sizes += more
    return digits[used], np.append(0, np.cumsum(sizes, dtype=np.int64))
