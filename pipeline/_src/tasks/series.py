"""The targets of raw windows, as arrays."""

from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import FUTURE, MASK
from tfx_sequences.pipeline._src.tasks.numeric import numbers_of
from tfx_sequences.pipeline._src.tasks.options import TaskSettings


class Series(NamedTuple):
    """`[window, row, channel]`, with NaN for what is missing or padding.

    Attributes:
        target_of: for each channel, its target's place. A target may have several values in a row.
    """

    history: np.ndarray
    future: np.ndarray
    target_of: np.ndarray

    @classmethod
    def of(cls, windows: Table, settings: TaskSettings) -> "Series":
        histories, futures, target_of = [], [], []
        for place, name in enumerate(settings.task.targets):
            history, future = numbers_of(windows, name), numbers_of(windows, FUTURE + name)
            channels, rest = divmod(history.shape[1], settings.length)
            if rest or not channels or future.shape[1] % channels:  # A filter has reshaped it.
                channels = 1
            histories.append(history.reshape(windows.rows, history.shape[1] // channels, channels))
            futures.append(future.reshape(windows.rows, future.shape[1] // channels, channels))
            target_of += [place] * channels
        if any(len({part.shape[1] for part in parts}) > 1 for parts in (histories, futures)):
            raise DataError("the targets should all have the same length and horizon.")
        history, mask = np.concatenate(histories, axis=2), numbers_of(windows, MASK)
        if mask.shape == history.shape[:2]:
            history[mask == 0] = np.nan
        return cls(history, np.concatenate(futures, axis=2), np.array(target_of))

    def by_target(self, by_channel: np.ndarray) -> np.ndarray:
        """Adds up each target's channels, along the last axis."""
        starts = np.flatnonzero(np.diff(self.target_of, prepend=-1))
        return np.add.reduceat(by_channel, starts, axis=-1)
