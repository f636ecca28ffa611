"""How rows that fall on one step are combined."""

from typing import Any

import numpy as np

from tfx_sequences._src.errors import listed
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import Flags, key_flags
from tfx_sequences.pipeline._src.init.layout import Layout
from tfx_sequences.pipeline._src.init.steps import Step
from tfx_sequences.pipeline._src.init.task import Task
from tfx_sequences.pipeline._src.init.timeline import Timeline

_MOST_STEPS_FILLED = 2


def regrid_options(
    layout: Layout, task: Task, step: Step, timeline: Timeline, flags: Flags
) -> dict[str, Any]:
    aggregate = {
        name: "sum" if _adds_up(layout, name, timeline) else "mean"
        for name in task.features
        if not task.counts_rows
    }
    if task.label:
        aggregate[task.label] = "last"
    elif flags.repeats in ("sum", "mean") and not task.counts_rows:
        aggregate[task.answer] = flags.repeats
    are_events = flags.repeats == "sum"
    options = {
        "sequence_key": layout.key,
        "order_by": layout.time,
        "step": step.times(),
        "timezone": step.zone,
        "aggregate": aggregate,
        "count_feature": task.target if task.counts_rows else None,
        "ties": "dedupe" if flags.repeats == "drop" else None,
        "max_fill": _MOST_STEPS_FILLED if step.is_imposed or are_events else 0,
    }
    options = {name: value for name, value in options.items() if value}
    # A step without events has the sum 0, however regular the others are.
    return {**options, "min_coverage": 0} if are_events else options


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
