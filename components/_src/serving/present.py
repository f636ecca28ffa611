"""The present of a prediction: the caller's `now`, or else what the clock and the rows tell."""

import collections
import datetime
import time
from typing import Any

import numpy as np
import pandas as pd

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.times import number
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.time import zones
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import TimeStep
from tfx_sequences._src.time.zones import SECOND
from tfx_sequences._src.transforms.regrid import events

_HISTORIES = -1  # In place of a step's number.
_AHEAD_OF_UTC = 14 * 3600 * SECOND  # A local time without its zone may be so far ahead.


class Present:
    """Holds all that one sequence's prediction may take from the rows of other sequences.

    Rows that are predicted from in parts are therefore passed over twice: once to fill a `Present`
    for each part, and once with the total of those.
    """

    def __init__(self, now: Any = None) -> None:
        self.now, self._clock_time = now, time.time_ns()
        self._seen: dict[int, Counters] = collections.defaultdict(Counters)

    def _seen_at(self, step: int, measured: Counters) -> Counters:
        """Adds what was measured of the rows at a recipe's step, and returns the total."""
        self._seen[step].absorb(measured)
        return self._seen[step]

    def events_complete_until(
        self, step: int, times: np.ndarray, kind: str | None, grid: TimeStep, zone: str | None
    ) -> Any:
        """Returns how far the events at a step reach in all, given some, or None without any."""
        measured = self._seen_at(step, events.measure("rows", times, kind, grid, zone))
        return events.complete_until(measured) if events.has_any(measured) else None

    def are_future(
        self, times: np.ndarray, clock: Clock, grid: TimeStep, zone: str | None
    ) -> np.ndarray:
        """Marks the times after the step that holds `now`, or else those yet to come anywhere."""
        if self.now is not None:
            return grid.index_of(times) > grid.index_of(np.array([self.moment(clock, zone)]))
        if clock.kind != "text":
            return np.zeros(len(times), bool)
        return times > self._clock_time + _AHEAD_OF_UTC

    def newest(self, own: Any) -> Any:
        """Returns the newest time of all the histories, given the newest of some."""
        return self._seen_at(_HISTORIES, Counters(maxima={(): own})).maxima[()]

    def absorb(self, other: "Present") -> None:
        for step, measured in other._seen.items():
            self._seen_at(step, measured)

    def moment(self, clock: Clock, zone: str | None) -> Any:
        """Returns the present in the form that the `TIME` column holds."""
        now = self.now
        if now is None:
            return self._clock_time if clock.kind == "text" else self.newest(clock.newest)
        if clock.kind != "text":
            if (given := number(now)) is None:
                raise OptionError(
                    f"now is {now!r}, but {clock.name!r} is {clock.kind}: pass a number."
                )
            return given
        try:
            stamp = pd.NaT if number(now) is not None else pd.Timestamp(now)
            nanoseconds = np.array([stamp.value])
        except (ValueError, TypeError, OverflowError):
            stamp = pd.NaT
        if stamp is pd.NaT:
            raise OptionError(f'now={now!r}: should be a time, such as "2024-09-01T12:00Z".')
        return (nanoseconds if stamp.tzinfo else zones.first_moments(nanoseconds, zone))[0]

    def of_age(self, clock: Clock, max_age: Any, zone: str | None, ends: np.ndarray) -> np.ndarray:
        """Returns a status for each history, which says if it ended over `max_age` ago."""
        too_old = f"older than max_age, {max_age}: the history ended"
        if isinstance(max_age, datetime.timedelta | np.timedelta64):
            max_age = f"{pd.Timedelta(max_age).total_seconds():f}s"
        if str(max_age).startswith("-"):
            raise OptionError(f"max_age={max_age!r}: should not be negative.")
        step, unit = clock.step("max_age", max_age), SECOND if clock.kind == "text" else 1
        latest = np.maximum(ends, self.moment(clock, zone)).astype(ends.dtype)
        is_old, ages = step.exceeded(ends, latest), latest / unit - ends / unit
        return statuses.worded(
            is_old, ages, lambda age: f"{too_old} {statuses.distance(age, clock)} ago"
        )
