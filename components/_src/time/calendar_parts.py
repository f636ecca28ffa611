"""What a zone's calendar and clock show at given times."""

import numpy as np

from tfx_sequences._src.options.window import CalendarPart
from tfx_sequences._src.time.zones import DAY, to_wall_clock

_HOUR = DAY // 24
_THURSDAY = 3  # The day of the week that 1970 began on.


def calendar_part(part: CalendarPart, times: np.ndarray, zone: str | None) -> np.ndarray:
    """Hours and days of the week count from 0, and the others from 1. Times are nanoseconds."""
    days, time_of_day = np.divmod(to_wall_clock(times, zone), DAY)
    if part == "hour":
        return time_of_day // _HOUR
    if part == "day_of_week":
        return (days + _THURSDAY) % 7
    dates = days.astype("M8[D]")
    if part == "month":
        return dates.astype("M8[M]").astype(np.int64) % 12 + 1
    first_days = dates.astype("M8[M]" if part == "day_of_month" else "M8[Y]")
    return (dates - first_days).astype(np.int64) + 1
