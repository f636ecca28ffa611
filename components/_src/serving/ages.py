"""Which windows are older than `max_age`."""

import datetime
import time
from typing import Any

import numpy as np
import pandas as pd

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.times import number
from tfx_sequences._src.serving.predictions import OK
from tfx_sequences._src.serving.statuses import distance
from tfx_sequences._src.time import zones
from tfx_sequences._src.time.clock import Clock


class AgeLimit:
    """A `now` without an offset is in `zone`."""

    def __init__(self, clock: Clock, max_age: Any, now: Any, zone: str | None) -> None:
        self._clock, self._status = clock, f"older than max_age, {max_age}"
        if isinstance(max_age, datetime.timedelta | np.timedelta64):
            max_age = f"{pd.Timedelta(max_age).total_seconds():f}s"
        if str(max_age).startswith("-"):
            raise OptionError(f"max_age={max_age!r}: should not be negative.")
        self._step, self._now = clock.step("max_age", max_age), moment(now, clock, zone)

    def statuses(self, ends: np.ndarray) -> np.ndarray:
        """For windows that end at these times."""
        latest = np.maximum(ends, self._now).astype(ends.dtype)
        old = np.flatnonzero(self._step.exceeded(ends, latest))
        unit = zones.SECOND if self._clock.kind == "text" else 1
        ages, which = np.unique(latest[old] / unit - ends[old] / unit, return_inverse=True)
        texts = [
            f"{self._status}: the history ended {distance(age, self._clock)} ago" for age in ages
        ]
        status = np.full(len(ends), OK, object)
        status[old] = np.array(texts, object)[which]
        return status


def moment(now: Any, clock: Clock, zone: str | None) -> Any:
    """`now`, as the `TIME` column would hold it."""
    if clock.kind != "text":
        if (given := clock.newest if now is None else number(now)) is None:
            raise OptionError(f"now is {now!r}, but {clock.name!r} is {clock.kind}: pass a number.")
        return given
    if now is None:
        return time.time_ns()
    try:
        stamp = pd.NaT if number(now) is not None else pd.Timestamp(now)
        nanoseconds = np.array([stamp.value])
    except (ValueError, TypeError, OverflowError):
        stamp = pd.NaT
    if stamp is pd.NaT:
        raise OptionError(f'now={now!r}: should be a time, such as "2024-09-01T12:00Z".')
    return (nanoseconds if stamp.tzinfo else zones.first_moments(nanoseconds, zone))[0]
