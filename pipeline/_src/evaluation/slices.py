"""The slices by which metrics are given: all windows together, and each sequence."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Table, grouped
from tfx_sequences._src.columnar.hashing import hash_rows

# A slice's key holds pairs of a feature and its value.
SliceKey = tuple[tuple[str, str | int | float], ...]
OVERALL: SliceKey = ()


def by_sequence(windows: Table, key: Sequence[str]) -> Iterator[tuple[SliceKey, np.ndarray]]:
    """Yields each sequence with its windows' indices, or nothing if a filter removed the key."""
    if not key or any(windows[name].width != 1 for name in key):
        return
    keys = windows.select(key)
    _, firsts, numbers = np.unique(hash_rows(keys), return_index=True, return_inverse=True)
    values = keys.take(firsts).to_dicts()
    for number, rows in grouped(numbers):
        yield tuple((name, slice_value(values[number][name][0])) for name in key), rows


def slice_value(value: Any) -> str | int | float:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
