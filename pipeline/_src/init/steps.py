"""Guesses the step between a sequence's rows, and the closures that windows should cross.

`time.spacing` finds exact steps and weekly opening hours, from summaries of a whole data set. A
guess has the rows, and must also allow for an unknown zone, jitter, holidays and yearly closures.
"""

import datetime
import math
import zoneinfo
from typing import Any, NamedTuple, cast

import numpy as np

from tfx_sequences._src.options.times import Duration, duration
from tfx_sequences._src.time.spacing import format_duration, shortest_decimal
from tfx_sequences._src.time.zones import DAY, HOUR, SECOND, calendar_part, to_wall_clock
from tfx_sequences.pipeline._src.config.scoring import seconds_in
from tfx_sequences.pipeline._src.init.timeline import Timeline

_MINUTE, _WEEK, _YEAR = 60 * SECOND, 7 * DAY, 365 * DAY + DAY // 4
_ROUND_STEPS = [
    *(count * SECOND // 1000 for count in (1, 2, 5, 10, 20, 50, 100, 200, 500)),
    *(count * unit for unit in (SECOND, _MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12, 24, 7 * 24)),
]
# When several zones fit the rows equally well, one of these is chosen.
FAMILIAR_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Europe/Moscow", "America/New_York"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney", "Pacific/Auckland"),
)

_WEEKEND = 3 * DAY  # This is the step from Friday to Monday.
_SHORTEST_NIGHT = 6 * HOUR
_HOLIDAYS = 4 * DAY  # Holidays add at most this much to a weekend or a night.
_LONGEST_CLOSURE = 18 * DAY  # This is two weeks and a weekend.


class StepGuess(NamedTuple):
    """The distance between neighbouring rows.

    Attributes:
        amount, unit: The step, such as 15 and `"m"`. Numeric times have no unit.
        longest: The longest distance on the timeline that is not a gap.
        zone: The time zone whose calendar the step follows.
        wavers: Whether the steps are only approximately this long.
        is_imposed: Whether the rows have no step of their own, and need regridding.
        closure: The longest regular closure, such as a weekend, as the value of `max_gap`.
        spread: The mean number of steps between two rows, closures included.
    """

    amount: float
    unit: str
    longest: float
    zone: str | None = None
    wavers: bool = False
    is_imposed: bool = False
    closure: str | None = None
    spread: float = 1

    def as_option(self, factor: float = 1) -> Any:
        """Returns this step, or a multiple of it, as the value of an option."""
        count = self.amount * factor
        number = int(count) if count == int(count) else float(f"{count:.9g}")
        return f"{np.format_float_positional(number, trim='-')}{self.unit}" if self.unit else number

    @property
    def size(self) -> float:
        """The mean length of the step, in the unit of a `Timeline`."""
        return seconds_in(self.as_option()) * SECOND if self.unit else self.amount

    @property
    def max_gap(self) -> Any:
        return self.closure or self.as_option(1.5 if self.wavers else 1)


def find_step(timeline: Timeline, zone: str | None, *, must_combine: bool = False) -> StepGuess:
    """Returns the rows' own step, or else a round one that Regridder should impose."""
    is_datetime = timeline.is_datetime
    if is_datetime and timeline.usual_step >= 23 * HOUR:
        for tried in dict.fromkeys([zone, _local_zone(timeline.times, zone)]):
            if step := _calendar_step(timeline, tried):
                return step
    steps, usual = timeline.steps, timeline.usual_step
    rounding = 0.0
    if steps.dtype.kind == "f":
        rounding = 2 * float(np.spacing(np.float32(abs(timeline.times).max())))
        usual = shortest_decimal(usual, rounding)
    is_usual, is_shorter = abs(steps - usual) <= rounding, steps < usual - rounding
    is_near = abs(steps - usual) <= 0.25 * usual
    if is_shorter.mean() <= 0.01 and is_usual.mean() >= 0.5 and (is_near == is_usual).mean() > 0.99:
        return _fixed(usual, is_datetime, rounding)
    if is_near.mean() >= 0.8 and (steps < 0.75 * usual).mean() <= 0.01 and not must_combine:
        near = min(_round_steps(usual, is_datetime), key=lambda size: abs(size - usual))
        step = _fixed(near if abs(near - usual) < 0.1 * usual else usual, is_datetime)
        return step._replace(longest=1.5 * step.longest, wavers=True)
    return _imposed(timeline, zone)


def grid_step(timeline: Timeline, zone: str | None) -> StepGuess | None:
    """Returns the shortest step if it is the commonest too, and every other is a multiple of it."""
    if timeline.steps.dtype.kind == "f":
        return None
    steps = timeline.steps
    if timeline.is_datetime:
        steps = np.diff(to_wall_clock(timeline.times, zone))[timeline.advances]
    sizes, counts = np.unique(steps, return_counts=True)
    if sizes[0] <= 0 or counts.argmax() or (sizes % sizes[0]).any():
        return None
    step = _fixed(sizes[0], timeline.is_datetime)
    return (
        step._replace(longest=step.longest + HOUR, zone=zone) if zone and step.unit == "d" else step
    )


def _fixed(size: float, is_datetime: bool, rounding: float = 0) -> StepGuess:
    if not is_datetime:
        return StepGuess(size, "", size + rounding)
    amount, unit = cast(Duration, duration(format_duration(int(size))))
    return StepGuess(float(amount), unit, size)


def _round_steps(near: float, is_datetime: bool) -> list[Any]:
    if is_datetime:
        return _ROUND_STEPS
    power = int(np.floor(np.log10(near)))
    return [
        float(f"{count}e{power}") if power < 0 else count * 10**power for count in (1, 2, 5, 10)
    ]


def _imposed(timeline: Timeline, zone: str | None) -> StepGuess:
    """Returns a round step that is long enough for few steps to stay empty."""
    wanted = float(np.quantile(timeline.steps, 0.9))
    # The pauses between bursts, such as nights, are gaps.
    wanted = min(wanted, 5 * timeline.usual_step)
    sizes = [size for size in _round_steps(wanted, timeline.is_datetime) if size >= 0.95 * wanted]
    if sizes:
        step = _fixed(sizes[0], timeline.is_datetime)
        slack = HOUR if zone and step.unit == "d" else 0.01 * step.longest
        return step._replace(longest=step.longest + slack, zone=zone, is_imposed=True)
    months = next((months for months in (1, 3) if wanted <= months * 32 * DAY), 12)
    return _months(months, zone)._replace(is_imposed=True)


def _months(months: int, zone: str | None) -> StepGuess:
    unit, size = next((u, s) for u, s in (("y", 12), ("q", 3), ("mo", 1)) if months % s == 0)
    return StepGuess(months // size, unit, months * 31 * DAY + HOUR, zone)


def _calendar_step(timeline: Timeline, zone: str | None) -> StepGuess | None:
    """Returns a step of months, business days or days, if each sequence keeps one local time."""
    times, advances = to_wall_clock(timeline.times, zone), timeline.advances
    if np.diff(times % DAY)[advances].any():
        return None
    day, next_day = (calendar_part("day_of_month", times + more, None) for more in (0, DAY))
    same_day = (np.diff(day) == 0) | (next_day[1:] == 1) & (next_day[:-1] == 1)
    months = np.diff(_dates(times, "M").astype(int))[advances]
    if same_day[advances].all() and (count := _commonest(months)):
        return _months(count, zone)
    apart = np.diff(times // DAY)[advances]
    if np.is_busday(_dates(times, "D")).all() and (apart == 3).any() and _commonest(apart) == 1:
        return StepGuess(1, "bd", 3 * DAY + HOUR, zone)
    if zone and (count := _commonest(apart)):
        return StepGuess(count, "d", count * DAY + HOUR, zone)
    return None


def _commonest(steps: np.ndarray) -> int | None:
    """Returns the smallest step, if at least half of all steps are that long."""
    return int(steps.min()) if (steps == steps.min()).mean() >= 0.5 else None


def _local_zone(times: np.ndarray, given: str | None) -> str | None:
    """Returns a zone in which all times are midnights, or else share one time of day."""
    times = np.unique(times)
    clocks, firsts = np.unique(times % DAY, return_index=True)
    if given or len(clocks) > 3 or not clocks.any():
        return given
    sample = times[firsts] // SECOND
    zones = [*FAMILIAR_ZONES, *sorted(z for z in zoneinfo.available_timezones() if "/" in z)]
    for wants_midnight in (True, False) if len(clocks) > 1 else (True,):
        for zone in zones:
            rules = zoneinfo.ZoneInfo(zone)
            shown = {datetime.datetime.fromtimestamp(int(at), rules).time() for at in sample}
            fits = shown == {datetime.time()} if wants_midnight else len(shown) == 1
            if fits and np.ptp(to_wall_clock(times, zone) % DAY) == 0:
                return zone
    return None


def with_closures(step: StepGuess, timeline: Timeline, zone: str | None) -> StepGuess:
    """Returns `step` with a `max_gap` that crosses regular closures and holidays, but no more."""
    if not step.unit or not len(timeline.steps):
        return step
    zone = step.zone or zone
    times = to_wall_clock(timeline.times, zone)
    starts, lengths = times[:-1][timeline.advances], np.diff(times)[timeline.advances]
    if step.unit == "bd":
        longest = _with_holidays(_WEEKEND, starts, lengths)
        first, last = (_dates(ends[lengths <= longest], "D") for ends in (starts, starts + lengths))
        count = np.busday_count(first, last).max()
        closure = f"{count}bd" if count > 1 else None
        return step._replace(closure=closure, longest=longest + HOUR)

    longest = max(_closure(timeline, times, step, cycle) for cycle in (DAY, _WEEK))
    if longest >= _SHORTEST_NIGHT:
        longest = _with_holidays(longest, starts, lengths)
    longest = longest or _closure(timeline, times, step, _YEAR)
    if not longest:
        return step
    # Whole days leave room for a change of the clocks.
    unit, size = ("d", DAY) if longest >= _SHORTEST_NIGHT else ("m", 60 * SECOND)
    count = math.ceil(longest / size)
    spread = float(lengths[lengths <= longest].mean() / timeline.usual_step)
    longest = count * size + (HOUR if zone else 0)
    return step._replace(closure=f"{count}{unit}", longest=longest, zone=zone, spread=spread)


def _closure(timeline: Timeline, times: np.ndarray, step: StepGuess, cycle: int) -> int:
    """Returns the length of the pauses that recur after each `cycle`, or 0 if there are none.

    Missing rows sometimes recur by chance, so such pauses must make up most of the lost time.
    """
    lengths = np.diff(times)
    is_pause = timeline.continues & (lengths > step.longest)
    pauses = np.flatnonzero(is_pause & (lengths <= max(_LONGEST_CLOSURE, 3 * step.longest)))
    if not len(pauses) or cycle <= 2 * step.longest:
        return 0
    # On this axis, in seconds, the sequences lie too far apart to reach one another.
    seconds = times / SECOND
    sequence = np.append(0, np.cumsum(~timeline.continues))
    axis = seconds + sequence * (np.ptp(seconds) + 3 * cycle / SECOND)
    middles = (axis[pauses] + axis[pauses + 1]) / 2
    echoes = np.searchsorted(axis, middles[:, None] + np.array([-2, -1, 1, 2]) * (cycle / SECOND))
    in_sequence, in_pause = (np.pad(m, 1)[echoes].sum(1) for m in (timeline.continues, is_pause))
    regular = lengths[pauses[(in_pause >= 2) & (in_pause == in_sequence)]]
    if regular.sum(dtype=float) < lengths[pauses].sum(dtype=float) / 2:
        return 0
    # Weekends are more than a tenth of the pauses, and holidays are fewer.
    return int(np.sort(regular)[len(regular) * 9 // 10])


def _with_holidays(closure: int, starts: np.ndarray, lengths: np.ndarray) -> int:
    """Returns the longest pause that holidays explain: a few more days, or two weeks each year."""
    years = _dates(starts, "Y")
    is_long = (lengths > closure + _HOLIDAYS) & (lengths <= _LONGEST_CLOSURE)
    is_yearly = len(np.unique(years[is_long])) >= max(2, 0.75 * len(np.unique(years)))
    limit = _LONGEST_CLOSURE if is_yearly else closure + _HOLIDAYS
    return int(lengths[lengths <= limit].max())


def _dates(times: np.ndarray, unit: str) -> np.ndarray:
    return times.astype("datetime64[ns]").astype(f"datetime64[{unit}]")
