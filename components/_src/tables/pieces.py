"""Delimited text in pieces of whole rows, for Arrow to parse from memory.

Arrow's streaming reader would read a Python file from a thread of its own. Dropped before the
file's end, as after any error, it holds the interpreter's lock and waits for that thread for ever.
"""

from collections.abc import Iterator
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError

BOM = "\ufeff"


class LongRowError(DataError):
    """Its message cannot name the line."""


class Text(Protocol):
    def read(self, size: int, /) -> str: ...

    def readline(self) -> str: ...


def whole_rows(text: Text, delimiter: str, size: int, limit: int) -> Iterator[bytes]:
    """UTF-8: `size` characters, and then the rest of the last row, if that is within `limit`."""
    while start := text.read(size):
        rest = "" if start.endswith("\n") else text.readline()
        piece, room = bytearray(_encoded(start + rest)), limit - len(rest)
        quoted = ends_inside_quotes(piece, delimiter)
        while quoted and room >= 0 and (line := text.readline()):
            piece += _encoded(line)
            room -= len(line)
            if '"' in line.replace('""', ""):  # The line goes on as if it had opened the quote.
                quoted = ends_inside_quotes(b'"' + _encoded(line), delimiter)
        if room < 0:
            piece.clear()
            raise LongRowError("a row is longer than max_record_bytes.")
        if piece:
            yield bytes(piece)


def _encoded(lines: str) -> bytes:
    """Files that were joined keep their byte order marks, each at the start of a line."""
    if BOM in lines:
        lines = lines.removeprefix(BOM).replace("\n" + BOM, "\n")
    return lines.encode()


def ends_inside_quotes(rows: bytes | bytearray, delimiter: str) -> bool:
    """A quote opens a value only as its first character, so counting quotes would not tell."""
    if b'"' not in rows:
        return False
    ends = rf"\x{ord(delimiter):02x}\n"
    value = rf'(?:"(?:[^"]|"")*")?(?:[^"{ends}][^{ends}]*)?'
    closed = rf"^{value}(?:[{ends}]{value})*$"
    return not pc.match_substring_regex(pa.scalar(bytes(rows), pa.large_binary()), closed).as_py()
