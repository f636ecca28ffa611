"""The arithmetic of synthetic examples, in which an example is a row of numbers."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.tensors import to_tensor
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.tf_ops.features import history

_DISTANCES_AT_ONCE = 1 << 21


class FeatureValues(NamedTuple):
    """One feature as `[examples, width]`. Padding, NaN and infinities are not `valid`."""

    numbers: np.ndarray
    valid: np.ndarray

    @classmethod
    def of(cls, table: Table, name: str, padded: bool) -> "FeatureValues":
        """Takes a feature from a table. `padded` says whether `window_mask` applies to it."""
        names = [name, MASK] if padded and table[MASK].kind == "int" else [name]
        batch = {n: to_tensor(table[n], table[n].kind, bool(table[n].width)) for n in names}
        numbers, real = history(batch, name)
        valid = np.isfinite(numbers.numpy())
        return cls(numbers.numpy(), valid if real is None else valid & real.numpy())


class Points:
    """Examples of one class, with the chosen features side by side.

    The features in `whole` hold whole numbers, and are rounded after a move.
    """

    def __init__(
        self,
        values: Mapping[str, FeatureValues],
        spreads: Mapping[str, float],
        whole: Collection[str],
    ) -> None:
        widths = [part.numbers.shape[1] for part in values.values()]
        ends = np.cumsum(widths).tolist()
        self.places = {
            n: slice(end - w, end) for n, w, end in zip(values, widths, ends, strict=True)
        }
        self.numbers = np.hstack([part.numbers for part in values.values()])
        self._valid = np.hstack([part.valid for part in values.values()])
        self._spread = np.repeat([spreads[name] for name in values], widths)
        self._whole = np.repeat([name in whole for name in values], widths)

    def nearest(self, count: int) -> np.ndarray:
        """Returns `[examples, count]` nearest neighbours. A lone example is its own neighbour.

        Two examples are compared on the values that both have, scaled up to all values.
        """
        size = len(self.numbers)
        count = max(min(count, size - 1), 1)
        points, present = self._standardized(), self._valid.astype(np.float64)
        squares = points**2
        norms, is_whole = squares.sum(axis=1), self._valid.all()
        found = []
        for rows in np.array_split(np.arange(size), size * size // _DISTANCES_AT_ONCE + 1):
            distances = -2 * (points[rows] @ points.T)
            if is_whole:
                distances += norms  # A row's own norm changes no order.
            else:
                distances += squares[rows] @ present.T + present[rows] @ squares.T
                shared = present[rows] @ present.T
                distances /= np.maximum(shared, 1)
                distances[shared == 0] = np.finfo(np.float64).max
            distances[np.arange(len(rows)), rows] = np.inf
            found.append(np.sort(np.argpartition(distances, count - 1)[:, :count]))
        return np.concatenate(found)

    def _standardized(self) -> np.ndarray:
        """Scales and centres the numbers, or a high level would drown distances in rounding."""
        numbers = np.where(self._valid, self.numbers, 0).astype(np.float64)
        means = numbers.sum(axis=0) / np.maximum(self._valid.sum(axis=0), 1)
        return (numbers - means) * self._valid / np.where(self._spread > 0, self._spread, 1)

    def between(self, first: np.ndarray, second: np.ndarray, way: np.ndarray) -> np.ndarray:
        """Returns points that lie a fraction `way` from the `first` examples to the `second`."""
        both = self._valid[first] & self._valid[second]
        start, stop = (np.where(both, self.numbers[rows], 0) for rows in (first, second))
        return self._moved(first, both, (stop.astype(np.float64) - start) * way[:, None])

    def near(self, first: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Returns the `first` examples, moved by `noise` standard deviations.

        Whole numbers keep to the range that they have, so that a rating of 7 never becomes 8.
        """
        moved = self._moved(first, self._valid[first], noise * self._spread)
        for place in self.places.values():
            real = self.numbers[:, place][self._valid[:, place]]
            if len(real) and self._whole[place].all():
                part, valid = moved[:, place], self._valid[first, place]
                part[valid] = part[valid].clip(real.min(), real.max())
        return moved

    def _moved(self, first: np.ndarray, where: np.ndarray, steps: np.ndarray) -> np.ndarray:
        most = np.finfo(np.float32).max
        steps = np.where(self._whole, np.rint(steps), steps)
        moved = (self.numbers[first] + steps).clip(-most, most).astype(np.float32)
        return np.where(where, moved, self.numbers[first])

    def written_into(self, table: Table, numbers: np.ndarray) -> Table:
        """Returns `table` with these numbers in place of its own."""
        names = [name for name in self.places if len(table[name].values)]
        return table.with_columns(
            {name: _shaped_as(table[name], numbers[:, self.places[name]]) for name in names}
        )


class Followers:
    """The features that SMOTE moves along with the inputs, but does not measure distances on."""

    def __init__(self, values: Mapping[str, FeatureValues], whole: Collection[str]) -> None:
        self._values, self._whole = values, whole

    def can_follow(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Marks the `second` examples that have all the values that the `first` have."""
        lacking = [
            (valid[first] & ~valid[second]).any(axis=1) for _, valid in self._values.values()
        ]
        return ~np.any(lacking, axis=0)

    def written_into(
        self, table: Table, first: np.ndarray, second: np.ndarray, way: np.ndarray
    ) -> Table:
        """Moves `table`, which holds the `first` examples, a fraction `way` to the `second`."""
        columns = {}
        for name, (numbers, valid) in self._values.items():
            both = valid[first] & valid[second]
            start, stop = (np.where(both, numbers[rows], 0) for rows in (first, second))
            steps = (stop.astype(np.float64) - start) * way[:, None]
            steps = np.rint(steps) if name in self._whole else steps
            steps = steps.astype(np.int64) if numbers.dtype.kind == "i" else steps
            columns[name] = _shaped_as(table[name], (numbers[first] + steps).astype(numbers.dtype))
        return table.with_columns(columns)


def _shaped_as(column: Column, numbers: np.ndarray) -> Column:
    """Cuts each row of `[examples, width]` numbers to the length that it has in `column`."""
    kept = numbers[np.arange(numbers.shape[1]) < column.lengths[:, None]]
    return Column.of(kept, column.rows, column.lengths)
