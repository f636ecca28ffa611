"""Finds the rows of each window's horizon, tells whether its label is known, and reduces it.

A window is named by its last history row. All arrays here have an entry for each such row.
"""

import functools
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import FeatureSchema
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import NEEDS_ROWS
from tfx_sequences._src.sequences.order import SPLIT, TIME
from tfx_sequences._src.sequences.ranges import search_between
from tfx_sequences._src.time.durations import TimeStep
from tfx_sequences._src.time.zones import SECOND
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import FeatureSeries


class Horizons(NamedTuple):
    """The rows `range(first, stop, step)` that each window's labels and targets come from.

    Without a horizon they are rows of the history.

    Attributes:
        is_whole: Whether the data reaches to the horizon's end. If not, these are its first rows.
        deadline: The time at which it ends, if it is a duration.
    """

    first: np.ndarray
    stop: np.ndarray
    is_whole: np.ndarray
    step: int = 1
    deadline: np.ndarray | None = None

    @classmethod
    def of_rows(cls, lead: int, horizon: int, rows_after: np.ndarray) -> "Horizons":
        """Takes a number of rows, given how many follow each row in its run."""
        following = np.arange(1, len(rows_after) + 1)
        first, stop = (following + np.minimum(rows_after, n) for n in (lead, lead + horizon))
        return cls(first, stop, rows_after >= lead + horizon)

    @classmethod
    def of_duration(
        cls, duration: TimeStep, rows: Table, key_stops: np.ndarray, newest: np.ndarray
    ) -> "Horizons":
        """Takes the rows of the same key that are later by at most `duration`, across any gap."""
        times, count = rows[TIME].numpy(), len(key_stops)
        deadline = duration.after(times[:count])
        first = search_between(times, times[:count], np.arange(count), key_stops, "right")
        stop = search_between(times, deadline, first, key_stops, "right")
        return cls(first, stop, deadline <= newest[rows[SPLIT].numpy()[:count]], 1, deadline)

    def first_marked(self, marked: np.ndarray) -> np.ndarray:
        """Returns each window's first row that is marked. If it has none, that is `stop`."""
        numbers = np.append(np.where(marked, np.arange(len(marked)), len(marked)), len(marked))
        for offset in range(self.step):
            backwards = numbers[offset :: self.step][::-1]
            np.minimum.accumulate(backwards, out=backwards)
        return np.minimum(numbers[self.first], self.stop)

    @property
    def counts(self) -> np.ndarray:
        return -((self.first - self.stop) // self.step)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduces `[rows, k]` values over each window's rows. A window without any gives 0.

        Each round doubles the rows that an entry of `values` stands for. So the work grows only
        with the logarithm of a horizon, and a sum is rounded alike wherever its rows lie.
        """
        counts = self.counts
        result = np.zeros((len(counts), values.shape[1]), values.dtype)
        result[counts > 0] = values[self.first[counts > 0]]
        following, left, size = self.first + self.step, np.maximum(counts - 1, 0), self.step
        with np.errstate(over="ignore", invalid="ignore"):
            while left.any():
                some = np.flatnonzero(left & 1)
                result[some] = operation(result[some], values[following[some]])
                following[some] += size
                values, left, size = operation(values[:-size], values[size:]), left >> 1, 2 * size
        return result


class Labels:
    """The label of each window.

    Args:
        rows: The sorted rows, with any from later ranges that a duration reaches.
        ends_key: Marks the last row of each key among them.

    Attributes:
        events: Marks the rows whose label is not 0.
    """

    def __init__(
        self, rows: Table, ends_key: np.ndarray, horizons: Horizons, plan: WindowPlan
    ) -> None:
        o = self._options = plan.options
        self._plan, self._times = plan, rows[TIME].numpy()
        self._keeps_nan = False
        if o.label:
            feature, keeps = plan.schema[o.label], o.missing_targets == "keep"
            self._series = FeatureSeries(rows[o.label], feature, plan.as_float(o.label, keeps))
            self._keeps_nan = keeps and (feature.has_nan or plan.may_be_missing(o.label))
        else:
            self._series = FeatureSeries(Column.of(ends_key * 1), FeatureSchema("int"), False)
        self._is_event = ~self._series.missing
        if self._series.kind != "text":
            self._is_event &= self._series.numbers() != 0
        elif o.label_reduce == "count":  # Where there is no text, nothing has happened.
            self._series.missing, self._keeps_nan = np.zeros_like(self._is_event), False
        self.events = self._is_event.any(axis=1)
        self._horizons, self._used = horizons, self._rows_used(horizons)

    def _rows_used(self, horizons: Horizons) -> Horizons:
        """Narrows the horizons to the rows that a label depends on."""
        if self._options.label_reduce == "last":
            return horizons._replace(first=np.maximum(horizons.first, horizons.stop - 1))
        if self._options.label_reduce == "time_to_event":
            event = horizons.first_marked(self.events)
            return horizons._replace(stop=np.minimum(event + 1, horizons.stop))
        return horizons

    @functools.cached_property
    def _ends_in_event(self) -> np.ndarray:
        return (self._used.stop > self._used.first) & self.events[self._used.stop - 1]

    @property
    def is_settled(self) -> np.ndarray:
        """Marks the labels that are known even if their horizon is not whole.

        For "time_to_event" any event settles it. Otherwise the rows must end in one: an event among
        rows that merely stop would add positives near the end of the data, and no negatives.
        """
        return self._ends_in_event & self._plan.event_settles_label

    @property
    def is_over(self) -> np.ndarray:
        """Marks the windows that end with their sequence's final event, so that nothing follows."""
        first, stop, *_ = self._horizons
        return (first == stop) & self.events[first - 1] & self._options.end_is_event

    def missing_rows(self, last: np.ndarray) -> np.ndarray:
        """Returns a row that each label needs and that lacks a value, or -1 if there is none.

        A label that needs a row and has none is missing at the window's own last row.
        """
        found, stop = self._first_missing[last], self._used.stop[last]
        return np.where(self._lacks_rows[last], last, np.where(found < stop, found, -1))

    @functools.cached_property
    def _lacks_rows(self) -> np.ndarray:
        return (self._used.counts == 0) & (self._options.label_reduce in NEEDS_ROWS)

    @functools.cached_property
    def _first_missing(self) -> np.ndarray:
        missing = self._series.missing.any(axis=1)
        return self._used.first_marked(missing) if missing.any() else self._used.stop

    def last_rows(self, last: np.ndarray) -> np.ndarray:
        """Returns the last row that each label comes from. Without one it is the blank row."""
        stop = self._used.stop[last]
        return np.where(stop > self._used.first[last], stop - 1, len(self._times))

    def column(self, last: np.ndarray) -> Column:
        if self._options.label_reduce == "last":
            return self._series.column.take(self.last_rows(last))
        labels = self._reduced[last]
        if self._options.label_reduce == "sum":
            _check_sums(labels, self._exact_sums[last])
        if self._keeps_nan:
            labels = np.where(self._is_unknown[last], np.nan, labels).astype(np.float32)
        return Column.of(labels, len(last))

    @functools.cached_property
    def _is_unknown(self) -> np.ndarray:
        return self._used.reduce(np.logical_or, self._series.missing) | self._lacks_rows[:, None]

    @functools.cached_property
    def _exact_sums(self) -> np.ndarray:
        return self._used.reduce(np.add, self._series.numbers().astype(np.float64))

    @functools.cached_property
    def _reduced(self) -> np.ndarray:
        how, rows = self._options.label_reduce, self._used
        if how == "time_to_event":
            return self._time_to_event()[:, None]
        if how in ("any", "count"):
            counts = rows.reduce(np.add, self._is_event.astype(np.int64))
            return np.minimum(counts, 1) if how == "any" else counts
        values = self._series.numbers()
        if how == "mean":
            return (self._exact_sums / np.maximum(rows.counts, 1)[:, None]).astype(np.float32)
        if how == "sum" and values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                return self._exact_sums.astype(np.float32)
        return rows.reduce({"min": np.minimum, "max": np.maximum, "sum": np.add}[how], values)

    def _time_to_event(self) -> np.ndarray:
        _, stop, _, _, deadline = self._used
        if deadline is None:  # Without an event, the last row used is the horizon's last.
            return stop - 1 - np.arange(len(stop))
        until = np.where(self._ends_in_event, self._times[stop - 1], deadline)
        return ((until - self._times[: len(stop)]) / SECOND).astype(np.float32)


def _check_sums(labels: np.ndarray, exact: np.ndarray) -> None:
    """Refuses sums that their type cannot hold. An integer that wraps is off by 2^64."""
    if labels.dtype.kind == "i":
        beyond = np.abs(exact - labels) > 2.0**63
    else:
        beyond = np.isinf(labels) & np.isfinite(exact)
    if beyond.any():
        raise DataError(
            f"the label sums to {exact[beyond][0]}, which is beyond {labels.dtype.name}. "
            'Pass label_reduce="mean".'
        )
