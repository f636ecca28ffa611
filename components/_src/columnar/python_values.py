"""Converts Python and NumPy values to the types of a tf.Example, refusing what would overflow."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table, two_types
from tfx_sequences._src.errors import DataError, quoted


def to_table(examples: Sequence[Mapping[str, Any]]) -> Table:
    """Converts dicts whose values are numbers, text, None, or lists or arrays of those."""
    for example in examples:
        if not isinstance(example, Mapping) or not all(isinstance(key, str) for key in example):
            raise DataError(f"an example should be a dict by feature name, not {example!r:.80}.")
    names = dict.fromkeys(name for example in examples for name in example)
    columns = {name: _column(name, [_flat(e.get(name)) for e in examples]) for name in names}
    return Table(len(examples), columns)


def _flat(value: Any) -> list[Any]:
    if hasattr(value, "__array__"):
        return np.asarray(value).ravel().tolist()
    if isinstance(value, list | tuple):
        nested = value and isinstance(value[0], list | tuple | np.ndarray)
        return [item for part in value for item in _flat(part)] if nested else list(value)
    return [] if value is None else [value]


def _kind(name: str, values: list[Any]) -> str:
    types = set(map(type, values))
    for kind, allowed in (
        ("int", (numbers.Integral, np.bool_)),
        ("float", (numbers.Real, np.bool_)),
        ("text", (str, bytes)),
    ):
        if all(issubclass(found, allowed) for found in types):
            return kind
    raise DataError(f"feature {name!r} should hold numbers or text, not {quoted(repr(values))}.")


def _column(name: str, rows: list[list[Any]]) -> Column:
    kinds = {_kind(name, row) for row in rows if row}
    if len(kinds) > 1:
        raise two_types(name, *kinds)
    if not kinds:
        return Column.missing(len(rows))
    values = _array(f"feature {name!r}", kinds.pop(), [value for row in rows for value in row])
    return Column.of(values, len(rows), np.array([len(row) for row in rows]))


def _array(subject: str, kind: str, values: list[Any]) -> np.ndarray:
    if kind == "text":
        return np.array(values, object)
    try:
        if kind == "float":
            return narrowed(subject, np.array(values, np.float64), np.float32)
        # NumPy refuses a Python integer that is too large, but wraps one of its own.
        return np.fromiter(map(int, values), np.int64, len(values))
    except OverflowError:
        raise DataError(f"{subject} has an integer beyond int64: {max(values, key=abs)}.") from None


def narrowed(subject: str, values: np.ndarray, dtype: Any) -> np.ndarray:
    """Casts to another integer or float type. NumPy alone would wrap round or give infinity."""
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if values.dtype.kind == "f":
        beyond = np.isinf(result) & np.isfinite(values)
    else:
        beyond = (result.astype(values.dtype) != values) | ((result < 0) != (values < 0))
    if beyond.any():
        raise DataError(f"{subject} has {values[beyond][0]}, which is beyond {result.dtype}.")
    return result
