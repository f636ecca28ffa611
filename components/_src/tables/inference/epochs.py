"""Recognises and converts times that are written as numbers since 1970."""

import decimal
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A column's numbers can have these traits, and the name of each unit in which some are recent.
NO_EPOCH = "no_epoch"
BETWEEN_UNITS = "between_units"

_RECENT_SECONDS = (5e8, 4.2e9)  # From 1985 to 2103.


class EpochUnit(NamedTuple):
    """A unit of time that is ten to the power of `digits` nanoseconds long."""

    name: str
    digits: int

    def is_recent(self, numbers: np.ndarray) -> np.ndarray:
        """Returns which numbers are recent times in this unit. None is recent in two units."""
        low, high = (seconds * 10 ** (9 - self.digits) for seconds in _RECENT_SECONDS)
        return (numbers >= low) & (numbers < high)


UNITS = {
    "epoch_s": EpochUnit("seconds", 9),
    "epoch_ms": EpochUnit("milliseconds", 6),
    "epoch_us": EpochUnit("microseconds", 3),
    "epoch_ns": EpochUnit("nanoseconds", 0),
}


def traits(numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Returns which numbers have each trait."""
    small = numbers < _RECENT_SECONDS[0]
    if small.all():
        return {NO_EPOCH: small}
    recent = {name: unit.is_recent(numbers) for name, unit in UNITS.items()}
    in_none = ~np.logical_or.reduce(list(recent.values()))
    return {**recent, NO_EPOCH: in_none, BETWEEN_UNITS: in_none & ~small}


def only_unit(shown: Collection[str]) -> str | None:
    """Returns the unit in which all numbers with these traits are recent times, if there is one."""
    units = [name for name in UNITS if name in shown]
    return units[0] if len(units) == 1 and NO_EPOCH not in shown else None


def nanoseconds(numbers: pa.Array, unit: EpochUnit) -> np.ndarray:
    """Converts decimal text exactly, without passing through a float. Raises `ArrowInvalid`."""
    powers = pc.match_substring_regex(numbers, r"^-?\d+(\.\d*)?[eE]\+?\d\d?$")
    if pc.any(powers).as_py():
        in_full = [f"{decimal.Decimal(text):f}" for text in numbers.filter(powers).to_pylist()]
        numbers = pc.replace_with_mask(numbers, powers, pa.array(in_full, numbers.type))
    parts = pc.extract_regex(numbers, r"^(?P<whole>-?\d+)\.?(?P<fraction>\d*)$")
    if parts.null_count:
        raise pa.ArrowInvalid("no number")
    whole, fraction = parts.flatten()
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, 9, "0"), 0, unit.digits)
    return pc.binary_join_element_wise(whole, fraction, "").cast(pa.int64()).to_numpy()
