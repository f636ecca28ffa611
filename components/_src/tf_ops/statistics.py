"""Computes the centre and the scale of windows, with the rules for empty and flat values."""

import functools
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfx_sequences._src.options.normalize import Formula
from tfx_sequences._src.tf_ops.graph import checked, keep_or

_ROUNDINGS = 4  # A few float operations leave errors of this many units in the last place.


class CenterAndScale(NamedTuple):
    """A centre and a scale that broadcast against windows. An int64 centre is exact."""

    center: tf.Tensor
    scale: tf.Tensor


class Measures:
    """Reductions over axis 1 of the valid values, named as the options name them.

    Each is computed on first use. Where no value is valid the result is arbitrary.
    """

    def __init__(self, values: tf.Tensor, valid: tf.Tensor) -> None:
        self._values = values
        self._valid = valid
        self._dtype = values.dtype

    @functools.cached_property
    def _doubles(self) -> tf.Tensor:
        return tf.cast(keep_or(self._valid, self._values, 0), tf.float64)

    @functools.cached_property
    def count(self) -> tf.Tensor:
        return _sum(tf.cast(self._valid, tf.float64))

    @functools.cached_property
    def min(self) -> tf.Tensor:
        values = keep_or(self._valid, self._values, self._values.dtype.max)
        return tf.reduce_min(values, axis=1, keepdims=True)

    @functools.cached_property
    def max(self) -> tf.Tensor:
        values = keep_or(self._valid, self._values, self._values.dtype.min)
        return tf.reduce_max(values, axis=1, keepdims=True)

    @functools.cached_property
    def mean(self) -> tf.Tensor:
        return tf.math.divide_no_nan(_sum(self._doubles), self.count)

    @functools.cached_property
    def median(self) -> tf.Tensor:
        return self._quantile(self._sorted, 0.5)

    @functools.cached_property
    def _sorted(self) -> tf.Tensor:
        return self._sort(self._doubles)

    @property
    def first(self) -> tf.Tensor:
        return self._pick(self._values, self._valid & (self._valid_so_far == 1))

    @property
    def last(self) -> tf.Tensor:
        return self._pick(self._values, self._valid & (self._valid_so_far == self.count))

    @property
    def _valid_so_far(self) -> tf.Tensor:
        return tf.cumsum(tf.cast(self._valid, tf.float64), axis=1)

    @functools.cached_property
    def std(self) -> tf.Tensor:
        squares = keep_or(self._valid, tf.math.squared_difference(self._doubles, self.mean), 0)
        return tf.sqrt(tf.math.divide_no_nan(_sum(squares), self.count))

    @property
    def iqr(self) -> tf.Tensor:
        return self._quantile(self._sorted, 0.75) - self._quantile(self._sorted, 0.25)

    @property
    def mad(self) -> tf.Tensor:
        return self._quantile(self._sort(tf.abs(self._doubles - self.median)), 0.5)

    @functools.cached_property
    def mean_abs(self) -> tf.Tensor:
        return tf.math.divide_no_nan(_sum(tf.abs(self._doubles)), self.count)

    @property
    def range(self) -> tf.Tensor:
        return tf.cast(self.max, tf.float64) - tf.cast(self.min, tf.float64)

    @property
    def max_abs(self) -> tf.Tensor:
        return tf.maximum(tf.cast(self.max, tf.float64), -tf.cast(self.min, tf.float64))

    @property
    def is_flat(self) -> tf.Tensor:
        """Whether the values differ by no more than rounding. Integers are exact."""
        if self._dtype.is_integer:
            return self.max == self.min
        return self.range <= self.rounding_at(self.max_abs)

    def rounding_at(self, level: tf.Tensor) -> tf.Tensor:
        """Returns the largest difference that rounding explains between values near `level`."""
        precision = 0 if self._dtype.is_integer else np.finfo(self._dtype.as_numpy_dtype).eps
        return tf.abs(level) * (_ROUNDINGS * float(precision))

    def _sort(self, values: tf.Tensor) -> tf.Tensor:
        return tf.sort(keep_or(self._valid, values, math.inf), axis=1)

    def _quantile(self, ordered: tf.Tensor, q: float) -> tf.Tensor:
        """Interpolates between neighbours, as NumPy does by default."""
        at = (self.count - 1) * q
        place = tf.cumsum(tf.ones_like(ordered), axis=1, exclusive=True)
        low = self._pick(ordered, place == tf.floor(at))
        high = self._pick(ordered, place == tf.math.ceil(at))
        return low + (high - low) * (at - tf.floor(at))

    @staticmethod
    def _pick(values: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
        return _sum(keep_or(chosen, values, 0))


def _sum(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, axis=1, keepdims=True)


def measure(values: tf.Tensor, real: tf.Tensor | None, formula: Formula) -> CenterAndScale:
    """Computes the statistics of each window, or of the batch, from its finite `real` values."""
    valid = tf.math.is_finite(values) if values.dtype.is_floating else tf.ones_like(values, tf.bool)
    if real is not None:
        valid &= real
    if formula.scope == "batch":
        pooled = tf.concat([[1, -1], tf.shape(values)[2:]], axis=0)
        values, valid = tf.reshape(values, pooled), tf.reshape(valid, pooled)
    return settle(Measures(values, valid), formula)


def settle(measures: Measures, formula: Formula) -> CenterAndScale:
    """Chooses the centre and the scale, and applies the rules for empty and flat values."""
    empty, equal = measures.count == 0, measures.max == measures.min
    center, scale = tf.zeros_like(measures.count), tf.ones_like(measures.count)
    if formula.center:
        center = getattr(measures, formula.center)
        center = keep_or(~empty, tf.where(equal, tf.cast(measures.max, center.dtype), center), 0)
    if formula.scale:
        scale = getattr(measures, formula.scale)
        degenerate = empty | (tf.cast(scale, tf.float32) == 0)
        if formula.scale in ("std", "range", "iqr", "mad"):
            degenerate |= measures.is_flat
        if formula.scale in ("iqr", "mad"):  # These see only the values around the median.
            degenerate |= scale <= measures.rounding_at(measures.median)
        scale = tf.maximum(keep_or(~degenerate, scale, 1), formula.min_scale)
    return CenterAndScale(_negated(center) if formula.op == "add" else center, scale)


def _negated(center: tf.Tensor) -> tf.Tensor:
    if not center.dtype.is_integer:
        return -center
    message = 'op="add" cannot take {} as a centre: its negative is beyond int64.'
    return checked(-center, center == center.dtype.min, center, message)
