"""Converts times between the forms they have in options, in rows and in reports."""

import dataclasses
import math
import re
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.options.times import duration, is_relative, number
from tfx_sequences._src.time import zones
from tfx_sequences._src.time.durations import FixedStep, FloatStep, TimeStep, as_stored, step_of
from tfx_sequences._src.time.times import ZONED, format_times, parse_times


@dataclasses.dataclass(frozen=True)
class Clock:
    """Converts between options and the numbers in the `TIME` column.

    Attributes:
        name, kind: the feature that holds the time, and its type.
        oldest, newest: the extremes of the whole data set.
        zone: whose calendar the steps follow.
    """

    name: str
    kind: str | None
    oldest: Any
    newest: Any
    zone: str | None = None

    def __post_init__(self) -> None:
        if self.zone and self.kind != "text":
            raise OptionError(
                f"timezone has an effect only on times that are text, and {self.name!r} is "
                f"{self.kind}. To read numbers as times, use TableExampleGen's column_types."
            )

    @property
    def resolution(self) -> float:
        """The spacing of float32 values at the largest time."""
        return float(np.spacing(np.float32(max(abs(self.oldest), abs(self.newest)))))

    def step(self, option: str, given: Any) -> TimeStep:
        """Parses a step, and refuses one that is finer than the rounding of the times."""
        step = self.distance(option, given)
        if isinstance(step, FloatStep):
            exact = step.size % self.resolution == 0
            if step.size < 2 * self.resolution and not exact:
                raise DataError(f"{option} is {given!r}, but {self.too_coarse()}")
        return step

    def too_coarse(self) -> str:
        """Returns the advice for float times that rounding has changed."""
        return (
            f"{self.name!r} is float32, which has rounded its largest times to multiples of "
            f"{self.resolution:.2g}. If they are seconds, read the table with "
            f'column_types={{{self.name!r}: "epoch_s"}}; otherwise store them as integers.'
        )

    def moments(self, given: Any, newest: np.ndarray) -> np.ndarray:
        """Resolves a `split_at` boundary to a time. A relative one counts back from `newest`."""
        if is_relative(given):
            return self.distance("split_at", given[1:]).before(newest)
        if self.kind == "text" and isinstance(given, str):
            with prefixed("split_at"):
                moment = parse_times(pa.array([given]))
            return moment if re.search(ZONED, given) else zones.first_moments(moment, self.zone)
        if self.kind == "text" or (value := number(given)) is None:
            raise OptionError(
                f"split_at is {given!r}, but {self.name!r} is {self.kind}: "
                "pass a value of the same kind."
            )
        if self.kind == "float":
            return as_stored(np.array([float(value)]))
        return np.array([min(max(math.ceil(value), -(2**63) + 1), 2**63 - 1)])

    def distance(self, option: str, given: Any) -> TimeStep:
        """Parses the value of an option as a distance in the unit of these times."""
        if self.kind == "text" and (length := duration(given)):
            return step_of(length, self.zone)
        if self.kind != "text" and (size := number(given)) is not None:
            return FloatStep(size) if self.kind == "float" else FixedStep(size)
        if self.kind != "text":
            raise OptionError(
                f"{option} is {given!r}, but {self.name!r} is {self.kind}: "
                "pass a number in its unit."
            )
        raise OptionError(
            f'{option} is {given!r}: for the times in {self.name!r}, pass a duration such as "1h" '
            'or "2d". That is a number above 0 and, with no space, one of the units ms, s, m, h, '
            "d, bd, w, mo, q and y."
        )

    def show(self, time: Any) -> Any:
        if self.kind == "text":
            return format_times(np.array([time]))[0].as_py()
        return self.show_step(time)

    def show_step(self, step: Any) -> Any:
        """Expresses a step in seconds if the times are text, and else in the feature's unit."""
        if self.kind == "float":
            return float(str(np.float32(step)))
        return step / 1e9 if self.kind == "text" else step
