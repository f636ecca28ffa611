"""Recognises and unpivots wide tables, which have a column or a row for each series."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, listed, text
from tfx_sequences._src.tables.inference.forms import form_of
from tfx_sequences._src.tables.readers.text import open_text
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import option_flag
from tfx_sequences.pipeline._src.init.sample import MAX_ROWS, ColumnRoles, TableSample, read_sample
from tfx_sequences.pipeline._src.init.task import guess_label
from tfx_sequences.pipeline._src.init.times import COMPACT_DATE, PERIOD, YEAR

_FEWEST_STEPS = 5
_PLAIN_COMMENT = re.compile(r"""(#|//|%)\1*(['" ]|$)""")  # A value such as #12 does not match.


def read_first_sample(path: str, options: Mapping[str, Any]) -> TableSample:
    """Reads the rows, and skips comments if the reader stumbles over a plain one."""
    try:
        return _read_with_dated_header(path, options)
    except DataError as error:
        marks = error.remedies.get("comment")
        if not marks or "comment" in options or not _PLAIN_COMMENT.match(text(error.value)):
            raise
    rows = _read_with_dated_header(path, {**options, "comment": marks[0]})
    if _may_have_skipped_data(rows, marks[0]):
        return _read_with_dated_header(path, {**options, "comment": marks[0] + " "})
    return rows


def _may_have_skipped_data(rows: TableSample, mark: str) -> bool:
    """Looks for a line that begins with the mark but is no plain comment, such as `#1,5.2`."""
    for file in (file for file in rows.files if file.format == "csv"):
        with (
            open_text(file.path) as opened,
            opened.text(rows.parsed.encoding or opened.find_encoding()) as lines,
        ):
            marked = (line for line in itertools.islice(lines, MAX_ROWS) if line.startswith(mark))
            if not all(map(_PLAIN_COMMENT.match, marked)):
                return True
    return False


def _read_with_dated_header(path: str, options: Mapping[str, Any]) -> TableSample:
    """Reads the rows, and accepts a header that looks like data if it holds dates or years."""
    try:
        return read_sample(path, options)
    except DataError as error:
        if "column_names" in error.remedies and (skips := error.remedies.get("skip_rows")):
            rows = read_sample(path, {**options, "skip_rows": skips[0]})
            columns = list(rows.types)
            if max(len(_dated(columns)), len(_years(columns))) >= _FEWEST_STEPS:
                return rows
        raise


def with_row_for_each_series(roles: ColumnRoles, has_time: bool) -> ColumnRoles | None:
    """Unpivots a table whose headers are times, or, if no column holds a time, numbered steps."""
    rows, columns = roles.rows, list(roles.rows.types)
    dated, years = _dated(columns), _years(columns)
    steps = max(dated, years, [] if has_time else _numbered(columns), key=len)
    if len(steps) < _FEWEST_STEPS:
        return None

    keep = [name for name in rows.types if name not in steps]
    if not keep and len(rows.files) == 1 and rows.table.rows > 1:
        raise DataError(
            "each row seems to be a series, but no column names it. If so, pass --option "
            "row_number_feature=series. If the rows are steps instead, pass --option "
            "row_number_feature=step --time step."
        )
    if keep and all(name == roles.flags.label or names.CLASS.ends(name) for name in keep):
        roles = roles.reread(row_number_feature=names.free_name("row", columns))
    time, header, step = (names.free_name(name, keep) for name in ("time", "column", "step"))
    if steps is dated or steps is years:
        return _unpivoted(roles.changed(time=time), keep, time, "time" if steps is dated else "int")
    return _unpivoted(roles.changed(time=step), keep, header, "text", position_to=step)


def _dated(columns: Sequence[str]) -> list[str]:
    period = re.compile(f"{PERIOD}|{COMPACT_DATE}", re.IGNORECASE)
    return [name for name in columns if form_of(name) == "time" or period.fullmatch(name)]


def _years(columns: Sequence[str]) -> list[str]:
    """Returns names such as `1990` if they are evenly spaced, as a row of data would not be."""
    years = [name for name in columns if re.fullmatch(YEAR, name)]
    steps = np.diff([int(year) for year in years])
    return years if len(steps) and (steps == np.median(steps)).mean() >= 0.8 else []


def _numbered(columns: Sequence[str]) -> list[str]:
    """Returns the longest family of names such as `d_1` and `d_2`, if it counts up by one."""
    families: dict[str, dict[str, int]] = {}
    for name in columns:
        if match := re.fullmatch(r"(\D*)(\d+)", name):
            families.setdefault(match[1], {})[name] = int(match[2])
    family = max(families.values(), key=len, default={})
    return list(family) if (np.diff(list(family.values())) == 1).all() else []


def with_column_for_each_series(roles: ColumnRoles) -> ColumnRoles:
    """Unpivots the numeric columns if each is a series, whether in one file or in a file each."""
    rows, columns = roles.rows, roles.free("int", "float")
    keep = [name for name in rows.types if name not in columns]
    series = names.free_name("series", keep)
    if len(columns) < 2:
        return roles
    if rows.file_column in roles.key and _have_a_file_each(rows, columns):
        roles = roles.changed(left_out=[*roles.left_out, series]).noted(
            f"Each of {listed(columns, 5)} is in one file only, so they are read as one column, "
            "and all are forecast. To forecast just one, add --target COLUMN."
        )
    elif roles.key or roles.flags.key or guess_label(roles):
        return roles
    elif _are_series(rows, columns):
        roles = roles.changed(key=[series]).noted(
            f"Each of the columns {listed(columns, 5)} is read as a series, and all are forecast. "
            "If they are measurements of one thing, add --target COLUMN."
        )
    else:
        return roles.noted(
            "The numeric columns are read as measurements of one thing. If each is a series to "
            f"forecast, add {option_flag('unpivot', {'keep': keep})}."
        )
    return _unpivoted(roles, keep, series, "text")


def _are_series(rows: TableSample, columns: Sequence[str]) -> bool:
    """Returns whether numeric columns hold one quantity of many things, or many of one thing."""
    words = [names.words(name) for name in columns]
    shared = set(words[0]).intersection(*words)
    own = [" ".join(word for word in each if word not in shared) for each in words]
    if all(rest.isdigit() or re.fullmatch("[a-w]", rest) for rest in own):
        return not shared & {"feature", "feat", "f", "x", "ch", "channel", "axis", "setting", "pm"}
    if all(map(names.PLACE.is_in, own)):
        return True
    if any(map(names.MEASUREMENT.is_in, own)) or len(columns) < 3:
        return False
    # Names such as cities say nothing, but one quantity has one sign and similar sizes.
    levels = np.array([np.median(rows.numbers(name)) for name in columns])
    return bool(levels.min() > 0 and levels.max() <= 30 * levels.min())


def _have_a_file_each(rows: TableSample, columns: Sequence[str]) -> bool:
    """Returns whether each column has its values in a single file, and no two in the same."""
    files = hash_rows(rows.table.select([str(rows.file_column)]))
    homes = [np.unique(files[rows.table[name].lengths > 0]) for name in columns]
    return all(len(home) == 1 for home in homes) and len(np.unique(homes)) == len(columns)


def _unpivoted(
    roles: ColumnRoles, keep: list[str], names_to: str, names_type: str, **more: str
) -> ColumnRoles:
    gone = [name for name in roles.rows.declared if name not in keep]
    kept = [name for name in keep if name not in roles.rows.parsed.added_features]
    unpivot = {"keep": kept, "names_to": names_to, "values_to": names.free_name("value", keep)}
    return roles.reread(gone=gone, unpivot=unpivot | more, column_types={names_to: names_type})
