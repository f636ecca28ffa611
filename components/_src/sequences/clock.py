"""Times as options give them, as rows hold them, and as reports show them."""

import dataclasses
import math
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.times import nanoseconds, number
from tfx_sequences._src.records.times import format_times, parse_times


@dataclasses.dataclass(frozen=True)
class Clock:
    """Converts between options and the numbers in the `TIME` column.

    Attributes:
        name, kind: the feature that holds the time, and its type.
        oldest, newest: the extremes of the whole data set.
    """

    name: str
    kind: str | None
    oldest: Any
    newest: Any

    def distance(self, option: str, given: Any) -> Any:
        value = nanoseconds(given) if self.kind == "text" else number(given)
        if value is None:
            wanted = 'a duration such as "1h"' if self.kind == "text" else "a number in its unit"
            raise OptionError(
                f"{option} is {given!r}, but {self.name!r} is {self.kind}: pass {wanted}."
            )
        return value

    def moment(self, given: Any) -> Any:
        """The least time that is not before a boundary."""
        if isinstance(given, str) and given.startswith("-"):
            exact = Fraction(self.newest) - Fraction(self.distance("split_at", given[1:]))
        elif self.kind == "text" and isinstance(given, str):
            with prefixed("split_at"):
                exact = Fraction(int(parse_times(pa.array([given]))[0]))
        else:
            if self.kind == "text" or number(given) is None:
                raise OptionError(
                    f"split_at is {given!r}, but {self.name!r} is {self.kind}: "
                    "pass a value of the same kind."
                )
            exact = Fraction(number(given) or 0)
        if self.kind == "float":
            return float(np.float32(float(exact)))
        return min(max(math.ceil(exact), -(2**63) + 1), 2**63 - 1)

    def show(self, time: Any) -> Any:
        if self.kind == "text":
            return format_times(np.array([time]))[0].as_py()
        return self.show_step(time)

    def show_step(self, step: Any) -> Any:
        """In seconds for text times, else in the feature's unit."""
        if self.kind == "float":
            return float(str(np.float32(step)))
        return step / 1e9 if self.kind == "text" else step
