"""A column of plain numbers while it waits for its type.

Most such columns stay numbers, but one word in another file makes them text. Here they take a
third of the room of their text and need no second parsing, yet the text can be had back.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.tables.numerals import Numerals

_MOST_DECIMALS = 18
_POWERS = 10 ** np.arange(_MOST_DECIMALS + 1, dtype=np.int64)
_FLOAT_POWERS = _POWERS.astype(np.float64)
_EXACT = 1e15  # A double keeps all the digits of a number that has fewer than this.


class _Irregular(NamedTuple):
    """Numbers whose digits and scale would not give their text, such as `1e-7` and `.5`."""

    places: np.ndarray
    texts: pa.Array
    doubles: np.ndarray


class Decimals(NamedTuple):
    """Each number is its `digits` over ten to the power of its `scale`; integers have no scales."""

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
        """The values of a column of this type and decimal mark. None if that takes their text."""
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
        with np.errstate(over="ignore"):
            floats = doubles.astype(np.float32)
        return None if np.isinf(floats).any() else pa.array(floats)

    def texts(self) -> pa.Array:
        """Exactly as they were written."""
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


def _as_text(integers: np.ndarray) -> pa.Array:
    return pa.array(integers).cast(pa.string())


def _narrow(whole: np.ndarray) -> np.ndarray:
    """Whole numbers in the narrowest signed type."""
    return whole.astype(np.min_scalar_type(min(int(whole.min()), -1 - abs(int(whole.max())))))
