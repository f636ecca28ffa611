"""TFRecord files, read and written many records at a time.

A record is framed as: its length (8 bytes), a checksum of the length (4), its bytes, and a
checksum of those (4). TensorFlow's reader yields records singly and believes any length.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import google_crc32c
import numpy as np
from isal import igzip

from tfx_sequences._errors import DataError, check_limit
from tfx_sequences.records import _files

_LENGTH, _HEADER = struct.Struct("<Q"), struct.Struct("<QI")
_FRAME_BYTES = _HEADER.size + 4


def read_records(path: str, block_bytes: int, max_record_bytes: int) -> Iterator[list[bytes]]:
    """Yields lists of about `block_bytes`, with every checksum verified."""
    with _files.reading(path, gzipped=_is_gzipped(path)) as file:
        pending, count = b"", 0
        while chunk := file.read(block_bytes):
            data = pending + chunk
            records, used = _split(data, count, max_record_bytes)
            pending, count = data[used:], count + len(records)
            if records:
                yield records
        if pending:
            raise DataError(f"the file is cut off inside record {count + 1:,}.")


def write_records(path: str, records: Sequence[bytes]) -> None:
    """Writes a gzipped file."""
    headers = {length: _header(length) for length in set(map(len, records))}
    parts: list[Any] = [None] * (3 * len(records))
    parts[0::3] = map(headers.__getitem__, map(len, records))
    parts[1::3] = records
    parts[2::3] = _checksums(records).view("V4").tolist()
    _files.write(path, igzip.compress(b"".join(parts), compresslevel=1, mtime=0))


def _is_gzipped(path: str) -> bool:
    with _files.reading(path) as file:
        start = file.read(_HEADER.size)
    if len(start) == _HEADER.size and start == _header(_HEADER.unpack(start)[0]):
        return False  # Even if the length happens to begin as gzip does.
    if not start and path.endswith(".gz"):
        raise DataError("the file is cut off: it has no bytes, not even a gzip header.")
    return start.startswith(_files.GZIP_MAGIC)


def _split(data: bytes, before: int, max_record_bytes: int) -> tuple[list[bytes], int]:
    """The whole records at the start of `data`, and the bytes that they take."""
    frames, at, last, length_at = [], 0, len(data) - _HEADER.size, _LENGTH.unpack_from
    while at <= last:  # The lengths are followed first, and believed only once they are verified.
        frames.append(at)
        at += length_at(data, at)[0] + _FRAME_BYTES
    if not frames:
        return [], 0
    starts = np.array(frames)
    lengths, claimed = _read(data, "<u8", starts), _read(data, "<u4", starts + _LENGTH.size)
    distinct, which = np.unique(lengths, return_inverse=True)
    expected = _checksums([_LENGTH.pack(length) for length in distinct.tolist()])[which]
    for i in np.flatnonzero((claimed != expected) | (lengths > max_record_bytes))[:1]:
        number = before + i + 1
        if claimed[i] != expected[i]:
            raise DataError(
                f"the length of record {number:,} has a bad checksum: "
                "the file is damaged, or is not a TFRecord file."
            )
        check_limit(f"bytes in record {number:,}", lengths[i], "max_record_bytes", max_record_bytes)

    if at > len(data):
        at, starts, lengths = frames[-1], starts[:-1], lengths[:-1]
    starts += _HEADER.size
    ends = starts + lengths.astype(np.int64)
    records = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    for i in np.flatnonzero(_checksums(records) != _read(data, "<u4", ends))[:1]:
        raise DataError(f"record {before + i + 1:,} has a bad checksum.")
    return records, at


def _read(data: bytes, dtype: str, places: np.ndarray) -> np.ndarray:
    """The number that begins at each of some bytes."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))[places]


def _header(length: int) -> bytes:
    checksum = _masked(google_crc32c.value(_LENGTH.pack(length)))
    return _HEADER.pack(length, checksum & 0xFFFFFFFF)


def _checksums(records: Sequence[bytes]) -> np.ndarray:
    checksums = np.fromiter(map(google_crc32c.value, records), np.uint64, len(records))
    return _masked(checksums).astype("<u4")


def _masked(checksum: Any) -> Any:
    return ((checksum >> 15) | (checksum << 17)) + 0xA282EAD8
