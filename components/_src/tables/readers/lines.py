"""Divides delimited text into lines, rows and cells, by the quoting rule of CSV.

`_quote_bounds` implements the rule, and all dividing is built on it. Python's `csv` module is not
used, because its limit on the size of a cell is one setting for the whole process.

Arrow parses pieces of whole rows from memory. Its streaming reader would read a Python file from a
thread of its own, and deadlocks if it is dropped before the file's end, as it is after any error.
"""

import io
import re
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.tables.cells import matches, matches_whole

BOM = "\ufeff"
WHITESPACE = "whitespace"

_LINE_STEP, _ROW_STEP = 1 << 20, 1 << 16
_QUOTED_OR_BLANKS = re.compile(r'(?<![^ \t\n])("(?:[^"\n]|"")*")|[ \t]+')
_BLANKS = re.compile(r"[ \t]{2,}|\t")
_LINE_END = ord("\n")


def _codes(data: bytes) -> np.ndarray:
    """Returns the bytes without pairs of quotes, since a pair never opens or closes a value."""
    return np.frombuffer(data.replace(b'""', b""), np.uint8)


def _are_separators(codes: np.ndarray, delimiter: str) -> np.ndarray:
    return (codes == ord(delimiter)) | (codes == _LINE_END)


def _quote_bounds(codes: np.ndarray, delimiter: str) -> np.ndarray:
    """Returns the positions of the quotes that open and close values, which alternate.

    A quote at the start of a cell opens a value, or closes one that is open. Any other quote closes
    a value or is plain text, as in `5"`. So a value is open exactly after an odd number of
    consecutive quotes of the first kind.
    """
    quotes = np.flatnonzero(codes == ord('"'))
    can_open = _are_separators(codes[quotes - 1], delimiter) | (quotes == 0)
    streak = np.cumsum(can_open, dtype=np.int32)
    streak -= np.maximum.accumulate(streak * ~can_open)
    return quotes[np.diff(streak & 1 == 1, prepend=False)]


def _are_unquoted(data: bytes, delimiter: str, mark: str) -> np.ndarray:
    """Returns, for each occurrence of `mark`, whether it lies outside quoted values."""
    codes = _codes(data)
    marks = np.flatnonzero(codes == ord(mark))
    return np.searchsorted(_quote_bounds(codes, delimiter), marks) % 2 == 0


def _positions(data: bytes | bytearray, mark: str) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(mark))


def _as_inside(data: bytes, begins_inside: bool) -> bytes:
    return b'"' + data if begins_inside else data


def ends_inside_quotes(data: bytes, delimiter: str, *, begins_inside: bool = False) -> bool:
    """Returns whether some whole lines end inside a quoted value."""

    def is_open_after(lines: bytes, inside: bool) -> bool:
        return len(_quote_bounds(_codes(_as_inside(lines, inside)), delimiter)) % 2 == 1

    if b'"' not in data:
        return begins_inside
    # The last line with a quote usually ends outside, whether it begins inside a value or not.
    start = data.rfind(b"\n", 0, data.rfind(b'"')) + 1
    if start and not any(is_open_after(data[start:], inside) for inside in (False, True)):
        return False
    return is_open_after(data, begins_inside)


def row_ends(data: bytes, delimiter: str, *, begins_inside: bool = False) -> np.ndarray:
    """Returns the offset after each line break that ends a row."""
    ends_row = _are_unquoted(_as_inside(data, begins_inside), delimiter, "\n")
    return _positions(data, "\n")[ends_row] + 1


class RowShapes(NamedTuple):
    """Describes where the rows of a piece of text lie, and how wide they are.

    Attributes:
        lines_above: The number of lines above each row.
        cells: The number of cells in each row.
        line_count: The number of lines. A row has several if a quoted value holds a line break.
    """

    lines_above: np.ndarray
    cells: np.ndarray
    line_count: int


def row_shapes(piece: bytes, delimiter: str) -> RowShapes:
    """Measures the rows of `piece`, which is not empty and begins with a row."""
    if not piece.endswith(b"\n"):
        piece += b"\n"
    quotes_matter = b'"' in piece and not _has_only_plain_quotes(piece, delimiter)
    codes = _codes(piece) if quotes_matter else np.frombuffer(piece, np.uint8)
    line_starts = _line_starts(codes)
    lines_above = np.arange(len(line_starts))
    is_delimiter = codes == ord(delimiter)
    if quotes_matter:
        bounds = _quote_bounds(codes, delimiter)
        lengths = np.diff(bounds, prepend=0, append=len(codes))
        is_outside = np.repeat(np.arange(len(lengths)) & 1 == 0, lengths)
        is_delimiter &= is_outside
        begins_row = np.append(True, is_outside[line_starts[1:] - 1])
        lines_above = np.flatnonzero(begins_row)
    starts = line_starts[lines_above]
    # The last row is counted apart, since it may be huge and `reduceat` copies what it adds.
    others, last = np.split(is_delimiter, starts[-1:])
    delimiters = np.add.reduceat(others, starts[:-1], dtype=np.int32)
    cells = np.append(delimiters, np.count_nonzero(last)) + 1
    return RowShapes(lines_above, cells, len(line_starts))


def _has_only_plain_quotes(piece: bytes, delimiter: str) -> bool:
    """Proves quickly that no separator is quoted, as in most files that quote every cell."""
    ends = rf"\x{ord(delimiter):02x}\n"
    cell = rf'(?:"[^"{ends}]*")*(?:[^"{ends}][^{ends}]*)?'
    return matches_whole(piece, rf"{cell}(?:[{ends}]{cell})*")


def misquoted_rows(piece: bytes, shapes: RowShapes, delimiter: str) -> np.ndarray:
    """Returns the rows of several lines in which a quote is not closed at the end of its cell.

    Such a quote has probably swallowed other rows.
    """
    if len(shapes.lines_above) == shapes.line_count:
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(np.diff(shapes.lines_above, append=shapes.line_count) > 1)
    between = rf"\x{ord(delimiter):02x}"
    cell = rf'(?:(?:"[^"]*")+|[^"{between}\n][^{between}\n]*)?'
    texts = row_texts(piece, shapes).take(rows)
    return rows[~matches(texts, rf"^{cell}(?:{between}{cell})*\n?$")]


def row_texts(piece: bytes, shapes: RowShapes) -> pa.Array:
    """Returns each row with its line break, without copying the text."""
    starts = _line_starts(np.frombuffer(piece, np.uint8))[shapes.lines_above]
    buffers = [None, pa.py_buffer(np.append(starts, len(piece))), pa.py_buffer(piece)]
    return pa.Array.from_buffers(pa.large_string(), len(starts), buffers)


def _line_starts(codes: np.ndarray) -> np.ndarray:
    return np.append(0, np.flatnonzero(codes[:-1] == _LINE_END) + 1)


def split_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's number of lines and its stripped values. Spaces may precede a quote.

    This is for a file's first lines, which hold no NUL. Arrow parses the rest much faster.
    """
    if '"' not in text:
        for line in text.split("\n"):
            yield 1, list(map(str.strip, line.split(delimiter)))
        return
    data = tight = text.encode()
    if delimiter != " " and b' "' in data:
        tight = re.sub(rf'(?<![^\x{ord(delimiter):02x}\n]) +"'.encode(), b'"', data)
    marked = np.frombuffer(data, np.uint8).copy()
    marked[_positions(data, delimiter)[_are_unquoted(tight, delimiter, delimiter)]] = 0
    marked[_positions(data, "\n")[_are_unquoted(tight, delimiter, "\n")]] = 0xFF  # Never in UTF-8.
    for row in marked.tobytes().split(b"\xff"):
        values = [_unquoted(c) if '"' in c else c.strip() for c in row.decode().split("\0")]
        yield row.removesuffix(b"\n").count(b"\n") + 1, values


def _unquoted(cell: str) -> str:
    if cell[0] == cell[-1] == '"' and cell.count('"') == 2:  # This is the usual case.
        return cell[1:-1].strip()
    if not cell.lstrip(" ").startswith('"'):
        return cell.strip()
    quoted, _, rest = cell.partition('"')[2].replace('""', "\0").partition('"')
    return (quoted.replace("\0", '"') + rest.replace("\0", '""')).strip()


def without_padding(lines: str) -> str:
    """Leaves one space between cells, and none at the ends of lines."""
    if '"' in lines:
        lines = _QUOTED_OR_BLANKS.sub(lambda match: match[1] or " ", lines)
    else:
        lines = _BLANKS.sub(" ", lines)
    return lines.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _encoded(lines: str) -> bytes:
    """Encodes lines as UTF-8, without the byte order marks of files that were concatenated."""
    if BOM in lines:
        lines = lines.removeprefix(BOM).replace("\n" + BOM, "\n")
    return lines.encode()


class LineReader:
    """Reads whole lines. A comment becomes an empty line, so that the others keep their numbers.

    Attributes:
        comments: The number of comments that have been read.
        met_long_row: Whether reading has stopped early, before a row of more than `limit` bytes.
    """

    def __init__(
        self,
        text: io.TextIOBase,
        delimiter: str,
        comment: str | None,
        limit: int,
        *,
        begins_inside: bool = False,
    ) -> None:
        self._text, self._limit = text, limit
        self._padded = delimiter == WHITESPACE
        self._delimiter = " " if self._padded else delimiter
        indent = "[ \t]*" if self._padded else ""
        self._comment = comment and re.compile(rf"(?m)^({BOM}?{indent}{re.escape(comment)}.*\n?)")
        self._inside_quotes = begins_inside
        self.comments, self.met_long_row = 0, False

    def read(self, size: int) -> bytes:
        """Returns `size` characters and the rest of their last line, as UTF-8."""
        lines = "" if self.met_long_row else self._text.read(size)
        if lines and not lines.endswith("\n"):
            rest = self._rest_of_line()
            lines = lines[: lines.rfind("\n") + 1] if self.met_long_row else lines + rest
        return _encoded(self._tidied(lines))

    def readline(self) -> str:
        return self._tidied(self._rest_of_line())

    def pieces(self, size: int) -> Iterator[bytes]:
        """Yields pieces of whole rows: `size` characters, and the rest of their last row."""
        ahead = b""  # Lines that were read in search of a row's end, and lie beyond it.
        while piece := ahead + self.read(size):
            ahead = b""
            if ends_inside_quotes(piece, self._delimiter):
                piece, ahead = self._completed(piece, min(size, _ROW_STEP))
            if piece:
                yield piece

    def _completed(self, piece: bytes, step: int) -> tuple[bytes, bytes]:
        """Reads to the end of a piece's last row. Also returns the lines read after it."""
        rest = bytearray()
        while lines := self.read(step):
            if len(ends := row_ends(lines, self._delimiter, begins_inside=True)):
                return piece + rest + lines[: ends[0]], lines[ends[0] :]
            rest += lines
            self.met_long_row |= len(rest) > self._limit
        if self.met_long_row:
            return piece[: row_ends(piece, self._delimiter).max(initial=0)], b""
        return piece + rest, b""

    def _rest_of_line(self) -> str:
        """Reads to the end of a line. A long one waits on disk until it proves short enough."""
        part = self._text.readline(_LINE_STEP)
        if len(part) < _LINE_STEP and len(part.encode()) <= self._limit:
            return part
        with tempfile.TemporaryFile() as line:
            while part:
                line.write(part.encode())
                if line.tell() > self._limit:
                    self.met_long_row = True
                    return ""
                part = "" if part.endswith("\n") else self._text.readline(_LINE_STEP)
            line.seek(0)
            return line.read().decode()

    def _tidied(self, lines: str) -> str:
        if lines and self._comment:
            lines = self._without_comments(self._comment.split(lines))
        if lines and self._padded:
            lines = without_padding(lines) or "\n"
        return lines

    def _without_comments(self, parts: list[str]) -> str:
        """Joins `parts`, of which every second is a comment unless it is inside a quoted value."""
        for at, part in enumerate(parts):
            if at % 2 and not self._inside_quotes:
                parts[at] = "\n"
                self.comments += 1
            elif '"' in part:
                self._inside_quotes = ends_inside_quotes(
                    _encoded(part), self._delimiter, begins_inside=self._inside_quotes
                )
        return "".join(parts)
