"""Exact sums, which come out the same to the last bit in any order and grouping.

A number is cut into *digits* of 28 bits at fixed binary places. The digits of one place are added
as int64, which has room for 2^35 values.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import group_order

_BITS = 28
_MASK = (1 << _BITS) - 1
_LOWEST_PLACE = -11  # It holds the last bit of any squared float32.

Digits = Mapping[int, np.ndarray]  # By place. A value is the sum of digit x 2^(28 x place).


@dataclasses.dataclass(frozen=True)
class ExactMoments:
    """The count, sums and extremes of some numbers. The sums are in units of the lowest place."""

    count: int = 0
    total: int = 0
    squares: int = 0
    absolute: int = 0
    min: Any = math.inf
    max: Any = -math.inf

    def __add__(self, other: "ExactMoments") -> "ExactMoments":
        return ExactMoments(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            self.absolute + other.absolute,
            min(self.min, other.min),
            max(self.max, other.max),
        )

    def mean_of(self, total: int) -> Fraction:
        """Divides one of the sums by the count. The mean of no values is 0."""
        return Fraction(total, max(self.count, 1) << -_BITS * _LOWEST_PLACE)


def total_moments(parts: Iterable[ExactMoments]) -> ExactMoments:
    return sum(parts, ExactMoments())


def moments_by_group(values: np.ndarray, group: np.ndarray, groups: int) -> list[ExactMoments]:
    """Returns the moments of finite float32 or int64 values, for each of `groups`."""
    if not len(values):
        return [ExactMoments()] * groups
    values = values[group_order(group)[0]] if groups > 1 else values
    counts = np.bincount(group, minlength=groups)
    starts = (np.cumsum(counts) - counts)[counts > 0]

    def add_up(terms: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
        sums = np.zeros(len(starts), object)  # Python's integers have no limit.
        for place, digits in terms:
            shift = _BITS * (place - _LOWEST_PLACE)
            sums += np.add.reduceat(digits, starts).astype(object) << shift
        return sums

    digits, signs = digits_of(values).items(), np.sign(values).astype(np.int8)
    if values.dtype.kind == "i":  # The product of two digits fits int64.
        products = [(p + q, digits_of(a * b)) for p, a in digits for q, b in digits]
    else:  # The square of a float32 fits float64.
        products = [(0, digits_of(np.square(values, dtype=np.float64)))]
    found = map(
        ExactMoments,
        counts[counts > 0].tolist(),
        add_up(digits),
        add_up((p + q, digit) for p, product in products for q, digit in product.items()),
        add_up((place, digit * signs) for place, digit in digits),
        np.minimum.reduceat(values, starts).tolist(),
        np.maximum.reduceat(values, starts).tolist(),
    )
    return [next(found) if count else ExactMoments() for count in counts.tolist()]


def digits_of(values: np.ndarray) -> Digits:
    """Cuts int64 or finite float values into digits, without the places where all are 0."""
    if values.dtype.kind == "i":
        if np.abs(values.astype(np.float64)).max(initial=0) <= _MASK:
            return {0: values}
        return {0: values & _MASK, 1: values >> _BITS & _MASK, 2: values >> 2 * _BITS}
    place = int(np.frexp(np.abs(values).max(initial=0))[1]) // _BITS
    rest, digits = np.multiply(values, 2.0 ** (-_BITS * place), dtype=np.float64), {}
    while rest.any():
        digit = rest.astype(np.int64)
        rest -= digit
        rest *= 2.0**_BITS
        if digit.any():
            digits[place] = digit
        place -= 1
    return digits


def as_floats(totals: Digits, rows: int) -> np.ndarray:
    """Converts sums of digits to float64."""
    result, carried = np.zeros(rows), _carried(totals, rows, min(totals, default=0))
    for place in sorted(carried, reverse=True):
        result = result * 2.0**_BITS + carried[place]
    return result * 2.0 ** (_BITS * min(carried))


def as_integers(totals: Digits, rows: int) -> np.ndarray | None:
    """Converts sums of integers' digits to int64, or returns None if one does not fit."""
    carried = _carried({2: np.zeros(rows, np.int64), **totals}, rows, 0)
    top = as_floats({place - 2: digit for place, digit in carried.items() if place >= 2}, rows)
    if ((top < -128) | (top > 127)).any():
        return None
    return (top.astype(np.int64) << 2 * _BITS) + (carried[1] << _BITS) + carried[0]


def _carried(totals: Digits, rows: int, lowest: int) -> Digits:
    """Carries over, so that every digit but the highest lies in [0, 2^28)."""
    carried, carry = {}, np.zeros(rows, np.int64)
    highest = max(totals, default=0) + 2
    for place in range(lowest, highest):
        total = carry + totals.get(place, 0)
        carried[place], carry = total & _MASK, total >> _BITS
    return {**carried, highest: carry}
