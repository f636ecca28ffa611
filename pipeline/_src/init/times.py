"""Guesses which column holds the time, and how it must be read."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, listed, quoted, text
from tfx_sequences._src.tables.inference import epochs
from tfx_sequences._src.tables.inference.forms import form_of
from tfx_sequences._src.time.zones import DAY, to_wall_clock
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import column_list, flag, option_flag
from tfx_sequences.pipeline._src.init.missing import NUMBER
from tfx_sequences.pipeline._src.init.sample import TIME_TYPES, ColumnRoles, TableSample

YEAR, _MONTH, _DAY = r"(1[7-9]|2[01])\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_HOUR = r"([01]\d|2[0-3])"
_CLOCK = r"\d\d?(:\d\d|[:.]\d\d[:.]\d\d([.,]\d+)?)( ?[ap]\.?m\.?)?( ?-.*|z|\+[\d:]+)?|\d\d? ?[ap]m"
PERIOD = rf"{YEAR}([-/ ]?[qm]|[-/])\d\d?|(q\d|\d\d?|[a-z]{{3,9}})[-/ ]{YEAR}|{YEAR}[- ][a-z]{{3,9}}"
COMPACT_DATE = YEAR + _MONTH + _DAY
# These times are written in digits alone. Each has its format, if the reader needs one.
_COMPACT = {
    YEAR + _MONTH: "%Y%m",
    COMPACT_DATE: None,
    COMPACT_DATE + _HOUR: "%Y%m%d%H",
    COMPACT_DATE + _HOUR + r"[0-5]\d": "%Y%m%d%H%M",
    COMPACT_DATE + _HOUR + r"[0-5]\d[0-5]\d": "%Y%m%d%H%M%S",
}
_FEW_ROWS = 0.05
_MOST_STRAYS = 3
_CLOCK_NAME = names.Keywords("hour hr time clock hhmm")
_DATE_PARTS = (("year", "yr", "yyyy", "yy"), ("month", "mon", "mo", "mm"), ("day", "dy", "dd"))
_WEEK = ("week", "wk", "isoweek", "weekofyear", "weeknumber")
_CLOCK_PARTS = (("hour", "hr", "hh"), ("minute", "min", "mn"), ("second", "sec", "ss"))


class NoTimeError(DataError):
    """No column seems to hold a time."""


def find_time(roles: ColumnRoles, barred: Collection[str] = ()) -> ColumnRoles:
    """Takes the given time column, or else guesses one that is not `barred`."""
    rows, flags = roles.rows, roles.flags
    joined = list(rows.options.get("time_columns", ()))
    given = column_list(flags.time, rows.types)
    if joined and given in ([], time_parts(rows, joined[0])):
        found = roles.changed(time=joined[0])
    elif given:
        rows.require("--time", given)
        found = _joined(roles, given) if len(given) > 1 else _as_time(roles, given[0])
    elif position := (rows.options.get("unpivot") or {}).get("position_to"):
        found = roles.changed(time=position)
    else:
        taken = {flags.predicted, rows.file_column, *barred, *column_list(flags.key, rows.types)}
        found = _guess(roles, [name for name in rows.types if name not in taken])
    return _without_timeless_rows(found)


def time_parts(rows: TableSample, time: str) -> list[str]:
    """Returns the columns of the files from which a time is made."""
    return list(rows.parsed.time_columns.get(time, [time]))


def time_flags(rows: TableSample, time: str) -> str:
    return " ".join(flag("--time", name) for name in time_parts(rows, time))


def _without_timeless_rows(roles: ColumnRoles) -> ColumnRoles:
    rows, time = roles.rows, roles.time
    if not (lacking := rows.table.rows - rows.present(time)):
        return roles
    rows.check_in_every_file(time)
    columns = [*rows.parsed.drop_if_missing, time]
    fact = f"{time!r} is empty in {lacking:,} of {rows.table.rows:,} rows"
    if lacking > _FEW_ROWS * rows.table.rows:
        raise DataError(
            f"{fact}, which therefore have no place in a sequence. If another column holds the "
            f"time, pass it as --time. To drop them, pass "
            f"{option_flag('drop_if_missing', columns)}."
        )
    note = f"{fact}, which drop_if_missing drops. If another column holds the time, add --time."
    return roles.reread(drop_if_missing=columns).noted(note)


def _guess(roles: ColumnRoles, columns: list[str]) -> ColumnRoles:
    rows = roles.rows
    dates = [name for name in columns if _holds_dates(rows, name)]
    date = max(dates, key=lambda n: (rows.is_complete(n), rows.distinct[n]), default=None)
    parts = _date_parts(rows, columns)
    if date and not (len(parts) == 3 and rows.distinct[date] == 1):
        found = _as_time(roles, date)
        times = to_wall_clock(found.rows.numbers(date), rows.parsed.timezone)
        clock = [] if (times % DAY).any() else _clock_parts(rows, columns)
        return _joined(roles, [date, *clock]) if clock else found
    if len(parts) > 1:
        return _joined(roles, parts + (_clock_parts(rows, columns) if len(parts) == 3 else []))

    varying = [n for n in rows.of_type("int", "float") if n in columns and rows.distinct[n] > 1]
    if named := [name for name in varying if names.TIME.is_in(name) and _advances(rows, name)]:
        return _as_time(roles, max(named, key=rows.distinct.__getitem__))
    for name in rows.of_type("text"):
        if name in columns and (names.TIME.is_in(name) or rows.all_match(name, _CLOCK)):
            return _as_time(roles, name)
    if counters := [name for name in varying if _is_epoch(rows, name) or _counts(rows, name)]:
        return _as_time(roles, min(counters, key=names.KEY.ends))
    raise NoTimeError(
        f"none of the columns {listed(columns, 10)} seems to hold a time or a step number. "
        "Pass it as --time COLUMN, or its parts as --time DATE,CLOCK."
    )


def _holds_dates(rows: TableSample, name: str) -> bool:
    if rows.types[name] in TIME_TYPES:
        return rows.present(name) > 0
    if name in rows.declared or name not in rows.of_type("text", "int"):
        return False
    if rows.types[name] == "text":
        return rows.all_match(name, PERIOD)
    if names.KEY.ends(name) and not names.TIME.is_in(name):
        return False
    # Six digits are too often a plain number to be taken for months without a name that says so.
    patterns = list(_COMPACT)[0 if names.TIME.is_in(name) else 1 :]
    is_compact = any(rows.all_match(name, pattern) for pattern in patterns)
    return is_compact or (names.TIME.is_in(name) and _epoch_unit(rows, name) is not None)


def _named(columns: Sequence[str], spellings: Sequence[Sequence[str]]) -> list[str]:
    """Returns the column for each part of a time, up to the first part that has none."""
    found: list[str] = []
    for synonyms in spellings:
        matches = [name for name in columns if "".join(names.words(name)) in synonyms]
        matches = [name for name in matches if name not in found]
        if not matches:
            break
        found.append(matches[0])
    return found


def _date_parts(rows: TableSample, columns: Sequence[str]) -> list[str]:
    parts = _named(columns, _DATE_PARTS)
    if len(parts) == 3 and not rows.all_match(parts[2], r"\d\d?"):  # It may be a weekday's name.
        return parts[:2]
    if len(parts) in (1, 2) and (week := _named(columns, [_WEEK])):
        # Beside a month, a week may be that of the month.
        return [parts[0], *week] if rows.distinct[week[0]] > 6 or len(parts) == 1 else parts
    return parts + _named(columns, [("quarter", "qtr")]) if len(parts) == 1 else parts


def _clock_parts(rows: TableSample, columns: Sequence[str]) -> list[str]:
    if clocks := [n for n in rows.of_type("text") if n in columns and rows.all_match(n, _CLOCK)]:
        named = [name for name in clocks if names.TIME.is_in(name) or "clock" in names.words(name)]
        return (named or [name for name in clocks if _repeats_days(rows, columns)])[:1]
    small = [name for name in columns if rows.present(name) and rows.all_match(name, r"\d\d?")]
    if parts := _named(small, _CLOCK_PARTS):
        return parts
    # These are columns such as "Hour ending", or a "time" of 1330.
    named = [name for name in columns if _CLOCK_NAME.is_in(name) and rows.distinct[name] > 1]
    digits = [name for name in named if rows.all_match(name, r"([01]?\d|2[0-4])([0-5]\d){0,2}")]
    if not digits or not _repeats_days(rows, columns):
        return []
    # A time of day recurs from day to day, as a duration would not.
    _, counts = np.unique(rows.table[digits[0]].numpy(), return_counts=True)
    return digits[:1] if np.median(counts) >= 0.8 * counts.max() else []


def _repeats_days(rows: TableSample, columns: Sequence[str]) -> bool:
    """Returns whether dates repeat. If not, a time of day is a measurement, such as the sunrise."""
    return all(rows.distinct[n] < rows.table.rows for n in columns if _holds_dates(rows, n))


def _joined(roles: ColumnRoles, parts: list[str]) -> ColumnRoles:
    time = names.free_name("time", set(roles.rows.types) - set(parts))
    return roles.reread(gone=parts, time_columns={time: parts}).changed(time=time)


def _as_time(roles: ColumnRoles, name: str) -> ColumnRoles:
    """Makes a column the time, and declares its type if it would not be read as one otherwise."""
    roles, rows, kind = roles.changed(time=name), roles.rows, roles.rows.types[name]
    if kind == "text":
        try:
            return roles.reread(column_types={name: "time"})
        except DataError as error:
            if strays := _strays_among_times(rows, name):
                spellings = [*rows.parsed.also_missing, *strays]
                roles = roles.reread(column_types={name: "time"}, also_missing=spellings)
                return roles.noted(f"In {name!r}, {listed(strays)} is read as a missing time.")
            raise NoTimeError(
                f"{name!r} cannot be read as a time, with values such as "
                f"{quoted(rows.table[name].values[0].as_py())}. Pass its format, as in "
                f"--option \"time_formats={{{name!r}: '%d.%m.%Y %H:%M'}}\", or another column as "
                f"--time. The reader says: {error}",
                remedies=error.remedies,
            ) from None
    if kind == "int" and name not in rows.declared:
        for pattern, spelling in _COMPACT.items():
            if rows.all_match(name, pattern) and _holds_dates(rows, name):
                formats = {name: spelling} if spelling else {}
                return roles.reread(column_types={name: "time"}, time_formats=formats)
        if unit := _epoch_unit(rows, name):
            return roles.reread(column_types={name: unit})
    if kind == "float" and _is_too_fine(rows, name):
        return roles.reread(column_types={name: _epoch_unit(rows, name) or "epoch_s"})
    return roles


def _strays_among_times(rows: TableSample, name: str) -> list[str]:
    """Returns the other texts in a column of dates, such as `Total`, if there are only a few."""
    counts = (found.values() for found in pc.value_counts(rows.texts(name)).to_pylist())
    strays = {text(value): count for value, count in counts if form_of(text(value)) != "time"}
    if len(strays) > _MOST_STRAYS or sum(strays.values()) > _FEW_ROWS * rows.table.rows:
        return []
    return [] if any(re.fullmatch(NUMBER, stray) for stray in strays) else list(strays)


def _epoch_unit(rows: TableSample, name: str) -> str | None:
    """Returns the epoch type of a column's numbers, if any. The reader refuses a second unit."""
    traits = epochs.traits(rows.numbers(name))
    if traits[epochs.NO_EPOCH].any():
        return None
    return next(unit for unit in epochs.UNITS if traits[unit].any())


def _is_too_fine(rows: TableSample, name: str) -> bool:
    """Returns whether float32 blurs the steps. Read as epoch seconds, the digits stay exact."""
    values = np.unique(rows.numbers(name))
    are_years = 1700 <= values[0] <= values[-1] < 2200  # They have fractions, as in 1958.208.
    if len(values) < 2 or (name in rows.merged and not are_years) or _epoch_unit(rows, name):
        return bool(values[0] >= 0)
    rounding = np.spacing(np.float32(values[-1]))
    return bool(values[0] >= 0 and rounding * 100 > np.median(np.diff(values)))


def _advances(rows: TableSample, name: str) -> bool:
    """Returns whether values mostly go one way, or recur, as times do and durations do not."""
    steps = np.diff(rows.numbers(name))
    one_way = max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.8
    return bool(one_way) or len(names.words(name)) == 1 or rows.all_match(name, YEAR)


def _is_epoch(rows: TableSample, name: str) -> bool:
    return _epoch_unit(rows, name) is not None and (np.diff(rows.numbers(name)) >= 0).mean() > 0.95


def _counts(rows: TableSample, name: str) -> bool:
    """Returns whether an integer column mostly rises by the same amount from row to row."""
    if rows.types[name] != "int":
        return False
    steps = np.diff(rows.numbers(name))
    return bool(np.median(steps) > 0 and (steps == np.median(steps)).mean() >= 0.8)
