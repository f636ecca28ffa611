"""Defines steps of time, fixed or on a calendar, and the grid that each kind of step makes.

Times are the numbers of the `TIME` column: nanoseconds since 1970 for text, else the values.
"""

import abc
import dataclasses
import math

import numpy as np

from tfx_sequences._src.options.times import Duration
from tfx_sequences._src.tf_ops.window import is_float_gap, is_integer_gap
from tfx_sequences._src.time import zones
from tfx_sequences._src.time.zones import DAY, HOUR

_LEAST, _MOST = -(2**63) + 1, 2**63 - 1
_FARTHEST_DAY = _MOST // DAY - 3  # Leaves room for a time of day and an offset.
MONDAY = -3  # The first day of the week that 1970 began in.
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_DAYS = {"d": 1, "w": 7}


class TimeStep(abc.ABC):
    @abc.abstractmethod
    def exceeded(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Marks the pairs of times that are more than a step apart."""

    @abc.abstractmethod
    def before(self, times: np.ndarray) -> np.ndarray:
        """Returns the earliest times that are no more than a step before these."""

    @abc.abstractmethod
    def after(self, times: np.ndarray, steps: int = 1) -> np.ndarray:
        """Returns the times that are so many steps after these."""

    @abc.abstractmethod
    def index_of(self, times: np.ndarray) -> np.ndarray:
        """Returns the index of the grid cell that contains each time."""

    @abc.abstractmethod
    def start_of(self, index: np.ndarray) -> np.ndarray:
        """Returns the first time of each grid cell."""


@dataclasses.dataclass(frozen=True)
class FixedStep(TimeStep):
    """A step of fixed size for integer times. One grid cell begins at `origin`."""

    size: float
    origin: int = 0

    @property
    def _whole(self) -> int:
        return min(math.floor(self.size), _MOST)

    def exceeded(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return is_integer_gap(earlier, later, self.size)

    def before(self, times: np.ndarray) -> np.ndarray:
        return np.maximum(times, _LEAST + self._whole) - self._whole

    def after(self, times: np.ndarray, steps: int = 1) -> np.ndarray:
        distance = min(steps * self._whole, _MOST)
        return np.minimum(times, _MOST - distance) + distance

    def index_of(self, times: np.ndarray) -> np.ndarray:
        return (times - self.origin) // self._whole

    def start_of(self, index: np.ndarray) -> np.ndarray:
        return index * self._whole + self.origin


@dataclasses.dataclass(frozen=True)
class LocalStep(FixedStep):
    """A fixed step whose grid follows a zone's whole hours. India's begin at half past in UTC."""

    zone: str | None = None

    def index_of(self, times: np.ndarray) -> np.ndarray:
        index = super().index_of(times)
        return index + (self.start_of(index + 1) <= times)

    def start_of(self, index: np.ndarray) -> np.ndarray:
        in_utc = super().start_of(index)
        offsets = zones.to_wall_clock(in_utc, self.zone) - in_utc
        return in_utc - offsets % math.gcd(self._whole, HOUR)


@dataclasses.dataclass(frozen=True)
class PartOfDay(FixedStep):
    """A step that divides a day, such as 6 hours, on a grid that restarts at local midnight.

    The grid cell in which the clocks change is longer or shorter than the others.
    """

    zone: str | None = None

    def exceeded(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        found = super().exceeded(earlier, later)
        found[found] = later[found] > self.after(earlier[found])
        return found

    def after(self, times: np.ndarray, steps: int = 1) -> np.ndarray:
        index = self.index_of(times)
        on_grid = self.start_of(index) == times
        return np.where(on_grid, self.start_of(index + steps), super().after(times, steps))

    def index_of(self, times: np.ndarray) -> np.ndarray:
        index = super().index_of(zones.to_wall_clock(times, self.zone))
        # A step may begin in the hour that the clock repeats or skips.
        return index + (self.start_of(index + 1) <= times) - (self.start_of(index) > times)

    def start_of(self, index: np.ndarray) -> np.ndarray:
        return zones.first_moments(super().start_of(index), self.zone)


@dataclasses.dataclass(frozen=True)
class FloatStep(TimeStep):
    """A step for times that were stored as float32. Its results are rounded in the same way."""

    size: float

    def exceeded(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return is_float_gap(earlier, later, self.size)

    def before(self, times: np.ndarray) -> np.ndarray:
        return as_stored(times - self.size)

    def after(self, times: np.ndarray, steps: int = 1) -> np.ndarray:
        return as_stored(times + steps * self.size)

    def index_of(self, times: np.ndarray) -> np.ndarray:
        index = np.floor(times / self.size).astype(np.int64)
        return index + (self.start_of(index + 1) <= times)  # As float32, 0.7 is below 7 x 0.1.

    def start_of(self, index: np.ndarray) -> np.ndarray:
        return as_stored(index * self.size)


def as_stored(times: np.ndarray) -> np.ndarray:
    return times.astype(np.float32).astype(np.float64)


@dataclasses.dataclass(frozen=True)
class CalendarStep(TimeStep):
    """`count` units on a zone's calendar. A step keeps the time of day on the wall clock."""

    count: int
    zone: str | None

    def _moved(self, days: np.ndarray, units: int) -> np.ndarray:
        """Moves days since 1970 forward by so many units."""
        return self._first_days(self._units(days) + units)

    @abc.abstractmethod
    def _units(self, days: np.ndarray) -> np.ndarray:
        """Returns the index of the unit that contains each day."""

    @abc.abstractmethod
    def _first_days(self, units: np.ndarray) -> np.ndarray:
        """Returns the first day of each unit."""

    def exceeded(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return later > zones.from_wall_clock(self._wall_clock(earlier, self.count), self.zone).later

    def before(self, times: np.ndarray) -> np.ndarray:
        return zones.first_moments(self._wall_clock(times, -self.count), self.zone)

    def after(self, times: np.ndarray, steps: int = 1) -> np.ndarray:
        return zones.first_moments(self._wall_clock(times, steps * self.count), self.zone)

    def index_of(self, times: np.ndarray) -> np.ndarray:
        return self._units(zones.to_wall_clock(times, self.zone) // DAY) // self.count

    def start_of(self, index: np.ndarray) -> np.ndarray:
        days = self._first_days(index * self.count).clip(-_FARTHEST_DAY, _FARTHEST_DAY)
        return zones.first_moments(days * DAY, self.zone)

    def _wall_clock(self, times: np.ndarray, units: int) -> np.ndarray:
        days, time_of_day = np.divmod(zones.to_wall_clock(times, self.zone), DAY)
        return self._moved(days, units).clip(-_FARTHEST_DAY, _FARTHEST_DAY) * DAY + time_of_day


@dataclasses.dataclass(frozen=True)
class Days(CalendarStep):
    first_day: int = 0

    def _units(self, days: np.ndarray) -> np.ndarray:
        return days - self.first_day

    def _first_days(self, units: np.ndarray) -> np.ndarray:
        return units + self.first_day


class BusinessDays(CalendarStep):
    """Steps over Monday to Friday. A weekend belongs to the Friday before it."""

    def _units(self, days: np.ndarray) -> np.ndarray:
        return np.busday_count("1970-01-01", np.busday_offset(days.astype("M8[D]"), 0, "backward"))

    def _first_days(self, units: np.ndarray) -> np.ndarray:
        return np.busday_offset("1970-01-01", units).astype(np.int64)


class Months(CalendarStep):
    """Steps by months. A last day leads to a last day, as does a day that the new month lacks."""

    def _moved(self, days: np.ndarray, units: int) -> np.ndarray:
        month = self._units(days)
        same_day = days - self._first_days(month) + self._first_days(month + units)
        last_day = self._first_days(month + units + 1) - 1
        from_last_day = days == self._first_days(month + 1) - 1
        return np.where(from_last_day, last_day, np.minimum(same_day, last_day))

    def _units(self, days: np.ndarray) -> np.ndarray:
        return days.astype("M8[D]").astype("M8[M]").astype(np.int64)

    def _first_days(self, units: np.ndarray) -> np.ndarray:
        return units.astype("M8[M]").astype("M8[D]").astype(np.int64)


def step_of(duration: Duration, zone: str | None) -> TimeStep:
    """Makes the step for a duration. With a zone, days follow its calendar and hours its clock."""
    amount, unit = duration
    if unit in _MONTHS:
        return Months(int(amount) * _MONTHS[unit], zone)
    if unit == "bd":
        return BusinessDays(int(amount), zone)
    first_day = MONDAY if unit == "w" else 0
    if zone and unit in _DAYS and amount.denominator == 1:
        return Days(min(int(amount) * _DAYS[unit], 2 * _FARTHEST_DAY), zone, first_day)
    size = duration.nanoseconds or 0
    if not zone:
        return FixedStep(size, first_day * DAY)
    if size > HOUR and DAY % size == 0:
        return PartOfDay(size, zone=zone)
    return LocalStep(size, first_day * DAY, zone)
