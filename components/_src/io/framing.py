"""The frames of a TFRecord file, and where they lie.

A record is framed as: its length (8 bytes), a checksum of the length (4), its bytes, and a
checksum of those (4).
"""

import struct
from typing import Any

import google_crc32c
import numpy as np

from tfx_sequences._src.columnar.buffer import at_every_byte

LENGTH, HEADER = struct.Struct("<Q"), struct.Struct("<QI")
MASK = 0xA282EAD8

_FRAME_BYTES = HEADER.size + 4
_SHORT = 256  # The length of a shorter record takes one byte.


def masked(checksum: Any) -> Any:
    """A CRC, or an array of them, as it is stored."""
    return ((checksum >> 15) | (checksum << 17)) + MASK


def header(length: int) -> bytes:
    checksum = masked(google_crc32c.value(LENGTH.pack(length)))
    return HEADER.pack(length, checksum & 0xFFFFFFFF)


_SHORT_HEADERS = np.array([header(length) for length in range(_SHORT)], f"S{HEADER.size}")


def find_frames(data: bytes, size: int) -> tuple[np.ndarray, int]:
    """The starts of the frames whose headers lie in the first `size` bytes, and the last one's end.

    It follows the lengths, which the caller has yet to verify.
    """
    short, at = _short_frames(data, size)
    others, last, length_at = [], size - HEADER.size, LENGTH.unpack_from
    while at <= last:
        others.append(at)
        at += length_at(data, at)[0] + _FRAME_BYTES
    return np.append(short, np.fromiter(others, np.int64, len(others))), at


def _short_frames(data: bytes, size: int) -> tuple[np.ndarray, int]:
    """As `find_frames`, as far as the records are short. A step of Python for each is slow."""
    if size < HEADER.size or LENGTH.unpack_from(data)[0] >= _SHORT:
        return np.zeros(0, np.int64), 0
    starts = _short_headers_in(data, size)
    expected = np.append(0, starts + np.frombuffer(data, np.uint8)[starts] + _FRAME_BYTES)
    # A record may hold what looks like a header. Only those count that follow on from the start.
    astray = np.flatnonzero(starts != expected[:-1])
    count = astray[0] if len(astray) else len(starts)
    return starts[:count], int(expected[count])


def _short_headers_in(data: bytes, size: int) -> np.ndarray:
    """A short length is a byte and seven zeros: the last filled byte before a word of zeros."""
    words = np.frombuffer(data, "<u4", size // 4)
    is_zero = words == 0
    before_zero = np.flatnonzero(is_zero[1:] & ~is_zero[:-1])
    last_filled = np.searchsorted([1 << 8, 1 << 16, 1 << 24], words[before_zero], side="right")
    guesses = 4 * before_zero + last_filled
    guesses = guesses[guesses <= size - HEADER.size]
    lengths = np.frombuffer(data, np.uint8)[guesses]
    return guesses[at_every_byte(data, f"S{HEADER.size}")[guesses] == _SHORT_HEADERS[lengths]]
