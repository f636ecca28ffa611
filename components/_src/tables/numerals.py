"""Numbers as programs write them, parsed and measured once for all who ask."""

import re
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.tables.text_bytes import TextBytes

Name = TypeVar("Name")

_PLAIN = re.compile(r"-?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_MINUS, _POINT, _ZERO, _NINE = b"-.09"


class Numerals:
    """One or more numbers without groups or decimal commas. Raises `ArrowInvalid`.

    Attributes:
        integers: their exact values, if all are written as integers and fit int64.
        doubles: their nearest float64 values.
        has_letters: which have an exponent, or are such as `inf`.
        whole_digits: the characters between the sign and the point or the end.
        decimals: the characters after the point.
        first: the first byte after the sign.
        last: the last byte.
    """

    def __init__(self, texts: pa.Array) -> None:
        view = TextBytes(texts)
        data, bounds = view.data, view.bounds.astype(np.intp)
        starts, ends = bounds[:-1], bounds[1:]
        points = np.flatnonzero(data == _POINT)
        letters = np.flatnonzero(data > _NINE) if data.max(initial=0) > _NINE else points[:0]

        self.texts = texts
        self.integers = None if len(points) or len(letters) else _integers(texts)
        if self.integers is None or data.min() == _MINUS:  # No integer has the sign of -0.
            self.doubles = texts.cast(pa.float64()).to_numpy()
        else:
            self.doubles = self.integers.astype(np.float64)

        self.has_letters = np.zeros(len(texts), bool)
        self.has_letters[np.searchsorted(ends, letters, side="right")] = True
        if len(points) == len(texts):  # No number has two.
            self.has_point, whole_ends = np.ones(len(texts), bool), points
        elif not len(points):
            self.has_point, whole_ends = np.zeros(len(texts), bool), ends
        else:
            places = pc.find_substring(texts, ".").to_numpy()
            self.has_point = places >= 0
            whole_ends = np.where(self.has_point, starts + places, ends)
        self.negative = data.take(starts) == _MINUS
        unsigned = starts + self.negative
        self.whole_digits = (whole_ends - unsigned).astype(np.int32)
        self.decimals = (ends - whole_ends).astype(np.int32) - self.has_point
        self.first, self.last = data.take(unsigned), data.take(ends - 1)

    def leading_zeros(self) -> np.ndarray:
        """Which are such as `007` and `01.5`."""
        return (self.first == _ZERO) & (self.whole_digits > 1)


def plain_numerals(texts: pa.Array) -> Numerals | None:
    """None unless all texts are plainly numbers: none could be a code, or needs respelling."""
    if texts.type != pa.string() or not len(texts):
        return None
    # The first is looked at alone, since Arrow is slow to fail on each of many dates.
    if not _PLAIN.fullmatch(texts[0].as_py()) or not _has_only_number_bytes(TextBytes(texts)):
        return None
    try:
        numerals = Numerals(texts)
    except pa.ArrowInvalid:
        return None
    like_codes = numerals.leading_zeros() | (numerals.whole_digits > 18)
    if like_codes.any() and (like_codes & ~numerals.has_point & ~numerals.has_letters).any():
        return None
    return numerals


def _has_only_number_bytes(view: TextBytes) -> bool:
    """Digits, points and minus signs, and `e` or `e+` for a power."""
    if view.is_within("-", "9"):
        return True
    data = view.data
    places = np.flatnonzero((data < _MINUS) | (data > _NINE))
    places -= data[places] == ord("+")
    return bool((data[places] | 0x20 == ord("e")).all())


def _integers(texts: pa.Array) -> np.ndarray | None:
    try:
        return texts.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def first_places(chosen: Mapping[Name, np.ndarray]) -> dict[Name, int]:
    """For each mask that is true anywhere, the first such place."""
    places = {name: int(mask.argmax()) for name, mask in chosen.items()}
    return {name: at for name, at in places.items() if chosen[name][at]}
