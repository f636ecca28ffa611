from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError


def from_records(records: Iterable[Any]) -> tf.data.Dataset:
    """A dataset from tuples, named tuples or dicts whose members differ in type.

    Lists and arrays become tensors. A member whose length varies between records is ragged.
    Python integers become int64 and floats float32; NumPy values keep their type.

    Args:
        records: All with the same members.
    """
    records = list(records)
    if not records:
        raise DataError("from_records: there are no records to take types from.")
    return tf.data.Dataset.from_tensor_slices(_columns(records, "record"))


def _members(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted(value)
    return len(value) if isinstance(value, tuple) else None


def _columns(values: Sequence[Any], path: str) -> Any:
    first = values[0]
    for number, value in enumerate(values):
        if _members(value) != _members(first):
            raise DataError(
                f"from_records: {path} is {first!r:.60} in record 0, "
                f"but {value!r:.60} in record {number}."
            )
    if isinstance(first, Mapping):
        return {key: _columns([v[key] for v in values], f"{path}[{key!r}]") for key in first}
    if isinstance(first, tuple):
        parts = [_columns([v[i] for v in values], f"{path}[{i}]") for i in range(len(first))]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    try:
        return _tensor(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"from_records: {path} does not fit one tensor: {error}") from None


def _tensor(values: Sequence[Any]) -> Any:
    values = [np.asarray(v) if tf.is_tensor(v) else v for v in values]
    leaves = [leaf for leaf in tf.nest.flatten(values) if np.size(leaf)]
    types = {getattr(leaf, "dtype", type(leaf)) for leaf in leaves}
    dtypes = [np.dtype({float: np.float32, int: np.int64}.get(t, t)) for t in types]
    if any(dtype.kind in "OSU" for dtype in dtypes):
        dtype = tf.string
    elif types == {int, float} or not types:
        dtype = tf.float32
    else:
        dtype = tf.as_dtype(np.result_type(*dtypes))
    try:
        return tf.constant(values, dtype)
    except ValueError:
        return tf.ragged.constant(values, dtype)
