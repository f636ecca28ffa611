"""Reads when windows lie, from the first and the last time that each of them holds."""

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.options.window import END, MASK, START
from tfx_sequences._src.time.times import parse_times
from tfx_sequences._src.time.zones import SECOND
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.tasks.numeric import as_matrix, ratio


def times_of(windows: Table, name: str = END) -> np.ndarray:
    """Returns a time of each window as a number. It is NaN if a filter has removed that."""
    column = windows[name]
    if column.width != 1:
        return np.full(windows.rows, np.nan)
    if column.kind == "text":
        return parse_times(column.values) / SECOND
    return column.numpy().astype(np.float64)


def mean_steps(windows: Table, scoring: ScoringOptions) -> np.ndarray:
    """Returns the mean time between each window's rows. It is NaN without times or two rows."""
    mask = as_matrix(windows, MASK)
    rows = mask.sum(axis=1) if mask.size else scoring.length
    return ratio(times_of(windows) - times_of(windows, START), (rows - 1) * scoring.dilation)
