"""Delimited text in pieces of whole rows, for Arrow to parse from memory.

Arrow's streaming reader would read a Python file from a thread of its own. Dropped before the
file's end, as after any error, it holds the interpreter's lock and waits for that thread for ever.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError

BOM = "\ufeff"

_QUOTED = '(?:"(?:[^"]|"")*")'


class LongRowError(DataError):
    """Its message cannot name the line."""


class Text(Protocol):
    def read(self, size: int, /) -> str: ...

    def readline(self) -> str: ...


def whole_rows(text: Text, delimiter: str, size: int, limit: int) -> Iterator[bytes]:
    """UTF-8: `size` characters, and then the rest of the last row, if that is within `limit`."""
    while start := text.read(size):
        rest = "" if start.endswith("\n") else text.readline()
        piece, room = encoded(start + rest), limit - len(rest)
        quoted = ends_inside_quotes(piece, delimiter)
        tail = bytearray()
        while quoted and room >= 0 and (line := text.readline()):
            tail += encoded(line)
            room -= len(line)
            if '"' in line.replace('""', ""):  # The line goes on as if it had opened the quote.
                quoted = ends_inside_quotes(b'"' + encoded(line), delimiter)
        if room < 0:
            tail.clear()
            raise LongRowError("a row is longer than max_record_bytes.")
        if piece or tail:
            yield piece + tail if tail else piece


def encoded(lines: str) -> bytes:
    """Files that were joined keep their byte order marks, each at the start of a line."""
    if BOM in lines:
        lines = lines.removeprefix(BOM).replace("\n" + BOM, "\n")
    return lines.encode()


def ends_inside_quotes(rows: bytes, delimiter: str) -> bool:
    """A quote opens a value only as its first character, so counting quotes would not tell."""
    if b'"' not in rows:
        return False
    ends = rf"\x{ord(delimiter):02x}\n"
    return not _all_values_match(rows, rf'{_QUOTED}?(?:[^"{ends}][^{ends}]*)?', ends)


def is_quoted_properly(rows: bytes, delimiter: str) -> bool:
    """Whether every quote that opens a value is closed at that value's end."""
    ends = rf"\x{ord(delimiter):02x}\n"
    return _all_values_match(rows, rf'(?:{_QUOTED}|[^"{ends}][^{ends}]*)?', ends)


def _all_values_match(rows: bytes, value: str, ends: str) -> bool:
    pattern = rf"^{value}(?:[{ends}]{value})*$"
    return pc.match_substring_regex(as_one_value(rows), pattern)[0].as_py()


def as_one_value(data: bytes) -> pa.Array:
    """An array that holds `data`, without a copy."""
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(data)])
