"""The weekdays and hours in which regular readings come, such as a market's or a shop's."""

import dataclasses

import numpy as np

from tfx_sequences._src.records import zones
from tfx_sequences._src.records.zones import DAY, SECOND
from tfx_sequences._src.sequences.clock import Clock
from tfx_sequences._src.sequences.spacing import UsualStep

_MINUTE, _WEEK = 60 * SECOND, 7 * DAY
_MINUTES_IN_A_WEEK = _WEEK // _MINUTE
_MONDAY = 4 * DAY  # The first in 1970.


def minutes_with_rows(times: np.ndarray, zone: str | None) -> np.ndarray:
    """Which minutes of the week hold one of these times."""
    seen = np.zeros(_MINUTES_IN_A_WEEK, bool)
    seen[_in_week(zones.to_wall_clock(times, zone)) // _MINUTE] = True
    return seen


def closed_minutes(seen: np.ndarray, step: UsualStep, clock: Clock) -> list[list[int]]:
    """The stretches of the week, from Monday's 0:00, that these rows have always passed over."""
    size, span = _size(step.longest), clock.newest - clock.oldest
    if size > DAY or DAY % size or (size % _MINUTE and _MINUTE % size):
        return []
    minutes = max(size // _MINUTE, 1)
    is_open = seen.reshape(7, -1, minutes).any(axis=2)
    if span < 4 * _WEEK:  # Too few rows to tell each weekday's own hours from a chance hole.
        days = is_open.any(axis=1) | (span < 1.5 * _WEEK)
        is_open = np.outer(days, is_open.any(axis=0) | (span < 1.5 * DAY))
    changes = np.flatnonzero(np.diff(is_open.ravel(), prepend=True, append=True))
    return (changes.reshape(-1, 2) * minutes).tolist()


@dataclasses.dataclass(frozen=True)
class Closures:
    """Applies what `closed_minutes` has found.

    Attributes:
        edges: where each closed stretch begins and ends, in nanoseconds of the week.
        step: the size of the readings' step.
    """

    edges: np.ndarray
    step: int
    zone: str | None

    @classmethod
    def of(cls, minutes: list[list[int]], step: UsualStep, zone: str | None) -> "Closures":
        return cls(np.array(minutes, np.int64).ravel() * _MINUTE, _size(step.longest), zone)

    def hold(self, times: np.ndarray) -> np.ndarray:
        """Which of these times lie in a closed stretch."""
        return self._wait(zones.to_wall_clock(times, self.zone)) > 0

    def next_open(self, times: np.ndarray) -> np.ndarray:
        """Each time, or if it is closed the first open one that whole steps lead to."""
        given = wall = zones.to_wall_clock(times, self.zone)
        for _ in range(2):  # A weekend's stretch may go on in the next week's first.
            wall = wall + -(-self._wait(wall) // self.step) * self.step
        if (wall == given).all():
            return times
        return np.where(wall == given, times, zones.first_moments(wall, self.zone))

    def _wait(self, wall: np.ndarray) -> np.ndarray:
        at = _in_week(wall)
        edge = np.searchsorted(self.edges, at, side="right")
        return np.where(edge % 2, self.edges.take(edge, mode="clip") - at, 0)


def _in_week(wall: np.ndarray) -> np.ndarray:
    return (wall - _MONDAY) % _WEEK


def _size(longest: int) -> int:
    """A day's longest step has the hour that a change of the clocks adds."""
    return DAY if longest == DAY + DAY // 24 else longest
