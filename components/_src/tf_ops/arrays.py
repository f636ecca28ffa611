"""The few functions that NumPy and TensorFlow spell differently, so that one rule serves both."""

from typing import Any

import numpy as np

Array = Any  # A NumPy array or a tensor.


class NumPy:
    concat = staticmethod(np.concatenate)
    cumsum = staticmethod(np.cumsum)
    maximum = staticmethod(np.maximum)
    nextafter = staticmethod(np.nextafter)
    take = staticmethod(np.take)
    true_places = staticmethod(np.flatnonzero)

    @staticmethod
    def cast(values: Array, dtype: str) -> Array:
        return values.astype(dtype, copy=False)

    @staticmethod
    def places(values: Array) -> Array:
        return np.arange(len(values), dtype=np.int64)


class TensorFlow:
    def __init__(self) -> None:
        import tensorflow as tf  # Whoever holds a tensor has loaded it already.

        self._tf = tf
        self.cast, self.cumsum, self.maximum = tf.cast, tf.cumsum, tf.maximum
        self.nextafter, self.take = tf.math.nextafter, tf.gather

    def concat(self, parts: list[Array]) -> Array:
        return self._tf.concat(parts, axis=0)

    def true_places(self, flags: Array) -> Array:
        return self._tf.where(flags)[:, 0]

    def places(self, values: Array) -> Array:
        return self._tf.range(self._tf.size(values, self._tf.int64))


def library_of(values: Array) -> NumPy | TensorFlow:
    return NumPy() if isinstance(values, np.ndarray) else TensorFlow()
