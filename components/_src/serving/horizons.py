"""Rows beyond the end of each run, so that its last windows have a horizon."""

from typing import NamedTuple

import numpy as np

from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.records.zones import DAY
from tfx_sequences._src.sequences.clock import Clock
from tfx_sequences._src.sequences.durations import Days, Months, Step, as_stored
from tfx_sequences._src.sequences.order import TIME


class Extended(NamedTuple):
    """Sorted rows, with blank ones after each run.

    Attributes:
        places: where each of the given rows now is.
        is_given, has_time: for each row. A blank one has a time if its run has a regular step.
    """

    table: Table
    breaks: np.ndarray
    places: np.ndarray
    is_given: np.ndarray
    has_time: np.ndarray


def extend_runs(
    table: Table, breaks: np.ndarray, rows: int, clock: Clock, step: Step | None
) -> Extended:
    """Adds `rows` rows to each run. `step` is the one that the options suggest."""
    run = np.cumsum(breaks > 0) - 1
    places = np.arange(table.rows) + run * rows
    is_given = np.zeros(table.rows + (run[-1] + 1) * rows, bool)
    is_given[places] = True
    if not rows:
        return Extended(table, breaks, places, is_given, is_given)

    following, is_regular = _following_times(table[TIME].numpy(), run, rows, clock, step)
    times = np.empty(len(is_given), following.dtype)
    times[places], times[~is_given] = table[TIME].numpy(), following.ravel()
    has_time = is_given.copy()
    has_time[~is_given] = np.repeat(is_regular, rows)
    columns = {name: _spread(column, is_given) for name, column in table.columns.items()}
    longer = Table(len(is_given), {**columns, TIME: Column.of(times)})
    longer_breaks = np.zeros(longer.rows, breaks.dtype)
    longer_breaks[places] = breaks
    return Extended(longer, longer_breaks, places, is_given, has_time)


def _spread(column: Column, is_given: np.ndarray) -> Column:
    lengths = np.zeros(len(is_given), np.int64)
    lengths[is_given] = column.lengths
    return Column(column.values, len(lengths), lengths)


def _following_times(
    times: np.ndarray, run: np.ndarray, rows: int, clock: Clock, suggested: Step | None
) -> tuple[np.ndarray, np.ndarray]:
    """`[runs, rows]` times, and which runs have a step to continue.

    That is the first of these that fits the whole run: the suggested step; a day, month, quarter
    or year on the calendar; its shortest step, if the others are multiples of that.
    """
    last = times[np.append(run[1:] != run[:-1], True)]
    inside = (run[1:] == run[:-1]) & (times[1:] > times[:-1])
    earlier, later, owner = times[:-1][inside], times[1:][inside], run[1:][inside]
    rounding = 2 * clock.resolution if clock.kind == "float" else 0

    def runs_with(steps: np.ndarray) -> np.ndarray:
        return np.bincount(owner[steps], minlength=len(last)) > 0

    has_steps = runs_with(np.ones(len(owner), bool))
    following = np.repeat(last[:, None], rows, axis=1)
    settled = np.zeros(len(last), bool)
    candidates = [suggested] if suggested else []
    if clock.kind == "text" and (later - earlier > DAY // 2).any():
        candidates += [Days(1, clock.zone), Days(7, clock.zone)]
        candidates += [Months(count, clock.zone) for count in (1, 3, 12)]
    for step in candidates:
        fits = ~settled & (has_steps | (step is suggested))
        fits &= ~runs_with(np.abs(step.after(earlier) - later) > rounding)
        if fits.any():
            following[fits] = np.stack([step.after(last[fits], n + 1) for n in range(rows)], 1)
        if (settled := settled | fits).all():
            return following, settled

    sizes = later - earlier
    shortest = np.full(len(last), sizes.max(initial=1))
    np.minimum.at(shortest, owner, sizes)
    multiples = np.round(sizes / shortest[owner]).astype(np.int64)
    uneven = np.abs(sizes - multiples * shortest[owner]) > rounding * multiples
    fits = ~settled & has_steps & ~runs_with(uneven)
    continued = last[fits, None] + shortest[fits, None] * np.arange(1, rows + 1)
    following[fits] = as_stored(continued) if clock.kind == "float" else continued
    return following, settled | fits
