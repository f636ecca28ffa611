"""How many readings a step should hold, if the rows are regular readings.

That follows from each sequence's step, and from the times of the week at which there are none,
such as nights and weekends.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.options.times import duration
from tfx_sequences._src.records import zones
from tfx_sequences._src.records.zones import DAY
from tfx_sequences._src.sequences.durations import MONDAY, step_of

MINUTE, WEEK = DAY // 1440, 7 * DAY
_MONTH = 365.25 / 12 * DAY
_SLACK = 0.1  # Of a reading, since months and days are not all as long as their mean.


@dataclasses.dataclass(frozen=True)
class Readings:
    """When readings are due. `keys` are values of the `KEY` column, and times those of `TIME`.

    Attributes:
        step: between two readings of most sequences, such as `"1h"` or 5.
        other_steps: each other step, with the keys of the sequences that have it.
        closed: the stretches of the week without readings, in minutes from Monday's midnight.
        zone: whose clock that week follows.
    """

    step: Any
    other_steps: Sequence[tuple[Any, Sequence[int]]] = ()
    closed: Sequence[tuple[int, int]] = ()
    zone: str | None = None

    @classmethod
    def from_learnt(cls, learnt: Mapping[str, Any]) -> "Readings | None":
        """None for events."""
        return cls(**learnt["readings"]) if "readings" in learnt else None

    def expected(self, keys: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The readings that each stretch of time holds at least, if none is lost."""
        sizes = np.array([size_of(step) for step in self._steps])
        return np.floor(self._open_time(starts, ends) / sizes[self._step_numbers(keys)] + _SLACK)

    def any_due(self, keys: np.ndarray, newest: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Whether another reading is due after each sequence's `newest`, and before `ends`."""
        due, numbers = np.zeros(len(keys), bool), self._step_numbers(keys)
        for number, step in enumerate(self._steps):
            rows, length = numbers == number, duration(step)
            times = (
                step_of(length, self.zone).after(newest[rows]) if length else newest[rows] + step
            )
            rounding = step * _SLACK if newest.dtype.kind == "f" else 0
            due[rows] = self._open_time(times, ends[rows]) > rounding
        return due

    @property
    def _steps(self) -> list[Any]:
        return [self.step, *(step for step, _ in self.other_steps)]

    def _step_numbers(self, keys: np.ndarray) -> np.ndarray:
        numbers = np.zeros(len(keys), np.int64)
        for number, (_, others) in enumerate(self.other_steps, start=1):
            numbers[np.isin(keys, np.array(others, np.uint64))] = number
        return numbers

    def _open_time(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        if not self.closed:
            return ends - starts
        first, last = (zones.to_wall_clock(times, self.zone) for times in (starts, ends))
        closed = self._closed_before(last) - self._closed_before(first)
        # Opening hours are as long as ever on a day when the clocks change.
        return np.where(closed != 0, last - first - closed, ends - starts)

    def _closed_before(self, wall_clock: np.ndarray) -> np.ndarray:
        """The closed time since the first week of 1970."""
        weeks, rest = np.divmod(wall_clock - MONDAY * DAY, WEEK)
        edges, so_far = self._closed_in_a_week
        return weeks * so_far[-1] + np.rint(np.interp(rest, edges, so_far)).astype(np.int64)

    @functools.cached_property
    def _closed_in_a_week(self) -> tuple[np.ndarray, np.ndarray]:
        """The times at which a closed stretch begins or ends, and the closed time up to each."""
        edges = np.array(self.closed, np.int64) * MINUTE
        return edges.ravel(), np.cumsum(edges - edges[:, :1])


def size_of(step: Any) -> float:
    """In the unit of the `TIME` column. A month has its mean length."""
    length = duration(step)
    return (length.nanoseconds or int(length.amount) * _MONTH) if length else step
