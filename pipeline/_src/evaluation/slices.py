"""TFMA's slices: one for all windows, and one for each sequence."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Table, grouped
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import quoted

# Pairs of a feature and its value.
SliceKey = tuple[tuple[str, str | int | float], ...]
OVERALL: SliceKey = ()


def by_sequence(windows: Table, key: Sequence[str]) -> Iterator[tuple[SliceKey, np.ndarray]]:
    """Each sequence with the places of its windows. There are none if a filter removed the key."""
    if not key or any(windows[name].width != 1 for name in key):
        return
    keys = windows.select(key)
    _, firsts, numbers = np.unique(hash_rows(keys), return_index=True, return_inverse=True)
    values = keys.take(firsts).to_dicts()
    for number, rows in grouped(numbers):
        yield tuple((name, _plain(values[number][name][0])) for name in key), rows


def from_proto(slice_key: Any) -> SliceKey:
    return tuple(
        (part.column, _plain(getattr(part, part.WhichOneof("kind"))))
        for part in slice_key.single_slice_keys
    )


def name_of(key: SliceKey) -> str:
    return ", ".join(f"{feature}={quoted(value)}" for feature, value in key)


def _plain(value: Any) -> str | int | float:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
