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

_STEP = 1 << 16
_QUOTED = '(?:"(?:[^"]|"")*")'


class LongRowError(DataError):
    """Its message cannot name the line.

    Attributes:
        begins_within: of the lines that `whole_rows` has not given yet, how many come up to the
            row's start at most. None if that is not known.
    """

    begins_within: int | None = None


class Text(Protocol):
    def read(self, size: int, /) -> str: ...

    def readline(self) -> str: ...


def whole_rows(text: Text, delimiter: str, size: int, limit: int) -> Iterator[bytes]:
    """UTF-8: `size` characters, and then the rest of the last row, if that is within `limit`."""
    ahead = ""  # Lines that were read in search of a row's end, and lie beyond it.
    while start := ahead + _whole_lines(text, size):
        piece, ahead = encoded(start), ""
        if ends_inside_quotes(piece, delimiter):
            try:
                rest, ahead = _rest_of_row(text, delimiter, min(size, _STEP), limit)
            except LongRowError as error:
                error.begins_within = piece.count(b"\n") + 1
                raise
            piece += rest
        if piece:
            yield piece


def _whole_lines(text: Text, size: int) -> str:
    lines = text.read(size)
    return lines + text.readline() if lines and not lines.endswith("\n") else lines


def _rest_of_row(text: Text, delimiter: str, step: int, limit: int) -> tuple[bytearray, str]:
    """From inside a quoted value to the end of its row, and the lines that were read after that."""
    rest = bytearray()
    while lines := _whole_lines(text, step):
        end = _end_of_row(lines, delimiter)
        rest += encoded(lines[:end])
        if len(rest) > limit:
            rest.clear()
            raise LongRowError("a row is longer than max_record_bytes.")
        if end is not None:
            return rest, lines[end:]
    return rest, ""


def _end_of_row(lines: str, delimiter: str) -> int | None:
    if not _has_lone_quote(lines):
        return None
    end = 0
    while (quote := lines.find('"', end)) >= 0:
        start, end = lines.rfind("\n", 0, quote) + 1, lines.find("\n", quote) + 1 or len(lines)
        line = lines[start:end]  # It goes on as if it had opened the quote.
        if _has_lone_quote(line) and not ends_inside_quotes(b'"' + encoded(line), delimiter):
            return end
    return None


def _has_lone_quote(lines: str) -> bool:
    return '"' in lines and '"' in lines.replace('""', "")


def encoded(lines: str) -> bytes:
    """Files that were joined keep their byte order marks, each at the start of a line."""
    if BOM in lines:
        lines = lines.removeprefix(BOM).replace("\n" + BOM, "\n")
    return lines.encode()


def ends_inside_quotes(rows: bytes, delimiter: str) -> bool:
    """A quote opens a value only as its first character, so counting quotes would not tell."""
    if b'"' not in rows:
        return False
    ends = _value_ends(delimiter)
    value = rf'{_QUOTED}?(?:[^"{ends}][^{ends}]*)?'
    # The last line with a quote usually ends outside, whether it begins inside a value or not.
    start = rows.rfind(b"\n", 0, rows.rfind(b'"')) + 1
    if start and all(_all_values_match(quote + rows[start:], value, ends) for quote in (b"", b'"')):
        return False
    return not _all_values_match(rows, value, ends)


def is_quoted_properly(rows: bytes, delimiter: str) -> bool:
    """Whether every quote that opens a value is closed at that value's end."""
    ends = _value_ends(delimiter)
    return _all_values_match(rows, rf'(?:{_QUOTED}|[^"{ends}][^{ends}]*)?', ends)


def has_quoted_separators(rows: bytes, delimiter: str) -> bool:
    """Whether any delimiter or line end lies inside a quoted value."""
    if b'"' not in rows:
        return False
    ends = _value_ends(delimiter)
    return not _all_values_match(rows, rf'(?:"[^"{ends}]*")*(?:[^"{ends}][^{ends}]*)?', ends)


def _value_ends(delimiter: str) -> str:
    """The characters that end a value, as they are written between a pattern's brackets."""
    return rf"\x{ord(delimiter):02x}\n"


def _all_values_match(rows: bytes, value: str, ends: str) -> bool:
    pattern = rf"^{value}(?:[{ends}]{value})*$"
    return pc.match_substring_regex(as_one_value(rows), pattern)[0].as_py()


def as_one_value(data: bytes) -> pa.Array:
    """An array that holds `data`, without a copy."""
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(data)])
