"""Sparse components as strings, so that they can be stacked and gathered as dense ones are."""

from typing import Any

import tensorflow as tf


def is_in(spec: Any) -> bool:
    return any(isinstance(part, tf.SparseTensorSpec) for part in tf.nest.flatten(spec))


def packed(element: Any) -> Any:
    def pack(part: Any) -> Any:
        return tf.io.serialize_sparse(part) if isinstance(part, tf.SparseTensor) else part

    return tf.nest.map_structure(pack, element)


def unpacked(block: Any, spec: Any, rows: int) -> Any:
    """A block of `rows` packed elements of `spec`, with its sparse components restored."""

    def unpack(part: Any, part_spec: Any) -> Any:
        if not isinstance(part_spec, tf.SparseTensorSpec):
            return part
        restored = tf.io.deserialize_many_sparse(part, part_spec.dtype)
        restored.set_shape(tf.TensorShape([rows]).concatenate(part_spec.shape))
        return restored

    return tf.nest.map_structure(unpack, block, spec)
