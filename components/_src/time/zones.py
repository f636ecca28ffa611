"""Converts between UTC and the wall clock of a time zone. Both are in nanoseconds since 1970."""

import bisect
import datetime
import functools
import zoneinfo
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.options.window import CalendarPart

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_DAYS_AT_ONCE = 512
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_THURSDAY = 3  # The day of the week that 1970 began on.


class PossibleMoments(NamedTuple):
    """The two moments that wall-clock times can stand for. For most they are equal.

    A time that the clock repeats has both. One that it skips has neither, and gets the moments
    that lie the skip's length before and after it on the clock.
    """

    earlier: np.ndarray
    later: np.ndarray


def to_wall_clock(moments: np.ndarray, zone: str | None) -> np.ndarray:
    return moments if zone is None else moments + _offsets(moments, zone)


def from_wall_clock(times: np.ndarray, zone: str | None) -> PossibleMoments:
    if zone is None:
        return PossibleMoments(times, times)
    by_old_offset, by_new_offset = (times - _offsets(times + d, zone) for d in (-DAY, DAY))
    old_fits, new_fits = (to_wall_clock(m, zone) == times for m in (by_old_offset, by_new_offset))
    one = np.where(new_fits & ~old_fits, by_new_offset, by_old_offset)
    other = np.where(old_fits & ~new_fits, by_old_offset, by_new_offset)
    return PossibleMoments(np.minimum(one, other), np.maximum(one, other))


def first_moments(times: np.ndarray, zone: str | None) -> np.ndarray:
    """Returns when the clock first shows each time. A skipped time is moved on by the skip."""
    earlier, later = from_wall_clock(times, zone)
    return np.where(to_wall_clock(earlier, zone) == times, earlier, later)


def abbreviations(moments: np.ndarray, zone: str) -> np.ndarray:
    """Returns the zone's abbreviation at each moment, such as `CEST`."""
    rules = zoneinfo.ZoneInfo(zone)
    quarters, inverse = np.unique(moments // (900 * SECOND), return_inverse=True)
    starts = (_EPOCH + datetime.timedelta(seconds=900 * quarter) for quarter in quarters.tolist())
    return np.array([(start.astimezone(rules).tzname() or "").upper() for start in starts])[inverse]


def _offsets(moments: np.ndarray, zone: str) -> np.ndarray:
    """Looks up UTC offsets in a table of their changes, since zoneinfo is not vectorised."""
    if not len(moments):
        return moments
    first, last = (int(end) // (_DAYS_AT_ONCE * DAY) for end in (moments.min(), moments.max()))
    changes = [change for part in range(first, last + 1) for change in _changes(zone, part)]
    since, offsets = np.array(changes, np.int64).T
    return offsets[np.searchsorted(since, moments // SECOND, side="right") - 1] * SECOND


@functools.cache
def _changes(zone: str, part: int) -> list[tuple[int, int]]:
    """Lists, for one batch of days, each second at which an offset begins, and that offset."""
    rules = zoneinfo.ZoneInfo(zone)

    def offset(second: int) -> int:
        local = (_EPOCH + datetime.timedelta(seconds=second)).astimezone(rules)
        return round((local.utcoffset() or datetime.timedelta()).total_seconds())

    start = part * _DAYS_AT_ONCE * 86_400
    changes = [(start, offset(start))]
    for day in range(start, start + _DAYS_AT_ONCE * 86_400, 86_400):
        old = changes[-1][1]
        if offset(day + 86_400) != old:
            seconds = range(day, day + 86_401)
            second = seconds[bisect.bisect_left(seconds, True, key=lambda s: offset(s) != old)]
            changes.append((second, offset(second)))
    return changes


def calendar_part(part: CalendarPart, times: np.ndarray, zone: str | None) -> np.ndarray:
    """Extracts a part of local times. Hours and weekdays count from 0, and the others from 1."""
    days, time_of_day = np.divmod(to_wall_clock(times, zone), DAY)
    if part == "hour":
        return time_of_day // HOUR
    if part == "day_of_week":
        return (days + _THURSDAY) % 7
    dates = days.astype("M8[D]")
    if part == "month":
        return dates.astype("M8[M]").astype(np.int64) % 12 + 1
    first_days = dates.astype("M8[M]" if part == "day_of_month" else "M8[Y]")
    return (dates - first_days).astype(np.int64) + 1
