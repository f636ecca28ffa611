"""Working on many elements of a dataset at once."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

_BLOCK_VALUES = 1 << 20
_MOST_ELEMENTS = 4096
_ELEMENTS_OF_UNKNOWN_SIZE = 256


def call(function: Callable[..., Any], element: Any) -> Any:
    """Passes an element as `Dataset.map` does: a plain tuple is spread over the arguments."""
    return function(*element) if type(element) is tuple else function(element)


def whole(arguments: tuple[Any, ...], spec: Any) -> Any:
    """The element that `Dataset.map` has passed as `arguments`."""
    return arguments if type(spec) is tuple else arguments[0]


def is_uniform(spec: Any) -> bool:
    """Whether all elements have the same shapes, and so can be stacked."""
    specs = tf.nest.flatten(spec)
    return all(isinstance(s, tf.TensorSpec) and s.shape.is_fully_defined() for s in specs)


def block_size(spec: Any, copies: int = 1) -> int:
    """How many elements to take at once, if each is to be held `copies` times."""
    specs = tf.nest.flatten(spec)
    if is_uniform(spec) and all(s.dtype != tf.string for s in specs):
        values = sum(s.shape.num_elements() for s in specs)
    else:
        known = sum(s.shape.num_elements() or 0 for s in specs)
        values = max(known, _BLOCK_VALUES // _ELEMENTS_OF_UNKNOWN_SIZE)
    return max(1, min(_MOST_ELEMENTS, _BLOCK_VALUES // max(values * copies, 1)))


def blocks_with(
    dataset: tf.data.Dataset,
    function: Callable[..., Any],
    size: int,
    stack: Callable[[tf.data.Dataset, int], tf.data.Dataset],
) -> tf.data.Dataset:
    """`(block, results)`: elements stacked, beside what `function` gives for each.

    Args:
        stack: Batches pairs of an element and a result, for elements that are not uniform.
    """
    spec = dataset.element_spec

    def result(element: Any) -> Any:
        return tf.nest.map_structure(tf.convert_to_tensor, call(function, element))

    if is_uniform(spec):
        # A call for each element would cost more than all the rest of a transform.
        try:
            return (
                dataset.batch(size).map(lambda *b: _vectorised(result, whole(b, spec))).prefetch(1)
            )
        except Exception:  # The call below repeats any error that is the function's own.
            pass
    pairs = dataset.map(lambda *e: (whole(e, spec), result(whole(e, spec))))
    return stack(pairs, size)


def _vectorised(function: Callable[[Any], Any], block: Any) -> tuple[Any, Any]:
    return block, tf.vectorized_map(function, block, fallback_to_while_loop=False, warn=False)


class Stacker:
    """Stacks elements of any form. Those that differ in shape are serialised for the while."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec

    def batch(self, pairs: tf.data.Dataset, size: int) -> tf.data.Dataset:
        if not is_uniform(self._spec):
            pairs = pairs.map(lambda element, result: (self._pack(element), result))
        return pairs.batch(size)

    def unbatch(self, blocks: tf.data.Dataset) -> tf.data.Dataset:
        elements = blocks.unbatch()
        return elements if is_uniform(self._spec) else elements.map(self._unpack)

    def _pack(self, element: Any) -> tf.Tensor:
        parts = tf.nest.flatten(element, expand_composites=True)
        return tf.stack([tf.io.serialize_tensor(part) for part in parts])

    def _unpack(self, packed: tf.Tensor) -> Any:
        parts = [
            tf.ensure_shape(tf.io.parse_tensor(packed[i], spec.dtype), spec.shape)
            for i, spec in enumerate(tf.nest.flatten(self._spec, expand_composites=True))
        ]
        return tf.nest.pack_sequence_as(self._spec, parts, expand_composites=True)


def take(block: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda part: tf.gather(part, indices), block)


def join(first: Any, second: Any) -> Any:
    return tf.nest.map_structure(lambda a, b: tf.concat([a, b], axis=0), first, second)


def empty_block(spec: Any) -> Any:
    """A block of no elements, from the spec of blocks."""

    def empty(part: Any) -> Any:
        if isinstance(part, tf.TensorSpec):
            return tf.zeros([0, *part.shape[1:]], part.dtype)
        values = tf.zeros([0, *part.shape[1 + part.ragged_rank :]], part.dtype)
        splits = [tf.zeros([1], part.row_splits_dtype)] * part.ragged_rank
        return tf.RaggedTensor.from_nested_row_splits(values, splits)

    return tf.nest.map_structure(empty, spec)
