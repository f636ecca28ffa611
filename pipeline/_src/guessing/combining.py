"""Rows that fall on one step: whether they may be combined, and how."""

from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.records.hashing import hash_rows
from tfx_sequences.pipeline._src.guessing import names
from tfx_sequences.pipeline._src.guessing.flags import Flags, key_flags
from tfx_sequences.pipeline._src.guessing.layout import Layout
from tfx_sequences.pipeline._src.guessing.steps import Step
from tfx_sequences.pipeline._src.guessing.task import Task
from tfx_sequences.pipeline._src.guessing.timeline import Timeline
from tfx_sequences.pipeline._src.guessing.times import time_flags

_MOST_STEPS_FILLED = 2


def count_conflicts(layout: Layout, task: Task, timeline: Timeline) -> int:
    """How many rows share a key and time with another, but not its values."""
    if not timeline.ties or task.counts_rows:
        return 0
    used = layout.rows.table.select([*layout.key, layout.time, *task.features, task.answer])
    return timeline.ties - (used.rows - len(np.unique(hash_rows(used))))


def check_conflicts(layout: Layout, conflicts: int, flags: Flags) -> None:
    """Stops where combining the rows would more likely merge series than mend a few repeats."""
    rows, key, time = layout.rows, layout.key, layout.time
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


def regrid_options(layout: Layout, task: Task, step: Step, timeline: Timeline) -> dict[str, Any]:
    aggregate = {
        name: "sum" if _adds_up(layout, name, timeline) else "mean"
        for name in task.features
        if not task.counts_rows
    }
    if task.label:
        aggregate[task.label] = "last"
    options = {
        "sequence_key": layout.key,
        "order_by": layout.time,
        "step": step.times(),
        "timezone": step.zone,
        "aggregate": aggregate,
        "count_feature": task.target if task.counts_rows else None,
        "max_fill": _MOST_STEPS_FILLED if step.is_imposed else 0,
    }
    return {name: value for name, value in options.items() if value}


def _adds_up(layout: Layout, name: str, timeline: Timeline) -> bool:
    """Whether a column is named as an amount, and is no running total."""
    if not names.AMOUNT.is_in(name) or names.LEVEL.is_in(name):
        return False
    changes = np.diff(layout.rows.numbers_by_row(name)[timeline.order])[timeline.advances]
    return bool((changes < 0).sum() >= 0.05 * (changes > 0).sum())


def regrid_notes(layout: Layout, step: Step, conflicts: int, regrid: dict[str, Any]) -> list[str]:
    notes = []
    if step.is_imposed:
        notes.append(f"The times are irregular, so regrid makes one row for each {step.times()}.")
    if conflicts:
        notes.append(
            f"Different rows share a time ({conflicts:,} too many), so regrid combines them. "
            f"If they are of different series, add {key_flags([*layout.key, 'COLUMN'])}."
        )
    if aggregate := regrid.get("aggregate"):
        chosen = (
            f"the {how} of {listed([name for name in aggregate if aggregate[name] == how], 5)}"
            for how in dict.fromkeys(aggregate.values())
        )
        notes.append(
            f"Each step gets {', and '.join(chosen)}. To change that, edit regrid.aggregate in "
            "the config: sum suits amounts, and mean suits levels."
        )
    return notes
