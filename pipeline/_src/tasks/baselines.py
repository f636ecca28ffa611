"""Forecasts that need no model, from `[window, row, channel]` histories."""

import numpy as np


def last_value(history: np.ndarray) -> np.ndarray:
    """`[window, 1, channel]`: the last finite one, if there is any."""
    back = np.argmax(np.isfinite(history[:, ::-1]), axis=1)[:, None]
    return np.take_along_axis(history, history.shape[1] - 1 - back, axis=1)


def last_season(history: np.ndarray, season: int, lead: int, horizon: int) -> np.ndarray:
    """Each step's value in the history's last season. If that is missing, the last value."""
    rows = history.shape[1] - season + (lead + np.arange(horizon)) % season
    repeated = np.where(rows[:, None] >= 0, history[:, rows.clip(0)], np.nan)
    return np.where(np.isfinite(repeated), repeated, last_value(history))


def naive_error(history: np.ndarray, season: int) -> np.ndarray:
    """`[window, 1, channel]`: MASE's scale, the mean absolute change over a season; or 0.

    In a history of just one season, it is the change from row to row.
    """
    lag = season if season < history.shape[1] else 1
    with np.errstate(invalid="ignore"):
        changes = np.abs(history[:, lag:] - history[:, :-lag])
    known = np.isfinite(changes)
    total = np.where(known, changes, 0).sum(axis=1, keepdims=True)
    return total / np.maximum(known.sum(axis=1, keepdims=True), 1)
