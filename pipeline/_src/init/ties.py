"""Decides whether rows that share a key and a time are copies, events, or a wrong guess."""

import math
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.tables.inference.repeated_hours import come_twice
from tfx_sequences._src.time.zones import from_wall_clock
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import key_flags
from tfx_sequences.pipeline._src.init.sample import ColumnRoles, TableSample
from tfx_sequences.pipeline._src.init.steps import FAMILIAR_ZONES, StepGuess
from tfx_sequences.pipeline._src.init.task import TaskGuess
from tfx_sequences.pipeline._src.init.timeline import Timeline
from tfx_sequences.pipeline._src.init.times import time_flags

_FEW_REPEATS = 0.05

_MOST_STEPS_FILLED = 2


class TieCounts(NamedTuple):
    """Counts the rows that have the key and time of an earlier row.

    Attributes:
        conflicts: Those that differ from that row in a column that the model uses.
        repeats: Those that do not.
        repeats_in_a_file: The repeats that lie in the same file as that row.
        copies: The repeats that differ in no other column either, apart from row numbers.
    """

    conflicts: int = 0
    repeats: int = 0
    repeats_in_a_file: int = 0
    copies: int = 0


def used_columns(roles: ColumnRoles, task: TaskGuess) -> list[str]:
    inputs = [] if task.counts_rows else [*task.features, task.predicted]
    return [*roles.key, roles.time, *inputs, *task.known]


def count_ties(roles: ColumnRoles, task: TaskGuess) -> TieCounts:
    if not roles.timeline.ties:
        return TieCounts()
    rows = roles.rows.with_file_names() if len(roles.rows.files) > 1 else roles.rows

    def repeated(columns: list[str]) -> int:
        return rows.table.rows - len(np.unique(hash_rows(rows.table.select(columns))))

    used = used_columns(roles, task)
    repeats = repeated(used)
    return TieCounts(
        conflicts=roles.timeline.ties - repeats,
        repeats=repeats,
        repeats_in_a_file=repeated([*used, *filter(None, [rows.file_column])]),
        copies=repeated([name for name in roles.rows.types if name not in roles.numbering]),
    )


def check_clock_change(roles: ColumnRoles) -> None:
    """Asks for the zone if rows share a time mostly in an hour that some zone's clocks repeat."""
    rows, timeline = roles.rows, roles.timeline
    if not timeline.ties or rows.types[roles.time] != "time" or rows.parsed.timezone:
        return
    tied = np.unique(timeline.times[1:][timeline.continues & ~timeline.advances])
    for zone in FAMILIAR_ZONES:
        earlier, later = from_wall_clock(tied, zone)
        if come_twice(tied, zone).mean() >= 0.5 and timeline.usual_step <= (later - earlier).max():
            raise DataError(
                f"rows share a value of {roles.time!r} in the hour that comes twice in {zone} "
                "and zones like it. If the times are local, pass their zone, as in "
                f"--option timezone={zone} --option ambiguous_times=infer. If they are not, pass "
                "--option timezone=UTC."
            )


def check_key_matters(roles: ColumnRoles, task: TaskGuess) -> None:
    """Asks about a guessed key, such as the weather, whose rows at one time repeat one reading."""
    table = roles.rows.table
    if roles.flags.key or task.classes or task.counts_rows:
        return
    values = roles.rows.numbers_by_row(task.predicted)
    for name in (name for name in roles.key if not names.KEY.ends(name)):
        others = [other for other in roles.key if other != name]
        joined = Timeline.of(table, others, roles.time)
        tied = joined.continues & ~joined.advances
        is_partial = 0 < tied.sum() < table.rows / 2 and roles.rows.distinct[task.predicted] > 10
        if is_partial and (np.diff(values[joined.order])[tied] == 0).mean() >= 0.9:
            raise DataError(
                f"rows that share a time have the same {task.predicted!r}, whatever their "
                f"{name!r}. If that only describes the rows of one series, pass "
                f"{key_flags(others)} --repeats mean. If it names separate series, pass "
                f"{key_flags(roles.key)}."
            )


def check_conflicts(roles: ColumnRoles, conflicts: int) -> None:
    """Asks where combining the rows would more likely merge series than remove a few repeats."""
    rows, key, time, flags = roles.rows, roles.key, roles.time, roles.flags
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
    roles: ColumnRoles, task: TaskGuess, ties: TieCounts, is_regridded: bool
) -> TableSample:
    """Asks whether equal rows are copies or events, unless `--repeats` or the rows settle it.

    In a series with one reading for each step, a few equal rows are copies, and so are those in
    another file. Among rows that are combined, those that an id tells apart are events.

    Returns:
        The rows without the columns that would keep `ties: dedupe` from seeing the copies.
    """
    rows, total, flags = roles.rows, roles.rows.table.rows, roles.flags
    are_many = ties.repeats_in_a_file > _FEW_REPEATS * total
    have_ids = ties.repeats_in_a_file and ties.repeats > ties.copies
    doubtful = ties.repeats if are_many or have_ids else 0
    if is_regridded:
        doubtful = ties.copies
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
        columns = [name for name in rows.types if name not in roles.numbering]
    else:
        columns = list(dict.fromkeys([*used_columns(roles, task), *rows.declared]))
    return rows if len(columns) == len(rows.types) else rows.reread(columns=columns)


def regrid_options(roles: ColumnRoles, task: TaskGuess, step: StepGuess) -> dict[str, Any]:
    flags, features = roles.flags, [] if task.counts_rows else task.features
    aggregate = {name: "sum" if _adds_up(roles, name) else "mean" for name in features}
    aggregate |= {name: "last" for name in task.known if name not in aggregate}
    if task.classes:
        aggregate[task.predicted] = "last"
    elif flags.repeats in ("sum", "mean") and not task.counts_rows:
        aggregate[task.predicted] = flags.repeats
    if flags.absent and not (task.classes or task.counts_rows):  # An empty step's sum is 0.
        aggregate[task.predicted] = "sum" if flags.absent == "zero" else "mean"
    are_events = flags.repeats == "sum" or flags.absent == "zero"
    most_filled = _MOST_STEPS_FILLED if step.is_imposed or are_events else 0
    options = {
        "sequence_key": roles.key,
        "order_by": roles.time,
        "step": step.as_option(),
        "timezone": step.zone,
        "aggregate": aggregate,
        "count_feature": task.predicted if task.counts_rows else None,
        "ties": "dedupe" if flags.repeats == "drop" else None,
        "max_fill": _longest_hole(roles, step) if flags.absent else most_filled,
    }
    options = {name: value for name, value in options.items() if value}
    # A step without events has the sum 0, however regular the others are.
    return {**options, "min_coverage": 0} if are_events else options


def _longest_hole(roles: ColumnRoles, step: StepGuess) -> int:
    """Returns the steps to fill: any number of zeros, but of unknown values only the usual ones."""
    timeline = roles.timeline
    holes = timeline.steps[timeline.steps > step.longest]
    if roles.flags.absent == "zero":
        return math.ceil(np.ptp(timeline.times) / step.size)
    return math.ceil(np.quantile(holes, 0.9) / step.size) if len(holes) else 0


def _adds_up(roles: ColumnRoles, name: str) -> bool:
    """Returns whether a column is named like an amount, and is not a running total."""
    if not names.AMOUNT.is_in(name) or names.LEVEL.is_in(name):
        return False
    timeline = roles.timeline
    changes = np.diff(roles.rows.numbers_by_row(name)[timeline.order])[timeline.advances]
    return bool((changes < 0).sum() >= 0.05 * (changes > 0).sum())


def regrid_notes(
    roles: ColumnRoles, step: StepGuess, conflicts: int, regrid: dict[str, Any]
) -> list[str]:
    notes = []
    if step.is_imposed:
        notes.append(f"The times are irregular, so regrid makes one row for each {regrid['step']}.")
    if conflicts:
        notes.append(
            f"Different rows share a time ({conflicts:,} too many), so regrid combines them. "
            f"If they are of different series, add {key_flags([*roles.key, 'COLUMN'])}."
        )
    if aggregate := regrid.get("aggregate"):
        chosen = (
            f"the {how} of {listed([name for name in aggregate if aggregate[name] == how], 5)}"
            for how in dict.fromkeys(aggregate.values())
        )
        notes.append(
            f"Each step gets {', and '.join(chosen)}. To change that, edit regrid.aggregate in "
            "the config. Use sum for amounts and mean for levels."
        )
    return notes
