"""Guesses the role of each column: the time, the key, or none at all."""

import numpy as np
import pandas as pd

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, OptionError, listed, text
from tfx_sequences.pipeline._src.init import names, wide_tables
from tfx_sequences.pipeline._src.init.flags import option_flag
from tfx_sequences.pipeline._src.init.keys import find_key
from tfx_sequences.pipeline._src.init.missing import check_stray_words, missing_values_flags
from tfx_sequences.pipeline._src.init.sample import ColumnRoles, TableSample
from tfx_sequences.pipeline._src.init.task import varying_numbers
from tfx_sequences.pipeline._src.init.times import NoTimeError, find_time, time_parts

_FEWEST_PARTS = 3  # One of three series is too often the sum of two by chance.


def find_roles(first: ColumnRoles) -> ColumnRoles:
    """Guesses the time and the key, and brings the rows into long form."""
    roles, flags = _with_key(first, _guess_time(first)), first.flags
    is_given = flags.time or "time_columns" in first.rows.options or "unpivot" in roles.rows.options
    if not is_given and roles.timeline.is_mostly_constant(roles.rows.table, roles.time):
        roles = _with_key(first, _with_another_time(first, roles))
    check_stray_words(roles)
    if flags.predicted or flags.known or "unpivot" in roles.rows.options:
        return roles
    return wide_tables.with_column_for_each_series(roles)


def _with_another_time(first: ColumnRoles, tried: ColumnRoles) -> ColumnRoles:
    """Guesses the time again, among the columns that change within most sequences."""
    rows, fact = tried.rows, f"{tried.time!r} does not change within most sequences"
    constant = [name for name in rows.types if tried.timeline.is_mostly_constant(rows.table, name)]
    try:
        timed = find_time(first, [*constant, *time_parts(rows, tried.time)])
    except NoTimeError:
        raise DataError(
            f"{fact} (the key is {listed(tried.key)}). Pass the column that orders their rows as "
            "--time COLUMN."
        ) from None
    note = f"{fact}, so {timed.time!r} is used as the time. To change that, add --time COLUMN."
    return timed.changed(notes=[note, *timed.notes])


def _with_key(first: ColumnRoles, timed: ColumnRoles) -> ColumnRoles:
    """Finds the key that goes with a time, and the columns to leave out."""
    rows, time, flags, notes = timed.rows, timed.time, timed.flags, []
    left_out = [name for file in rows.files for name, _ in file.partitions]
    if "comment" in rows.options and "comment" not in flags.options:
        notes.append(f"Lines that begin with {rows.options['comment']!r} are skipped as comments.")
    if "unpivot" not in first.rows.options and (unpivot := rows.options.get("unpivot")):
        notes.append(f"Each row is read as a series, with its steps in {time!r}.")
        # The other columns describe a series, and the headers are its times.
        left_out += [*unpivot["keep"], unpivot["names_to"]]
    if parts := rows.options.get("time_columns", {}).get(time):
        notes.append(f"{time!r} is put together from {listed(parts)}.")
    if flags.predicted:
        rows.require("--target" if flags.target else "--label", [flags.predicted])
    rows.require("--known", timed.known)

    numbering = [name for name in _row_numbers(rows) if name not in (time, flags.predicted)]
    numbered = timed.changed(numbering=numbering)
    roles = find_key((numbered if varying_numbers(numbered) else timed).noted(*notes))
    if time in roles.key or flags.predicted in (time, *roles.key):
        raise OptionError("--key, --time, and --target or --label should name different columns.")
    if both := [name for name in roles.known if name in (time, *roles.key, flags.predicted)]:
        raise OptionError(
            f"--known {both[0]!r} is the key, the time or what is predicted. Name only inputs "
            "whose later values are known ahead, such as prices or holidays."
        )
    return roles.changed(
        numbering=[name for name in roles.numbering if name not in roles.key],
        left_out=[n for n in left_out if n != flags.predicted and not names.CLASS.ends(n)],
    )


def _guess_time(roles: ColumnRoles) -> ColumnRoles:
    if roles.flags.time or "unpivot" in roles.rows.options:
        return find_time(roles)
    if dated := wide_tables.with_row_for_each_series(roles, has_time=True):
        return dated
    try:
        found = find_time(roles)
    except NoTimeError:
        if numbered := wide_tables.with_row_for_each_series(roles, has_time=False):
            return numbered
        raise
    # In a broad table, a column that counts the rows may just as well count series.
    is_broad = len(roles.rows.types) > min(roles.rows.table.rows, 20)
    if is_broad and found.rows.types[found.time] == "int" and not names.TIME.is_in(found.time):
        return wide_tables.with_row_for_each_series(roles, has_time=False) or found
    return found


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


def check_totals(roles: ColumnRoles, predicted: str) -> None:
    """Asks about a series that is the total of others, unless the user declared its key's type."""
    rows, declared = roles.rows, roles.flags.options.get("column_types", {})
    for name in roles.key:
        if name in declared or name == rows.file_column or rows.types[name] != "text":
            continue
        values = [text(value) for value in rows.table[name].values.unique().to_pylist()]
        totals = list(filter(names.is_total, values)) or _sums_of_others(roles, name, predicted)
        if 0 < len(totals) < len(values):
            raise _total_error(roles, name, totals)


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


def _total_error(roles: ColumnRoles, name: str, totals: list[str]) -> DataError:
    rows, as_series = roles.rows, roles.flags.types_flag({name: "text"})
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
