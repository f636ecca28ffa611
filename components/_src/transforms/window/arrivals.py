"""With a history: which rows are new, and which windows an earlier run has written already."""

from collections.abc import Iterable

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME
from tfx_sequences._src.sequences.runs import AGE, ARRIVAL, Arrival
from tfx_sequences._src.transforms.window.labels import Horizons, Labels
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import FeatureSeries


class Arrivals:
    """The new and the corrected rows of a sorted range, numbered as in `Windows.table`.

    Args:
        rows: Those rows, with any from later ranges that a duration reaches.
        first: The first of the range's own rows.
        run_start: The first row of the run of each row that is not from a later range.

    Attributes:
        last_new, last_corrected: For each row, the last such row up to it, or -1.
    """

    def __init__(self, rows: Table, first: int, run_start: np.ndarray, plan: WindowPlan) -> None:
        self._rows, self._plan, self._run_start = rows, plan, run_start
        self._arrival, self._times = rows[ARRIVAL].numpy(), rows[TIME].numpy()
        self._own = np.arange(first, len(run_start))
        self._is_new = self._arrival == Arrival.NEW
        self.last_new = _last_where(self._is_new)
        self.last_corrected = _last_where(self._arrival == Arrival.CORRECTED)

    def were_written(
        self, last: np.ndarray, horizons: Horizons, labels: Labels | None, counters: Counters
    ) -> np.ndarray:
        """Marks the windows that the history alone gives, by their last history rows.

        A new row makes a window new even if dilation or lead skips it. `labels` is given if an
        event can settle them before their horizon is whole.
        """
        shape, stop = self._plan.shape, horizons.stop[last]
        oldest = np.maximum(last + shape.ahead + 1 - shape.span, self._run_start[last])
        if horizons.deadline is None:
            written = horizons.is_whole[last] & (self.last_new[stop - 1] < oldest)
        else:
            written = self._was_over(horizons.deadline, last) & (self.last_new[last] < oldest)
            is_late = written & (self.last_new[stop - 1] > last)
            counters.add("history", "labels_without_late_rows", count=is_late.sum())
        if labels:
            event = horizons.first_marked(self._settled_labels(labels, horizons))[last]
            written |= (event < stop) & (self.last_new[np.minimum(event, stop - 1)] < oldest)
        return written

    def _was_over(self, deadline: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Marks the windows whose duration has ended within the history."""
        return deadline[last] <= self._plan.found.history_newest[self._rows[SPLIT].numpy()[last]]

    def _settled_labels(self, labels: Labels, horizons: Horizons) -> np.ndarray:
        """Marks the events that have settled labels: all, or those that a span has ended with."""
        if self._plan.options.label_reduce == "time_to_event":
            return labels.events
        ages, keys = self._rows[AGE].numpy(), self._rows[KEY].numpy()
        was_last = np.append((ages[1:] < ages[:-1]) | (keys[1:] != keys[:-1]), True)
        was_last[horizons.stop[~horizons.is_whole] - 1] = True
        return labels.events & was_last

    def are_corrected(self, rows: np.ndarray) -> np.ndarray:
        return np.append(self._arrival == Arrival.CORRECTED, False)[rows]

    def count(
        self, inputs: Iterable[FeatureSeries], horizons: Horizons, counters: Counters
    ) -> None:
        is_due = self._is_new[self._own]
        if horizons.deadline is not None:  # An old row's window is written when its duration ends.
            is_due = horizons.is_whole[self._own] & (
                is_due | ~self._was_over(horizons.deadline, self._own)
            )
        short = self._short_of_history(self._own[is_due], inputs)
        counters.add("history", "corrected_rows", count=self.are_corrected(self._own).sum())
        counters.add("history", "insertions", count=self._insertions())
        counters.add("history", "rows_short_of_history", count=short)

    def _insertions(self) -> int:
        """Counts the places where new rows precede a row whose earlier windows lack them."""
        rows = self._own[self._own > self._run_start[self._own]]
        after = rows[self._is_new[rows - 1] & ~self._is_new[rows]]
        if self._plan.options.short == "prefixes":
            return len(after)
        before = _last_where(~self._is_new)[after - 1]
        in_one_run = before >= self._run_start[after]
        return int((~self._is_gap(self._times[before], self._times[after]))[in_one_run].sum())

    def _short_of_history(self, rows: np.ndarray, inputs: Iterable[FeatureSeries]) -> int:
        """Counts the rows whose window would reach, or be filled from, before the history."""
        plan = self._plan
        if (oldest := plan.found.history_start) is None:
            return 0
        starts = self._run_start[rows]
        reach = rows - plan.shape.reach
        lacking = reach < starts
        if plan.lookback and plan.options.short == "prefixes" and not plan.options.time_deltas:
            times = self._times[np.maximum(rows - plan.shape.ahead, starts)]
            lacking &= plan.lookback.before(times) < oldest
        if plan.options.missing == "ffill":
            for series in inputs:
                lacking |= series.unfilled[np.maximum(reach, starts)]
        began = self._times[starts]
        near = ~self._is_gap(np.full_like(began, oldest), began)
        if plan.max_gap is None:  # A sequence that the history lacks is taken for a new one.
            near = ~self._is_new[starts]
        return int((lacking & (near | (began <= oldest))).sum())

    def _is_gap(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        step = self._plan.max_gap
        return np.zeros(len(later), bool) if step is None else step.exceeded(earlier, later)


def _last_where(marked: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
