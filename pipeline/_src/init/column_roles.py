"""Guesses the role of each column: the time, the key, or none at all."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, OptionError, listed, text
from tfx_sequences.pipeline._src.init import names, wide_tables
from tfx_sequences.pipeline._src.init.flags import Flags, option_flag
from tfx_sequences.pipeline._src.init.keys import find_key
from tfx_sequences.pipeline._src.init.missing import check_stray_words, missing_values_flags
from tfx_sequences.pipeline._src.init.sample import TableSample
from tfx_sequences.pipeline._src.init.task import guess_label, varying_numbers
from tfx_sequences.pipeline._src.init.timeline import Timeline
from tfx_sequences.pipeline._src.init.times import NoTimeError, TimeGuess, find_time, time_parts

_FEWEST_PARTS = 3  # One of three series is too often the sum of two by chance.


class ColumnRoles(NamedTuple):
    """The rows in long form, and the columns that are not features.

    Attributes:
        numbering: The columns that only number the rows.
        left_out: Other columns that are not measurements, such as those of partition folders.
    """

    rows: TableSample
    key: list[str]
    time: str
    numbering: list[str]
    left_out: list[str]
    notes: list[str]

    @property
    def taken(self) -> list[str]:
        """The columns that can be neither features, targets nor labels."""
        return [*self.key, self.time, *self.numbering, *self.left_out]


def find_roles(first: TableSample, flags: Flags) -> ColumnRoles:
    roles = _with_key(first, flags, _guess_time(first, flags))
    is_time_given = flags.time or "time_columns" in first.options or "unpivot" in roles.rows.options
    if not is_time_given and (constant := _constant_with_time(roles)):
        roles = _with_another_time(first, flags, roles, constant)
    rows, key = roles.rows, roles.key
    unused = [name for name in rows.types if name not in (*key, roles.time, flags.label)]
    check_stray_words(rows, unused, flags)
    if flags.predicted or "unpivot" in rows.options:
        return roles
    if rows.file_column in key:
        return _with_one_value_column(roles)
    return roles if key or flags.key else _with_columns_unpivoted(roles)


def _constant_with_time(roles: ColumnRoles) -> list[str]:
    """If the time is constant within most sequences, returns all the columns that are."""
    rows, time = roles.rows, roles.time
    timeline = Timeline.of(rows.table, roles.key, time)
    if not timeline.is_mostly_constant(rows.table, time):
        return []
    constant = [name for name in rows.types if timeline.is_mostly_constant(rows.table, name)]
    return [*constant, *time_parts(rows, time)]


def _with_another_time(
    first: TableSample, flags: Flags, tried: ColumnRoles, barred: Collection[str]
) -> ColumnRoles:
    fact = f"{tried.time!r} does not change within most sequences"
    try:
        timed = find_time(first, flags, barred)
    except NoTimeError:
        raise DataError(
            f"{fact} (the key is {listed(tried.key)}). Pass the column that orders their rows as "
            "--time COLUMN."
        ) from None
    note = f"{fact}, so {timed.time!r} is used as the time. To change that, add --time COLUMN."
    return _with_key(first, flags, timed._replace(notes=[note, *timed.notes]))


def _with_key(first: TableSample, flags: Flags, timed: TimeGuess) -> ColumnRoles:
    """Finds the key that goes with a time, and the columns to leave out."""
    rows, time, notes = timed.rows, timed.time, list(timed.notes)
    if "comment" in rows.options and "comment" not in flags.options:
        notes.append(f"Lines that begin with {rows.options['comment']!r} are skipped as comments.")
    if unpivot := rows.options.get("unpivot") if "unpivot" not in first.options else None:
        notes.append(f"Each row is read as a series, with its steps in {time!r}.")
    if parts := rows.options.get("time_columns", {}).get(time):
        notes.append(f"{time!r} is put together from {listed(parts)}.")
    if flags.predicted:
        rows.require("--target" if flags.target else "--label", [flags.predicted])

    numbering = [name for name in _row_numbers(rows) if name not in (time, flags.predicted)]
    if not varying_numbers(rows, [time, *numbering]):
        numbering = []
    rows, key, key_notes = find_key(rows, time, flags, numbering)
    if time in key or flags.predicted in (time, *key):
        raise OptionError("--key, --time, and --target or --label should name different columns.")
    numbering = [name for name in numbering if name not in key]
    left_out = [name for file in rows.files for name, _ in file.partitions]
    if unpivot:  # The other columns describe a series, and the headers are its times.
        left_out += [*unpivot["keep"], unpivot["names_to"]]
    left_out = [name for name in left_out if name != flags.predicted]
    return ColumnRoles(rows, key, time, numbering, left_out, notes + key_notes)


def _guess_time(rows: TableSample, flags: Flags) -> TimeGuess:
    if flags.time or "unpivot" in rows.options:
        return find_time(rows, flags)
    if dated := wide_tables.with_row_for_each_series(rows, has_time=True):
        return dated
    try:
        found = find_time(rows, flags)
    except NoTimeError:
        if numbered := wide_tables.with_row_for_each_series(rows, has_time=False):
            return numbered
        raise
    if found.rows.types[found.time] == "int" and not names.TIME.is_in(found.time):
        # A column that counts the rows may just as well count series.
        is_broad = len(rows.types) > min(rows.table.rows, 20)
        return (is_broad and wide_tables.with_row_for_each_series(rows, has_time=False)) or found
    return found


def _with_one_value_column(roles: ColumnRoles) -> ColumnRoles:
    """Unpivots files that each name their one numeric column after their series."""
    rows = roles.rows
    columns = [name for name in rows.of_type("int", "float") if name not in roles.taken]
    if not wide_tables.have_a_file_each(rows, columns):
        return roles
    rows, series = wide_tables.with_column_for_each_series(rows, columns)
    note = (
        f"Each of {listed(columns, 5)} is in one file only, so they are read as one column, and "
        "all are forecast. To forecast just one, add --target COLUMN."
    )
    return roles._replace(rows=rows, left_out=[*roles.left_out, series], notes=[*roles.notes, note])


def _with_columns_unpivoted(roles: ColumnRoles) -> ColumnRoles:
    """Unpivots a table that has a column for each series."""
    rows = roles.rows
    columns = [name for name in rows.of_type("int", "float") if name not in roles.taken]
    if len(columns) < 2 or guess_label(rows, roles.taken):
        return roles
    if not wide_tables.are_series(rows, columns):
        keep = [name for name in rows.types if name not in columns]
        note = (
            "The numeric columns are read as measurements of one thing. If each is a series to "
            f"forecast, add {option_flag('unpivot', {'keep': keep})}."
        )
        return roles._replace(notes=[*roles.notes, note])
    rows, series = wide_tables.with_column_for_each_series(rows, columns)
    note = (
        f"Each of the columns {listed(columns, 5)} is read as a series, and all are forecast. "
        "If they are measurements of one thing, add --target COLUMN."
    )
    return roles._replace(rows=rows, key=[series], notes=[*roles.notes, note])


def _row_numbers(rows: TableSample) -> list[str]:
    """Returns the columns that only number the rows."""
    found, has_others = [], len(rows.of_type("int", "float")) > 2
    for name in filter(rows.is_complete, rows.of_type("int")):
        if names.ROW_NUMBER.covers(name) or "id" in names.words(name):
            values = rows.numbers(name)
            steps = np.diff(values)
            restarts = (steps < 0) & (values[1:] <= 1)
            counts = len(steps) and ((steps == 1) | restarts).all() and (steps == 1).mean() > 0.8
            # An index that was saved after a filter only rises.
            if counts or (has_others and name.lower() != "x" and (steps > 0).all()):
                found.append(name)
    return found


def check_totals(roles: ColumnRoles, predicted: str, flags: Flags) -> None:
    """Asks about a series that is the total of others, unless the user declared its key's type."""
    rows, declared = roles.rows, flags.options.get("column_types", {})
    for name in roles.key:
        if name in declared or name == rows.file_column or rows.types[name] != "text":
            continue
        values = [text(value) for value in rows.table[name].values.unique().to_pylist()]
        totals = list(filter(names.is_total, values)) or _sums_of_others(roles, name, predicted)
        if 0 < len(totals) < len(values):
            raise _total_error(rows, name, totals, declared)


def _sums_of_others(roles: ColumnRoles, name: str, predicted: str) -> list[str]:
    """Returns the key's value, if any, whose predicted column is the sum of all the others'."""
    rows = roles.rows
    if rows.distinct[name] <= _FEWEST_PARTS or predicted not in rows.of_type("int", "float"):
        return []
    values = pd.Series(rows.numbers_by_row(predicted))
    place = [roles.time, *(other for other in roles.key if other != name)]
    together = values.groupby(hash_rows(rows.table.select(place)))
    is_half = np.isclose(2 * values, together.transform("sum"), rtol=1e-3, atol=0) & (values != 0)
    is_half &= together.transform("count") > _FEWEST_PARTS
    shares = is_half.groupby(rows.table[name].numpy()).mean()
    return [text(shares.idxmax())] if shares.max() > 0.9 else []


def _total_error(
    rows: TableSample, name: str, totals: list[str], declared: dict[str, str]
) -> DataError:
    as_series = option_flag("column_types", {**declared, name: "text"})
    if (parsed := rows.parsed.unpivot) and name == parsed.names_to:
        unpivot = rows.options["unpivot"]
        as_series += " " + option_flag("unpivot", unpivot)
        without = option_flag("unpivot", {**unpivot, "keep": [*parsed.keep, *totals]})
    else:
        dropping = option_flag("drop_if_missing", [*rows.parsed.drop_if_missing, name])
        without = f"{missing_values_flags(rows, totals)} {dropping}"
    return DataError(
        f"in the key {name!r}, {listed(totals, 5)} seems to be a total of other series. "
        f"To leave it out, pass {without}. To keep it as a series, pass {as_series}."
    )
