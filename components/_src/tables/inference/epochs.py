"""Times that are written as numbers since 1970."""

import decimal
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Traits of a column's numbers, beside the names of the units in which some are recent times.
NO_EPOCH = "no_epoch"
BETWEEN_UNITS = "between_units"

_RECENT_SECONDS = (5e8, 4.2e9)  # From 1985 to 2103.


class EpochUnit(NamedTuple):
    """One of this unit is ten to the power of `digits` nanoseconds."""

    name: str
    digits: int

    def is_recent(self, numbers: np.ndarray) -> np.ndarray:
        """No number is a recent time in two units."""
        low, high = (seconds * 10 ** (9 - self.digits) for seconds in _RECENT_SECONDS)
        return (numbers >= low) & (numbers < high)


UNITS = {
    "epoch_s": EpochUnit("seconds", 9),
    "epoch_ms": EpochUnit("milliseconds", 6),
    "epoch_us": EpochUnit("microseconds", 3),
    "epoch_ns": EpochUnit("nanoseconds", 0),
}


def traits(numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Which numbers have each trait."""
    small = numbers < _RECENT_SECONDS[0]
    if small.all():
        return {NO_EPOCH: small}
    recent = {name: unit.is_recent(numbers) for name, unit in UNITS.items()}
    in_none = ~np.logical_or.reduce(list(recent.values()))
    return {**recent, NO_EPOCH: in_none, BETWEEN_UNITS: in_none & ~small}


def only_unit(shown: Collection[str]) -> str | None:
    """The unit in which all numbers with these traits are recent times, if there is one."""
    units = [name for name in UNITS if name in shown]
    return units[0] if len(units) == 1 and NO_EPOCH not in shown else None


def nanoseconds(numbers: pa.Array, unit: EpochUnit) -> np.ndarray:
    """From decimal numbers as text, without passing through a float. Raises `ArrowInvalid`."""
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
