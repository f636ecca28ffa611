"""TFRecord files, read and written many records at a time.

TensorFlow's reader yields records singly and believes any length.
"""

import functools
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal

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
from tfx_sequences._src.io.framing import HEADER, LENGTH, MASK, find_frames, header, masked

_GZIP = 31  # The `wbits` that give a gzip header, and the longest memory.
_BYTES_AT_ONCE = 1 << 21  # With less, threads lose time in handing Python's lock to each other.
_RESTART = 0x9BE09BAB  # The four bytes whose CRC is 0, as that of no bytes is.


def read_records(path: str, block_bytes: int, max_record_bytes: int) -> Iterator[Buffer]:
    """Yields records about `block_bytes` at a time, with every checksum verified."""
    with filesystem.reading(path) as file:
        compression = _compression(path, file.peek(HEADER.size)[: HEADER.size])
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
    """The content of a file. It is made a part at a time, which stays in the processor's cache."""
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
    if len(start) == HEADER.size and start == header(HEADER.unpack(start)[0]):
        return None  # Even if the length happens to begin as a compressed stream does.
    if not start and path.endswith(".gz"):
        raise DataError("the file is cut off: it has no bytes, not even a gzip header.")
    if start.startswith(filesystem.GZIP_MAGIC):
        return "gzip"
    # A ZLIB stream names its method, and its first two bytes are a multiple of 31 (RFC 1950).
    first = int.from_bytes(start[:2], "big")
    return "zlib" if first & 0x8F00 == 0x0800 and first % 31 == 0 else None


def _inflated(chunks: Iterator[bytes], block_bytes: int) -> Iterator[bytes]:
    """What ZLIB streams hold, at most `block_bytes` at a time however well they are compressed."""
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
    """The whole records at the start of `data`, and the bytes that they take."""
    size = len(data) - len(SPARE)
    frames, at = find_frames(data, size)
    lengths = at_every_byte(data, "<u8")[frames]
    whole = len(frames) - 1 if at > size else len(frames)  # The last may go on in the next block.
    starts = frames[:whole] + HEADER.size
    records = Buffer(data, starts, starts + lengths[:whole].astype(np.int64))
    checksums = np.append(frames + LENGTH.size, records.stops)
    if len(frames) and (lengths.max() > max_record_bytes or not _all_match(data, checksums)):
        for number, frame in enumerate(frames.tolist(), start=before + 1):
            _check(data, frame, number, max_record_bytes)
    return records, int(frames[whole]) if whole < len(frames) else at


def _all_match(data: bytes, checksums: np.ndarray) -> bool:
    """Whether the checksum at each place is that of the bytes since the one before.

    Any bytes, followed by their CRC xor `_RESTART`, have the CRC 0. So with the checksums
    rewritten in that form, a single call verifies them all.
    """
    copy = np.frombuffer(data, np.uint8, checksums.max() + 4).copy()
    words = at_every_byte(copy, "<u4")
    rotated = words[checksums] - np.uint32(MASK)
    words[checksums] = (rotated << 15 | rotated >> 17) ^ np.uint32(_RESTART)
    return google_crc32c.value(copy) == 0


def _check(data: bytes, frame: int, number: int, max_record_bytes: int) -> None:
    (length,), start = LENGTH.unpack_from(data, frame), frame + HEADER.size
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
    return masked(checksums).astype("<u4")
