"""The mean and the standard deviation of each channel, over batches."""

import numpy as np

CHANGES = "changes"  # Beside the inputs' spreads: those of the history's changes from row to row.
_ROUNDING = 4 * 2.0**-23  # A spread below this share of the mean is float32's rounding.


class Spreads:
    """Values that are not finite are left out.

    Attributes:
        has_missing: for each channel, whether there were any such.
    """

    def __init__(self, channels: int) -> None:
        self._count, self._mean, self._squares = np.zeros((3, channels))
        self.has_missing = np.zeros(channels, bool)

    def add(self, batch: np.ndarray) -> None:
        """The channels lie along the last axis, or take turns on it."""
        values = batch.reshape(-1, len(self._count)).astype(np.float64)
        finite = np.isfinite(values)
        values[~finite] = 0
        count = finite.sum(axis=0)
        mean = values.sum(axis=0) / np.maximum(count, 1)
        share = count / np.maximum(self._count + count, 1)
        between = (mean - self._mean) ** 2 * self._count * share
        self._squares += np.square((values - mean) * finite).sum(axis=0) + between
        self._mean += (mean - self._mean) * share
        self._count += count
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
        """For a flat channel it is 1, or the size of its rounding if that is more."""
        unit = np.maximum(_ROUNDING * np.abs(self._mean), 1)
        return np.where(self.is_flat, unit, self._deviation).astype(np.float32)
