"""Sums over a whole data set that come out the same, to the last bit, in any order."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.tf_ops.statistics import Measures

# Sums are integers in units of 2^-_POINT, which is below the last bit of any squared float32.
_POINT = 360


@dataclasses.dataclass(frozen=True)
class Moments:
    count: int = 0
    total: int = 0
    squares: int = 0
    absolute: int = 0
    min: Any = math.inf
    max: Any = -math.inf

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            self.absolute + other.absolute,
            min(self.min, other.min),
            max(self.max, other.max),
        )


def added(first: Mapping[Any, Moments], second: Mapping[Any, Moments]) -> dict[Any, Moments]:
    """The sum for each key that either has."""
    both = {key: first[key] + moments for key, moments in second.items() if key in first}
    return {**first, **second, **both}


def moments_by_group(values: np.ndarray, group: np.ndarray, groups: int) -> list[Moments]:
    """The moments of finite float32 or int64 values, for each of `groups`."""
    if values.dtype.kind == "i":  # Parts whose products are exact in float64.
        masks = [(1 << 21) - 1, ((1 << 21) - 1) << 21, -1 << 42]
        parts = [part.astype(np.float64) for m in masks if (part := values & m).any()]
    else:
        parts = [values.astype(np.float64)]
    ordered = values[np.argsort(group, kind="stable")] if groups > 1 else values
    counts = np.bincount(group, minlength=groups)
    starts = (np.cumsum(counts) - counts)[counts > 0]
    lows = iter(np.minimum.reduceat(ordered, starts).tolist())
    highs = iter(np.maximum.reduceat(ordered, starts).tolist())
    sums = zip(
        counts.tolist(),
        _exact_sums(parts, group, groups),
        _exact_sums([a * b for a in parts for b in parts], group, groups),
        _exact_sums([part * np.sign(values) for part in parts], group, groups),
        strict=True,
    )
    return [Moments(*s, next(lows), next(highs)) if s[0] else Moments() for s in sums]


def _exact_sums(terms: Sequence[np.ndarray], group: np.ndarray, groups: int) -> list[int]:
    """Adds up the halves of mantissas that share an exponent, which float64 does exactly."""
    sums = [0] * groups
    for term in filter(len, terms):
        mantissa, exponent = np.frexp(term)
        least, span = int(exponent.min()), int(exponent.max() - exponent.min()) + 1
        cell = group * span + (exponent - least)
        high = np.trunc(mantissa * 2**26)
        for half, bits in ((high, 26), ((mantissa * 2**26 - high) * 2**27, 53)):
            totals = np.bincount(cell, half)
            for at in np.flatnonzero(totals).tolist():
                sums[at // span] += int(totals[at]) << (_POINT + least + at % span - bits)
    return sums


class PooledMeasures(Measures):
    """The measures that follow from moments, with a row for each group."""

    def __init__(self, groups: Sequence[Moments], integer: bool) -> None:
        def column(values: Any, dtype: Any = tf.float64) -> tf.Tensor:
            return tf.constant([[value] for value in values], dtype)

        def mean(total: int, m: Moments) -> Fraction:
            return Fraction(total, max(m.count, 1) << _POINT)

        exact = tf.int64 if integer else tf.float64
        self._dtype = tf.int64 if integer else tf.float32
        self.count = column(m.count for m in groups)
        self.min = column((m.min if m.count else 0 for m in groups), exact)
        self.max = column((m.max if m.count else 0 for m in groups), exact)
        self.mean = column(float(mean(m.total, m)) for m in groups)
        self.mean_abs = column(float(mean(m.absolute, m)) for m in groups)
        self.std = column(math.sqrt(mean(m.squares, m) - mean(m.total, m) ** 2) for m in groups)
