"""Moves the ends of a text file's portions to the ends of rows.

A worker cannot tell by its own bytes how many lines come before them, whether they begin inside a
quoted value, or which encoding the file has. So each first scans its portion, for either case.
From all scans follows where each portion's rows begin, and on which line.
"""

import io
from collections.abc import Sequence
from typing import NamedTuple, cast

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.dialect import Dialect
from tfx_sequences._src.tables.lines import LineReader
from tfx_sequences._src.tables.portions import Portion, Syntax
from tfx_sequences._src.tables.quoting import ends_inside_quotes
from tfx_sequences._src.tables.text import (
    WHOLE,
    Section,
    TextFile,
    count_lines,
    opened,
    shown_encoding,
)

_LONGEST_LINE = 32 << 20
_MOST_TRIES = 1000


class _Cut(NamedTuple):
    """The start of a row, and the lines between the start of the scan and there."""

    offset: int
    lines: int


class _Case(NamedTuple):
    first_row: _Cut | None
    ends_inside: bool


class Scan(NamedTuple):
    """The lines that begin within a section.

    Attributes:
        encoding: the one that is known, or else the one that these lines show, if any.
        outside: what holds if they begin outside a quoted value.
        inside: what holds if they begin inside one.
    """

    lines: int
    encoding: str | None
    outside: _Case
    inside: _Case


def scan(portion: Portion, options: TableOptions) -> Scan | None:
    """None if its lines are a reason to read the file whole."""
    path, section, syntax = (
        portion.file.path,
        cast(Section, portion.extent),
        cast(Syntax, portion.syntax),
    )
    with portion.version.kept_by(path), opened(path) as file:
        return _scan(file, section, syntax, options)


def _scan(file: TextFile, section: Section, syntax: Syntax, options: TableOptions) -> Scan | None:
    start, stop = _line_start(file, section.start), _line_start(file, section.stop or 0)
    if start is None or stop is None:
        return None
    data = file.binary(start, stop).read()
    try:
        encoding = syntax.encoding or shown_encoding([data])
    except DataError:
        return None
    first_row = _Cut(start, 0) if data else None
    outside, inside = _Case(first_row, False), _Case(None, True)
    if syntax.dialect and b'"' in data:
        if syntax.dialect.padded:
            return None
        quotes = _Quotes(syntax.dialect, encoding or "utf-8", options.comment)
        above = 0 if section.start else syntax.dialect.lines_before
        outside = _Case(first_row, quotes.end_inside(data, False, above))
        if section.start:
            inside = _from_inside(data, start, quotes, outside)
    return Scan(count_lines(data), encoding, outside, inside)


def exact_sections(scans: Sequence[Scan | None]) -> list[Section | None]:
    """For each of a file's portions, its rows. One in which no row begins has none."""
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
    """The first place from `offset` on that follows a line feed, or the file's end."""
    if not offset:
        return 0
    rest, at = file.binary(offset - 1), offset - 1
    while at < offset + _LONGEST_LINE:
        line, feed, _ = (chunk := rest.read(1 << 16)).partition(b"\n")
        at += len(line) + len(feed)
        if feed or not chunk:
            return at
    return None


class _Quotes(NamedTuple):
    """Follows quotes as the reader does."""

    dialect: Dialect
    encoding: str
    comment: str | None

    def end_inside(self, data: bytes, begins_inside: bool, lines_above: int = 0) -> bool:
        encoding, delimiter = self.encoding.removesuffix("-sig"), self.dialect.delimiter
        text = io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")
        for _ in range(lines_above):
            text.readline()
        limit = 4 * len(data)
        lines = LineReader(text, delimiter, self.comment, limit, begins_inside=begins_inside)
        return ends_inside_quotes(lines.read(len(data)), delimiter, begins_inside=begins_inside)


def _from_inside(data: bytes, start: int, quotes: _Quotes, outside: _Case) -> _Case:
    """Only a line with a quote can end the row. After it, the two cases nearly always agree."""
    end = 0
    for _ in range(_MOST_TRIES):
        if (quote := data.find(b'"', end)) < 0:
            return _Case(None, True)
        begin, end = data.rfind(b"\n", 0, quote) + 1, data.find(b"\n", quote) + 1 or len(data)
        if not quotes.end_inside(data[begin:end], True):
            first_row = _Cut(start + end, count_lines(data[:end]))
            if quotes.end_inside(data[:end], False):
                return _Case(first_row, quotes.end_inside(data[end:], False))
            return _Case(first_row, outside.ends_inside)
    return _Case(None, quotes.end_inside(data[end:], True))
