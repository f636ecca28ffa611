"""The role of each column: the time, the key, and what is left out."""

import json
from typing import NamedTuple

from tfx_sequences._src.errors import OptionError, listed
from tfx_sequences.pipeline._src.guessing import names, shape
from tfx_sequences.pipeline._src.guessing.flags import Flags, flag
from tfx_sequences.pipeline._src.guessing.keys import find_key
from tfx_sequences.pipeline._src.guessing.rows import Rows
from tfx_sequences.pipeline._src.guessing.task import guess_label, varying_numbers
from tfx_sequences.pipeline._src.guessing.times import NoTimeError, Timed, find_time


class Layout(NamedTuple):
    """Rows with one reading of one sequence in each, and the columns that place them."""

    rows: Rows
    key: list[str]
    time: str
    left_out: list[str]
    notes: list[str]

    @property
    def taken(self) -> list[str]:
        """The columns that are neither features nor answers."""
        return [*self.key, self.time, *self.left_out]


def find_layout(first: Rows, flags: Flags) -> Layout:
    rows, time = _timed(first, flags)
    notes = []
    if unpivot := rows.options.get("unpivot") if "unpivot" not in first.options else None:
        notes.append(f"Each row is read as a series, with its steps in {time!r}.")
    if parts := rows.options.get("time_columns", {}).get(time):
        notes.append(f"{time!r} is put together from {listed(parts)}.")
    if flags.answer:
        rows.require("--target" if flags.target else "--label", [flags.answer])

    numbering = [name for name in shape.row_numbers(rows) if name not in (time, flags.answer)]
    if not varying_numbers(rows, [time, *numbering]):
        numbering = []
    rows, key, key_notes = find_key(rows, time, flags, numbering)
    if time in key or flags.answer in (time, *key):
        raise OptionError("--key, --time, and --target or --label should name different columns.")
    if numbering := [name for name in numbering if name not in key]:
        notes.append(f"Left out, as row numbers: {listed(numbering)}.")
    left_out = [*numbering, *(name for file in rows.files for name, _ in file.partitions)]
    if unpivot:  # The other columns describe a series, and the headers are its times.
        left_out += [*unpivot["keep"], unpivot["names_to"]]
    left_out = [name for name in left_out if name != flags.answer]
    layout = Layout(rows, key, time, left_out, notes + key_notes)
    is_settled = key or flags.key or flags.answer or "unpivot" in rows.options
    return layout if is_settled else _lengthened(layout)


def _timed(rows: Rows, flags: Flags) -> Timed:
    if flags.time or "unpivot" in rows.options:
        return find_time(rows, flags)
    if dated := shape.with_row_for_each_series(rows, has_time=True):
        return dated
    try:
        found = find_time(rows, flags)
    except NoTimeError:
        if numbered := shape.with_row_for_each_series(rows, has_time=False):
            return numbered
        raise
    if found.rows.types[found.time] == "int" and not names.TIME.is_in(found.time):
        # What counts the rows may as well count series.
        is_broad = len(rows.types) > min(rows.table.rows, 20)
        return (is_broad and shape.with_row_for_each_series(rows, has_time=False)) or found
    return found


def _lengthened(layout: Layout) -> Layout:
    """Unpivots a table that has a column for each series."""
    rows = layout.rows
    columns = [name for name in rows.of_type("int", "float") if name not in layout.taken]
    if len(columns) < 2 or guess_label(rows, layout.taken):
        return layout
    if not shape.are_series(rows, columns):
        keep = json.dumps([name for name in rows.types if name not in columns], ensure_ascii=False)
        note = (
            "The numeric columns are taken for measurements of one thing. If each is a series to "
            f"forecast, add {flag('--option', f'unpivot={{keep: {keep}}}')}."
        )
        return layout._replace(notes=[*layout.notes, note])
    rows, series = shape.with_column_for_each_series(rows, columns)
    note = (
        f"Each of the columns {listed(columns, 5)} is read as a series, and all are forecast. "
        "If they are measurements of one thing, add --target COLUMN."
    )
    return layout._replace(rows=rows, key=[series], notes=[*layout.notes, note])
