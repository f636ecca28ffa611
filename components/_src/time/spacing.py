"""Finds whether rows are regular readings, at what step, and in which opening hours.

They are if one step makes up at least half of all steps between the rows of a sequence.
"""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.options.times import duration
from tfx_sequences._src.time import zones
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import MONDAY
from tfx_sequences._src.time.zones import DAY, HOUR, SECOND

_MOST_SIZES = 64
_DAYS_IN_A_MONTH = 365.25 / 12


class UsualStep(NamedTuple):
    """The step of regular readings. Sizes are in the unit of the `TIME` column.

    Attributes:
        option: the step as `max_gap` takes it, such as `"1h"`, `"1mo"` or `5`.
        shortest, longest: the sizes that count as this step. Months differ in length, a change of
            the clocks adds an hour to a day, and float32 rounds.
    """

    option: Any
    shortest: Any
    longest: Any


@dataclasses.dataclass(frozen=True)
class StepCounts:
    """A count of each size of step. `total_of` merges the counts of parts of a data set.

    Attributes:
        counts: by size. Only the commonest sizes of each part are kept.
        total, smallest, largest: of all steps. Two rows at one time make no step.
    """

    counts: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    total: int = 0
    smallest: Any = None
    largest: Any = None

    @classmethod
    def of(cls, steps: np.ndarray) -> "StepCounts":
        """Counts the differences between neighbouring times of one sequence."""
        steps = steps[steps > 0]
        if not len(steps):
            return cls()
        sizes, counts = np.unique(steps, return_counts=True)
        kept = np.argsort(-counts, kind="stable")[:_MOST_SIZES]
        commonest = dict(zip(sizes[kept].tolist(), counts[kept].tolist(), strict=True))
        return cls(collections.Counter(commonest), len(steps), sizes[0].item(), sizes[-1].item())

    @classmethod
    def total_of(cls, parts: Iterable["StepCounts"]) -> "StepCounts":
        filled = [part for part in parts if part.total]
        counts: collections.Counter[Any] = collections.Counter()
        for part in filled:
            counts.update(part.counts)
        return cls(
            counts,
            sum(part.total for part in filled),
            min((part.smallest for part in filled), default=None),
            max((part.largest for part in filled), default=None),
        )

    def usual(self, clock: Clock) -> UsualStep | None:
        """Returns the usual step, or None for irregular events. On a tie, the shorter wins."""
        if not self.total:
            return None
        sizes, counts = map(np.array, zip(*sorted(self.counts.items()), strict=True))
        so_far = np.cumsum(counts)
        for side in ("left", "right"):  # A step that makes up half of all is a median.
            median = sizes[np.searchsorted(so_far, so_far[-1] / 2, side)].item()
            step = _step_around(median, clock)
            inside = (sizes >= step.shortest) & (sizes <= step.longest)
            found = int(counts[inside].sum())
            if 2 * found >= self.total and found >= min(self.total, 2):
                return _unless_fixed(step, sizes[inside], found) if clock.kind == "text" else step
        return None


def _step_around(size: Any, clock: Clock) -> UsualStep:
    if clock.kind == "float":
        rounding = 2 * clock.resolution if size > 4 * clock.resolution else 0
        return UsualStep(shortest_decimal(size, rounding / 2), size - rounding, size + rounding)
    if clock.kind != "text":
        return UsualStep(size, size, size)
    months = round(size / DAY / _DAYS_IN_A_MONTH)
    if months and abs(size / DAY - months * _DAYS_IN_A_MONTH) < 2.5:
        middle, margin = int(months * _DAYS_IN_A_MONTH * DAY), 5 * DAY // 2
        return UsualStep(f"{months}mo", middle - margin, middle + margin)
    return _fixed_step(size)


def shortest_decimal(value: float, leeway: float) -> float:
    """Returns the number with the fewest digits that lies within `leeway` of `value`."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(number for number in rounded if abs(number - value) <= leeway)


def _fixed_step(size: int) -> UsualStep:
    days = round(size / DAY)
    if days and size - days * DAY in (-HOUR, 0, HOUR):
        return UsualStep(f"{days}d", days * DAY - HOUR, days * DAY + HOUR)
    return UsualStep(format_duration(size), size, size)


def _unless_fixed(step: UsualStep, sizes: np.ndarray, count: int) -> UsualStep:
    """Takes more than three months of equal length for a number of days, such as 28."""
    is_fixed = step.option.endswith("mo") and count > 3 and np.ptp(sizes) <= 2 * HOUR
    return _fixed_step(int(np.median(sizes))) if is_fixed else step


def size_of(step: Any) -> float:
    """Converts a `UsualStep.option` to the unit of `TIME`. A month has its mean length."""
    length = duration(step)
    return (length.nanoseconds or int(length.amount) * _DAYS_IN_A_MONTH * DAY) if length else step


def format_duration(nanoseconds: int) -> str:
    """Formats a duration in the largest unit that measures it exactly."""
    for unit, size in (("d", DAY), ("h", HOUR), ("m", 60 * SECOND), ("s", SECOND)):
        count, rest = divmod(nanoseconds, size)
        if not rest:
            return f"{count}{unit}"
    return f"{nanoseconds // 10**6}.{nanoseconds % 10**6:06d}".rstrip("0").rstrip(".") + "ms"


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
        self._edges = periods.ravel()
        self._closed_so_far = np.cumsum(periods - periods[:, :1])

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
