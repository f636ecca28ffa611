"""Converts columns and records to tensors, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.python_values import narrowed
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.errors import DataError

DTYPES = {"int": tf.int64, "float": tf.float32, "text": tf.string}


def strings(records: Sequence[bytes]) -> tf.Tensor:
    """Converts records to a tensor, through an object array so that TensorFlow inspects none."""
    array = np.empty(len(records), object)
    array[:] = records
    return tf.constant(array, tf.string)


def to_tensor(column: Column, kind: str | None, dense: bool) -> Any:
    """Returns a `[rows, width]` tensor if `dense`, else a ragged one. An unknown type is float."""
    dtype = DTYPES[kind or "float"]
    numbers = column.numpy() if len(column.values) else np.zeros(0, dtype.as_numpy_dtype)
    if dense:
        return tf.constant(numbers.reshape(column.rows, column.width), dtype)
    values = tf.constant(numbers, dtype)
    return tf.RaggedTensor.from_row_splits(values, column.offsets, validate=False)


def dense_width(schema: Schema, name: str) -> int | None:
    """Returns the width that a feature has in every example of a data set, if there is one."""
    feature = schema[name]
    return None if feature.varies or schema.may_be_missing(name) else feature.width


def to_tensors(table: Table, schema: Schema) -> dict[str, Any]:
    """Converts every feature of the data set, to the same type and rank in every block."""
    return {
        name: to_tensor(table[name], schema[name].kind, dense_width(schema, name) is not None)
        for name in sorted(schema.features)
    }


def to_column(name: str, tensor: Any, rows: int) -> Column:
    """Flattens each row of a dense, ragged or sparse tensor into a list of a stored type."""
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.reorder(tensor)
        row_ids = tensor.indices[:, 0]
        tensor = tf.RaggedTensor.from_value_rowids(tensor.values, row_ids, tensor.dense_shape[0])
    if isinstance(tensor, tf.RaggedTensor):
        tensor = tensor.merge_dims(1, -1)
        values, lengths = tensor.values.numpy(), tensor.row_lengths().numpy()
        shape: tuple[Any, ...] = (len(lengths), None)
    else:
        values, lengths = np.asarray(tensor), None
        shape = values.shape
    if shape[:1] != (rows,):
        raise DataError(f"{name!r} has shape {shape}, but there are {rows} examples in the batch.")
    if values.dtype.kind not in "biufOSU":
        raise DataError(f"{name!r} is {values.dtype}, which a tf.Example cannot hold.")
    if values.dtype.kind in "biuf":
        stored = np.float32 if values.dtype.kind == "f" else np.int64
        return Column.of(narrowed(repr(name), values, stored), rows, lengths)
    try:
        return Column.of(values.astype(object, copy=False), rows, lengths)
    except pa.ArrowTypeError:
        raise DataError(
            f"{name!r} holds Python objects that are not text, such as integers beyond int64."
        ) from None
