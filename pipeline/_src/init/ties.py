"""Rows with the key and time of another: copies, events, or a sign of a wrong reading."""

from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.time.zones import from_wall_clock, to_wall_clock
from tfx_sequences.pipeline._src.init.flags import Flags, key_flags
from tfx_sequences.pipeline._src.init.layout import Layout
from tfx_sequences.pipeline._src.init.rows import Rows
from tfx_sequences.pipeline._src.init.steps import FAMILIAR_ZONES
from tfx_sequences.pipeline._src.init.task import Task
from tfx_sequences.pipeline._src.init.timeline import Timeline
from tfx_sequences.pipeline._src.init.times import time_flags

_FEW_REPEATS = 0.05


class Ties(NamedTuple):
    """How many rows have the key and time of an earlier one.

    Attributes:
        conflicts: those that differ from it in a column that the model uses.
        repeats: those that do not.
        repeats_in_a_file: the repeats that lie in the same file as that row.
        copies: the repeats that differ in no other column either, row numbers aside.
    """

    conflicts: int = 0
    repeats: int = 0
    repeats_in_a_file: int = 0
    copies: int = 0


def used_columns(layout: Layout, task: Task) -> list[str]:
    return [*layout.key, layout.time, *([] if task.counts_rows else [*task.features, task.answer])]


def count_ties(layout: Layout, task: Task, timeline: Timeline) -> Ties:
    if not timeline.ties:
        return Ties()
    rows = layout.rows.with_file_names() if len(layout.rows.files) > 1 else layout.rows

    def repeated(columns: list[str]) -> int:
        return rows.table.rows - len(np.unique(hash_rows(rows.table.select(columns))))

    used = used_columns(layout, task)
    repeats = repeated(used)
    return Ties(
        conflicts=timeline.ties - repeats,
        repeats=repeats,
        repeats_in_a_file=repeated([*used, *filter(None, [rows.file_column])]),
        copies=repeated([name for name in layout.rows.types if name not in layout.numbering]),
    )


def check_clock_change(layout: Layout, timeline: Timeline) -> None:
    """Stops if rows share a time in the hour that some zone's clocks repeat, and seldom else."""
    rows = layout.rows
    if not timeline.ties or rows.types[layout.time] != "time" or rows.parsed.timezone:
        return
    tied = np.unique(timeline.times[1:][timeline.continues & ~timeline.advances])
    for zone in FAMILIAR_ZONES:
        earlier, later = from_wall_clock(tied, zone)
        comes_twice = (earlier != later) & (to_wall_clock(earlier, zone) == tied)
        if comes_twice.mean() >= 0.5 and timeline.usual_step <= (later - earlier).max():
            raise DataError(
                f"rows share a value of {layout.time!r} in the hour that comes twice in {zone} "
                "and zones like it. If the times are local, pass their zone, as in "
                f"--option timezone={zone} --option ambiguous_times=infer. If they are not, pass "
                "--option timezone=UTC."
            )


def check_conflicts(layout: Layout, ties: Ties, flags: Flags) -> None:
    """Stops where combining the rows would more likely merge series than mend a few repeats."""
    rows, key, time, conflicts = layout.rows, layout.key, layout.time, ties.conflicts
    if conflicts and rows.has_steps_in_headers(time):
        raise DataError(
            f"each row is a series, but the key ({listed(key)}) is the same in different rows. "
            "Pass as --key each of the columns that together name a row, out of "
            f"{listed(rows.options['unpivot'].get('keep', ()), 10)}."
        )
    if conflicts > rows.table.rows / 2 and not (flags.key and flags.time):
        raise DataError(
            f"{conflicts:,} of {rows.table.rows:,} rows share their key ({listed(key)}) and "
            f"{time!r} with a different row. If another column holds the time, pass it as --time; "
            f"if one names series, pass {key_flags([*key, 'COLUMN'])}. Only if they are readings "
            f"of one series, pass {key_flags(key)} {time_flags(rows, time)} to combine them."
        )


def settle_repeats(
    layout: Layout, task: Task, ties: Ties, is_regridded: bool, flags: Flags
) -> Rows:
    """Stops where equal rows may be copies as well as events, unless `--repeats` says which.

    In a series with one reading for each step, a few copies are just that, and so are those in
    another file. Among rows that are combined, those that an id tells apart are events.

    Returns:
        The rows without the columns that would keep `ties: dedupe` from seeing the copies.
    """
    rows, total = layout.rows, layout.rows.table.rows
    if is_regridded:
        doubtful = ties.copies
    else:
        are_many = ties.repeats_in_a_file > _FEW_REPEATS * total
        doubtful = (
            ties.repeats
            if are_many or (ties.repeats_in_a_file and ties.repeats > ties.copies)
            else 0
        )
    if doubtful and not flags.repeats:
        raise DataError(
            f"{doubtful:,} of {total:,} rows repeat the key, time and values of another. If they "
            "are copies, as where exports overlap, pass --repeats drop. If each is an event to "
            "add up, such as a sale, pass --repeats sum. If each is a reading to average, pass "
            "--repeats mean."
        )
    if not ties.repeats or rows.parsed.unpivot or (is_regridded and flags.repeats != "drop"):
        return rows
    if is_regridded or ties.repeats == ties.copies:
        columns = [name for name in rows.types if name not in layout.numbering]
    else:
        columns = list(dict.fromkeys([*used_columns(layout, task), *rows.declared]))
    return rows if len(columns) == len(rows.types) else rows.reread(columns=columns)
