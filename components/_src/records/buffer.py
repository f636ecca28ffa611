"""Records that stay where they were read, since a `bytes` for each costs as much as decoding it."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

SPARE = bytes(8)


@dataclasses.dataclass(frozen=True)
class Buffer:
    """Stretches of `data`, in order. It ends in `SPARE`, so a word can be read at any byte."""

    data: bytes
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, records: "Sequence[bytes] | Buffer") -> "Buffer":
        if isinstance(records, Buffer):
            return records
        sizes = np.fromiter(map(len, records), np.int64, len(records))
        stops = np.cumsum(sizes)
        return cls(b"".join([*records, SPARE]), stops - sizes, stops)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.to_arrow().to_numpy(zero_copy_only=False))

    def chunks(self, size: int) -> Iterator["Buffer"]:
        for at in range(0, len(self), size):
            yield Buffer(self.data, self.starts[at : at + size], self.stops[at : at + size])

    def to_arrow(self) -> pa.Array:
        """A copy of the stretches. To Arrow they are every other value of an array over `data`."""
        offsets = np.append(np.stack([self.starts, self.stops], axis=1), len(self.data))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        with_gaps = pa.Array.from_buffers(pa.large_binary(), 2 * len(self), buffers)
        return with_gaps.take(np.arange(0, 2 * len(self), 2))

    def joined(self) -> np.ndarray:
        """The bytes of all stretches. There must be at least one."""
        sizes = self.stops - self.starts
        if 0 < sizes.min() == sizes.max():
            return at_every_byte(self.data, f"V{sizes[0]}")[self.starts].view(np.uint8)
        return np.frombuffer(self.to_arrow().buffers()[2] or b"", np.uint8, sizes.sum())


def at_every_byte(data: bytes | np.ndarray, dtype: str) -> np.ndarray:
    """A view whose item `i` is the value that begins at byte `i`."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))
