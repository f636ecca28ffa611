"""The arithmetic of synthetic examples. An example is a row of numbers, some of them valid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.ops.features import history
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.records.tensors import to_tensor

_DISTANCES_AT_ONCE = 1 << 21


class Values(NamedTuple):
    """One feature as `[examples, width]`. Padding, NaN and infinities are not `valid`."""

    numbers: np.ndarray
    valid: np.ndarray

    @classmethod
    def of(cls, table: Table, name: str, padded: bool) -> "Values":
        """`padded` says whether `window_mask` applies to this feature."""
        names = [name, MASK] if padded and table[MASK].kind == "int" else [name]
        batch = {n: to_tensor(table[n], table[n].kind, bool(table[n].width)) for n in names}
        numbers, real = history(batch, name)
        valid = np.isfinite(numbers.numpy())
        return cls(numbers.numpy(), valid if real is None else valid & real.numpy())


class Points:
    """Examples of one class, with the chosen features side by side."""

    def __init__(self, values: Mapping[str, Values], spreads: Mapping[str, float]) -> None:
        widths = [part.numbers.shape[1] for part in values.values()]
        ends = np.cumsum(widths).tolist()
        self.places = {
            n: slice(end - w, end) for n, w, end in zip(values, widths, ends, strict=True)
        }
        self.numbers = np.hstack([part.numbers for part in values.values()])
        self._valid = np.hstack([part.valid for part in values.values()])
        self._spread = np.repeat([spreads[name] for name in values], widths)

    def nearest(self, count: int) -> np.ndarray:
        """`[examples, count]`: each one's nearest others. One that is alone gets itself.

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
        """Centred too, or a high level would drown small distances in rounding."""
        numbers = np.where(self._valid, self.numbers, 0).astype(np.float64)
        means = numbers.sum(axis=0) / np.maximum(self._valid.sum(axis=0), 1)
        return (numbers - means) * self._valid / np.where(self._spread > 0, self._spread, 1)

    def between(self, first: np.ndarray, second: np.ndarray, way: np.ndarray) -> np.ndarray:
        """Points that lie a share `way` from the `first` examples to the `second`."""
        both = self._valid[first] & self._valid[second]
        start, stop = (np.where(both, self.numbers[rows], 0) for rows in (first, second))
        return self._moved(first, both, (stop.astype(np.float64) - start) * way[:, None])

    def near(self, first: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The `first` examples, moved by `noise` standard deviations."""
        return self._moved(first, self._valid[first], noise * self._spread)

    def _moved(self, first: np.ndarray, where: np.ndarray, steps: np.ndarray) -> np.ndarray:
        most = np.finfo(np.float32).max
        moved = (self.numbers[first] + steps).clip(-most, most).astype(np.float32)
        return np.where(where, moved, self.numbers[first])

    def written_into(self, table: Table, numbers: np.ndarray) -> Table:
        """`table`, with these numbers in place of its own."""
        columns = {}
        for name, place in self.places.items():
            if len(table[name].values):
                part, lengths = numbers[:, place], table[name].lengths
                kept = part[np.arange(part.shape[1]) < lengths[:, None]]
                columns[name] = Column.of(kept, table.rows, lengths)
        return table.with_columns(columns)
