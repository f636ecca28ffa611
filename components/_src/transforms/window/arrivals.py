"""With a history, finds which windows the rows of `examples` add, and which they outdate."""

from collections.abc import Iterable

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.sequences.runs import ARRIVAL, Arrival
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import FeatureSeries


class Arrivals:
    """The new and the corrected rows of a sorted range, numbered as in `Windows.table`.

    Attributes:
        last_new, last_corrected: For each row, the last such row up to it, or -1.
    """

    def __init__(self, table: Table, first: int, run_start: np.ndarray, plan: WindowPlan) -> None:
        self._plan, self._run_start = plan, run_start
        self._arrival, self._times = table[ARRIVAL].numpy(), table[TIME].numpy()
        self._own = np.arange(first, table.rows)
        self._is_new = self._arrival == Arrival.NEW
        self.last_new = _last_where(self._is_new)
        self.last_corrected = _last_where(self._arrival == Arrival.CORRECTED)

    def hold_new_row(self, ends: np.ndarray) -> np.ndarray:
        """Marks the windows that span a new row, even one that dilation or lead skips."""
        return self.last_new[ends] > ends - self._plan.shape.span

    def are_corrected(self, rows: np.ndarray) -> np.ndarray:
        return self._arrival[rows] == Arrival.CORRECTED

    def count(self, inputs: Iterable[FeatureSeries], counters: Counters) -> None:
        counters.add("history", "corrected_rows", count=self.are_corrected(self._own).sum())
        counters.add("history", "insertions", count=self._insertions())
        counters.add("history", "rows_short_of_history", count=self._short_of_history(inputs))

    def _insertions(self) -> int:
        """Counts the places where new rows separate two rows that earlier windows had adjacent."""
        rows = self._own[self._own > self._run_start[self._own]]
        after = rows[self._is_new[rows - 1] & ~self._is_new[rows]]
        before = _last_where(~self._is_new)[after - 1]
        in_one_run = before >= self._run_start[after]
        return int((~self._is_gap(self._times[before], self._times[after]))[in_one_run].sum())

    def _short_of_history(self, inputs: Iterable[FeatureSeries]) -> int:
        """Counts the new rows whose window would reach, or be filled from, before the history."""
        if (oldest := self._plan.history_start) is None:
            return 0
        rows = self._own[self._is_new[self._own]]
        starts, reach = self._run_start[rows], rows - (self._plan.shape.span - 1)
        lacking = reach < starts
        if self._plan.options.missing == "ffill":
            for series in inputs:
                lacking |= series.unfilled[np.maximum(reach, starts)]
        began = self._times[starts]
        near = ~self._is_gap(np.full_like(began, oldest), began)
        if self._plan.max_gap is None:  # A sequence that the history lacks is taken for a new one.
            near = ~self._is_new[starts]
        return int((lacking & (near | (began <= oldest))).sum())

    def _is_gap(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        step = self._plan.max_gap
        return np.zeros(len(later), bool) if step is None else step.exceeded(earlier, later)


def _last_where(marked: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
