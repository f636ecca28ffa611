"""Nights, weekends and holidays: pauses that belong to a series, and that windows should cross."""

import dataclasses
import math

import numpy as np

from tfx_sequences._src.time.zones import DAY, SECOND, to_wall_clock
from tfx_sequences.pipeline._src.init.steps import Step
from tfx_sequences.pipeline._src.init.timeline import Timeline

_HOUR, _WEEK, _YEAR = DAY // 24, 7 * DAY, 365 * DAY + DAY // 4
_WEEKEND = 3 * DAY  # From Friday to Monday.
_SHORTEST_NIGHT = 6 * _HOUR
_HOLIDAYS = 4 * DAY  # The most that holidays add to a weekend or a night.
_LONGEST_CLOSURE = 18 * DAY  # Two weeks and a weekend.


def with_closures(step: Step, timeline: Timeline, zone: str | None) -> Step:
    """`step`, with a `max_gap` that crosses regular closures and holidays, but no longer hole."""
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
        return dataclasses.replace(step, closure=closure, longest=longest + _HOUR)

    longest = max(_closure(timeline, times, step, cycle) for cycle in (DAY, _WEEK))
    if longest >= _SHORTEST_NIGHT:
        longest = _with_holidays(longest, starts, lengths)
    longest = longest or _closure(timeline, times, step, _YEAR)
    if not longest:
        return step
    # Whole days leave room for a change of the clocks.
    unit, size = ("d", DAY) if longest >= _SHORTEST_NIGHT else ("m", 60 * SECOND)
    count = math.ceil(longest / size)
    return dataclasses.replace(
        step,
        closure=f"{count}{unit}",
        longest=count * size + (_HOUR if zone else 0),
        zone=zone,
        spread=float(lengths[lengths <= longest].mean() / timeline.usual_step),
    )


def _closure(timeline: Timeline, times: np.ndarray, step: Step, cycle: int) -> int:
    """The length of the pauses that come back after each `cycle`, or 0 if there are none.

    Missing rows do so by chance now and then, so such pauses must be most of the time that is lost.
    """
    lengths = np.diff(times)
    is_pause = timeline.continues & (lengths > step.longest)
    pauses = np.flatnonzero(is_pause & (lengths <= max(_LONGEST_CLOSURE, 3 * step.longest)))
    if not len(pauses) or cycle <= 2 * step.longest:
        return 0
    # One axis in seconds, on which the sequences lie too far apart to reach one another.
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
    """The longest pause that holidays explain: a few more days, or up to two weeks each year."""
    years = _dates(starts, "Y")
    is_long = (lengths > closure + _HOLIDAYS) & (lengths <= _LONGEST_CLOSURE)
    is_yearly = len(np.unique(years[is_long])) >= max(2, 0.75 * len(np.unique(years)))
    limit = _LONGEST_CLOSURE if is_yearly else closure + _HOLIDAYS
    return int(lengths[lengths <= limit].max())


def _dates(times: np.ndarray, unit: str) -> np.ndarray:
    return times.astype("datetime64[ns]").astype(f"datetime64[{unit}]")
