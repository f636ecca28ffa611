"""Holds records in the buffer they were read into. A `bytes` for each costs as much as decoding."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPARE = bytes(8)


@dataclasses.dataclass(frozen=True)
class Buffer:
    """Ordered slices of `data`, which ends in `SPARE` so that a word can be read at any byte."""

    data: bytes
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, records: "Records") -> "Buffer":
        if isinstance(records, Buffer):
            return records
        if isinstance(records, pa.Array):
            offsets, data = offsets_and_data(records)
            return cls(b"".join([data, SPARE]), offsets[:-1], offsets[1:])
        sizes = np.fromiter(map(len, records), np.int64, len(records))
        stops = np.cumsum(sizes)
        return cls(b"".join([*records, SPARE]), stops - sizes, stops)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[bytes]:
        return iter(as_list(self))

    def first(self) -> bytes:
        return self.data[self.starts[0] : self.stops[0]]

    def after_first(self) -> "Buffer":
        return Buffer(self.data, self.starts[1:], self.stops[1:])

    def chunks(self, size: int) -> Iterator["Buffer"]:
        for at in range(0, len(self), size):
            yield Buffer(self.data, self.starts[at : at + size], self.stops[at : at + size])

    def to_arrow(self) -> pa.Array:
        """Copies the slices, by taking every other value of an Arrow array over `data`."""
        offsets = np.append(np.stack([self.starts, self.stops], axis=1), len(self.data))
        return from_offsets(offsets, self.data).take(np.arange(0, 2 * len(self), 2))

    def joined(self) -> np.ndarray:
        """Concatenates the slices, of which there must be at least one."""
        sizes = self.stops - self.starts
        if 0 < sizes.min() == sizes.max():
            return at_every_byte(self.data, f"V{sizes[0]}")[self.starts].view(np.uint8)
        return np.frombuffer(self.to_arrow().buffers()[2] or b"", np.uint8, sizes.sum())


# Serialised examples. An Arrow array of them is `large_binary`.
Records: TypeAlias = Sequence[bytes] | Buffer | pa.Array


def as_arrow(records: Records) -> pa.Array:
    if isinstance(records, Buffer):
        return records.to_arrow()
    return records if isinstance(records, pa.Array) else pa.array(records, pa.large_binary())


def as_list(records: Records) -> Sequence[bytes]:
    if isinstance(records, Buffer | pa.Array):
        return as_arrow(records).to_numpy(zero_copy_only=False).tolist()
    return records


def sizes_of(records: Records) -> np.ndarray:
    if isinstance(records, Buffer):
        return records.stops - records.starts
    return np.diff(offsets_and_data(as_arrow(records))[0])


def from_offsets(offsets: np.ndarray, data: Any) -> pa.Array:
    """Wraps the byte strings between int64 offsets as an Arrow array, without a copy."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def offsets_and_data(strings: pa.Array) -> tuple[np.ndarray, memoryview]:
    """Inverts `from_offsets`. The data ends with the last string."""
    if not len(strings):
        return np.zeros(1, np.int64), memoryview(b"")
    _, stored, data = strings.buffers()
    offsets = np.frombuffer(stored, np.int64, len(strings) + 1, 8 * strings.offset)
    return offsets, memoryview(data or b"")[: offsets[-1]]


def side_by_side(*parts: pa.Array | pa.Scalar) -> pa.Array:
    """Concatenates the byte strings of each row. A scalar is repeated in every row."""
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))


def by_size(sizes: np.ndarray, header: Callable[[int], bytes]) -> pa.Array | pa.Scalar:
    """Returns the header for each size, computed once per size; a scalar if all are equal."""
    if len(sizes) and sizes.min() == sizes.max():
        return pa.scalar(header(int(sizes[0])), pa.large_binary())
    distinct = pa.array(sizes).dictionary_encode()
    headers = [header(size) for size in distinct.dictionary.to_pylist()]
    return pa.array(headers, pa.large_binary()).take(distinct.indices)


def at_every_byte(data: bytes | np.ndarray, dtype: str) -> np.ndarray:
    """Returns a view whose item `i` is the value that begins at byte `i`."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))
