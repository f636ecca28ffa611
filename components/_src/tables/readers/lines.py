"""Reads delimited text as whole lines or whole rows, without comments or padding.

Arrow then parses those pieces from memory. Its streaming reader would read a Python file from a
thread of its own, and deadlocks if it is dropped before the file's end, as it is after any error.
"""

import io
import re
import tempfile
from collections.abc import Iterator

from tfx_sequences._src.tables.readers.quoting import ends_inside_quotes, row_ends

BOM = "\ufeff"
WHITESPACE = "whitespace"

_LINE_STEP, _ROW_STEP = 1 << 20, 1 << 16
_QUOTED_OR_BLANKS = re.compile(r'(?<![^ \t\n])("(?:[^"\n]|"")*")|[ \t]+')
_BLANKS = re.compile(r"[ \t]{2,}|\t")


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
