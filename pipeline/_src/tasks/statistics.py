"""Streaming statistics of the training split's inputs and labels."""

import math
from collections.abc import Sequence

import numpy as np

from tfx_sequences._src.recipe.recipe import MAX_CLASSES

_ROUNDING = 4 * 2.0**-23  # A deviation below this share of the mean is float32's rounding.


class ChannelStatistics:
    """Accumulates each channel's mean and standard deviation, over its finite values.

    Attributes:
        has_missing: for each channel, whether any value was NaN or infinite.
    """

    def __init__(self, channels: int) -> None:
        self._count, self._mean, self._squares = np.zeros((3, channels))
        self.has_missing = np.zeros(channels, bool)

    def add(self, batch: np.ndarray, weight: float = 1) -> None:
        """Adds a batch whose last axis holds the channels, as if it came `weight` times."""
        values = batch.reshape(-1, len(self._count)).astype(np.float64)
        finite = np.isfinite(values)
        values[~finite] = 0
        count = finite.sum(axis=0)
        mean = values.sum(axis=0) / np.maximum(count, 1)
        share = weight * count / np.maximum(self._count + weight * count, 1)
        between = (mean - self._mean) ** 2 * self._count * share
        self._squares += weight * np.square((values - mean) * finite).sum(axis=0) + between
        self._mean += (mean - self._mean) * share
        self._count += weight * count
        self.has_missing |= count < len(values)

    @property
    def mean(self) -> np.ndarray:
        return self._mean.astype(np.float32)

    @property
    def _deviation(self) -> np.ndarray:
        return np.sqrt(self._squares / np.maximum(self._count, 1))

    @property
    def is_flat(self) -> np.ndarray:
        return self._deviation <= _ROUNDING * np.abs(self._mean)

    @property
    def std(self) -> np.ndarray:
        """The standard deviations. A flat channel has 1, or its rounding error if that is more."""
        unit = np.maximum(_ROUNDING * np.abs(self._mean), 1)
        return np.where(self.is_flat, unit, self._deviation).astype(np.float32)


class LabelStatistics(ChannelStatistics):
    """Also collects the distinct values, until there are too many for them to be classes.

    Attributes:
        shape: that of one window's labels, `[horizon, channel]` or `[channel]`.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(shape[-1])
        self.shape = list(shape)
        self.values: set[float] = set()

    def add(self, batch: np.ndarray, weight: float = 1) -> None:
        super().add(batch, weight)
        if math.prod(self.shape) == 1 and len(self.values) <= MAX_CLASSES:
            self.values.update(np.unique(batch).tolist())
