"""Transforms that drop elements, or values inside them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.python_values import narrowed
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.graph import without_autograph


@without_autograph
def filter_map(dataset: tf.data.Dataset, fn: Callable[..., Any]) -> tf.data.Dataset:
    """Maps and filters in one step.

    Args:
        dataset: Any elements.
        fn: Returns `(element, keep)`, where `keep` is one bool.

    Returns:
        The new elements for which `keep` is true.
    """
    pairs = batching.mapped(dataset, lambda element: batching.call_in_graph(fn, element))
    spec = pairs.element_spec
    if not (type(spec) is tuple and len(spec) == 2 and getattr(spec[1], "dtype", 0) == tf.bool):
        raise DataError(f"filter_map: fn should return (element, keep), not {spec}.")
    kept = pairs.filter(without_autograph(lambda _, keep: tf.reshape(keep, [])))
    return batching.mapped(kept, lambda pair: pair[0])


def py_filter_map(
    dataset: tf.data.Dataset, fn: Callable[..., Any], output_signature: Any
) -> tf.data.Dataset:
    """Maps with plain Python on NumPy values, and drops the elements for which `fn` gives None.

    Args:
        dataset: Any elements. Scalar text arrives as `bytes`.
        fn: Returns values in the structure of `output_signature`, or None.
        output_signature: `tf.TensorSpec`s or `tf.RaggedTensorSpec`s.

    Returns:
        The other results. This runs Python, so it works neither in a graph nor with checkpoints.
    """
    with prefixed("py_filter_map"):
        batching.refuse_in_graph("reads the dataset from Python")

    def results() -> Any:
        for element in dataset.as_numpy_iterator():
            if (result := batching.call(fn, element)) is not None:
                _check_integers(result, output_signature)
                yield result

    return tf.data.Dataset.from_generator(results, output_signature=output_signature)


def _check_integers(value: Any, spec: Any) -> None:
    """Refuses NumPy integers that overflow the signature's dtype. TensorFlow would wrap them."""
    if isinstance(spec, Mapping) and isinstance(value, Mapping):
        for key in spec.keys() & value.keys():
            _check_integers(value[key], spec[key])
    elif isinstance(spec, tuple) and isinstance(value, tuple | list):
        for member, member_spec in zip(value, spec, strict=False):
            _check_integers(member, member_spec)
    elif isinstance(spec, tf.TensorSpec) and spec.dtype.is_integer:
        for leaf in tf.nest.flatten(value):
            if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "iu":
                narrowed("py_filter_map: the result", np.ravel(leaf), spec.dtype.as_numpy_dtype)


@without_autograph
def filter_values(dataset: tf.data.Dataset, predicate: Callable[..., Any]) -> tf.data.Dataset:
    """Keeps the values inside each element for which `predicate(element)` is true.

    Args:
        dataset: Any elements.
        predicate: Returns one mask, which is applied to every component, or a mask for each. A
            mask with more than one axis gives ragged results.

    Returns:
        Every element, with only the values that its mask keeps.
    """

    def masked(element: Any) -> Any:
        mask = batching.call_in_graph(predicate, element)
        if tf.nest.is_nested(mask):
            return tf.nest.map_structure(tf.ragged.boolean_mask, element, mask)
        return tf.nest.map_structure(lambda part: tf.ragged.boolean_mask(part, mask), element)

    return batching.mapped(dataset, masked)
