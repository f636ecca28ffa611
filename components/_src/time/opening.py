"""Finds the opening hours of regular readings, such as those of a market or a shop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.time import zones
from tfx_sequences._src.time.durations import MONDAY
from tfx_sequences._src.time.zones import DAY

_MINUTE, _WEEK = DAY // 1440, 7 * DAY
_SLOT = 15 * _MINUTE  # Rows are counted in such slots of the week.
_SLOTS_A_DAY = DAY // _SLOT
_FEWEST_PERIODS, _MANY_PERIODS = 2, 8

Minutes = Sequence[tuple[int, int]]  # Periods of the week, in minutes from Monday's midnight.


class Week(NamedTuple):
    """A count of rows for each quarter hour of the week, and the days that have any rows."""

    slots: np.ndarray
    days: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, zone: str | None) -> "Week":
        slots = (zones.to_wall_clock(times, zone) - MONDAY * DAY) // _SLOT
        first = slots.min()
        counts = np.bincount(slots - first)
        filled = np.flatnonzero(counts)
        in_week = np.bincount((filled + first) % (_WEEK // _SLOT), counts[filled], _WEEK // _SLOT)
        return cls(in_week, np.unique((filled + first) // _SLOTS_A_DAY))


def closed_minutes(weeks: Sequence[Week], step: float, also_rare: bool) -> Minutes:
    """Finds the parts of the week that have no readings, day after day or week after week.

    Args:
        step: the time between readings. Steps of more than a day have no closed periods.
        also_rare: in a long data set, those with under half of the usual readings count too.
    """
    if step > DAY:
        return []

    def closed(rows: np.ndarray, periods: int) -> np.ndarray:
        if also_rare and periods >= _MANY_PERIODS:  # In fewer, one outage could do that.
            return 2 * rows < rows.max()
        return (rows == 0) & (periods >= _FEWEST_PERIODS)

    # Slots are joined into cells that are so long that each has a reading while it is open.
    width = next(n for n in range(1, 97) if _SLOTS_A_DAY % n == 0 and n * _SLOT >= step)
    rows = np.sum([week.slots for week in weeks], axis=0).reshape(7, -1, width).sum(axis=2)
    days = np.unique(np.concatenate([week.days for week in weeks]))
    whole_days = days[-1] - days[0] - 1
    by_day = closed(rows.sum(axis=0), periods=min(whole_days, len(days)))
    by_week = closed(rows, periods=min(whole_days // 7, len(days) // 5))
    changes = np.diff((by_day | by_week).ravel(), prepend=False, append=False)
    edges = (np.flatnonzero(changes) * width * _SLOT // _MINUTE).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class Closures:
    """The closed periods that `closed_minutes` found, on the wall clock of a zone."""

    def __init__(self, minutes: Minutes, zone: str | None) -> None:
        periods, self._zone = np.array(minutes, np.int64) * _MINUTE, zone
        self._edges, self._closed_so_far = (
            periods.ravel(),
            np.cumsum(periods - periods[:, :1]),
        )

    def hold(self, times: np.ndarray) -> np.ndarray:
        """Marks the times that fall in a closed period."""
        return self._wait(zones.to_wall_clock(times, self._zone)) > 0

    def next_open(self, times: np.ndarray, step: int) -> np.ndarray:
        """Advances each closed time by whole steps to the first open one."""
        given = wall_clock = zones.to_wall_clock(times, self._zone)
        for _ in range(2):  # A weekend may continue in the first closed period of the next week.
            wall_clock = wall_clock + -(-self._wait(wall_clock) // step) * step
        if (is_open := wall_clock == given).all():
            return times
        return np.where(is_open, times, zones.first_moments(wall_clock, self._zone))

    def open_time(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns how much of the time between each start and its end is open."""
        first, last = (zones.to_wall_clock(times, self._zone) for times in (starts, ends))
        closed = self._closed_before(last) - self._closed_before(first)
        # Opening hours are as long as ever on a day when the clocks change.
        return np.where(closed != 0, last - first - closed, ends - starts)

    def _wait(self, wall_clock: np.ndarray) -> np.ndarray:
        in_week = (wall_clock - MONDAY * DAY) % _WEEK
        edge = np.searchsorted(self._edges, in_week, side="right")
        return np.where(edge % 2, self._edges.take(edge, mode="clip") - in_week, 0)

    def _closed_before(self, wall_clock: np.ndarray) -> np.ndarray:
        """Returns the total closed time since the first week of 1970."""
        weeks, rest = np.divmod(wall_clock - MONDAY * DAY, _WEEK)
        in_week = np.rint(np.interp(rest, self._edges, self._closed_so_far)).astype(np.int64)
        return weeks * self._closed_so_far[-1] + in_week
