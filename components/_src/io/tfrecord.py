"""Reads and writes TFRecord files, many records at a time.

A record is framed as its length (8 bytes), a checksum of the length (4), its bytes, and a checksum
of those (4). TensorFlow's own reader yields records one by one, and trusts any length.
"""

import functools
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import google_crc32c
import numpy as np
from isal import isal_zlib

from tfx_sequences._src.columnar.buffer import (
    SPARE,
    Buffer,
    Records,
    as_arrow,
    as_list,
    at_every_byte,
    by_size,
    from_offsets,
    offsets_and_data,
    side_by_side,
    sizes_of,
)
from tfx_sequences._src.errors import DataError, check_limit
from tfx_sequences._src.io import filesystem

_GZIP = 31  # The `wbits` that give a gzip header, and the longest memory.
_BYTES_AT_ONCE = 1 << 21  # With less, threads lose time in handing Python's lock to each other.
_RESTART = 0x9BE09BAB  # The four bytes whose CRC is 0, as that of no bytes is.
_LENGTH, _HEADER = struct.Struct("<Q"), struct.Struct("<QI")
_MASK = 0xA282EAD8

_FRAME_BYTES = _HEADER.size + 4
_SHORT = 256  # The length of a shorter record takes one byte.


def read_records(path: str, block_bytes: int, max_record_bytes: int) -> Iterator[Buffer]:
    """Yields records about `block_bytes` at a time, with every checksum verified."""
    with filesystem.reading(path) as file:
        compression = _compression(path, file.peek(_HEADER.size)[: _HEADER.size])
        file = filesystem.gunzipped(file) if compression == "gzip" else file
        chunks: Iterator[bytes] = iter(functools.partial(file.read, block_bytes), b"")
        pending, count = b"", 0
        for chunk in _inflated(chunks, block_bytes) if compression == "zlib" else chunks:
            data = b"".join([pending, chunk, SPARE])
            records, used = _split(data, count, max_record_bytes)
            pending, count = data[used : -len(SPARE)], count + len(records)
            if records:
                yield records
        if pending:
            raise DataError(f"the file is cut off inside record {count + 1:,}.")


def write_records(path: str, records: Records) -> None:
    filesystem.write(path, gzipped(records))


def gzipped(records: Records) -> bytes:
    """Returns the content of a gzipped file. It works in parts that fit the processor's cache."""
    strings = as_arrow(records)
    sizes, stream = sizes_of(strings), isal_zlib.compressobj(1, wbits=_GZIP)
    step = max(1, _BYTES_AT_ONCE * len(sizes) // max(int(sizes.sum()), 1))
    parts = []
    for at in range(0, len(sizes), step):
        some = strings.slice(at, step)
        checksums = from_offsets(np.arange(len(some) + 1) * 4, _checksums(as_list(some)))
        framed = side_by_side(by_size(sizes[at : at + step], header), some, checksums)
        parts.append(stream.compress(offsets_and_data(framed)[1]))
    return b"".join([*parts, stream.flush()])


def _compression(path: str, start: bytes) -> Literal["gzip", "zlib"] | None:
    if len(start) == _HEADER.size and start == header(_HEADER.unpack(start)[0]):
        return None  # Even if the length happens to begin as a compressed stream does.
    if not start and path.endswith(".gz"):
        raise DataError("the file is cut off: it has no bytes, not even a gzip header.")
    if start.startswith(filesystem.GZIP_MAGIC):
        return "gzip"
    # A ZLIB stream names its method, and its first two bytes are a multiple of 31 (RFC 1950).
    first = int.from_bytes(start[:2], "big")
    return "zlib" if first & 0x8F00 == 0x0800 and first % 31 == 0 else None


def _inflated(chunks: Iterator[bytes], block_bytes: int) -> Iterator[bytes]:
    """Decompresses ZLIB streams, at most `block_bytes` at a time, whatever their ratio."""
    stream = zlib.decompressobj()
    try:
        for chunk in chunks:
            while chunk:
                stream = zlib.decompressobj() if stream.eof else stream
                yield stream.decompress(chunk, block_bytes)
                chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
    except zlib.error as error:
        raise DataError(f"the ZLIB stream is damaged ({error}).") from None
    if not stream.eof:
        raise DataError("the ZLIB stream is cut off.")


def _split(data: bytes, before: int, max_record_bytes: int) -> tuple[Buffer, int]:
    """Returns the complete records at the start of `data`, and the number of bytes they take."""
    size = len(data) - len(SPARE)
    frames, at = _find_frames(data, size)
    lengths = at_every_byte(data, "<u8")[frames]
    whole = len(frames) - 1 if at > size else len(frames)  # The last may go on in the next block.
    starts = frames[:whole] + _HEADER.size
    records = Buffer(data, starts, starts + lengths[:whole].astype(np.int64))
    checksums = np.append(frames + _LENGTH.size, records.stops)
    if len(frames) and (lengths.max() > max_record_bytes or not _all_match(data, checksums)):
        for number, frame in enumerate(frames.tolist(), start=before + 1):
            _check(data, frame, number, max_record_bytes)
    return records, int(frames[whole]) if whole < len(frames) else at


def _all_match(data: bytes, checksums: np.ndarray) -> bool:
    """Tells whether the checksum at each offset is that of the bytes since the previous one.

    Any bytes, followed by their CRC xor `_RESTART`, have the CRC 0. So with the checksums
    rewritten in that form, a single call verifies them all.
    """
    copy = np.frombuffer(data, np.uint8, checksums.max() + 4).copy()
    words = at_every_byte(copy, "<u4")
    rotated = words[checksums] - np.uint32(_MASK)
    words[checksums] = (rotated << 15 | rotated >> 17) ^ np.uint32(_RESTART)
    return google_crc32c.value(copy) == 0


def _check(data: bytes, frame: int, number: int, max_record_bytes: int) -> None:
    (length,), start = _LENGTH.unpack_from(data, frame), frame + _HEADER.size
    if data[frame:start] != header(length):
        raise DataError(
            f"the length of record {number:,} has a bad checksum: "
            "the file is damaged, or is not a TFRecord file."
        )
    check_limit(f"bytes in record {number:,}", length, "max_record_bytes", max_record_bytes)
    stop = start + length
    is_whole = stop + 4 <= len(data) - len(SPARE)
    if is_whole and data[stop : stop + 4] != _checksums([data[start:stop]]).tobytes():
        raise DataError(f"record {number:,} has a bad checksum.")


def _checksums(records: Sequence[bytes]) -> np.ndarray:
    checksums = np.fromiter(map(google_crc32c.value, records), np.uint64, len(records))
    return _masked(checksums).astype("<u4")


def _masked(checksum: Any) -> Any:
    """Masks a CRC, or an array of them, as the format stores it."""
    return ((checksum >> 15) | (checksum << 17)) + _MASK


def header(length: int) -> bytes:
    checksum = _masked(google_crc32c.value(_LENGTH.pack(length)))
    return _HEADER.pack(length, checksum & 0xFFFFFFFF)


def _find_frames(data: bytes, size: int) -> tuple[np.ndarray, int]:
    """Returns the starts of the frames with a header in `data[:size]`, and the last one's end.

    It follows the lengths, which the caller has yet to verify.
    """
    short, at = _short_frames(data, size)
    others, last, length_at = [], size - _HEADER.size, _LENGTH.unpack_from
    while at <= last:
        others.append(at)
        at += length_at(data, at)[0] + _FRAME_BYTES
    return np.append(short, np.fromiter(others, np.int64, len(others))), at


def _short_frames(data: bytes, size: int) -> tuple[np.ndarray, int]:
    """Like `_find_frames`, but vectorised, and only as far as the records are short."""
    if size < _HEADER.size or _LENGTH.unpack_from(data)[0] >= _SHORT:
        return np.zeros(0, np.int64), 0
    starts = _short_headers_in(data, size)
    expected = np.append(0, starts + np.frombuffer(data, np.uint8)[starts] + _FRAME_BYTES)
    # A record may hold what looks like a header. Only those count that follow on from the start.
    astray = np.flatnonzero(starts != expected[:-1])
    count = astray[0] if len(astray) else len(starts)
    return starts[:count], int(expected[count])


_SHORT_HEADERS = np.array([header(length) for length in range(_SHORT)], f"S{_HEADER.size}")


def _short_headers_in(data: bytes, size: int) -> np.ndarray:
    """Finds the headers of short records, whose length is one byte followed by seven zeros."""
    words = np.frombuffer(data, "<u4", size // 4)
    is_zero = words == 0
    before_zero = np.flatnonzero(is_zero[1:] & ~is_zero[:-1])
    last_filled = np.searchsorted([1 << 8, 1 << 16, 1 << 24], words[before_zero], side="right")
    guesses = 4 * before_zero + last_filled
    guesses = guesses[guesses <= size - _HEADER.size]
    lengths = np.frombuffer(data, np.uint8)[guesses]
    return guesses[at_every_byte(data, f"S{_HEADER.size}")[guesses] == _SHORT_HEADERS[lengths]]
