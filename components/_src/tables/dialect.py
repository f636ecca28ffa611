"""Finds a delimited file's delimiter and header from its first lines."""

import collections
import csv
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables import forms
from tfx_sequences._src.tables.cells import MISSING

# Where two fit equally well, the earlier is the less likely to stand inside values.
_DELIMITERS = ("\t", ";", "|", ",")
_NO_DELIMITER = "\x1f"


class Dialect(NamedTuple):
    """`titles` are the lines above the header; the data begins after `lines_before`."""

    delimiter: str
    header: list[str]
    titles: int
    lines_before: int

    @property
    def style(self) -> str:
        return "," if self.delimiter == _NO_DELIMITER else self.delimiter


class _Row(NamedTuple):
    start: int
    stop: int
    cells: list[str]


def find_dialect(lines: Sequence[str], options: TableOptions) -> Dialect | None:
    """None if there is nothing but blank lines."""
    skip = options.skip_rows or 0
    tried = {d: _rows(lines, skip, d) for d in options.delimiter or (*_DELIMITERS, _NO_DELIMITER)}
    delimiter = max(tried, key=lambda d: _fit(tried[d], d))
    if not (rows := tried[delimiter]):
        return None
    if options.column_names:
        return Dialect(delimiter, list(options.column_names), skip, skip)

    width = _usual_width(rows)
    at = 0 if options.skip_rows is not None else _find_header(rows, width)
    header = rows[at].cells + [""] * (width - len(rows[at].cells))
    while len(header) > width and not header[-1]:
        header.pop()
    if options.skip_rows is None:
        _check_header(rows[at], rows[at + 1 :])
    if repeated := [name for name, n in collections.Counter(header).items() if name and n > 1]:
        raise DataError(
            f"line {rows[at].start + 1} names two columns {listed(repeated)}. Rename one, "
            f"or pass column_names with skip_rows={rows[at].stop}."
        )
    return Dialect(delimiter, header, rows[at].start, rows[at].stop)


def _rows(lines: Sequence[str], skip: int, delimiter: str) -> list[_Row]:
    reader = csv.reader(lines[skip:], delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, start = [], skip
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(_Row(start, skip + reader.line_num, cells))
        start = skip + reader.line_num
    return rows


def _usual_width(rows: Sequence[_Row]) -> int:
    """The commonest number of cells. Titles lose a draw."""
    counts = collections.Counter(len(row.cells) for row in reversed(rows))
    return counts.most_common(1)[0][0] if rows else 0


def _fit(rows: Sequence[_Row], delimiter: str) -> float:
    """How many lines are in rows that a delimiter splits. One column is left if those are few.

    Rows would not do: a wrong delimiter makes a row of each line of a quoted value.
    """
    if delimiter == _NO_DELIMITER:
        return _lines(rows) / 2 - 0.25
    several = [row for row in rows if len(row.cells) > 1]
    width = _usual_width(several)
    return (_lines(several) + _lines([row for row in several if len(row.cells) == width])) / 2


def _lines(rows: Sequence[_Row]) -> int:
    return sum(row.stop - row.start for row in rows)


def _find_header(rows: Sequence[_Row], width: int) -> int:
    """The first row that names every column that is much used; the first may be an index."""
    usual = [row.cells for row in rows if len(row.cells) == width]
    filled = {i: sum(bool(cells[i]) for cells in usual) for i in range(1, width)}
    used = [i for i, n in filled.items() if n >= max(filled.values()) / 2 > 0]
    for at, row in enumerate(rows):
        named = all(row.cells[i : i + 1] not in ([], [""]) for i in used)
        named |= len(row.cells) == width and _names_values(row, rows[at + 1 :], all)
        if named and not row.cells[0].startswith("# " if len(row.cells) == width else "#"):
            wordy = len(row.cells) != width and _is_header(rows[at + 1 :], width)
            if not wordy:
                return at
    return 0


def _is_header(rows: Sequence[_Row], width: int) -> bool:
    return bool(rows) and len(rows[0].cells) == width and _names_values(rows[0], rows[1:], all)


def _names_values(row: _Row, below: Sequence[_Row], how: Callable[..., bool]) -> bool:
    """Whether `row` has words above `all`, or above `any`, of the columns of numbers and times."""
    columns = [
        [r.cells[i] for r in below if r.cells[i : i + 1] and r.cells[i] not in MISSING]
        for i in range(len(row.cells))
    ]
    words = [
        cell not in MISSING and not forms.is_value(cell)
        for cell, column in zip(row.cells, columns, strict=True)
        if column and all(map(forms.is_value, column))
    ]
    return bool(words) and how(words)


def _check_header(header: _Row, below: Sequence[_Row]) -> None:
    line = header.start + 1
    if any(map(forms.is_value, header.cells)) and not _names_values(header, below, any):
        raise DataError(
            f"line {line} looks like data, not like a header: {listed(header.cells, 6)}. Pass "
            f"column_names if there is no header, or skip_rows={header.start} if this is it."
        )
    numbers = len(below) > 2 and sum(map(forms.is_value, below[1].cells)) > 0
    words = (
        numbers and below[0].cells != header.cells and not any(map(forms.is_value, below[0].cells))
    )
    if words and _names_values(below[0], below[1:], any):
        raise DataError(
            f"lines {line} and {below[0].start + 1} both look like a header. Pass "
            f"skip_rows={below[0].start} if it is the second, or column_names with "
            f"skip_rows={below[0].stop} if that holds units."
        )
