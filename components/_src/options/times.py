"""The field types for durations, split boundaries and time zones."""

import datetime
import math
import re
import zoneinfo
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, PlainValidator

SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": Fraction(1, 1000)}
NO_GAPS = "none"  # As max_gap, it says that no step is too long.


class Duration(NamedTuple):
    """A duration such as `"15m"`. Months, quarters, years and business days must be whole."""

    amount: Fraction
    unit: str

    @property
    def nanoseconds(self) -> int | None:
        """The length in nanoseconds, or None if it depends on the calendar."""
        if self.unit not in SECONDS:
            return None
        return int(self.amount * Fraction(str(SECONDS[self.unit])) * 10**9)


def duration(value: Any) -> Duration | None:
    """Parses a positive duration, or returns None if `value` is not one."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|[smhdw])|(\d{1,6})(mo|bd|[qy])", str(value))
    if not match:
        return None
    found = Duration(Fraction(match[1] or match[3]), match[2] or match[4])
    return found if found.amount and found.nanoseconds != 0 else None


def number(value: Any) -> int | float | None:
    """Parses a finite number, or returns None if `value` is not one."""
    for convert in (int, float):
        try:
            result = convert(str(value))
        except ValueError:
            continue
        return result if math.isfinite(result) else None
    return None


def _distance(value: Any) -> Any:
    if duration(value):
        return value
    if (size := number(value)) is None or size <= 0:
        raise ValueError('should be a positive number, or a duration such as "90s", "1h" or "1mo"')
    return size


def _gap(value: Any) -> Any:
    return value if value in (None, NO_GAPS) else _distance(value)


def _horizon(value: Any) -> Any:
    if duration(value):
        return value
    if (rows := number(value)) is None or rows % 1 or not 0 <= rows < 2**62:
        raise ValueError('should be a whole number of rows, or a duration such as "30d"')
    return int(rows)


def is_relative(boundary: Any) -> bool:
    """Whether a boundary counts back from the newest row, as `"-14d"` and `"-100"` do."""
    return isinstance(boundary, str) and boundary.startswith("-")


def _boundary(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()
    if not isinstance(value, str) and number(value) is not None:
        return number(value)
    if isinstance(value, str) and (
        number(value) is not None
        or re.match(r"\d{4}-\d\d-\d\d", value)
        or (is_relative(value) and duration(value[1:]))
    ):
        return value
    raise ValueError('should be a number, an ISO 8601 time, or a distance such as "-14d"')


def _zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError('should be an IANA name, such as "Europe/Berlin"') from None
    return name


Zone = Annotated[str, AfterValidator(_zone)]
Distance = Annotated[Any, PlainValidator(_distance)]
Gap = Annotated[Any, PlainValidator(_gap)]
Horizon = Annotated[Any, PlainValidator(_horizon)]
Boundary = Annotated[Any, PlainValidator(_boundary)]
