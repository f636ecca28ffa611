"""The timing of the rows in training: which windows depart from it, and when future rows lie."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.serving.statuses import OK
from tfx_sequences._src.time.durations import Days, Months, TimeStep, as_stored
from tfx_sequences._src.time.spacing import Closures, size_of
from tfx_sequences._src.time.zones import DAY
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.windows import Windows

_CROSSES = "the history crosses a gap, and none did in training"
_CLOSED = "the history has rows on weekdays or at hours that training never had"


class Extended(NamedTuple):
    """Sorted rows, with blank rows after each run so that its last windows have a horizon.

    Attributes:
        places: The new position of each given row.
        is_given, has_time: Flags for each row. A blank row has a time if its run has a regular
            step.
    """

    table: Table
    breaks: np.ndarray
    places: np.ndarray
    is_given: np.ndarray
    has_time: np.ndarray


class TrainedTiming:
    """The step and the opening hours that a SequenceWindower has `fitted`.

    `grid` is the step of a Regridder before it, if there is one.
    """

    def __init__(self, fitted: Mapping[str, Any], options: WindowOptions, grid: Any) -> None:
        self._options = options
        self._typical = fitted.get("typical_steps", (None, None))
        self._step, closed = fitted.get("step"), fitted.get("closed")
        self.closures = Closures(closed, options.timezone) if closed else None
        self.grid = grid or self._step
        self.step_size = int(size_of(self._step)) if self.closures else 0

    def statuses(self, windows: Windows, last: np.ndarray) -> np.ndarray:
        """Returns a status for each window, which says how its timing differs from training's."""
        o, clock, times = self._options, windows.plan.clock, windows.table[TIME].numpy()
        status = statuses.of_steps(windows.typical_steps(last), self._typical, clock)
        if self._step and not o.may_cross_gaps:
            is_gap = np.diff(times, prepend=times[0]) >= size_of(self._step) * statuses.OTHER_STEP
            status[windows.cover(is_gap, last) & (status == OK)] = _CROSSES
        if self.closures and {"hour", "day_of_week"} & set(o.calendar):
            is_closed = self.closures.hold(times)
            closed = windows.cover(is_closed, last) | is_closed[last]
            status = statuses.joined(status, statuses.where(closed, _CLOSED))
        return status


def extend_runs(
    table: Table, breaks: np.ndarray, plan: WindowPlan, timing: TrainedTiming
) -> Extended:
    """Adds to each run as many rows as a window has after its history."""
    rows = plan.shape.ahead
    run = np.cumsum(breaks > 0) - 1
    places = np.arange(table.rows) + run * rows
    is_given = np.zeros(table.rows + (run[-1] + 1) * rows, bool)
    is_given[places] = True
    if not rows:
        return Extended(table, breaks, places, is_given, is_given)

    following, is_regular = _following_times(table[TIME].numpy(), run, plan, timing)
    times = np.empty(len(is_given), following.dtype)
    times[places], times[~is_given] = table[TIME].numpy(), following.ravel()
    has_time = is_given.copy()
    has_time[~is_given] = np.repeat(is_regular, rows)
    columns = {name: column.spread(is_given) for name, column in table.columns.items()}
    longer = Table(len(is_given), {**columns, TIME: Column.of(times)})
    longer_breaks = np.zeros(longer.rows, breaks.dtype)
    longer_breaks[places] = breaks
    return Extended(longer, longer_breaks, places, is_given, has_time)


def _following_times(
    times: np.ndarray, run: np.ndarray, plan: WindowPlan, timing: TrainedTiming
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `[runs, rows]` next times, and which runs have a step to continue.

    That is the first of these to make up half of the run's steps: those of training; a day, week,
    month, quarter or year on the calendar. Else it is the run's shortest step, if the others are
    multiples of that.
    """
    clock, rows = plan.clock, plan.shape.ahead
    last = times[np.append(run[1:] != run[:-1], True)]
    inside = (run[1:] == run[:-1]) & (times[1:] > times[:-1])
    earlier, later, owner = times[:-1][inside], times[1:][inside], run[1:][inside]
    rounding = 2 * clock.resolution if clock.kind == "float" else 0

    def count(steps: Any = True) -> np.ndarray:
        return np.bincount(owner, np.broadcast_to(steps, len(owner)), len(last))

    total = count()
    following = np.repeat(last[:, None], rows, axis=1)
    settled = np.zeros(len(last), bool)
    grid = clock.distance("step", timing.grid) if timing.grid else None
    candidates = [step for step in (grid, plan.max_gap) if step]
    from_training = len(candidates)
    if clock.kind == "text" and (later - earlier > DAY // 2).any():
        candidates += [Days(1, clock.zone), Days(7, clock.zone)]
        candidates += [Months(months, clock.zone) for months in (1, 3, 12)]
    for place, step in enumerate(candidates):
        walk = _Walk(step, times, run, timing if place == 0 else None)
        matches = np.abs(walk.ahead(earlier, owner, 1)[:, 0] - later) <= rounding
        fits = ~settled & (2 * count(matches) >= total) & ((total > 0) | (place < from_training))
        if fits.any():
            following[fits] = walk.ahead(last[fits], np.flatnonzero(fits), rows)
        if (settled := settled | fits).all():
            return following, settled

    sizes = later - earlier
    shortest = np.full(len(last), sizes.max(initial=1))
    np.minimum.at(shortest, owner, sizes)
    multiples = np.round(sizes / shortest[owner]).astype(np.int64)
    uneven = np.abs(sizes - multiples * shortest[owner]) > rounding * multiples
    fits = ~settled & (total > 0) & (count(uneven) == 0)
    continued = last[fits, None] + shortest[fits, None] * np.arange(1, rows + 1)
    following[fits] = as_stored(continued) if clock.kind == "float" else continued
    return following, settled | fits


class _Walk:
    """Advances one step at a time. It skips closed times, except in a run that has rows at them."""

    def __init__(
        self, step: TimeStep, times: np.ndarray, run: np.ndarray, timing: TrainedTiming | None
    ) -> None:
        self._step, self._closures = step, timing and timing.closures
        if timing and timing.closures:
            self._size = timing.step_size
            self._closes = np.bincount(run, timing.closures.hold(times)) == 0
        if isinstance(step, Months):  # February's last day does not tell which day is meant.
            month = Months(1, step.zone)
            tells = month.index_of(times) == month.index_of(Days(1, step.zone).after(times))
            latest = np.flatnonzero(np.append(run[1:] != run[:-1], True))
            latest[run[tells]] = np.flatnonzero(tells)
            self._anchors = times[latest]

    def ahead(self, times: np.ndarray, run: np.ndarray, steps: int) -> np.ndarray:
        """Returns the `[times, steps]` that follow these times, which lie in these runs."""
        step, done = self._step, 0
        if isinstance(step, Months):
            done = step.index_of(times) - step.index_of(self._anchors[run])
            times = self._anchors[run]
        if not self._closures:
            return np.stack([step.after(times, done + n + 1) for n in range(steps)], axis=1)
        following = []
        for _ in range(steps):
            times = step.after(times)
            times = np.where(self._closes[run], self._closures.next_open(times, self._size), times)
            following.append(times)
        return np.stack(following, axis=1)
