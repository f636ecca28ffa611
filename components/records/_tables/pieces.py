"""Delimited text in pieces of whole rows, for Arrow to parse from memory.

Arrow's streaming reader would read a Python file from a thread of its own. Dropped before the
file's end, as after any error, it holds the interpreter's lock and waits for that thread for ever.
"""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

_BOM = "\ufeff"


class LongRowError(Exception):
    """A row has at least `args[0]` characters, and has not ended."""


def whole_rows(text: io.TextIOBase, delimiter: str, size: int, limit: int) -> Iterator[bytes]:
    """UTF-8, about `size` characters at a time. No more than `limit` of one row are held."""
    while start := text.read(min(size, limit)):
        held = len(start) - start.rfind("\n") - 1
        rest = text.readline(limit + 1) if held else ""
        parts, held = [_encoded(start + rest)], held + len(rest)
        quoted = _ends_inside_quotes(parts[0], delimiter)
        while quoted and held <= limit and (line := text.readline(limit + 1)):
            parts.append(_encoded(line))
            held += len(line)
            quoted = '"' not in line or _ends_inside_quotes(b'"' + parts[-1], delimiter)
        if held > limit:
            raise LongRowError(held)
        if piece := b"".join(parts):
            yield piece


def _encoded(lines: str) -> bytes:
    """Files that were joined keep their byte order marks, each at the start of a line."""
    if _BOM in lines:
        lines = lines.removeprefix(_BOM).replace("\n" + _BOM, "\n")
    return lines.encode()


def _ends_inside_quotes(rows: bytes, delimiter: str) -> bool:
    """A quote opens a value only as its first character, so counting quotes would not tell."""
    if b'"' not in rows:
        return False
    ends = rf"\x{ord(delimiter):02x}\n"
    value = rf'(?:"(?:[^"]|"")*")?(?:[^"{ends}][^{ends}]*)?'
    closed = rf"^{value}(?:[{ends}]{value})*$"
    return not pc.match_substring_regex(pa.scalar(rows, pa.large_binary()), closed).as_py()
