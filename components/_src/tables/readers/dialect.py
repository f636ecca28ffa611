"""Finds a delimited file's delimiter and header, and refuses further headers among its rows."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import TextBytes, comment_mark
from tfx_sequences._src.tables.inference import forms
from tfx_sequences._src.tables.missing import MISSING, missing_words
from tfx_sequences._src.tables.readers.lines import WHITESPACE, split_rows, without_padding

# Where two fit equally well, the earlier is the less likely to stand inside values.
_DELIMITERS = ("\t", ";", "|", ",")
_NO_DELIMITER = "\x1f"
_MISSING = frozenset(MISSING)
_MOST_HEADER_LINES = 10

_COLUMNS_LOOKED_AT = 30


class Dialect(NamedTuple):
    """Describes how a delimited file is laid out.

    Attributes:
        titles: The number of lines above the header.
        lines_before: The number of lines above the first row of data.
        padded: Whether any run of spaces and tabs stands for the delimiter.
        value_columns: The indices of the leading columns that begin with numbers or times.
    """

    delimiter: str
    header: list[str]
    titles: int
    lines_before: int
    padded: bool = False
    value_columns: tuple[int, ...] = ()

    @property
    def style(self) -> str:
        return "," if self.delimiter == _NO_DELIMITER else self.delimiter

    def as_options(self, encoding: str) -> dict[str, Any]:
        delimiter = WHITESPACE if self.padded else self.delimiter
        return {"encoding": encoding, "delimiter": delimiter, "skip_rows": self.titles}


class _HeadRow(NamedTuple):
    start: int
    stop: int
    cells: list[str]


def find_dialect(lines: Sequence[str], options: TableOptions) -> Dialect | None:
    """Returns the dialect that a file's first lines show, or None if they are all blank."""
    skip = options.skip_rows or 0
    rows_by = functools.cache(functools.partial(_rows, lines, skip))
    delimiter = options.delimiter or _find_delimiter(lines[skip:], rows_by, options)
    if not (rows := rows_by(delimiter)):
        return None
    if padded := delimiter == WHITESPACE:
        delimiter = " "
    width = _usual_width(rows)
    options.check_width(width)
    if options.column_names:
        header = list(options.column_names)
        values = _checked_value_columns(header, None, rows, options)
        return Dialect(delimiter, header, skip, skip, padded, values)
    if _has_row_names(rows, width):
        return Dialect(delimiter, ["", *rows[0].cells], rows[0].start, rows[0].stop, padded)
    at = 0 if options.skip_rows is not None else _find_header(rows, width)
    header = rows[at].cells + [""] * (width - len(rows[at].cells))
    while len(header) > width and not header[-1]:
        header.pop()
    row, below = rows[at], rows[at + 1 :]
    has_values = any(map(forms.is_value, row.cells))
    if options.skip_rows is None and has_values and not _names_values(row, below):
        raise DataError(
            f"line {row.start + 1} looks like data, not like a header: {listed(row.cells, 6)}. "
            f"Pass column_names if there is no header, or skip_rows={row.start} if this is it.",
            remedies={"column_names": [], "skip_rows": [row.start]},
        )
    values = _checked_value_columns(header, row, below, options)
    if repeated := [name for name, n in collections.Counter(header).items() if name and n > 1]:
        is_data = any(map(forms.is_value, repeated))
        unless = f" If that line is data, it is skip_rows={row.start}." if is_data else ""
        raise DataError(
            f"line {row.start + 1} names two columns {listed(repeated)}. Rename one, "
            f"or pass column_names with skip_rows={row.stop}.{unless}",
            remedies={"column_names": []},
        )
    return Dialect(delimiter, header, row.start, row.stop, padded, values)


def _find_delimiter(
    lines: Sequence[str], rows_by: Callable[[str], list[_HeadRow]], options: TableOptions
) -> str:
    text = "".join(lines)
    fits = {mark: _fit(rows_by(mark), mark) if mark in text else 0.0 for mark in _DELIMITERS}
    if max(fits.values()) < len(lines) / 2:  # Otherwise a single column cannot fit better.
        fits[_NO_DELIMITER] = _fit(rows_by(_NO_DELIMITER), _NO_DELIMITER)
    best = max(fits, key=fits.__getitem__)
    if best == _NO_DELIMITER and len(options.column_names) != 1:
        return WHITESPACE if _is_padded(rows_by(WHITESPACE)) else best
    return best


def _is_padded(rows: Sequence[_HeadRow]) -> bool:
    """Returns whether spaces separate columns, rather than the words of a single column."""
    rows = [row for row in rows if not comment_mark(row.cells[0])]
    width = _usual_width(rows)
    usual = [row for row in rows if len(row.cells) == width]
    if width < 2 or len(usual) < 2 or len(usual) * 2 < len(rows):
        return False
    if len(rows[0].cells) == 1 and len(usual) == len(rows) - 1:  # It has one column name.
        return False
    if all(forms.form_of(" ".join(row.cells)) == "time" for row in usual[1:]):
        return False
    return any(_holds_values(usual[1:], column) for column in range(width))


def _rows(lines: Sequence[str], skip: int, delimiter: str) -> list[_HeadRow]:
    text = "".join(lines[skip:])
    if delimiter == WHITESPACE:
        text, delimiter = without_padding(text), " "
    rows, start = [], skip
    for height, cells in split_rows(text, delimiter):
        if any(cells):
            rows.append(_HeadRow(start, start + height, cells))
        start += height
    return rows


def _usual_width(rows: Sequence[_HeadRow]) -> int:
    """Returns the commonest number of cells. In a draw the later rows win, as titles come first."""
    counts = collections.Counter(len(row.cells) for row in reversed(rows))
    return counts.most_common(1)[0][0] if rows else 0


def _fit(rows: Sequence[_HeadRow], delimiter: str) -> float:
    """Scores a delimiter by the number of lines in the rows that it splits.

    Counting rows would not work: a wrong delimiter makes a row of each line of a quoted value.
    """
    if delimiter == _NO_DELIMITER:
        return _lines(rows) / 2 - 0.25
    several = [row for row in rows if len(row.cells) > 1]
    width = _usual_width(several)
    return (_lines(several) + _lines([row for row in several if len(row.cells) == width])) / 2


def _lines(rows: Sequence[_HeadRow]) -> int:
    return sum(row.stop - row.start for row in rows)


def _has_row_names(rows: Sequence[_HeadRow], width: int) -> bool:
    """Returns whether each row begins with a number that the header omits, as R writes them."""
    header, below = rows[0].cells, [row.cells for row in rows[1:]]
    if len(header) != width - 1 or len(header) < 2 or any(map(forms.is_value, header)):
        return False
    numbers = {cells[0] for cells in below if len(cells) == width and cells[0].isdigit()}
    return len(numbers) == len(below) and any(cells[-1] for cells in below)


def _find_header(rows: Sequence[_HeadRow], width: int) -> int:
    """Returns the first row that names every well-filled column, except perhaps the first."""
    usual = [row.cells for row in rows if len(row.cells) == width]
    filled = [len(column) - column.count("") for column in zip(*usual, strict=True)]
    most = max(filled[1:], default=0)
    used = [i for i in range(1, width) if filled[i] >= most / 2 > 0]
    for at, row in enumerate(rows):
        named = all(row.cells[i : i + 1] not in ([], [""]) for i in used)
        named = named or (len(row.cells) == width and _names_all_values(row, rows[at + 1 :]))
        if named and not row.cells[0].startswith("# " if len(row.cells) == width else "#"):
            # A title of several cells is followed by a header that has the rows' own width.
            below = rows[at + 1 :]
            may_be_title = len(row.cells) != width and below and len(below[0].cells) == width
            if not (may_be_title and _names_all_values(below[0], below[1:])):
                return _header_with_gaps(rows, at, width)
    return 0


def _header_with_gaps(rows: Sequence[_HeadRow], at: int, width: int) -> int:
    """Moves up from row `at` to a header such as `name,,city`, if the rows hold only text."""
    if _names_values(rows[at], rows[at + 1 :]):
        return at
    while at and rows[at - 1].stop == rows[at].start:
        cells = rows[at - 1].cells
        names = [cell for cell in cells if cell]
        if len(cells) != width or len(names) < max(2, width / 2) or cells[0].startswith("#"):
            break
        at -= 1
    return at


def _names_values(row: _HeadRow, below: Sequence[_HeadRow]) -> bool:
    """Returns whether `row` has a word above any column of numbers or times."""
    return any(_is_word(cell) and _holds_values(below, i) for i, cell in enumerate(row.cells))


def _names_all_values(row: _HeadRow, below: Sequence[_HeadRow]) -> bool:
    """Returns whether there are columns of numbers or times, and `row` has a word above each."""
    others = (i for i, cell in enumerate(row.cells) if not _is_word(cell))
    return not any(_holds_values(below, i) for i in others) and _names_values(row, below)


def _is_word(cell: str) -> bool:
    return cell not in _MISSING and not forms.is_value(cell)


def _holds_values(rows: Sequence[_HeadRow], column: int) -> bool:
    cells = {row.cells[column] for row in rows if column < len(row.cells)} - _MISSING
    return bool(cells) and all(map(forms.is_value, cells))


def _checked_value_columns(
    names: Sequence[str], header: _HeadRow | None, below: Sequence[_HeadRow], options: TableOptions
) -> tuple[int, ...]:
    """Returns the columns that begin with numbers or times. Refuses a second header above them."""

    is_dated = options.column_types.get(names[0]) != "text" and any(
        forms.form_of(row.cells[0]) == "time" for row in below[_MOST_HEADER_LINES::-1][:2]
    )

    def lacks_values(row: _HeadRow) -> bool:
        first = row.cells[0]
        if is_dated and first[:1].isalpha() and _is_word(first) and first.lower() != "total":
            return True  # The row is like `Sensor,101,102`.
        return not any(map(forms.is_value, row.cells[:_COLUMNS_LOOKED_AT]))

    extra = list(itertools.takewhile(lacks_values, below[: _MOST_HEADER_LINES + 1]))
    data = list(itertools.islice(itertools.filterfalse(lacks_values, below[len(extra) :]), 3))
    columns = tuple(
        at
        for at, name in enumerate(names[:_COLUMNS_LOOKED_AT])
        if options.column_types.get(name) != "text" and _holds_values(data, at)
    )
    if len(extra) > _MOST_HEADER_LINES:
        return ()
    no_words = {"", *missing_words(options)}
    extra = [
        row
        for row in extra
        if row.cells != names
        and any(row.cells[at] not in no_words for at in columns if at < len(row.cells))
    ]
    if not extra or not any(_names_values(row, below[below.index(data[0]) :]) for row in extra):
        return columns
    first, last = extra[0], extra[-1]
    if header is None:
        raise DataError(
            f"line {first.start + 1} looks like a header, not like data: {listed(first.cells, 6)}. "
            f"Pass skip_rows={last.stop}.",
            remedies={"skip_rows": [last.stop]},
        )
    second = f", or skip_rows={first.start} if the second is the header" if first is last else ""
    raise DataError(
        f"lines {header.start + 1} and {last.start + 1} both look like a header. Pass "
        f"column_names={_one_header(names, extra)} with skip_rows={last.stop}{second}.",
        remedies={"column_names": []},
    )


def _one_header(names: Sequence[str], below: Sequence[_HeadRow]) -> list[str] | str:
    """Proposes names for a header of several lines, which pandas writes for a MultiIndex."""
    if len(names) > _COLUMNS_LOOKED_AT:
        return "[...]"
    names = list(names)
    for row in below:
        cells = [*row.cells, *[""] * len(names)]
        if not any(cells[1:]):
            names[0] = cells[0]
        elif len(set(names)) < len(names):
            names = [f"{name} {cell}".strip() for name, cell in zip(names, cells, strict=False)]
    return [name or f"unnamed_{at}" for at, name in enumerate(names, 1)]


class StrayHeaders:
    """Finds a line among one file's rows that is another header, a title or a note.

    Read as a row, such a line would turn every column into text.
    """

    def __init__(self, dialect: Dialect, options: TableOptions) -> None:
        self._header = dialect.header[:_COLUMNS_LOOKED_AT]
        self._value_columns = dialect.value_columns
        self._names = {name.lower() for name in self._header if name}
        self._missing = {"", *missing_words(options)}
        self._has_values = any(forms.is_value(self._header[at]) for at in dialect.value_columns)

    def check(self, path: str, arrays: Sequence[pa.Array], lines: np.ndarray) -> None:
        arrays = arrays[:_COLUMNS_LOOKED_AT]
        if not len(rows := self._suspects(arrays)):
            return
        cells = list(zip(*(array.take(rows).to_pylist() for array in arrays), strict=True))
        for row in filter(self._is_stray, dict.fromkeys(cells)):
            at_row = int(rows[cells.index(row)])
            if self._continues_a_series(arrays, at_row):
                continue
            as_text = {self._header[at]: "text" for at in self._value_columns if row[at]}
            if_data = f" If it is data, pass column_types={as_text}." if as_text else ""
            mark = comment_mark(row[0])
            comment = f'comment="{mark}"' if mark else "its first word as comment"
            raise DataError(
                f"{path}, line {lines[at_row]} looks like a header, not like data: "
                f"{listed(row, 6)}. Save it and the rows below it as a file of their own. If it "
                f"is a note, pass {comment}.{'' if self._has_values else if_data}",
                value=row[0],
                remedies={"comment": [mark] if mark else [], "column_types": []},
            )

    def _suspects(self, arrays: Sequence[pa.Array]) -> np.ndarray:
        """Returns the rows that may be headers. It rules out nearly all data without a loop."""
        if len(arrays) < 2:
            return np.zeros(0, np.int64)
        if self._has_values or not self._value_columns:
            is_name = pc.is_in(pc.utf8_lower(arrays[0]), pa.array(self._names, pa.string()))
            return np.flatnonzero(is_name.to_numpy(zero_copy_only=False))
        rows = np.arange(len(arrays[0]))
        for at in self._value_columns:
            rows = rows[~TextBytes(arrays[at]).look_like_numbers()[rows]]
            if not len(rows):
                return rows
        missing = pa.array(self._missing)
        empty = [pc.is_in(arrays[at].take(rows), missing) for at in self._value_columns]
        return rows[~np.logical_and.reduce([e.to_numpy(zero_copy_only=False) for e in empty])]

    def _continues_a_series(self, arrays: Sequence[pa.Array], row: int) -> bool:
        """Returns whether a row shares a text, such as a key, with the row above it."""
        texts = [array for at, array in enumerate(arrays) if at not in self._value_columns]
        shared = {a[row].as_py().lower() for a in texts if row and a[row] == a[row - 1]}
        return bool(shared - self._names - {""})

    def _is_stray(self, row: Sequence[str]) -> bool:
        if self._has_values:  # The header holds years, say, and the next one holds others.
            return row[0].lower() == self._header[0].lower()
        names = self._names & {cell.lower() for cell in row}
        if len(names) > len(row) / 2:
            return True
        if any(cell[:1].isdigit() or forms.is_value(cell) for cell in row):
            return False
        words = {row[at] for at in self._value_columns} - self._missing
        is_title = row[0] in words and not any(row[1:])
        return len(words) > 1 or bool(words and names) or is_title
