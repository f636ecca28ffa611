"""Asks what it means that some steps have no row, where the answer would change the model."""

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import key_flags
from tfx_sequences.pipeline._src.init.sample import ColumnRoles
from tfx_sequences.pipeline._src.init.steps import StepGuess, find_step, grid_step, with_closures
from tfx_sequences.pipeline._src.init.task import TaskGuess
from tfx_sequences.pipeline._src.init.timeline import Timeline

_FEW_ABSENT = 0.03
_SHORTEST_RUN, _MOST_RUNS_IN_A_SEQUENCE = 16, 4


def own_step(roles: ColumnRoles) -> StepGuess | None:
    """Returns the step of rows that lie on a grid, however many of its places are empty."""
    timeline, zone = roles.timeline, roles.rows.parsed.timezone
    step = find_step(timeline, zone)
    return grid_step(timeline, zone) if step.is_imposed or step.wavers else step


def check_zeros(roles: ColumnRoles, task: TaskGuess) -> None:
    """Asks about an amount that is never 0, but often has no row."""
    rows, name, timeline = roles.rows, task.predicted, roles.timeline
    if roles.flags.absent or roles.flags.repeats == "sum" or task.classes or task.counts_rows:
        return
    values = rows.numbers(name)
    is_amount = names.AMOUNT.is_in(name) or (rows.types[name] == "int" and values.min() == 1)
    if not is_amount or names.LEVEL.is_in(name) or (values == 0).any():
        return
    if not (step := own_step(roles)):
        return
    holes = timeline.steps[
        timeline.steps > with_closures(step, timeline, rows.parsed.timezone).longest
    ]
    absent = int(np.round(holes / step.size - 1).sum())
    if len(holes) > len(timeline.starts) and absent > _FEW_ABSENT * len(timeline.steps):
        raise DataError(
            f"{name!r} is never 0, and {absent:,} steps of {step.as_option()} have no row. Are "
            "those steps zero? If so, pass --absent zero. If their values are not known, pass "
            "--absent unknown."
        )


def check_runs(roles: ColumnRoles, timeline: Timeline, step: StepGuess, usual_run: int) -> None:
    """Asks if gaps cut long sequences into runs that would leave a window hardly any history."""
    usual_sequence = timeline.usual_run(np.inf)
    if usual_run >= min(_SHORTEST_RUN, usual_sequence / _MOST_RUNS_IN_A_SEQUENCE):
        return
    fact = (
        f"a usual sequence has {usual_sequence:,} rows, but only {usual_run:,} of them follow one "
        f"another in steps of {step.as_option()}, which is too few for a window."
    )
    if roles.flags.absent:
        raise DataError(f"{fact} If a guess is wrong, pass --key, --time, --target or --label.")
    merging = ""
    if roles.key:
        merging = f" If {roles.key[-1]!r} does not name series, pass {key_flags(roles.key[:-1])}."
    raise DataError(
        f"{fact}{merging} If the steps without a row are zero, pass --absent zero. If their "
        "values are not known, pass --absent unknown."
    )
