"""Adds and rearranges columns: partition folders, row numbers, `time_columns`, and `unpivot`."""

import collections
import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.options.table import TableOptions, Unpivot
from tfx_sequences._src.tables.cells import FRAME, Cells, failing_indices, without_added_zone
from tfx_sequences._src.tables.discovery import Partitions
from tfx_sequences._src.tables.inference.dates import full_years
from tfx_sequences._src.tables.inference.timestamps import parse_with_format
from tfx_sequences._src.tables.missing import cleaned_values, without_missing
from tfx_sequences._src.time import times

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")

_UNITS = ("year", "month", "day", "hour", "minute", "second")
_QUARTER = re.compile(r"(?i)q|qtr|quarter")
_WEEK = re.compile(r"(?i)(iso|calendar)?.?(week|wk|kw|cw|woche).?(no|nr|num|number|of.?year)?")
_OTHER_UNIT = re.compile(r"(?i).*(week|doy|of.?year|julian|yday).*")

_INDEX = "unnamed_1"  # A first column without a name labels the rows, as pandas and R save it.
_MOST_COLUMNS = 0.8  # If this share of them is numbered, all should be.
_BYTES_PER_ROW = 32  # This estimate keeps the long table's parts near the size of a block.


def with_partitions(cells: Cells, partitions: Partitions, missing: Sequence[str] | None) -> Cells:
    """Adds a column for each `name=value` folder, unless the file has a column of that name.

    Folders differ by their spelling, so `01` and `1.10` are text, and `NA` is a value.
    """
    if not partitions or not (cells.columns or len(cells.lines)):
        return cells
    rows, columns, typed = len(cells.lines), dict(cells.columns), dict(cells.typed)
    for name, value in partitions:
        if name not in columns:
            repeated = Column(pa.repeat(pa.scalar(value, pa.string()), rows), rows, 1)
            columns[name] = without_missing(repeated, missing)
            if not _PLAIN_INTEGER.fullmatch(value):
                typed[name] = "name"
    return dataclasses.replace(cells, columns=columns, typed=typed)


def with_row_numbers(parts: Iterable[Cells], name: str) -> Iterator[Cells]:
    """Numbers the rows of one file's parts. A table in memory may bring its own numbers."""
    start = 0
    for cells in parts:
        if name in cells.columns and cells.style != FRAME:
            raise DataError(f"row_number_feature={name!r} is a column's name already.")
        numbers = pa.array(np.arange(start, start + len(cells.lines))).cast(pa.string())
        start += len(numbers)
        if cells.columns or len(numbers):
            cells = dataclasses.replace(cells, columns={name: Column.of(numbers), **cells.columns})
        yield cells


def with_time_columns(cells: Cells, options: TableOptions) -> Cells:
    """Replaces the parts of each time by one text column. A row that lacks a part has no time."""
    if not options.time_columns or not cells.columns:
        return cells
    replaced = {part for parts in options.time_columns.values() for part in parts}
    columns = {name: column for name, column in cells.columns.items() if name not in replaced}
    for name, parts in options.time_columns.items():
        with prefixed(f"{cells.path}: time_columns"):
            if name in columns:
                raise DataError(f"there already is a column {name!r}. Rename the new one.")
            for part in parts:
                cells.required(part)
            if cells.columns.keys() >= set(parts):
                columns[name] = _joined_column(cells, name, options)
    typed = {name: kind for name, kind in cells.typed.items() if name not in replaced}
    return dataclasses.replace(cells, columns=columns, typed=typed)


def _joined_column(cells: Cells, name: str, options: TableOptions) -> Column:
    names = options.time_columns[name]
    parts = [_part(cells, part, options) for part in names]
    complete = functools.reduce(pc.and_, [part.is_valid() for part in parts])
    parts = [part.filter(complete) for part in parts]
    if name in options.time_formats and name not in names:
        texts = pc.binary_join_element_wise(*parts, " ")
    elif len(parts) == 1 or not len(parts[0]):
        texts = without_added_zone(parts[0], cells.typed.get(names[0]))
    else:
        texts = _time(name, names, parts)
    return Column(texts, len(cells.lines), complete.cast(pa.int64()).to_numpy())


def _part(cells: Cells, name: str, options: TableOptions) -> pa.Array:
    """Returns one part of a time as a string array, with a null for each row that lacks it."""
    column, _ = cleaned_values(cells.columns[name], options)
    time_format = options.time_formats.get(name)
    if (column.lengths > 1).any() or column.values.type not in (pa.string(), pa.null()):
        raise DataError(f"column {name!r} should have one number or text in each row.")
    texts = pc.replace_substring_regex(column.values.cast(pa.string()), r"^(\d+)\.0$", r"\1")
    if time_format and len(texts):
        parse = functools.partial(parse_with_format, time_format=time_format)
        try:
            texts = parse(texts)
        except pa.ArrowInvalid:  # Those that do not fit will fail as cells of the joined column.
            fit = np.ones(len(texts), bool)
            fit[failing_indices(parse, texts, fit)] = False
            marked = pc.binary_join_element_wise(texts, f" (not {time_format})", "")
            fitting = parse(texts.filter(pa.array(fit))) if fit.any() else texts[:0]
            texts = pc.replace_with_mask(marked, pa.array(fit), fitting)
    return texts.take(pa.array(column.offsets[:-1], mask=column.lengths == 0))


def _time(name: str, names: Sequence[str], parts: Sequence[pa.Array]) -> pa.Array:
    """Joins a year and a week, a year and smaller units, or a date and a time of day."""
    is_year = pc.match_substring_regex(parts[0], r"^(\d\d|\d{4})$")
    if len(names) == 2 and _WEEK.fullmatch(names[1]):
        week = pc.replace_substring_regex(parts[1], "^[Ww]", "")
        return pc.binary_join_element_wise(parts[0], _two_digits(week), "-W")
    _check_units(name, names, from_year=bool(pc.any(is_year).as_py()))
    if not pc.any(is_year).as_py():
        # Spreadsheets and Parquet add midnight to a date.
        days = pc.replace_substring_regex(parts[0], r"[T ]0?0:00(:00(\.0+)?)?Z?$", "")
        return _with_clock(days, parts[1:])
    date = _date(names, parts[:3])
    from_year = _with_clock(date, parts[3:]) if parts[3:] else date
    # Left as they are, the other rows fail with their place.
    return pc.if_else(is_year, from_year, pc.binary_join_element_wise(*parts, " | "))


def _check_units(name: str, names: Sequence[str], from_year: bool) -> None:
    """Refuses parts whose names contradict their order, since the order gives their units."""
    expected = _UNITS if from_year else _UNITS[2:]
    fits = len(names) <= len(expected)
    for at, (part, unit) in enumerate(zip(names, expected, strict=False)):
        named = part.lower().removesuffix("s")
        fits &= named == unit or named not in _UNITS or (at == 0 and not from_year)
        fits &= not (at > 0 and _OTHER_UNIT.fullmatch(part))
    if not fits:
        raise DataError(
            f"{listed(names)} should be a date and a time of day, or the first few of "
            f"{', '.join(_UNITS)}, in that order. For other parts, pass the format that they have "
            f'with spaces between them, as in time_formats={{{name!r}: "%Y %j"}}.',
            remedies={"time_formats": []},
        )


def _date(names: Sequence[str], parts: Sequence[pa.Array]) -> pa.Array:
    year, *smaller = parts
    if _QUARTER.fullmatch(names[1]):
        smaller[0] = pc.replace_substring_regex(smaller[0], r"^(\d)$", r"Q\1")
    return pc.binary_join_element_wise(full_years(year), *map(_two_digits, smaller), "-")


def _with_clock(dates: pa.Array, parts: Sequence[pa.Array]) -> pa.Array:
    if len(parts) > 1:
        clocks = pc.binary_join_element_wise(*map(_two_digits, parts), ":")
    else:
        clocks = _clock(parts[0])
    return pc.binary_join_element_wise(dates, clocks, " ")


def _clock(texts: pa.Array) -> pa.Array:
    for pattern, replacement in (
        (r"^(?:1899-12-3[01]|1900-01-01)[T ]", ""),  # Spreadsheets add these dates to a time.
        (r"^(\d\d)(\d\d)$", r"\1:\2"),
        (r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    # In a column of its own, 08:00-09:00 is an interval. Blanks around the dash say so.
    spaced = pc.binary_join_element_wise("", texts, " ")
    if times.BACKWARDS in (evidence := times.interval_evidence(spaced)):
        raise DataError(
            f"the interval {texts[evidence[times.BACKWARDS]].as_py()!r} ends "
            "before it starts. If that is an offset, pass the format of the joined columns in "
            'time_formats, such as "%Y-%m-%d %H:%M%z".',
            remedies={"time_formats": []},
        )
    texts = pc.replace_substring_regex(texts, r"^(\d\d?)-(\d\d?)$", r"\1:00-\2:00")
    return pc.replace_substring_regex(texts, r"^(\d\d?:\d\d)-(\d\d?:\d\d)$", r"\1 - \2")


def _two_digits(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"^(\d(?:\.\d+)?)$", r"0\1")


def unpivoted(
    parts: Iterable[Cells], unpivot: Unpivot, also_kept: Collection[str], block_bytes: int
) -> Iterator[Cells]:
    """Yields one file's parts with a row for each cell outside the columns that are kept."""
    keep = {*unpivot.keep, *also_kept, _INDEX}
    positions: dict[str, int] = {}
    seen: set[str] = set()
    for cells in parts:
        seen.update(cells.columns)
        if taken := [name for name in unpivot.new_columns if name in keep & seen]:
            raise DataError(
                f"{cells.path}: unpivot would make a second column {taken[0]!r}. "
                "Choose another name for names_to, values_to or position_to."
            )
        names = [name for name in cells.columns if name not in keep]
        for name in names:
            positions.setdefault(name, len(positions))
        at_once = max(1, block_bytes // _BYTES_PER_ROW // max(len(cells.lines), 1))
        for start in range(0, max(len(names), 1), at_once):
            long = _long_rows(cells, names[start : start + at_once], keep, positions, unpivot)
            yield dataclasses.replace(long, skipped={}) if start else long
    if positions and (absent := [name for name in unpivot.keep if name not in seen]):
        raise DataError(f"{cells.path}: unpivot.keep: {unknown('column', absent[0], seen)}")
    if seen - set(also_kept) and not positions:
        raise DataError(f"{cells.path}: unpivot keeps every column, so none is left to make rows.")
    if unpivot.position_to and positions:
        with prefixed(f"{cells.path}: unpivot.position_to"):
            _check_steps(list(positions))


def _check_steps(names: Sequence[str]) -> None:
    """Refuses numbered columns whose places are not their steps, as in `t1, t10, t2`."""
    matches = {name: re.fullmatch(r"(\D*)(\d+)", name) for name in names}
    stems = collections.Counter(match[1] for match in matches.values() if match)
    stem, count = next(iter(stems.most_common(1)), ("", 0))
    if count < _MOST_COLUMNS * len(names):
        return
    numbers = {n: int(match[2]) for n, match in matches.items() if match and match[1] == stem}
    if strays := [name for name in names if name not in numbers]:
        raise DataError(
            f"{strays[0]!r} would be a step among columns such as {next(iter(numbers))!r}. "
            "Remove it, or list it in unpivot.keep."
        )
    if list(numbers.values()) not in (sorted(numbers.values()), sorted(numbers.values())[::-1]):
        raise DataError("the numbered columns are out of order. Sort them by their numbers.")


def _long_rows(
    cells: Cells,
    names: Sequence[str],
    keep: Collection[str],
    positions: dict[str, int],
    unpivot: Unpivot,
) -> Cells:
    wide = [cells.columns[name] for name in names]
    lengths = np.concatenate([np.zeros(0, np.int64), *(column.lengths for column in wide)])
    # Columns that no header names are known only where they have values.
    in_header = [cells.style != "jsonl" and not name.startswith("unnamed_") for name in names]
    exists = np.repeat(np.array(in_header, bool), len(cells.lines)) | (lengths > 0)
    source, row = np.divmod(np.flatnonzero(exists), max(len(cells.lines), 1))

    columns = {name: column.take(row) for name, column in cells.columns.items() if name in keep}
    columns[unpivot.names_to] = Column.of(pa.array(names, pa.string()).take(source))
    columns[unpivot.values_to] = Column(_concatenated(cells, names), len(row), lengths[exists])
    if unpivot.position_to:
        numbers = pa.array([str(positions[name]) for name in names], pa.string())
        columns[unpivot.position_to] = Column.of(numbers.take(source))

    typed = {name: kind for name, kind in cells.typed.items() if name in keep}
    typed[unpivot.names_to] = "name"  # The series "1.1" is not the series "1.10".
    kinds = {cells.typed.get(name) for name in names if len(cells.columns[name].values)}
    if kind := next((kind for kind in ("text", "float") if kind in kinds), None):
        typed[unpivot.values_to] = kind
    return dataclasses.replace(cells, lines=cells.lines[row], columns=columns, typed=typed)


def _concatenated(cells: Cells, names: Sequence[str]) -> pa.Array:
    """Joins the values of these columns. Times that had no zone in their file have none here."""
    arrays = [
        without_added_zone(values, cells.typed.get(name))
        for name in names
        if len(values := cells.columns[name].values)
    ]
    if any(array.type != pa.string() for array in arrays):  # Some bytes are not valid text.
        arrays = [array.cast(pa.large_binary()) for array in arrays]
    return pa.concat_arrays(arrays) if arrays else pa.array([], pa.string())
