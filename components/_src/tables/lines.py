"""A delimited file's lines, within the limit on a row, and without comments or padding."""

import io
import re
import tempfile

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.tables.pieces import BOM, LongRowError, encoded, ends_inside_quotes

WHITESPACE = "whitespace"

_STEP = 1 << 20
_QUOTED_OR_BLANKS = re.compile(r'(?<![^ \t\n])("(?:[^"\n]|"")*")|[ \t]+')
_BLANKS = re.compile(r"[ \t]{2,}|\t")


def read_line(text: io.TextIOBase, limit: int) -> str:
    """The rest of a line. A long one waits on disk until it proves to be within `limit` bytes."""
    part = text.readline(_STEP)
    if len(part) < _STEP and len(part.encode()) <= limit:
        return part
    with tempfile.TemporaryFile() as line:
        while part:
            line.write(part.encode())
            if line.tell() > limit:
                raise LongRowError("a row is longer than max_record_bytes.")
            part = "" if part.endswith("\n") else text.readline(_STEP)
        line.seek(0)
        return line.read().decode()


def long_row(path: str, line: int, limit: int) -> DataError:
    return DataError(
        f"{path}, line {line}: the row has over {limit:,} bytes. Close the quote that it opens, "
        "or else raise max_record_bytes.",
        remedies={"max_record_bytes": []},
    )


def without_padding(lines: str) -> str:
    """One blank between cells, and none at the ends of lines."""
    if '"' in lines:
        lines = _QUOTED_OR_BLANKS.sub(lambda match: match[1] or " ", lines)
    else:
        lines = _BLANKS.sub(" ", lines)
    return lines.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


class Lines:
    """Reads whole lines. A comment becomes an empty line, so that the others keep their numbers.

    Attributes:
        comments: how many have been read.
    """

    def __init__(
        self,
        text: io.TextIOBase,
        delimiter: str,
        comment: str | None,
        limit: int,
        inside_quotes: bool = False,
    ) -> None:
        self._text, self._limit = text, limit
        self._padded = delimiter == WHITESPACE
        self._delimiter = " " if self._padded else delimiter
        indent = "[ \t]*" if self._padded else ""
        self._comment = comment and re.compile(rf"(?m)^({BOM}?{indent}{re.escape(comment)}.*\n?)")
        self._inside_quotes = inside_quotes
        self.comments = 0

    def read(self, size: int, /) -> str:
        """`size` characters, and the rest of their last line."""
        lines = self._text.read(size)
        if lines and not lines.endswith("\n"):
            lines += read_line(self._text, self._limit)
        return self._tidied(lines)

    def readline(self) -> str:
        return self._tidied(read_line(self._text, self._limit))

    def _tidied(self, lines: str) -> str:
        if not lines:
            return lines
        if self._comment:
            lines = self._without_comments(self._comment.split(lines))
        if self._padded:
            lines = without_padding(lines) or "\n"
        return lines

    def _without_comments(self, parts: list[str]) -> str:
        """Every second part begins like a comment. Inside a quoted value, it is none."""
        for at, part in enumerate(parts):
            if at % 2 and not self._inside_quotes:
                parts[at] = "\n"
                self.comments += 1
            elif '"' in part:
                rows = b'"' + encoded(part) if self._inside_quotes else encoded(part)
                self._inside_quotes = ends_inside_quotes(rows, self._delimiter)
        return "".join(parts)
