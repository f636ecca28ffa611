"""Durations and moments, as options spell them."""

import datetime
import math
import re
import zoneinfo
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator

SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": Fraction(1, 1000)}


def nanoseconds(duration: Any) -> int | None:
    """The length of a duration such as `"15m"`, or None if it is not one."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|[smhdw])", str(duration))
    return int(Fraction(match[1]) * Fraction(str(SECONDS[match[2]])) * 10**9) if match else None


def number(value: Any) -> int | float | None:
    """`value` as a finite number, or None if it is not one."""
    for convert in (int, float):
        try:
            result = convert(str(value))
        except ValueError:
            continue
        return result if math.isfinite(result) else None
    return None


def _gap(value: Any) -> Any:
    if value is None:
        return None
    size = nanoseconds(value) or number(value)
    if size is None or size <= 0:
        raise ValueError('should be a positive number, or a duration such as "90s", "1h" or "2d"')
    return value if nanoseconds(value) else size


def _boundary(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()
    if not isinstance(value, str) and number(value) is not None:
        return number(value)
    if isinstance(value, str) and (
        number(value) is not None
        or re.match(r"\d{4}-\d\d-\d\d", value)
        or (value.startswith("-") and nanoseconds(value[1:]))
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
Gap = Annotated[Any, PlainValidator(_gap)]
Boundary = Annotated[Any, PlainValidator(_boundary)]
