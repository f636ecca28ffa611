"""Divides a large file into portions that different workers read.

A worker cannot tell from its own bytes how many lines precede them, whether they begin inside a
quoted value, or which encoding the file has. So each portion of a text file is first scanned under
both assumptions. Together, the scans show where each portion's rows begin, and on which line.
"""

import contextlib
import io
import itertools
import math
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem, parquet
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import TableFile
from tfx_sequences._src.tables.readers.delimited import read_head
from tfx_sequences._src.tables.readers.dialect import Dialect
from tfx_sequences._src.tables.readers.lines import LineReader, ends_inside_quotes
from tfx_sequences._src.tables.readers.text import (
    WHOLE,
    Section,
    TextFile,
    count_lines,
    detect_encoding,
    open_text,
)

# In these encodings a line-break byte is always a line break, and there is no shift state.
_CUTTABLE_ENCODINGS = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp(125\d|437|85\d)|koi8-.|mac-.+")
_HEAD_BYTES = 1 << 20

_LONGEST_LINE = 32 << 20
_MOST_TRIES = 1000


class FileVersion(NamedTuple):
    """Identifies a file as it was when it was divided. `state` is valid only on that `host`."""

    version: str
    host: str
    state: str | None

    @classmethod
    def of(cls, path: str) -> "FileVersion":
        return cls(filesystem.version(path), socket.gethostname(), filesystem.state(path))

    @contextlib.contextmanager
    def kept_by(self, path: str) -> Iterator[None]:
        """Refuses a file that has changed since, or that changes meanwhile."""
        with filesystem.unchanged(path):
            now = FileVersion.of(path) if filesystem.exists(path) else None
            if not now or (now != self if now.host == self.host else now.version != self.version):
                raise filesystem.changed(path)
            yield


class RowSyntax(NamedTuple):
    """What a worker must know to find the ends of a text file's rows.

    Attributes:
        encoding: None if it depends on bytes that have not been seen yet.
        dialect: None for JSON Lines, in which every line break ends a row.
    """

    encoding: str | None
    dialect: Dialect | None = None


class Portion(NamedTuple):
    """One of the consecutive parts of a file.

    Attributes:
        extent: A Parquet file's row groups, or a text file's bytes. None if it holds no rows.
        syntax: Is set until the ends of `extent` have been moved to the ends of rows.
    """

    file: TableFile
    version: FileVersion
    number: int
    extent: range | Section | None
    syntax: RowSyntax | None = None

    @property
    def split(self) -> str:
        return self.file.split


def portions_of(file: TableFile, size: int, options: TableOptions, most: int) -> list[Portion]:
    """Returns portions of about `most` bytes, or none if the file is small or cannot be divided."""
    # A portion knows how many lines lie before it, but not how many of those are rows.
    if size <= most or file.format == "workbook" or options.row_number_feature:
        return []
    count, version, syntax = math.ceil(size / most), FileVersion.of(file.path), None
    extents: Sequence[range | Section] = []
    with contextlib.suppress(DataError):  # Its reader will say what is wrong with it.
        if file.format == "parquet":
            groups = parquet.count_row_groups(file.path)
            extents = [range(*ends) for ends in _divided(0, groups, count)]
        else:
            with open_text(file.path) as text:
                if syntax := _syntax(file, text, options):
                    extents = _sections(text, size, syntax, count)
    if len(extents) < 2:
        return []
    return [Portion(file, version, n, extent, syntax) for n, extent in enumerate(extents)]


def _divided(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    ends = {start + (stop - start) * i // count for i in range(count + 1)}
    return list(itertools.pairwise(sorted(ends)))


def _syntax(file: TableFile, text: TextFile, options: TableOptions) -> RowSyntax | None:
    """Returns None for a file that can only be read from its start."""
    if text.is_gzipped:
        return None
    head = text.binary(0, _HEAD_BYTES).read()
    encoding = options.encoding or (None if head.isascii() else text.find_encoding())
    if encoding and not _CUTTABLE_ENCODINGS.fullmatch(encoding):
        return None
    # `unpivot` numbers the columns that no header names in the order in which they turn up.
    if file.format == "jsonl":
        return None if options.unpivot else RowSyntax(encoding)
    dialect, _ = read_head(file.path, text, encoding or "utf-8", options)
    if dialect is None or (options.unpivot and "" in dialect.header):
        return None
    return RowSyntax(encoding, dialect._replace(header=[]))


def _sections(text: TextFile, size: int, syntax: RowSyntax, count: int) -> list[Section]:
    """Divides the bytes evenly. The first section also holds everything above the rows."""
    lines = io.TextIOWrapper(text.binary(), "latin-1", newline="")
    skipped = itertools.islice(lines, syntax.dialect.lines_before if syntax.dialect else 0)
    ends = _divided(sum(map(len, skipped)), size, count)
    return [Section(start if number else 0, stop) for number, (start, stop) in enumerate(ends)]


class _Cut(NamedTuple):
    """The offset at which a row starts, and the number of lines from the scan's start to there."""

    offset: int
    lines: int


class _QuoteCase(NamedTuple):
    first_row: _Cut | None
    ends_inside: bool


class PortionScan(NamedTuple):
    """Describes the lines that begin within a portion.

    Attributes:
        encoding: The file's encoding, if it was known or if these lines show it.
        outside: The result if the lines begin outside a quoted value.
        inside: The result if they begin inside one.
    """

    lines: int
    encoding: str | None
    outside: _QuoteCase
    inside: _QuoteCase


def scan_portion(portion: Portion, options: TableOptions) -> PortionScan | None:
    """Scans a text file's portion. Returns None if its lines show that the file cannot be cut."""
    section, syntax = cast(Section, portion.extent), cast(RowSyntax, portion.syntax)
    with portion.version.kept_by(portion.file.path), open_text(portion.file.path) as file:
        start, stop = _line_start(file, section.start), _line_start(file, section.stop or 0)
        if start is None or stop is None:
            return None
        data = file.binary(start, stop).read()
    try:
        encoding = syntax.encoding or detect_encoding([data])
    except DataError:
        return None
    first_row, dialect = _Cut(start, 0) if data else None, syntax.dialect
    outside, inside = _QuoteCase(first_row, False), _QuoteCase(None, True)
    if dialect and b'"' in data:
        if dialect.padded:
            return None
        codec, delimiter = (encoding or "utf-8").removesuffix("-sig"), dialect.delimiter

        def ends_inside(lines: bytes, begins_inside: bool) -> bool:
            """Follows the quotes as the reader does, which means skipping the head and comments."""
            text = io.TextIOWrapper(io.BytesIO(lines), codec, errors="replace")
            for _ in range(0 if section.start else dialect.lines_before):
                text.readline()
            limit = 4 * len(lines)
            rows = LineReader(text, delimiter, options.comment, limit, begins_inside=begins_inside)
            return ends_inside_quotes(rows.read(len(lines)), delimiter, begins_inside=begins_inside)

        outside = _QuoteCase(first_row, ends_inside(data, False))
        if section.start:
            inside = _from_inside(data, start, ends_inside, outside)
    return PortionScan(count_lines(data), encoding, outside, inside)


def exact_sections(scans: Sequence[PortionScan | None]) -> list[Section | None]:
    """Returns the section of whole rows for each portion, or None if no row begins in it."""
    found = [each for each in scans if each]
    encodings = {each.encoding for each in found} - {None}
    if len(found) < len(scans) or len(encodings) > 1:
        return [WHOLE, *[None] * (len(scans) - 1)]
    starts, lines, is_inside = {}, 0, False
    for number, each in enumerate(found):
        case = each.inside if is_inside else each.outside
        if cut := case.first_row:
            starts[number] = _Cut(cut.offset, lines + cut.lines)
        lines, is_inside = lines + each.lines, case.ends_inside
    stops = [*(cut.offset for cut in starts.values()), None][1:]
    encoding = next(iter(encodings), "utf-8")
    sections = {
        number: Section(cut.offset, stop, cut.lines, encoding)
        for (number, cut), stop in zip(starts.items(), stops, strict=True)
    }
    return [sections.get(number) for number in range(len(scans))]


def _line_start(file: TextFile, offset: int) -> int | None:
    """Returns the first line start from `offset` on, or None if the line is too long."""
    if not offset:
        return 0
    line = io.BufferedReader(file.binary(offset - 1), 1 << 16).readline(_LONGEST_LINE)
    return offset - 1 + len(line) if len(line) < _LONGEST_LINE else None


def _from_inside(
    data: bytes, start: int, ends_inside: Callable[[bytes, bool], bool], outside: _QuoteCase
) -> _QuoteCase:
    """Scans lines that begin inside a value. After one row, both cases nearly always agree."""
    end = 0
    for _ in range(_MOST_TRIES):
        if (quote := data.find(b'"', end)) < 0:
            return _QuoteCase(None, True)
        begin, end = data.rfind(b"\n", 0, quote) + 1, data.find(b"\n", quote) + 1 or len(data)
        if not ends_inside(data[begin:end], True):
            first_row = _Cut(start + end, count_lines(data[:end]))
            if ends_inside(data[:end], False):
                return _QuoteCase(first_row, ends_inside(data[end:], False))
            return _QuoteCase(first_row, outside.ends_inside)
    return _QuoteCase(None, ends_inside(data[end:], True))
