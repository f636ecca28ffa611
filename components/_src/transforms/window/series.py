"""One feature along a range: where it is missing, and how it is filled and padded."""

import functools

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import TYPES, Column
from tfx_sequences._src.columnar.schema import FeatureSchema


def missing_values(column: Column, feature: FeatureSchema) -> np.ndarray:
    """Marks, as `[rows, k]`, the values that are absent, NaN or empty text."""
    if column.width:
        return column.is_missing().reshape(column.rows, column.width)
    missing = column.filled(feature.width or 1, feature.kind or "float").is_missing()
    return missing.reshape(column.rows, -1) | (column.lengths == 0)[:, None]


@functools.lru_cache(maxsize=16)
def _blank_row(width: int, kind: str, padding: float | None) -> pa.Array:
    if padding is not None:
        return pa.array([padding] * width, TYPES[kind])
    return Column.missing(1, kind).filled(width, kind).values


class FeatureSeries:
    """A feature with `k` values in every row, and a last, blank row that padding is taken from.

    Args:
        padding: The blank row's value, if it is not the one that stands for a missing value.

    Attributes:
        column: The values, with the blank row.
        missing: The `[rows, k]` values that were missing before any filling.
        filled_from: For each row, the oldest row that it has taken a value from.
        unfilled: The rows in which a value is still missing.
    """

    def __init__(
        self, column: Column, feature: FeatureSchema, as_float: bool, padding: float | None = None
    ) -> None:
        self.k = feature.width or 1
        self.missing = missing_values(column, feature)
        self.filled_from, self.unfilled = np.arange(column.rows), self.missing.any(axis=1)
        kind = self.kind = "float" if as_float else feature.kind or "float"
        if as_float:
            values = column.values.cast("float32", safe=False)
            column = Column(values, column.rows, column.width or column.lengths)
        filled = column.filled(self.k, kind)
        padded = pa.concat_arrays([filled.values, _blank_row(self.k, kind, padding)])
        self.column = Column(padded, column.rows + 1, self.k)

    def numbers(self) -> np.ndarray:
        """Returns the `[rows, k]` values, without the blank row."""
        return self.column.numpy().reshape(-1, self.k)[:-1]

    def first_missing(self, rows: np.ndarray) -> np.ndarray:
        """Returns the first of each window's `[windows, n]` rows that lacks a value, or -1."""
        lacking = np.append(self.missing.any(axis=1), False)[rows]
        first = rows[np.arange(len(rows)), lacking.argmax(axis=1)]
        return np.where(lacking.any(axis=1), first, -1)

    def fill_forward(self, run_starts: np.ndarray) -> None:
        """Replaces each missing value by the run's previous one, where there is one."""
        if not self.missing.any():
            return
        rows = np.arange(len(self.missing))[:, None]
        previous = np.maximum.accumulate(np.where(self.missing, -1, rows), axis=0)
        source = np.where(previous >= run_starts[:, None], previous, rows)
        self.filled_from = source.min(axis=1)
        self.unfilled = (previous < run_starts[:, None]).any(axis=1)
        places = np.append(source, [[len(rows)] * self.k], axis=0) * self.k + np.arange(self.k)
        self.column = Column(self.column.values.take(places.ravel()), len(places), self.k)
