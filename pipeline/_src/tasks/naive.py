"""A window's targets as arrays, and the forecasts and the scale that their history alone gives."""

from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import FUTURE, MASK
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.tasks.numeric import as_matrix

LAST_VALUE = 1  # Repeating the last value is repeating a season of one row.


class TargetArrays(NamedTuple):
    """Holds the targets as `[window, row, channel]`, with NaN for missing values and padding.

    Attributes:
        target_of: each channel's target, by index. A target may have several values in a row.
    """

    history: np.ndarray
    future: np.ndarray
    target_of: np.ndarray

    @classmethod
    def of(cls, windows: Table, scoring: ScoringOptions) -> "TargetArrays":
        histories, futures, target_of = [], [], []
        for index, name in enumerate(scoring.task.targets):
            history, future = as_matrix(windows, name), as_matrix(windows, FUTURE + name)
            channels, rest = divmod(history.shape[1], scoring.length)
            if rest or not channels or future.shape[1] % channels:  # A filter has reshaped it.
                channels = 1
            histories.append(history.reshape(windows.rows, history.shape[1] // channels, channels))
            futures.append(future.reshape(windows.rows, future.shape[1] // channels, channels))
            target_of += [index] * channels
        if any(len({part.shape[1] for part in parts}) > 1 for parts in (histories, futures)):
            raise DataError("the targets should all have the same length and horizon.")
        history, mask = np.concatenate(histories, axis=2), as_matrix(windows, MASK)
        if mask.shape == history.shape[:2]:
            history[mask == 0] = np.nan
        return cls(history, np.concatenate(futures, axis=2), np.array(target_of))

    def by_target(self, by_channel: np.ndarray) -> np.ndarray:
        """Adds up each target's channels, along the last axis."""
        starts = np.flatnonzero(np.diff(self.target_of, prepend=-1))
        return np.add.reduceat(by_channel, starts, axis=-1)


def season_rows(length: int, season: int, lead: int, horizon: int) -> np.ndarray:
    """Returns for each row of the horizon the history's last row at that point of the season."""
    return length - season + (lead + np.arange(horizon)) % season


def repeated(history: np.ndarray, season: int, lead: int, horizon: int) -> np.ndarray:
    """Repeats the history's last season, and the last value where that has a gap."""
    rows = season_rows(history.shape[1], season, lead, horizon)
    values = history[:, rows.clip(0)]
    if (is_known := np.isfinite(values) & (rows[:, None] >= 0)).all():
        return values
    return np.where(is_known, values, _last_value(history))


def _last_value(history: np.ndarray) -> np.ndarray:
    """Returns each history's last finite value, as `[window, 1, channel]`."""
    if np.isfinite(history[:, -1]).all():
        return history[:, -1:]
    back = np.argmax(np.isfinite(history[:, ::-1]), axis=1)[:, None]
    return np.take_along_axis(history, history.shape[1] - 1 - back, axis=1)


def mean_change(history: np.ndarray, season: int) -> np.ndarray:
    """Returns the mean absolute change over a season, or 0, as `[window, 1, channel]`.

    In a history of just one season, it is the change from row to row.
    """
    lag = season if season < history.shape[1] else 1
    with np.errstate(invalid="ignore"):
        changes = history[:, lag:] - history[:, :-lag]
    total = np.abs(changes, out=changes).sum(axis=1, keepdims=True)
    if np.isfinite(total).all():
        return total / max(changes.shape[1], 1)
    known = np.isfinite(changes)
    total = np.where(known, changes, 0).sum(axis=1, keepdims=True)
    return total / np.maximum(known.sum(axis=1, keepdims=True), 1)
