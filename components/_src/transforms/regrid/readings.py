"""How many readings a step should hold, if the rows are regular readings.

That follows from each sequence's step, and from the times of the week at which there are none,
such as nights and weekends.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.options.times import duration
from tfx_sequences._src.time.durations import step_of
from tfx_sequences._src.time.opening import Closures, Minutes
from tfx_sequences._src.time.spacing import size_of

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
    closed: Minutes = ()
    zone: str | None = None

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
        return Closures(self.closed, self.zone).open_time(starts, ends)
