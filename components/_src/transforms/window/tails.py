"""The rows at the end of a range that later ranges need, and which ranges need them."""

import collections
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.sequences.deliveries import ARRIVAL, Arrival
from tfx_sequences._src.transforms.window.arrivals import landmarks
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import missing_values


def tail_of(table: Table, breaks: np.ndarray, plan: WindowPlan) -> Table:
    """The last run's last rows; before them, those that "ffill" and a history look back to."""
    run_start = int(np.flatnonzero(breaks)[-1])
    start = max(run_start, table.rows - _reach(plan))
    sources: set[int] = set()
    if plan.options.missing == "ffill" and start > run_start:
        for name in plan.inputs:
            known = ~missing_values(table[name], plan.layout[name])[run_start:start]
            sources.update((start - 1 - known[::-1].argmax(axis=0))[known.any(axis=0)].tolist())
    if plan.has_history and start > run_start:
        sources |= landmarks(table, run_start, start)
    return table.take([*sorted(sources), *range(start, table.rows)])


def holdings(tail: Table, plan: WindowPlan) -> np.ndarray:
    """Whether a tail has each value that "ffill" may take, and each kind of row in a history."""
    held = [np.zeros(0, bool)]
    if plan.options.missing == "ffill":
        held += [~missing_values(tail[n], plan.layout[n]).all(axis=0) for n in plan.inputs]
    if plan.has_history:
        held.append(np.isin(list(Arrival), tail[ARRIVAL].numpy()))
    return np.concatenate(held)


def _reach(plan: WindowPlan) -> int:
    return max(plan.shape.span - 1, 1)


class _Part(NamedTuple):
    number: int
    rows: int
    holds: np.ndarray


class RunSoFar:
    """A run's parts in one range after another.

    Attributes:
        rows: those of all parts.
    """

    def __init__(self, plan: WindowPlan) -> None:
        self.rows = 0
        self._plan = plan
        self._first: int | None = None
        self._near: collections.deque[_Part] = collections.deque()  # Within a window's reach.
        self._near_rows = 0
        self._last_holders = np.array(-1)  # Among the parts before those, for each holding.

    def add(self, number: int, rows: int, holds: np.ndarray) -> None:
        self._first = number if self._first is None else self._first
        self._near.append(_Part(number, rows, holds))
        self._near_rows += rows
        self.rows += rows
        while self._near_rows - self._near[0].rows >= _reach(self._plan):
            far = self._near.popleft()
            self._near_rows -= far.rows
            self._last_holders = np.where(far.holds, far.number, self._last_holders)

    def sources(self) -> list[int]:
        """The ranges whose tails the run's next part needs, in order."""
        needed = {*(part.number for part in self._near), *np.unique(self._last_holders).tolist()}
        if self._plan.has_history:  # It must know where the run began.
            needed.add(self._first)
        return sorted(needed - {-1})
