"""Parses plain numbers once, and stores them compactly until their column's type is known."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.tables.cells import TextBytes

Name = TypeVar("Name")

_PLAIN = re.compile(r"-?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_MINUS, _POINT, _ZERO, _NINE = b"-.09"


_MOST_DECIMALS = 18
_POWERS = 10 ** np.arange(_MOST_DECIMALS + 1, dtype=np.int64)
_FLOAT_POWERS = _POWERS.astype(np.float64)
_EXACT = 1e15  # A double keeps all the digits of a number that has fewer than this.


class Numerals:
    """Parses and measures numbers without group separators or decimal commas.

    Raises `ArrowInvalid` for other texts.

    Attributes:
        integers: Their exact values, if all are written as integers and fit int64.
        doubles: Their nearest float64 values.
        has_letters: Which of them have an exponent, or are words such as `inf`.
        whole_digits: The number of characters between the sign and the point or the end.
        decimals: The number of characters after the point.
        first: The first byte after the sign.
        last: The last byte.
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
        """Returns which numbers are written like `007` or `01.5`."""
        return (self.first == _ZERO) & (self.whole_digits > 1)


def plain_numerals(texts: pa.Array) -> Numerals | None:
    """Returns None unless every text is a plain number, which cannot be a code such as `007`."""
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
    """Returns whether there are only digits, points, minus signs, and `e` or `e+`."""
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
    """Returns the first true index of each mask that has one."""
    places = {name: int(mask.argmax()) for name, mask in chosen.items()}
    return {name: at for name, at in places.items() if chosen[name][at]}


class _Irregular(NamedTuple):
    """The numbers whose digits and scale would not give their text back, such as `1e-7`."""

    places: np.ndarray
    texts: pa.Array
    doubles: np.ndarray


class Decimals(NamedTuple):
    """A column of plain numbers, each stored as its `digits` over ten to the power of its scale.

    One word in another file would turn the column into text, so the text must be recoverable. This
    form takes a third of the text's memory, and needs no second parsing. Integers have no `scales`.
    """

    digits: np.ndarray
    scales: np.ndarray | None = None
    irregular: _Irregular | None = None

    @classmethod
    def of(cls, numerals: Numerals) -> "Decimals":
        minus_zero = numerals.negative & (numerals.doubles == 0)
        if numerals.integers is not None and not minus_zero.any():
            return cls(_narrow(numerals.integers))
        scales = np.minimum(numerals.decimals, _MOST_DECIMALS)
        with np.errstate(over="ignore"):
            digits = np.rint(numerals.doubles * _FLOAT_POWERS.take(scales))
        odd = minus_zero | numerals.has_letters | numerals.leading_zeros()
        odd |= (numerals.first == ord(".")) | (numerals.last == ord("."))
        odd |= (np.abs(digits) >= _EXACT) | (numerals.decimals > _MOST_DECIMALS)
        irregular = None
        if len(places := np.flatnonzero(odd)):
            digits[places] = 0
            irregular = _Irregular(places, numerals.texts.take(places), numerals.doubles[places])
        return cls(_narrow(digits), scales.astype(np.int8), irregular)

    def as_type(self, kind: str, mark: str) -> pa.Array | None:
        """Returns the values in this type, or None if they must be converted from their text."""
        if kind == "int" and self.scales is None:
            return pa.array(self.digits.astype(np.int64, copy=False))
        if kind != "float" or (mark != "." and self.scales is not None):
            return None
        doubles = self.digits.astype(np.float64)
        if self.scales is not None:
            # Both are exact, so their quotient is rounded once, just as a parser rounds.
            doubles /= _FLOAT_POWERS.take(self.scales)
        if self.irregular:
            doubles[self.irregular.places] = self.irregular.doubles
        return as_float32(doubles)

    def texts(self) -> pa.Array:
        """Returns the numbers exactly as they were written."""
        digits = self.digits.astype(np.int64)
        if self.scales is None:
            return _as_text(digits)
        powers = _POWERS.take(self.scales)
        whole, fraction = np.divmod(np.abs(digits), powers)
        texts = pc.binary_join_element_wise(
            pc.if_else(pa.array(digits < 0), "-", ""),
            _as_text(whole),
            pc.if_else(pa.array(self.scales > 0), ".", ""),
            pc.utf8_slice_codeunits(_as_text(powers + fraction), 1, _MOST_DECIMALS + 1),
            "",
        )
        if not self.irregular:
            return texts
        odd = np.zeros(len(digits), bool)
        odd[self.irregular.places] = True
        return pc.replace_with_mask(texts, pa.array(odd), self.irregular.texts)


def as_float32(numbers: np.ndarray) -> pa.Array | None:
    """Rounds numbers to float32. Returns None if a finite one lies beyond that type's range."""
    with np.errstate(over="ignore"):
        floats = numbers.astype(np.float32)
    return None if np.isfinite(numbers[np.isinf(floats)]).any() else pa.array(floats)


def _as_text(integers: np.ndarray) -> pa.Array:
    return pa.array(integers).cast(pa.string())


def _narrow(whole: np.ndarray) -> np.ndarray:
    """Casts whole numbers to the narrowest signed type that holds them."""
    return whole.astype(np.min_scalar_type(min(int(whole.min()), -1 - abs(int(whole.max())))))
