"""Recognises and unpivots wide tables, which have a column or a row for each series."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, text
from tfx_sequences._src.tables.inference.forms import form_of
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.sample import TableSample, read_sample
from tfx_sequences.pipeline._src.init.times import COMPACT_DATE, PERIOD, YEAR, TimeGuess

_FEWEST_STEPS = 5
_PLAIN_COMMENT = re.compile(r"""(#|//|%)\1*(['" ]|$)""")  # A value such as #12 does not match.


def read_first_sample(path: str, options: Mapping[str, Any]) -> TableSample:
    """Reads the first rows. If a line that is plainly a comment causes an error, it is skipped."""
    try:
        return _with_dated_header(path, options)
    except DataError as error:
        marks = error.remedies.get("comment")
        if marks and "comment" not in options and _PLAIN_COMMENT.match(text(error.value)):
            return _with_dated_header(path, {**options, "comment": marks[0]})
        raise


def _with_dated_header(path: str, options: Mapping[str, Any]) -> TableSample:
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


def with_row_for_each_series(rows: TableSample, has_time: bool) -> TimeGuess | None:
    """Unpivots a table whose headers are times, or, if no column holds a time, numbered steps."""
    columns = list(rows.types)
    dated, years = _dated(columns), _years(columns)
    steps = max(dated, years, [] if has_time else _numbered(columns), key=len)
    if len(steps) < _FEWEST_STEPS:
        return None

    keep = [name for name in rows.types if name not in steps]
    if not keep and len(rows.files) == 1 and rows.table.rows > 1:
        raise DataError(
            "each row seems to be a series, but no column names it. Add one that does. If the "
            "rows are steps instead, add a column that numbers them, and pass it as --time."
        )
    time, value = (names.free_name(name, keep) for name in ("time", "value"))
    unpivot: dict[str, Any] = {"keep": keep, "names_to": time, "values_to": value}
    if steps is dated or steps is years:
        return TimeGuess(
            _unpivoted(rows, unpivot, {time: "time" if steps is dated else "int"}), time
        )
    header, step = (names.free_name(name, keep) for name in ("column", "step"))
    unpivot.update(names_to=header, position_to=step)
    return TimeGuess(_unpivoted(rows, unpivot, {header: "text"}), step)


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


def are_series(rows: TableSample, columns: Sequence[str]) -> bool:
    """Returns whether numeric columns hold one quantity of many things, or many of one thing."""
    if len(columns) < 2:
        return False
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


def have_a_file_each(rows: TableSample, columns: Sequence[str]) -> bool:
    """Returns whether each column has its values in a single file, and no two in the same."""
    if not rows.file_column or len(columns) < 2:
        return False
    files = hash_rows(rows.table.select([rows.file_column]))
    homes = [np.unique(files[rows.table[name].lengths > 0]) for name in columns]
    return all(len(home) == 1 for home in homes) and len(np.unique(homes)) == len(columns)


def with_column_for_each_series(
    rows: TableSample, columns: Sequence[str]
) -> tuple[TableSample, str]:
    """Unpivots these columns. Also returns the name of the new column that names the series."""
    keep = [name for name in rows.types if name not in columns]
    series, value = (names.free_name(name, keep) for name in ("series", "value"))
    unpivot = {"keep": keep, "names_to": series, "values_to": value}
    return _unpivoted(rows, unpivot, {series: "text"}), series


def _unpivoted(rows: TableSample, unpivot: dict[str, Any], types: dict[str, str]) -> TableSample:
    kept = {name: kind for name, kind in rows.declared.items() if name in unpivot["keep"]}
    unpivot = {**unpivot, "keep": [name for name in unpivot["keep"] if name != rows.file_column]}
    return read_sample(
        rows.path, {**rows.options, "unpivot": unpivot, "column_types": {**kept, **types}}
    )
