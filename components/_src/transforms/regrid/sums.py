"""Sums that are exact, and so the same in any order.

A number is cut into *digits* of 28 bits at fixed places. Those are added as integers, which has
room for 2^35 rows.
"""

from collections.abc import Mapping

import numpy as np

_BITS = 28
_MASK = (1 << _BITS) - 1

Digits = Mapping[int, np.ndarray]  # By place. A value is the sum of digit x 2^(28 x place).


def digits_of(values: np.ndarray) -> Digits:
    """Of int64 or finite float32 values. A place where all have 0 is left out."""
    if values.dtype.kind == "i":
        if np.abs(values.astype(np.float64)).max(initial=0) <= _MASK:
            return {0: values}
        return {0: values & _MASK, 1: values >> _BITS & _MASK, 2: values >> 2 * _BITS}
    rest, digits = values.astype(np.float64), {}
    place = int(np.frexp(np.abs(rest).max(initial=0))[1]) // _BITS
    while rest.any():
        digit = np.trunc(rest * 2.0 ** (-_BITS * place))
        rest -= digit * 2.0 ** (_BITS * place)
        if digit.any():
            digits[place] = digit.astype(np.int64)
        place -= 1
    return digits


def as_floats(totals: Digits, rows: int) -> np.ndarray:
    """Digits that have been added up, as float64."""
    result, carried = np.zeros(rows), _carried(totals, rows, min(totals, default=0))
    for place in sorted(carried, reverse=True):
        result = result * 2.0**_BITS + carried[place]
    return result * 2.0 ** (_BITS * min(carried))


def as_integers(totals: Digits, rows: int) -> np.ndarray | None:
    """Integers' digits that have been added up, as int64. None if a sum is beyond that."""
    carried = _carried({2: np.zeros(rows, np.int64), **totals}, rows, 0)
    top = as_floats({place - 2: digit for place, digit in carried.items() if place >= 2}, rows)
    if ((top < -128) | (top > 127)).any():
        return None
    return (top.astype(np.int64) << 2 * _BITS) + (carried[1] << _BITS) + carried[0]


def _carried(totals: Digits, rows: int, lowest: int) -> Digits:
    """The one spelling of each value in which all digits but the highest lie in [0, 2^28)."""
    carried, carry = {}, np.zeros(rows, np.int64)
    highest = max(totals, default=0) + 2
    for place in range(lowest, highest):
        total = carry + totals.get(place, 0)
        carried[place], carry = total & _MASK, total >> _BITS
    return {**carried, highest: carry}
