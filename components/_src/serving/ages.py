"""Which windows are older than `max_age`."""

import datetime
import time
from typing import Any

import numpy as np
import pandas as pd

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.times import number
from tfx_sequences._src.records import zones
from tfx_sequences._src.sequences.clock import Clock


def too_old(ends: np.ndarray, clock: Clock, max_age: Any, now: Any, zone: str | None) -> np.ndarray:
    """A `now` without an offset is in `zone`."""
    if isinstance(max_age, datetime.timedelta | np.timedelta64):
        max_age = f"{pd.Timedelta(max_age).total_seconds():f}s"
    if (size := number(max_age)) is not None and size < 0:
        raise OptionError(f"max_age={max_age!r}: should not be negative.")
    step, moment = clock.step("max_age", max_age), _moment(now, clock, zone)
    latest = np.maximum(ends, moment).astype(ends.dtype)
    return step.exceeded(ends, latest)


def _moment(now: Any, clock: Clock, zone: str | None) -> Any:
    if clock.kind != "text":
        if (moment := clock.newest if now is None else number(now)) is None:
            raise OptionError(f"now is {now!r}, but {clock.name!r} is {clock.kind}: pass a number.")
        return moment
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
